"""Finds a small set of nodes that must stay wide, in few trials.

First the set grows, most suspect nodes first, until it is enough. Then groups are taken out of it:
a group that can't go is split, and one that costs more than its share of the allowed noise waits
until the cheaper ones have gone. The set is enough at every moment, so the search can stop early.
"""

import heapq
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

# Returns the outputs' SQNR with these nodes kept wide. Below the target it need not be the worst.
Trial = Callable[[frozenset[str]], float]


class Candidate(NamedTuple):
    address: str
    op: str
    is_suspect: bool  # its own error is well beyond plain rounding
    weights: int  # the elements that keeping it keeps wide in the file

    @property
    def role(self) -> str:
        """The same for a node's twins in repeated layers."""
        return re.sub(r"\d+", "", self.address)


class Found(NamedTuple):
    kept: frozenset[str]
    sqnr_db: float
    complete: bool  # False if the trials ran out while there was more to try


def search(candidates: Sequence[Candidate], trial: Trial, target: float, most_trials: int) -> Found:
    """`candidates` are in order of suspicion. If no set is enough, returns the best one tried."""
    trials = _Trials(trial)
    kept = _grow(candidates, trials, target)
    if kept is None:
        best = max(trials.known, key=lambda each: (trials.known[each], -len(each)))
        return Found(best, trials(best), True)
    return _Pruning(kept, trials, target).run(most_trials)


class _Trials:
    def __init__(self, trial: Trial) -> None:
        self.known: dict[frozenset[str], float] = {}
        self._trial = trial

    def __call__(self, kept: frozenset[str]) -> float:
        if kept not in self.known:
            self.known[kept] = self._trial(kept)
        return self.known[kept]


def _addresses(nodes: Sequence[Candidate]) -> frozenset[str]:
    return frozenset(node.address for node in nodes)


def _grow(nodes: Sequence[Candidate], trials: _Trials, target: float) -> Sequence[Candidate] | None:
    count = sum(node.is_suspect for node in nodes)
    while trials(_addresses(nodes[:count])) < target:
        if count >= len(nodes):
            return None
        count = max(2 * count, len(nodes) // 16, 1)
    return nodes[:count]


class _Pruning:
    def __init__(self, nodes: Sequence[Candidate], trials: _Trials, target: float) -> None:
        self._trials, self._target = trials, target
        self._kept = _addresses(nodes)
        self._untried: list[tuple[float, int, Sequence[Candidate]]] = []  # heaps
        self._waiting: list[tuple[float, int, Sequence[Candidate]]] = []
        self._tickets = itertools.count()
        by_op = sorted(nodes, key=lambda node: (node.op, node.role))
        for _, group in itertools.groupby(by_op, lambda node: node.op):
            self._offer(list(group))

    def run(self, most_trials: int) -> Found:
        # What waits is a known gain, so the last trials go to it.
        while (left := most_trials - len(self._trials.known)) > 0 and not self._is_done:
            is_fresh = bool(self._untried) and left > len(self._waiting)
            _, _, group = heapq.heappop(self._untried if is_fresh else self._waiting)
            self._try_without(group, may_wait=is_fresh)
        return Found(self._kept, self._trials(self._kept), self._is_done)

    @property
    def _is_done(self) -> bool:
        return not self._untried and not self._waiting

    def _try_without(self, group: Sequence[Candidate], may_wait: bool) -> None:
        smaller = self._kept - _addresses(group)
        now, then = self._trials(self._kept), self._trials(smaller)
        if then < self._target:
            for part in _halves(group):
                self._offer(part)
            return
        cost = (_noise(then) - _noise(now)) / _worth(group)
        share = (_noise(self._target) - _noise(now)) / len(self._kept)
        if may_wait and cost > share:
            heapq.heappush(self._waiting, (cost, next(self._tickets), group))
        else:
            self._kept = smaller

    def _offer(self, group: Sequence[Candidate]) -> None:
        heapq.heappush(self._untried, (-_worth(group), next(self._tickets), group))


def _worth(group: Sequence[Candidate]) -> float:
    """A million weights count as one more node, since they make the file larger."""
    return sum(1 + node.weights / 1e6 for node in group)


def _noise(db: float) -> float:
    return float(10 ** (-db / 10))


def _halves(group: Sequence[Candidate]) -> list[Sequence[Candidate]]:
    """Split near the middle: between two roles, if there are several."""
    if len(group) == 1:
        return []
    cuts = [i for i in range(1, len(group)) if group[i].role != group[i - 1].role]
    cut = min(cuts, key=lambda i: abs(2 * i - len(group)), default=len(group) // 2)
    return [group[:cut], group[cut:]]
