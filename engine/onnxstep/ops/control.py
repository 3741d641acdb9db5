"""Operators that run graphs. Each step returns an Invoke, so that the run can stop inside."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.model.graph import Graph, ValueType
from onnxstep.ops.arguments import single
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32
from onnxstep.tensors.values import Tensor, Value, describe

# What the iterations so far gave, as a linked list, newest first. Checkpoints share it, so a
# list that is appended to won't do, and copying a tuple each time would be quadratic.
Rows = tuple["Rows", Outputs] | None


def _columns(rows: Rows, count: int) -> list[list[Value]]:
    unrolled = []
    while rows is not None:
        rows, row = rows
        unrolled.append(row)
    return [[row[i] for row in reversed(unrolled)] for i in range(count)]


def _stack(items: list[Tensor], declared: ValueType, axis: int = 0) -> Tensor:
    """Join one scan output's values. With none, the body's declared type gives the other axes."""
    if not items:
        shape = [size if isinstance(size, int) and size > 0 else 0 for size in declared.shape or ()]
        empty = np.empty((0, *shape), FLOAT32 if declared.dtype is None else declared.dtype)
        return empty if declared.shape is None else np.moveaxis(empty, 0, axis)
    first = items[0]
    for iteration, item in enumerate(items):
        if item.shape != first.shape or item.dtype != first.dtype:
            raise KernelError(
                f"a scan output was {describe(first)} in iteration 0, "
                f"but {describe(item)} in iteration {iteration}"
            )
    result = memory.empty((len(items), *first.shape), first.dtype)
    return np.moveaxis(np.stack(items, out=result), 0, axis)


@op("If", widen=False)
def if_(condition: Tensor, /, *, then_branch: Graph, else_branch: Graph) -> Invoke:
    if single(condition, "condition"):
        return Invoke("then_branch", then_branch, (), tuple)
    return Invoke("else_branch", else_branch, (), tuple)


class _Loop(NamedTuple):
    body: Graph
    trips: int | None
    has_condition: bool  # without the input, ONNX ignores the condition that the body returns
    carried: int

    def iterate(self, done: int, state: Outputs, rows: Rows) -> Outputs | Invoke:
        """Start an iteration or finish. `state` is the condition, then the carried values."""
        stopped = self.has_condition and not single(state[0], "condition")
        if not stopped and (self.trips is None or done < self.trips):
            arguments = (np.array(done, np.int64), *state)
            return Invoke("body", self.body, arguments, partial(self.resume, done, rows), done)
        names = self.body.outputs[1 + self.carried :]
        scans = zip(_columns(rows, len(names)), names, strict=True)
        return (*state[1:], *(_stack(items, self.body.type_of(name)) for items, name in scans))

    def resume(self, iteration: int, rows: Rows, results: Outputs) -> Outputs | Invoke:
        state, row = results[: 1 + self.carried], results[1 + self.carried :]
        return self.iterate(iteration + 1, state, (rows, row) if row else None)


@op("Loop", widen=False)
def loop(
    trips: Tensor | None = None, condition: Tensor | None = None, /, *carried: Value, body: Graph
) -> Outputs | Invoke:
    if len(body.outputs) <= len(carried):
        raise KernelError(f"its body must return a condition and {len(carried)} carried values")
    count = None if trips is None else single(trips, "trip count")
    start = np.array(True) if condition is None else condition
    return _Loop(body, count, condition is not None, len(carried)).iterate(
        0, (start, *carried), None
    )


class _Scan(NamedTuple):
    body: Graph
    sources: list[Tensor]  # each with its scanned axis first, in the order of visiting
    carried: int
    output_axes: Sequence[int]
    output_directions: Sequence[int]

    def iterate(self, done: int, state: Outputs, rows: Rows) -> Outputs | Invoke:
        if done < len(self.sources[0]):
            arguments = (*state, *(source[done, ...] for source in self.sources))
            return Invoke("body", self.body, arguments, partial(self.resume, done, rows), done)
        names = self.body.outputs[self.carried :]
        columns = _columns(rows, len(names))
        settings = zip(columns, names, self.output_axes, self.output_directions, strict=True)
        scans = [
            _stack(items[::-1] if backward else items, self.body.type_of(name), axis)
            for items, name, axis, backward in settings
        ]
        return (*state, *scans)

    def resume(self, iteration: int, rows: Rows, results: Outputs) -> Outputs | Invoke:
        return self.iterate(iteration + 1, results[: self.carried], (rows, results[self.carried :]))


@op("Scan", since=9, widen=False)
def scan(
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Outputs | Invoke:
    carried = len(inputs) - num_scan_inputs
    zeros, output_zeros = [0] * num_scan_inputs, [0] * (len(body.outputs) - carried)
    settings = zip(
        inputs[carried:], scan_input_axes or zeros, scan_input_directions or zeros, strict=True
    )
    sources = [np.moveaxis(x, axis, 0)[:: -1 if backward else 1] for x, axis, backward in settings]
    if len(lengths := {len(source) for source in sources}) != 1:
        raise KernelError(f"its scan inputs must have one length, but have {sorted(lengths)}")
    axes, directions = scan_output_axes or output_zeros, scan_output_directions or output_zeros
    return _Scan(body, sources, carried, axes, directions).iterate(0, inputs[:carried], None)


@op("Scan", since=8, widen=False)
def scan_batched(
    lengths: Tensor | None,
    /,
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> Outputs | Invoke:
    """Scan-8 scans each row of a batch up to its own length. Iterations count across the rows."""
    carried = len(inputs) - num_scan_inputs
    batch, longest = inputs[carried].shape[:2]
    counts: list[int] = [longest] * batch if lengths is None else lengths.tolist()
    if len(counts) != batch or not all(0 <= count <= longest for count in counts):
        raise KernelError(f"it needs {batch} sequence lengths from 0 to {longest}, not {counts}")
    if not batch:
        samples = [_stack([], body.type_of(name)) for name in body.outputs[carried:]]
        scans = [np.empty((0, longest, *each.shape[1:]), each.dtype) for each in samples]
        return (*inputs[:carried], *scans)

    def start(row: int) -> Outputs | Invoke:
        state = [x[row, ...] for x in inputs[:carried]]
        sources = [x[row, : counts[row]] for x in inputs[carried:]]
        settings = {"num_scan_inputs": num_scan_inputs, "scan_input_directions": directions}
        return scan(*state, *sources, body=body, **settings)  # type: ignore[arg-type]

    def proceed(row: int, rows: Rows, answer: Outputs | Invoke) -> Outputs | Invoke:
        while not isinstance(answer, Invoke):
            row, rows = row + 1, (rows, answer)
            if row == batch:
                return _join_batch(_columns(rows, len(body.outputs)), carried, longest)
            answer = start(row)
        then, iteration = answer.then, sum(counts[:row]) + (answer.iteration or 0)
        return answer._replace(iteration=iteration, then=lambda r: proceed(row, rows, then(r)))

    return proceed(0, None, start(0))


def _join_batch(columns: list[list[Tensor]], carried: int, longest: int) -> Outputs:
    outputs = [np.stack(column) for column in columns[:carried]]
    for column in columns[carried:]:
        sample = max(column, key=len)
        padded = memory.full((len(column), longest, *sample.shape[1:]), 0, sample.dtype)
        for target, item in zip(padded, column, strict=True):
            if len(item):
                target[: len(item)] = item
        outputs.append(padded)
    return tuple(outputs)


@op("SequenceMap", since=17, widen=False)
def sequence_map(first: list[Tensor], /, *others: Value, body: Graph) -> Outputs | Invoke:
    if any(isinstance(other, list) and len(other) != len(first) for other in others):
        raise KernelError("its input sequences must have one length")

    def iterate(done: int, rows: Rows) -> Outputs | Invoke:
        if done == len(first):
            return tuple(_columns(rows, len(body.outputs)))
        arguments = [each[done] if isinstance(each, list) else each for each in (first, *others)]
        return Invoke("body", body, arguments, lambda row: iterate(done + 1, (rows, row)), done)

    return iterate(0, None)
