"""Finds a small set of nodes that must stay wide, in few trials.

First the set grows, most suspect nodes first, until it is enough. Then groups are taken out of it:
a group that can't go is split, and one that costs more than its share of the allowed noise waits
until the cheaper ones have gone. The set is enough at every moment, so the search can stop early.

Groups are of one operator, since repeated layers fail alike. A large set means that suspicion was
no guide, and that some part of the model is sensitive, so stretches of the run are tried first.
"""

import heapq
import itertools
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

# Returns the outputs' SQNR with these nodes kept wide. Below the target it need not be the worst.
Trial = Callable[[frozenset[str]], float]

LARGE_SET = 256
STRETCHES = 16  # the finest cut of a large set
PATIENCE = 32  # failures in a row, after which a set that is too large to finish is left as it is


class Candidate(NamedTuple):
    address: str
    op: str
    is_suspect: bool  # its own error is well beyond plain rounding
    weights: int  # the elements that keeping it keeps wide in the file
    place: int  # in the run

    @property
    def role(self) -> str:
        """The same for a node's twins in repeated layers."""
        return re.sub(r"\d+", "", self.address)


class Found(NamedTuple):
    kept: frozenset[str]
    sqnr_db: float
    complete: bool  # False if it stopped while there was more to try


def search(candidates: Sequence[Candidate], trial: Trial, target: float, most_trials: int) -> Found:
    """`candidates` are in order of suspicion. If no set is enough, returns the best one tried."""
    trials = _Trials(trial)
    kept = _grow(candidates, trials, target)
    if kept is None:
        best = max(trials.known, key=lambda each: (trials.known[each], -len(each)))
        return Found(best, trials(best), True)
    return _Pruning(kept, trials, target, most_trials).run()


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
    def __init__(
        self, nodes: Sequence[Candidate], trials: _Trials, target: float, most_trials: int
    ) -> None:
        self._nodes, self._kept = nodes, _addresses(nodes)
        self._trials, self._target, self._most_trials = trials, target, most_trials
        self._untried: list[tuple[float, int, Sequence[Candidate]]] = []  # heaps
        self._waiting: list[tuple[float, int, Sequence[Candidate]]] = []
        self._tickets = itertools.count()
        self._failures = 0  # in a row

    def run(self) -> Found:
        if len(self._nodes) >= LARGE_SET:
            plain = [node for node in self._nodes if not node.is_suspect]
            self._drop_stretches(sorted(plain, key=lambda node: node.place))
        kept = [node for node in self._nodes if node.address in self._kept]
        by_op = sorted(kept, key=lambda node: (node.op, node.role))
        for _, group in itertools.groupby(by_op, lambda node: node.op):
            self._offer(list(group))
        # What waits is a known gain, so the last trials go to it.
        while self._left > 0 and (self._is_worth_exploring or self._waiting):
            is_fresh = self._is_worth_exploring and self._left > len(self._waiting)
            _, _, next_group = heapq.heappop(self._untried if is_fresh else self._waiting)
            self._try_without(next_group, may_wait=is_fresh)
        return Found(self._kept, self._trials(self._kept), not self._untried and not self._waiting)

    @property
    def _left(self) -> int:
        return self._most_trials - len(self._trials.known)

    @property
    def _is_worth_exploring(self) -> bool:
        """Where quantisation amplifies any rounding, nearly every node would fail in turn."""
        is_hopeless = self._failures >= PATIENCE and len(self._kept) > self._left
        return bool(self._untried) and not is_hopeless

    def _drop_stretches(self, nodes: Sequence[Candidate]) -> None:
        """Try the halves, then the halves of those that must stay, and so on."""
        staying = deque([nodes])
        while staying and len(whole := staying.popleft()) > 1.5 * len(nodes) / STRETCHES:
            middle = len(whole) // 2
            for half in (whole[middle:], whole[:middle]):
                if not half or self._left <= 0:
                    return
                if (cost := self._cost(half)) is not None and cost <= self._share:
                    self._kept -= _addresses(half)
                else:
                    staying.append(half)

    def _try_without(self, group: Sequence[Candidate], may_wait: bool) -> None:
        cost = self._cost(group)
        self._failures = self._failures + 1 if cost is None else 0
        if cost is None:
            for part in _halves(group):
                self._offer(part)
        elif may_wait and cost > self._share:
            heapq.heappush(self._waiting, (cost, next(self._tickets), group))
        else:
            self._kept -= _addresses(group)

    def _cost(self, group: Sequence[Candidate]) -> float | None:
        """Return the noise that narrowing a group adds for each node, or None if it is too much."""
        now, then = self._trials(self._kept), self._trials(self._kept - _addresses(group))
        return None if then < self._target else (_noise(then) - _noise(now)) / _worth(group)

    @property
    def _share(self) -> float:
        """The noise that is still allowed, for each node that is still kept."""
        return (_noise(self._target) - _noise(self._trials(self._kept))) / len(self._kept)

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
