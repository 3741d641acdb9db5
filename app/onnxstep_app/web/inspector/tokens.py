"""Finds the axis of a tensor that runs over a text's tokens, by following it from the inputs.

A length alone doesn't tell: a model with 12 heads may be given 12 tokens.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onnxstep.execution import Address, Call
from onnxstep.model import Graph, Node
from onnxstep.tensors import Selection as Slice, Shape, Value
from onnxstep_app.web.inspector.framing import Labels
from onnxstep_app.web.page import Page, Selection

_BROADCASTING = frozenset({
    "Add", "And", "Div", "Equal", "Expand", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
    "Max", "Mean", "Min", "Mod", "Mul", "Or", "Pow", "Sub", "Sum", "Where", "Xor",
})  # fmt: skip
_RESHAPING = frozenset({"Flatten", "Reshape", "Squeeze", "Unsqueeze"})
_RIGHT_OPERAND = {"MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}


class Mark(NamedTuple):
    """Where the tokens, or the texts of the batch, run in a tensor."""

    is_batch: bool
    size: int
    axis: int
    outer: int = 1  # how much a Reshape has folded into the axis ahead of them


class Marked(NamedTuple):
    shape: Shape
    marks: frozenset[Mark]


class Tokens(NamedTuple):
    texts: Sequence[Sequence[str]]
    marked: Marked

    def labels(self, selection: Slice) -> Labels:
        """Name the positions of the token axes, if the selection is of one text."""
        shape, marks = self.marked
        rows = {_row(mark, shape, selection[mark.axis]) for mark in marks if mark.is_batch}
        row = 0 if len(self.texts) == 1 else rows.pop() if len(rows) == 1 else None
        if row is None:
            return {}
        whole = (mark for mark in marks if not mark.is_batch and shape[mark.axis] == mark.size)
        return {mark.axis: self.texts[row] for mark in whole}


def _row(mark: Mark, shape: Shape, part: int | range) -> int | None:
    if isinstance(part, range) and len(part) != 1:
        return None
    inner = shape[mark.axis] // (mark.outer * mark.size)
    return (part if isinstance(part, int) else part[0]) // inner % mark.size


@dataclass
class _Trace:
    """Of one execution of a graph, as far as it has been asked for."""

    tensors: dict[str, Marked] = field(default_factory=dict)
    passed: int = 0


def tokens_of(page: Page, selection: Selection, name: str) -> Tokens | None:
    texts, run = page.feed.tokens, selection.cursor.run
    holder = selection.call and run.holder(selection.call, name)
    if not texts or len(texts[0]) < 2 or not holder or run.root.parent:
        return None
    traces: dict[Call, _Trace] = page.workspace.cached("token axes", run, dict)

    def traced(call: Call, passed: int) -> dict[str, Marked]:
        if call not in traces:
            outer = traced(call.parent, call.position) if call.parent else None
            given = _fed(run.scenario.inputs, texts) if outer is None else _passed_in(call, outer)
            traces[call] = _Trace(dict(given))
        trace = traces[call]
        for node in call.graph.steps[trace.passed : passed]:
            tick = run.history.first_from(Address(call, node).order)
            for output, kind in zip(node.outputs, run.history.types(tick), strict=False):
                shape = tuple(size for size in kind.shape or () if isinstance(size, int))
                marks = frozenset(_marks(call.graph, node, output, shape, trace.tensors))
                trace.tensors[output] = Marked(shape, marks)
            trace.passed += 1
        return trace.tensors

    producer = holder.graph.producers.get(name)
    marked = traced(holder, holder.graph.positions[producer] + 1 if producer else 0).get(name)
    return Tokens(texts, marked) if marked else None


def _fed(
    inputs: Mapping[str, Value], texts: Sequence[Sequence[str]]
) -> Iterator[tuple[str, Marked]]:
    """Ids and masks are texts by tokens, and a square mask ends in tokens by tokens."""
    count, length = len(texts), len(texts[0])
    for name, x in inputs.items():
        if isinstance(x, np.ndarray) and x.ndim > 1 and x.size and len(x) == count:
            axes = range(max(1, x.ndim - 2), x.ndim)
            if all(x.shape[axis] == length for axis in axes):
                marks = {Mark(False, length, axis) for axis in axes}
                marks |= {Mark(True, count, 0)} if count > 1 else set()
                yield name, Marked(x.shape, frozenset(marks))


def _passed_in(call: Call, outer: dict[str, Marked]) -> Iterator[tuple[str, Marked]]:
    """A Scan hands its body slices, which have lost an axis."""
    yield from ((name, outer[name]) for name in call.graph.captures if name in outer)
    if call.is_model:  # only the first call, or an encoder, is given the prompt under its name
        is_first = not call.turn and not call.position
        yield from ((name, outer[name]) for name in call.graph.inputs if is_first and name in outer)
    elif call.caller and call.caller.node.op != "Scan":
        pairs = zip(call.graph.inputs, call.caller.node.inputs, strict=False)
        yield from ((inner, outer[name]) for inner, name in pairs if name in outer)


def _marks(
    graph: Graph, node: Node, output: str, shape: Shape, known: dict[str, Marked]
) -> Iterator[Mark]:
    for place, name in enumerate(node.inputs if node.op != "If" else node.reads):
        before, marks = known.get(name, ((), ()))
        for mark in marks:
            if node.op in _RESHAPING:
                yield from _reshaped(mark, before, shape)
            elif output == node.outputs[0] or len(before) == len(shape):
                axis = _moved(graph, node, place, mark.axis, before, shape)
                if axis is not None and 0 <= axis < len(shape) and shape[axis] == before[mark.axis]:
                    yield mark._replace(axis=axis)


def _reshaped(mark: Mark, before: Shape, shape: Shape) -> Iterator[Mark]:
    ahead = math.prod(before[: mark.axis]) * mark.outer
    for axis in range(len(shape) if all(shape) else 0):
        outer = math.prod(shape[:axis])
        if ahead % outer == 0 and outer * shape[axis] % (ahead * mark.size) == 0:
            yield mark._replace(axis=axis, outer=ahead // outer)


def _moved(
    graph: Graph, node: Node, place: int, axis: int, before: Shape, shape: Shape
) -> int | None:
    """Return the axis of a node's result that an axis of one of its inputs becomes."""
    rank, gained = len(before), len(shape) - len(before)
    if node.op in _BROADCASTING:
        return axis + gained
    if node.op == "Transpose":
        return list(node.attributes.get("perm") or range(rank - 1, -1, -1)).index(axis)
    if node.op in _RIGHT_OPERAND:
        summed = rank - 2 if place == _RIGHT_OPERAND[node.op] else rank - 1
        return None if axis == summed else axis + max(0, gained)
    if node.op == "Einsum":
        operands, _, result = node.attributes["equation"].replace(" ", "").partition("->")
        return None if "." in operands else result.find(operands.split(",")[place][axis])
    if node.op == "Gather":
        along: int = node.attributes.get("axis", 0)
        if place:
            return axis + along % (gained + 1)
        return None if axis == along % rank else axis + gained * (axis > along % rank)
    if gained < 0:
        return _after_reduction(graph, node, axis, rank)
    return axis if before[:axis] == shape[:axis] else None


def _after_reduction(graph: Graph, node: Node, axis: int, rank: int) -> int | None:
    attributes = node.attributes
    if node.op in ("ArgMax", "ArgMin"):
        axes = [attributes.get("axis", 0)]
    elif not node.op.startswith("Reduce"):
        return None
    elif node.inputs[1:] and node.inputs[1] in graph.weights:
        axes = np.ravel(graph.weights[node.inputs[1]].load()).tolist()
    else:
        axes = list(attributes.get("axes") or range(rank))
    dropped = {each % rank for each in axes}
    return None if axis in dropped else axis - sum(each < axis for each in dropped)
