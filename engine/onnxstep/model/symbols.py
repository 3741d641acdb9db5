"""Recovers sizes that onnx's inference loses track of.

It makes up a name wherever it doesn't know a size, and passes that name on. One Slice of position
ids is enough to turn a transformer's `batch×sequence` into made-up names from there to the end.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from onnx import GraphProto, NodeProto, TensorProto

from onnxstep.model.graph import ValueType
from onnxstep.tensors.proto import to_array

Size: TypeAlias = int | str | None
Sizes: TypeAlias = Sequence[Size]

_BROADCASTING = frozenset({
    "Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "MatMul",
    "Max", "Mean", "Min", "Mod", "Mul", "Or", "Pow", "Sub", "Sum", "Where", "Xor",
})  # fmt: skip
# As onnx writes them, and as PyTorch does: an operator, its output and an axis, run together.
_MADE_UP = re.compile(r"unk__.*|[A-Z][A-Za-z].*_dim_\d+")


def is_made_up(size: Size) -> bool:
    return isinstance(size, str) and _MADE_UP.fullmatch(size) is not None


def restated(type_: ValueType, meanings: Mapping[Size, Size]) -> ValueType:
    """Replace made-up names by what they stand for, or else by None."""
    sizes = (meanings.get(size, size) for size in type_.shape or ())
    shape = type_.shape and tuple(None if is_made_up(size) else size for size in sizes)
    return replace(type_, shape=shape, element=type_.element and restated(type_.element, meanings))


def find_meanings(graphs: Sequence[GraphProto], types: Mapping[str, ValueType]) -> dict[Size, Size]:
    """Return the sizes that made-up names stand for. Outer graphs must come first."""
    meanings: dict[Size, Size] = {}
    constants = {each.name: each for graph in graphs for each in graph.initializer}

    def shape_of(name: str) -> Sizes | None:
        shape = types[name].shape if name in types else None
        return shape and [meanings.get(size, size) for size in shape]

    for node in (node for graph in graphs for node in graph.node):
        if node.domain or not (node.op_type == "Slice" or node.op_type in _BROADCASTING):
            continue
        shape = shape_of(node.output[0]) or ()
        if any(map(is_made_up, shape)):
            expected = _expected(node, [shape_of(name) for name in node.input], constants)
            for size, meaning in zip(shape, expected, strict=False):
                if is_made_up(size) and meaning is not None:
                    meanings[size] = meaning
    return meanings


def _expected(
    node: NodeProto, shapes: list[Sizes | None], constants: Mapping[str, TensorProto]
) -> Sizes:
    """Return the leading sizes of a node's output, as far as its inputs' shapes tell."""
    if node.op_type == "Slice":
        axes = constants.get(node.input[3]) if len(shapes) > 3 else None
        return () if axes is None else _unsliced(shapes[0] or (), to_array(axes).ravel().tolist())
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return ()
    if node.op_type != "MatMul":
        return _broadcast(known)
    return _broadcast(known)[:-2] if min(map(len, known)) > 1 else ()


def _unsliced(shape: Sizes, axes: list[int]) -> Sizes:
    return [None if i in axes or i - len(shape) in axes else size for i, size in enumerate(shape)]


def _broadcast(shapes: Sequence[Sizes]) -> Sizes:
    rank = max(map(len, shapes))
    padded = [(*[1] * (rank - len(shape)), *shape) for shape in shapes]
    return [_common({*sizes} - {1}) for sizes in zip(*padded, strict=False)]


def _common(sizes: set[Size]) -> Size:
    """A size that the model names is taken to be a real one, rather than a 1 to be stretched."""
    sizes = {size for size in sizes if size is not None and not is_made_up(size)} or sizes
    return None if len(sizes) > 1 else next(iter(sizes), 1)
