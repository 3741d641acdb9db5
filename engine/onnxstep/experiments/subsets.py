"""Finds a small subset that is enough for something, in few trials.

Groups are taken out of a set that is enough, the largest first. A group that can't go is split.
One that costs more than its share of the allowed error waits until the cheaper ones have gone. The
set is enough at every moment, so the search can stop early.
"""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

MOST_TRIALS = 300
STRETCHES = 16  # the finest cut of `drop_stretches`
PATIENCE = 32  # failures in a row, after which a set that is too large to finish is left as it is


def halves(group: Sequence[T]) -> list[Sequence[T]]:
    return [group[: len(group) // 2], group[len(group) // 2 :]]


def fewest(items: Sequence[T], holds: Callable[[Sequence[T]], bool]) -> list[T]:
    """Return some few items for which something still holds that does for all. Early ones win."""

    def ordered(kept: frozenset[T]) -> list[T]:
        return [each for each in items if each in kept]

    def error(kept: frozenset[T]) -> float:
        return not (len(kept) == len(items) or (kept and holds(ordered(kept))))

    search = SubsetSearch(items, error, limit=0)
    search.shrink([items], lambda group: halves(group)[::-1])
    return ordered(search.kept)


class SubsetSearch(Generic[T]):
    """A subset is enough if its `error` is within the limit. `kept` starts as all the items."""

    def __init__(
        self,
        items: Sequence[T],
        error: Callable[[frozenset[T]], float],
        limit: float,
        most_trials: int = MOST_TRIALS,
        worth: Callable[[Sequence[T]], float] = len,  # of being rid of a group
    ) -> None:
        self.kept = frozenset(items)
        self._items, self._error, self._limit = items, error, limit
        self._most_trials, self._worth = most_trials, worth
        self._errors: dict[frozenset[T], float] = {}

    def grow(self, count: int) -> bool:
        """Keep ever more of the first items until they are enough. If none are, keep the best."""
        while self._trial(frozenset(self._items[:count])) > self._limit:
            if count >= len(self._items):
                self.kept = min(self._errors, key=lambda each: (self._errors[each], len(each)))
                return False
            count = max(2 * count, len(self._items) // 16, 1)
        self.kept = frozenset(self._items[:count])
        return True

    def drop_stretches(self, items: Sequence[T]) -> None:
        """A coarse pass: drop the halves that cost little, then halves of the others, and so on."""
        staying = deque([items])
        while staying and len(whole := staying.popleft()) > 1.5 * len(items) / STRETCHES:
            for half in reversed(halves(whole)):
                if not half or self._left <= 0:
                    return
                if (cost := self._cost(half)) is not None and cost <= self._share:
                    self.kept = self.kept.difference(half)
                else:
                    staying.append(half)

    def shrink(
        self,
        groups: Iterable[Sequence[T]],
        split: Callable[[Sequence[T]], list[Sequence[T]]] = halves,
    ) -> bool:
        """Drop what can be dropped of some groups. Say whether there was time to try it all."""
        tickets, failures = itertools.count(), 0
        untried = sorted((-self._worth(group), next(tickets), group) for group in groups)  # heaps
        waiting: list[tuple[float, int, Sequence[T]]] = []
        while self._left > 0:
            is_hopeless = failures >= PATIENCE and len(self.kept) > self._left
            may_explore = bool(untried) and not is_hopeless
            if not may_explore and not waiting:
                break
            # What waits is a known gain, so the last trials go to it.
            is_fresh = may_explore and self._left > len(waiting)
            _, _, group = heapq.heappop(untried if is_fresh else waiting)
            cost = self._cost(group)
            failures = failures + 1 if cost is None else 0
            if cost is None:
                for part in split(group) if len(group) > 1 else ():
                    heapq.heappush(untried, (-self._worth(part), next(tickets), part))
            elif is_fresh and cost > self._share:
                heapq.heappush(waiting, (cost, next(tickets), group))
            else:
                self.kept = self.kept.difference(group)
        return not untried and not waiting

    def _trial(self, kept: frozenset[T]) -> float:
        if kept not in self._errors:
            self._errors[kept] = self._error(kept)
        return self._errors[kept]

    def _cost(self, group: Sequence[T]) -> float | None:
        """Return the error that dropping a group adds for its worth, or None if it is too much."""
        now, then = self._trial(self.kept), self._trial(self.kept.difference(group))
        return None if then > self._limit else (then - now) / self._worth(group)

    @property
    def _share(self) -> float:
        """The error that is still allowed, for each item that is still kept."""
        return (self._limit - self._trial(self.kept)) / len(self.kept)

    @property
    def _left(self) -> int:
        return self._most_trials - len(self._errors)
