"""Follows a NaN or an Inf back along the edges that carried it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxstep.errors import Error
from onnxstep.execution.address import Call
from onnxstep.execution.run import Run
from onnxstep.tensors.statistics import peak
from onnxstep.tensors.values import Value


class Origin(NamedTuple):
    position: int  # just after the value came to be
    note: str


_Tensor = tuple[Call, str]


def find_origin(run: Run, call: Call, name: str) -> Origin:
    """Return where the NaN in a tensor was first made, or its Inf if it has no NaN."""
    worst = peak(run.value(call, name))
    if math.isfinite(worst):
        raise Error(f"'{name}' holds no NaN or Inf.")
    return _Search(run, math.isnan(worst)).origin(call, name)


class _Search:
    def __init__(self, run: Run, nan: bool) -> None:
        self.run, self.history, self.nan = run, run.history, nan

    def origin(self, call: Call, name: str) -> Origin:
        found, seen, waiting = [], set(), [(call, name)]
        while waiting:
            call, name = waiting.pop()
            if (key := (call.order, name)) in seen:
                continue
            seen.add(key)
            if sources := list(self._carriers(call, name)):
                waiting += sources
            else:
                found.append(self._describe(call, name))
        return min(found)

    def _is_bad(self, worst: float) -> bool:
        return math.isnan(worst) if self.nan else not math.isfinite(worst)

    def _among(self, call: Call, names: tuple[str, ...]) -> Iterator[_Tensor]:
        for name in names:
            holder = self.run.holder(call, name)
            if holder is not None and self._is_bad(peak(self.run.value(holder, name))):
                yield holder, name

    def _carriers(self, call: Call, name: str) -> Iterator[_Tensor]:
        """Yield the tensors that may have passed the bad value on to this one."""
        tick = self.history.find(self.run.made_at(call, name))
        producer = call.graph.producers.get(name)
        if tick is None or self._is_edited(call, name):
            return
        if producer is None:
            if name in call.graph.inputs:
                yield from self._arguments(tick, call.graph.inputs.index(name))
        elif (first := self.history.first_tick(tick)) == tick:
            yield from self._among(call, producer.inputs)
        else:
            inner = list(self._results(first, tick, self.run.value(call, name)))
            yield from inner or self._among(call, producer.reads)

    def _arguments(self, tick: int, index: int) -> Iterator[_Tensor]:
        """Go back over the iterations that only carried an input, to whatever gave it."""
        calls, call = self.history.calls, self.history.calls[tick]
        while call.turn:
            previous = next(c for c in calls[tick - 1].outwards() if c.depth == call.depth)
            earlier = self.history.first_from(previous.order)
            if previous.graph is not call.graph or not self._is_bad(
                peak(self.run.made(earlier)[index])
            ):
                if outputs := list(self._same(previous, self.run.made(tick)[index])):
                    yield from outputs
                    return
                break
            call, tick = previous, earlier
        if caller := call.caller:
            yield from self._among(caller.call, caller.node.inputs)

    def _results(self, first: int, last: int, value: Value) -> Iterator[_Tensor]:
        """Find a node's result among its last graph's outputs, or else among any iteration's."""
        calls = self.history.calls
        if outputs := list(self._same(calls[last - 1], value)):
            yield from outputs
            return
        for tick in range(first, last):
            is_own = calls[tick].depth == calls[first].depth
            if is_own and self._is_bad(self.run.peak(tick)):
                outputs = list(self._among(calls[tick], calls[tick].graph.outputs))
                if outputs:
                    yield from outputs
                    return

    def _same(self, call: Call, value: Value) -> Iterator[_Tensor]:
        for holder, name in self._among(call, call.graph.outputs):
            other = self.run.value(holder, name)
            is_tensor = isinstance(value, np.ndarray) and isinstance(other, np.ndarray)
            if not is_tensor or (other.shape == value.shape and other.tobytes() == value.tobytes()):
                yield holder, name

    def _is_edited(self, call: Call, name: str) -> bool:
        return any(
            edit.tensor == call.prefix() + name and self._is_bad(peak(edit.value))
            for edit in self.run.scenario.edits
        )

    def _describe(self, call: Call, name: str) -> Origin:
        what, graph = "NaN" if self.nan else "Inf", call.graph
        tick = self.history.find(self.run.made_at(call, name))
        if self._is_edited(call, name):
            note = f"an edit put the first {what} in '{name}'"
        elif name in graph.producers:
            note = f"it made the first {what}"
        else:
            note = f"the {'weight' if name in graph.weights else 'input'} '{name}' holds {what}"
        return Origin(0 if tick is None else tick + 1, note)
