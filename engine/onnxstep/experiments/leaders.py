"""Finds the few largest of many losses that add up, without measuring each.

A group's loss bounds each member's. So groups are taken apart until none could hold one of the
leaders. A hint says which member to try first, and shares out the loss of the groups that are left.
"""

import math
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)
Group = tuple[T, ...]

LEADERS = 10
# Larger losses don't add up, and a group may then hide a member that is this many times worse.
LINEAR, HIDDEN = 0.03, 10
STANDS_OUT = 0.25  # of its group's hints, for a member to be tried before the group is halved


def find_leaders(
    hints: Mapping[T, float],
    measure: Callable[[Sequence[Group[T]]], dict[Group[T], float]],
    infer: Callable[[Group[T], Group[T], Group[T]], float | None],
    linear: Container[Group[T]],
    most_trials: int,
) -> dict[T, float]:
    """Return an estimate for each item that `measure` never got alone.

    `infer(whole, part, rest)` gives the loss of the rest without a trial, where it can. It is
    asked only about a whole that is among the `linear` ones by then.
    """
    items = tuple(hints)
    size = max(math.isqrt(len(items)), 2 * len(items) // most_trials + 1)
    losses = measure([items[start : start + size] for start in range(0, len(items), size)])
    trials = len(losses)
    while trials < most_trials and (wholes := _doubtful(losses)):
        parts = {whole: _likeliest(whole, hints) for whole in wholes}
        rests = {whole: tuple(x for x in whole if x not in part) for whole, part in parts.items()}
        # Trials that go together share a pass over the weights.
        tried = [*parts.values(), *(x for w, x in rests.items() if len(x) == 1 or w not in linear)]
        losses |= measure(tried)
        unknown = []
        for whole, rest in rests.items():
            del losses[whole]
            if rest in losses:
                continue
            if (loss := infer(whole, parts[whole], rest)) is None:
                unknown.append(rest)
            else:
                losses[rest] = loss
        losses |= measure(unknown)
        trials += len(tried) + len(unknown)
    return {
        item: loss * hints[item] / sum(hints[each] for each in group)
        for group, loss in losses.items()
        for item in (group if len(group) > 1 else ())
    }


def _doubtful(losses: Mapping[Group[T], float]) -> list[Group[T]]:
    """Return the groups that could hold a leader."""
    ranked = sorted(losses, key=lambda group: (-losses[group], len(group)))
    first = max((loss for group, loss in losses.items() if len(group) == 1), default=math.inf)
    saturated = [x for x in ranked[LEADERS:] if max(first / HIDDEN, LINEAR) < losses[x] < first]
    return [x for x in (*ranked[:LEADERS], *saturated) if len(x) > 1 and losses[x]]


def _likeliest(group: Group[T], hints: Mapping[T, float]) -> Group[T]:
    first = max(group, key=hints.__getitem__)
    stands_out = hints[first] >= STANDS_OUT * sum(hints[each] for each in group)
    return (first,) if stands_out else group[len(group) // 2 :]  # which has less to run
