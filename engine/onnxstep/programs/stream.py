"""A stream: one call for each chunk of an input, or a number of calls, with state fed back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.matching import listed, no_such_inputs
from onnxstep.inputs.roles import has_word, purpose_of
from onnxstep.inputs.shapes import fits, fixed_size
from onnxstep.model.graph import Model, ValueType
from onnxstep.model.program import MAIN
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.programs import calling
from onnxstep.programs.calling import Port, Trail
from onnxstep.programs.carried import Carried
from onnxstep.programs.options import Calls
from onnxstep.programs.starts import Sizes, start_of
from onnxstep.programs.state import can_feed, given_pairs, is_state, pairs_note, state_pairs
from onnxstep.tensors import memory
from onnxstep.tensors.sequences import sealed
from onnxstep.tensors.values import Tensor, Value, describe
from onnxstep.wording import counted

MOST_STACKED = 256 << 20  # bytes of state. Beyond that, only the last call's is returned


class _Turn(NamedTuple):
    number: int
    given: Mapping[str, Value]
    state: Mapping[str, Carried]
    trail: Trail[Mapping[str, Value]] | None = None


class Stream:
    op = "Stream"

    def __init__(self, model: Model, calls: Calls) -> None:
        self.model, self.calls, graph = model, calls, model.graph
        self.input, self.overlap = calls.stream, calls.overlap or 0
        if self.input is not None and self.input not in graph.inputs:
            raise InputError(f"--stream: {no_such_inputs(graph, [self.input])}")
        self.chunk = self._chunk_size()
        given = given_pairs(calls.carry, graph.outputs, graph.inputs)
        self._check_pairs(given)
        others = [name for name in graph.required_inputs if name != self.input]
        self.pairs = state_pairs(graph, graph, others, given)
        self._found = {name: out for name, out in self.pairs.items() if name not in given}
        self.ports = self._ports(others)
        self.outputs = {name: _stacked_type(graph.type_of(name)) for name in graph.outputs}
        # The outputs that the user reads. A recurrent cell's may be its state, and nothing else.
        results = [name for name in self.outputs if name not in self.pairs.values()]
        self.results = results or list(self.outputs)

    def check(self, inputs: Mapping[str, Value]) -> list[str]:
        self._first_state(inputs)
        notes = pairs_note(self._found)
        if self.input is not None:
            spare = self.count(inputs) * self.chunk - self._length(inputs)
            notes += [f"The last chunk is padded with {counted(spare, 'zero')}."] * (spare > 0)
        return notes

    def advice(self, missing: Sequence[str]) -> str:
        free = [name for name in self.outputs if name not in self.pairs.values()]
        graph = self.model.graph
        for name in sorted(missing, key=lambda name: not is_state(name)):
            if fitting := [x for x in free if can_feed(graph.type_of(x), graph.type_of(name))]:
                return f" If it is state, name its output, as in --carry {fitting[-1]}={name}."
        return ""

    def count(self, inputs: Mapping[str, Value]) -> int:
        """Return the number of calls."""
        chunks = [] if self.input is None else [-(-self._length(inputs) // self.chunk)]
        return min(chunks + [self.calls.calls or 0] * bool(self.calls.calls))

    def unstacked(self, outputs: Mapping[str, Value], count: int) -> list[str]:
        """Return the outputs of a finished run that hold only the last call's value."""
        carried = dict.fromkeys(name for name in self.pairs.values() if name not in self.results)
        return [name for name in carried if len(outputs[name]) != count]

    def start(self, values: Sequence[Value]) -> Invoke:
        given = calling.given_values(self.ports, values)
        state = {name: Carried(value) for name, value in self._first_state(given).items()}
        return self._call(_Turn(0, given, state))

    def _call(self, turn: _Turn) -> Invoke:
        feed = {**turn.given, **{name: each.value for name, each in turn.state.items()}}
        if self.input is not None:
            feed[self.input] = self._piece(turn.given[self.input], turn.number)
        call = calling.invoke(MAIN, self.model.graph, feed, partial(self._resume, turn))
        return call._replace(iteration=turn.number, earlier=turn.trail)

    def _resume(self, turn: _Turn, results: Outputs) -> Outputs | Invoke:
        graph, count = self.model.graph, self.count(turn.given)
        made = dict(zip(graph.outputs, results, strict=False))
        state = {name: old.followed_by(made[self.pairs[name]]) for name, old in turn.state.items()}
        is_large = count * sum(getattr(x.value, "nbytes", 0) for x in state.values()) > MOST_STACKED
        passing = {self.pairs[name] for name, x in state.items() if is_large or x.room}
        passing.difference_update(self.results)
        trail = Trail({name: x for name, x in made.items() if name not in passing}, turn.trail)
        if turn.number + 1 == count:
            rows = calling.in_order(trail)
            return calling.read_only(*(_stacked(name, rows, made) for name in self.outputs))
        self._check_state(state, turn.number)
        return self._call(_Turn(turn.number + 1, turn.given, state, trail))

    def _piece(self, signal: Tensor, number: int) -> Tensor:
        """Return a chunk after the overlap that precedes it. Beyond either end lie zeros."""
        start, size = number * self.chunk - self.overlap, self.overlap + self.chunk
        real = signal[..., max(start, 0) : start + size]
        piece = memory.full((*signal.shape[:-1], size), 0, signal.dtype)
        piece[..., max(-start, 0) :][..., : real.shape[-1]] = real
        return piece

    def _length(self, inputs: Mapping[str, Value]) -> int:
        signal = inputs.get(self.input or "")
        if not isinstance(signal, np.ndarray) or not signal.ndim or not signal.shape[-1]:
            raise InputError(f"--stream can't cut input '{self.input}': it is {describe(signal)}.")
        return int(signal.shape[-1])

    def _first_state(self, given: Mapping[str, Value]) -> dict[str, Value]:
        graph, lead = self.model.graph, next(iter(given.values()), None)
        symbols = calling.symbol_sizes(self.ports, given)
        sizes = Sizes(self._batch(lead) if given else 1, symbols)
        return {
            name: given[name]
            if name in given
            else graph.initializers[name].load()
            if name in graph.initializers
            else start_of(purpose_of(self.model, name), sizes, has_word(name, "past|kv"))
            for name in self.pairs
        }

    def _batch(self, lead: Value) -> int:
        return len(lead) if getattr(lead, "ndim", 0) > 1 else 1

    def _chunk_size(self) -> int:
        if self.input is None:
            return 0
        shape = self.model.graph.type_of(self.input).shape
        fixed, chunk = fixed_size(shape[-1]) if shape else None, self.calls.chunk
        if shape == ():
            raise InputError(f"--stream can't cut input '{self.input}', which is a scalar.")
        if fixed is None and chunk is None:
            raise InputError(
                f"Input '{self.input}' takes any length. Say how much a call gets with --chunk N."
            )
        chunk = chunk or (fixed or 0) - self.overlap
        if chunk < 1 or fixed not in (None, chunk + self.overlap):
            raise InputError(
                f"Input '{self.input}' takes {fixed:,} along its last axis, so --chunk and "
                "--overlap must add up to that."
            )
        return chunk

    def _check_pairs(self, pairs: Mapping[str, str]) -> None:
        graph = self.model.graph
        if self.input in pairs:
            raise InputError(f"Input '{self.input}' can't be both streamed and carried.")
        for name, output in pairs.items():
            made, wanted = graph.type_of(output), graph.type_of(name)
            if not can_feed(made, wanted):
                raise InputError(
                    f"--carry can't feed '{output}' ({made}) to input '{name}' ({wanted})."
                )

    def _check_state(self, state: Mapping[str, Carried], number: int) -> None:
        for name, (value, _) in state.items():
            wanted = self.model.graph.type_of(name)
            if isinstance(value, np.ndarray) and not fits(value.shape, wanted.shape or value.shape):
                raise InputError(
                    f"Call {number} made {listed([self.pairs[name]])} as {describe(value)}, which "
                    f"doesn't fit input '{name}' ({wanted}). Name the right pair with --carry."
                )

    def _ports(self, others: Sequence[str]) -> dict[str, Port]:
        ports = {}
        if self.input is not None:
            port = Port.of(self.model, self.input)
            whole = port.type.shape and (*port.type.shape[:-1], "stream_length")
            ports[self.input] = port._replace(type=replace(port.type, shape=whole))
        ports |= {name: Port.of(self.model, name) for name in others if name not in self.pairs}
        return ports | {name: Port.of(self.model, name, is_optional=True) for name in self.pairs}


def _stacked_type(each: ValueType) -> ValueType:
    return ValueType("tensor", each.dtype) if each.kind == "tensor" else ValueType()


def _stacked(name: str, rows: Sequence[Mapping[str, Value]], last: Mapping[str, Value]) -> Value:
    """Return an output of all calls: or of the last if it wasn't kept, stacked if it can be."""
    items = [row[name] for row in rows] if all(name in row for row in rows) else [last[name]]
    if all(isinstance(x, np.ndarray) and x.shape == last[name].shape for x in items):
        return np.stack(items)
    return sealed(items)
