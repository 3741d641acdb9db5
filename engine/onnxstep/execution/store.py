"""What a run holds within its memory budget: results by tick, and checkpoints to replay from."""

from __future__ import annotations

import sys
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from onnxstep.execution.frames import Frame
from onnxstep.ops.invoke import Outputs
from onnxstep.tensors.constants import PREPARED_SHARE, add_budget, is_kept_by_model, prepared_bytes
from onnxstep.tensors.memory import owner
from onnxstep.tensors.sequences import Sealed
from onnxstep.tensors.values import Tensor, Value, tensors_in

# What Python needs to hold a value and its buffer, which is most of the cost in a long loop.
REFERENCE_BYTES, BUFFER_BYTES = 200, 300

TRIM_TO = 0.9  # of the budget, so that trimming is rare
RESULTS_SHARE = 0.3  # of the budget, for the results nearest the focus when both can't stay
AHEAD_WEIGHT = 16  # what lies ahead of the focus is cheap to reach again
# Of a program's calls, only the latest few are kept whole. Each holds its own copy of a cache.
RECENT_CALLS, RECENT_BYTES = 2, 128 << 20

_NBYTES: Callable[[Tensor], int] = attrgetter("nbytes")


@dataclass
class _Visit:
    """What was added while the run was in one of a program's calls, or in several small ones."""

    ticks: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    size: int = 0


