"""Finds a small set of nodes that must stay wide, in few trials.

First the set grows, most suspect nodes first, until it is enough. Then groups are taken out of it.
Groups are of one operator, since repeated layers fail alike. A large set means that suspicion was
no guide, and that some part of the model is sensitive, so stretches of the run are tried first.
A node whose overflow is known to do harm is tried only if it no longer overflows.
"""

import itertools
import re
from collections.abc import Callable, Sequence, Set
from functools import cache
from typing import NamedTuple

from onnxstep.experiments.metrics.goal import Goal, Measured
from onnxstep.experiments.subsets import SubsetSearch

# Measures the outputs with these nodes kept wide. Below the target it may not be of all samples.
Trial = Callable[[frozenset[str]], Measured]
# Given some nodes and all that are kept, returns those that would overflow if they weren't.
Overflowing = Callable[[frozenset[str], frozenset[str]], Set[str]]

LARGE_SET = 256


class Candidate(NamedTuple):
    address: str
    op: str
    is_suspect: bool  # its own error is well beyond plain rounding
    weights: int  # the elements that keeping it keeps wide in the file
    place: int  # in the run
    does_harm: bool = False  # by overflowing, when it alone is narrowed

    @property
    def role(self) -> str:
        """The same for a node's twins in repeated layers."""
        return re.sub(r"\d+", "", self.address)


class Found(NamedTuple):
    kept: frozenset[str]
    metric: Measured
    complete: bool  # False if it stopped while there was more to try


def search(
    candidates: Sequence[Candidate],
    trial: Trial,
    overflowing: Overflowing,
    goal: Goal,
    most_trials: int,
) -> Found:
    """`candidates` are in order of suspicion. If no set is enough, returns the best one tried."""
    score = cache(lambda kept: trial(_addresses(kept)))
    limit = goal.limit
    subsets = SubsetSearch(candidates, lambda kept: score(kept).error, limit, most_trials, _worth)
    complete = True
    if subsets.grow(sum(node.is_suspect for node in candidates)):
        if len(subsets.kept) >= LARGE_SET:
            plain = [node for node in subsets.kept if not node.is_suspect]
            subsets.drop_stretches(sorted(plain, key=lambda node: node.place))
        waiting = frozenset(node for node in subsets.kept if node.does_harm)
        complete = subsets.shrink(_by_op(candidates, subsets.kept - waiting), _between_roles)
        while waiting:
            needed = overflowing(_addresses(waiting), _addresses(subsets.kept))
            spare, kept = frozenset(x for x in waiting if x.address not in needed), subsets.kept
            complete &= subsets.shrink(_by_op(candidates, spare), _between_roles)
            waiting = frozenset() if subsets.kept == kept else waiting - spare
    return Found(_addresses(subsets.kept), score(subsets.kept), complete)


def _by_op(candidates: Sequence[Candidate], some: frozenset[Candidate]) -> list[list[Candidate]]:
    nodes = sorted(filter(some.__contains__, candidates), key=lambda node: (node.op, node.role))
    return [list(group) for _, group in itertools.groupby(nodes, lambda node: node.op)]


def _addresses(nodes: frozenset[Candidate]) -> frozenset[str]:
    return frozenset(node.address for node in nodes)


def _worth(group: Sequence[Candidate]) -> float:
    """A million weights count as one more node, since they make the file larger."""
    return sum(1 + node.weights / 1e6 for node in group)


def _between_roles(group: Sequence[Candidate]) -> list[Sequence[Candidate]]:
    """Split near the middle: between two roles, if there are several."""
    cuts = [i for i in range(1, len(group)) if group[i].role != group[i - 1].role]
    cut = min(cuts, key=lambda i: abs(2 * i - len(group)), default=len(group) // 2)
    return [group[:cut], group[cut:]]