class Store:
    """Counts each buffer once, however many views and checkpoints refer to it.

    That costs as much as a small kernel, so it starts only when the count is asked for, or when a
    quick upper bound passes the budget.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.share = 1.0  # of the budget, while the rest is lent to other work
        add_budget(self, budget)
        self.results: dict[int, Outputs] = {}  # by tick
        self.at_most = 0  # the bytes held; exact once they are being counted
        self._is_counting = False
        self._checkpoints: dict[int, Frame] = {}  # by position
        self._checkpoint_bytes: dict[int, int] = {}
        self._positions: list[int] = []
        self._references: dict[int, int] = {}
        self._call_starts: set[int] = set()  # the checkpoints that are the last to go
        self._visits: deque[_Visit] = deque()

    @property
    def room(self) -> float:
        """What is left for results and checkpoints, beside the weights' derived forms."""
        own = self.budget * self.share
        return own - min(prepared_bytes(), own * PREPARED_SHARE)

    def held(self) -> int:
        """Return the bytes that results and checkpoints keep alive, weights aside."""
        if not self._is_counting:
            self._is_counting, self.at_most = True, 0
            for outputs in self.results.values():
                self._count(outputs, 1)
            for position in self._positions:
                self._count_checkpoint(position)
        return self.at_most

    def add_results(self, tick: int, outputs: Outputs) -> None:
        if tick in self.results:
            return
        self.results[tick] = outputs
        if self._is_counting:
            before = self.at_most
            self._count(outputs, 1)
            if self._visits:
                self._visits[-1].ticks.append(tick)
                self._visits[-1].size += self.at_most - before
            return
        for value in outputs:
            if type(value) is np.ndarray:
                size = value.nbytes if value.base is None else owner(value).nbytes
            else:
                size = _buffer_bytes(value)
            self.at_most += size + REFERENCE_BYTES + BUFFER_BYTES

    def add_checkpoint(self, position: int, frame: Frame) -> None:
        """Keep a frame, which the caller must not change afterwards."""
        if position in self._checkpoints:
            return
        self._checkpoints[position] = frame
        insort(self._positions, position)
        if self._visits:
            self._visits[-1].positions.append(position)
        if self._is_counting:
            self._count_checkpoint(position)
        else:  # nothing has been dropped, so its tensors are among the results
            self.at_most += REFERENCE_BYTES * sum(len(each.values) for each in frame.outwards())

    def begin_call(self, position: int, frame: Frame) -> None:
        """Keep the start of a program's call, and forget the insides of older ones."""
        self.held()
        self._call_starts.add(position)
        self.add_checkpoint(position, frame)
        visits = self._visits
        # Small calls are forgotten many at a time, so that a long stream has few visits.
        if not visits or visits[-1].size > RECENT_BYTES // 32:
            visits.append(_Visit())
        while len(visits) > RECENT_CALLS and sum(each.size for each in visits) > RECENT_BYTES:
            self._forget(visits.popleft())

    def _forget(self, visit: _Visit) -> None:
        for tick in visit.ticks:
            if tick in self.results:
                self._count(self.results.pop(tick), -1)
        for position in visit.positions:
            if position in self._checkpoints and position not in self._call_starts:
                self._drop_checkpoint(position)

    def checkpoint_before(self, position: int) -> tuple[int, Frame] | None:
        """Return the latest checkpoint at or before a position."""
        index = bisect_right(self._positions, position)
        return self._checkpoint(index - 1) if index else None

    def checkpoint_after(self, position: int) -> tuple[int, Frame] | None:
        index = bisect_right(self._positions, position)
        return self._checkpoint(index) if index < len(self._positions) else None

    def before(self, tick: int) -> Store:
        """Return a store that shares what was made before a tick."""
        store = Store(self.budget)
        store._is_counting, store.share = self._is_counting, self.share
        store._call_starts = {position for position in self._call_starts if position <= tick}
        store._visits.extend([_Visit()] if self._visits else [])
        for earlier, outputs in self.results.items():
            if earlier < tick:
                store.add_results(earlier, outputs)
        for position in self._positions[: bisect_right(self._positions, tick)]:
            if position:  # the first frame holds the inputs, which the other run may change
                store.add_checkpoint(position, self._checkpoints[position])
        return store

    def trim(self, focus: int, reached: int, work: Callable[[int], float]) -> None:
        """Get back under the budget, keeping what is most use near the position `focus`."""
        if self.held() <= (room := self.room):
            return
        goal = room * TRIM_TO
        ticks = sorted(self.results, key=lambda tick: _distance(tick + 1, focus))
        nearest = self._count_within(ticks, room * RESULTS_SHARE)
        while self.at_most > goal and len(ticks) > nearest:
            self._count(self.results.pop(ticks.pop()), -1)
        while self.at_most > goal and self._positions:
            self._thin(goal, focus, reached, work)
        while self.at_most > goal and ticks:
            self._count(self.results.pop(ticks.pop()), -1)

    def _count_within(self, ticks: list[int], room: float) -> int:
        for count, tick in enumerate(ticks):
            room -= _bytes(self.results[tick])
            if room < 0:
                return count
        return len(ticks)

    def _thin(self, goal: float, focus: int, reached: int, work: Callable[[int], float]) -> None:
        """Drop the checkpoints whose loss leaves the smallest gap for their distance and size.

        That spaces them geometrically, so a walk back replays each step only a few times.
        """
        edges = [0, *self._positions, max(reached, self._positions[-1])]

        def worth(index: int) -> float:
            position = edges[index]
            gap = work(edges[index + 1]) - work(edges[index - 1])
            distance = _distance(work(position), work(focus)) + 1e-9
            return gap / distance / self._checkpoint_bytes[position]

        places = range(1, len(edges) - 1)
        lesser = [index for index in places if edges[index] not in self._call_starts]
        ranked = sorted(lesser or places, key=worth)
        dropped: set[int] = set()
        for index in ranked[: 1 + len(ranked) // 8]:
            # Dropping a neighbour has made this one's gap, and so its worth, larger.
            if self.at_most > goal and not dropped & {index - 1, index + 1}:
                dropped.add(index)
                self._drop_checkpoint(edges[index])

    def _drop_checkpoint(self, position: int) -> None:
        del self._checkpoint_bytes[position]
        del self._positions[bisect_right(self._positions, position) - 1]
        self._count(self._checkpoints.pop(position).live_values(), -1)

    def _checkpoint(self, index: int) -> tuple[int, Frame]:
        position = self._positions[index]
        return position, self._checkpoints[position]

    def _count_checkpoint(self, position: int) -> None:
        values = self._checkpoints[position].live_values()
        self._checkpoint_bytes[position] = _bytes(values)
        self._count(values, 1)

    def _count(self, values: Sequence[Value], change: int) -> None:
        references = self._references
        self.at_most += change * REFERENCE_BYTES * (len(values) or 1)
        for value in values:
            buffer = owner(value) if type(value) is np.ndarray else value
            key = id(buffer)
            before = references.pop(key, 0)
            if before + change:
                references[key] = before + change
            if not before or not before + change:
                self.at_most += change * _buffer_bytes(buffer)


def _distance(position: float, focus: float) -> float:
    return focus - position if position <= focus else (position - focus) * AHEAD_WEIGHT


def _buffer_bytes(buffer: Value) -> int:
    if type(buffer) is np.ndarray:
        return 0 if is_kept_by_model(buffer) else buffer.nbytes + BUFFER_BYTES
    # A sequence is charged for all its tensors, shared or not: too much, but never too little.
    if type(buffer) is Sealed:
        return buffer.nbytes + sys.getsizeof(buffer)
    return sum(map(_NBYTES, tensors_in(buffer)), sys.getsizeof(buffer))


def _bytes(values: Iterable[Value]) -> int:
    sizes = (x.nbytes if type(x) is np.ndarray else _buffer_bytes(x) for x in values)
    return REFERENCE_BYTES + sum(size + REFERENCE_BYTES + BUFFER_BYTES for size in sizes)
