"""Finds the real values that a quantised tensor stands for, from the nodes beside it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxstep.errors import Error
from onnxstep.model import Graph, Node
from onnxstep.ops import dequantize_linear, weight_rows
from onnxstep.tensors import Selection, Shape, Tensor, Value, is_float, is_integer, shape_text
from onnxstep_app.web.inspector.remembered import Remembered
from onnxstep_app.web.inspector.text import element


class Mapping(NamedTuple):
    """The names of a tensor's scale and zero point, and the axis that they run along."""

    scale: str
    zero_point: str
    axis: int = 1
    block_size: int = 0


class Real(NamedTuple):
    values: Tensor
    formula: str
    # Of packed weights: the real values that a part of the stored ones holds.
    part_for: Callable[[Selection], Selection] | None = None


# By operator, the inputs that are followed by their scale and zero point, each with its axis.
_OPERANDS = {
    "QLinearConv": {0: 1, 3: 0},
    "QLinearMatMul": {0: -2, 3: -1},
    "QLinearAdd": {0: 1, 3: 1},
    "QLinearMul": {0: 1, 3: 1},
    "QLinearSigmoid": {0: 1},
    "QLinearLeakyRelu": {0: 1},
    "QLinearSoftmax": {0: 1},
    "QLinearAveragePool": {0: 1},
    "QLinearGlobalAveragePool": {0: 1},
}
# These take no scale. onnxruntime's quantiser names it after the weight.
_WEIGHT_AXES = {"MatMulInteger": -1, "ConvInteger": 0, "Gather": 0}

_reals: Remembered[Tensor] = Remembered(2)


def real_values(graph: Graph, name: str, x: Value, read: Callable[[str], Value]) -> Real | None:
    if not isinstance(x, np.ndarray) or not _may_be_quantised(x):
        return None
    readers = graph.consumers.get(name, ())
    packed = [node for node in readers if node.op == "MatMulNBits" and node.inputs[1:2] == (name,)]
    sources: list[Node | Mapping] = [*packed, *_mappings(graph, name)]
    for source in sources:
        try:
            return _unpack(source, x, read) if isinstance(source, Node) else _apply(source, x, read)
        except (Error, ArithmeticError, LookupError, TypeError, ValueError):
            continue  # its scale has no value yet, or doesn't fit: the node itself will say so
    return None


def _unpack(node: Node, x: Tensor, read: Callable[[str], Value]) -> Real:
    scales, zero_points, blocks = (
        read(name) if name else None for name in (*node.inputs, "", "")[2:5]
    )
    shape = (node.attributes["N"], node.attributes["K"])
    bits, size = node.attributes.get("bits", 4), node.attributes["block_size"]
    values = _reals.get(
        [each for each in (x, scales, zero_points, blocks) if each is not None],
        lambda: weight_rows(x, np.asarray(scales), zero_points, blocks, shape, bits, size),
    )
    formula = f"({bits}-bit code − zero point) × scale, one for each block of {size}"
    part_for = partial(_unpacked_part, x.shape, bits, shape[1]) if len(x) == shape[0] else None
    return Real(values, f"{formula}, as {shape_text(shape)}", part_for)


def _unpacked_part(stored: Shape, bits: int, length: int, selection: Selection) -> Selection:
    """The same rows, and the columns from the first byte that is taken to the last."""
    rows, *parts = selection
    runs = [part if isinstance(part, range) else range(part, part + 1) for part in parts]
    if not all(runs):
        return rows, range(0)
    strides = [math.prod(stored[axis + 1 :]) for axis in range(1, len(stored))]
    first, last = (
        sum(end(run[0], run[-1]) * stride for run, stride in zip(runs, strides, strict=True))
        for end in (min, max)
    )
    return rows, range(length)[first * 8 // bits : (last + 1) * 8 // bits]


def _may_be_quantised(x: Tensor) -> bool:
    if is_integer(x.dtype):
        return x.itemsize < 8
    return is_float(x.dtype) and x.itemsize == 1


def _apply(mapping: Mapping, x: Tensor, read: Callable[[str], Value]) -> Real:
    parameters = [np.asarray(read(name)) for name in mapping[:2] if name]
    options = {"axis": mapping.axis, "block_size": mapping.block_size}
    values = _reals.get(
        [x, *parameters], lambda: np.asarray(dequantize_linear(x, *parameters, **options)), mapping
    )
    scale, *zero = (element(p, (0,) * p.ndim) if p.size == 1 else None for p in parameters)
    centred = f"(stored − {zero[0] or 'zero point'})" if zero and zero != ["0"] else "stored"
    per = f"block of {mapping.block_size}" if mapping.block_size else "index"
    along = "" if scale else f", one for each {per} of axis {mapping.axis % x.ndim}"
    return Real(values, f"{centred} × {scale or 'scale'}{along}")


def _mappings(graph: Graph, name: str) -> Iterator[Mapping]:
    if (producer := graph.producers.get(name)) and producer.outputs[0] == name:
        yield from _of_output(producer)
    for node in graph.consumers.get(name, ()):
        yield from _of_input(graph, node, name)


def _of_output(node: Node) -> Iterator[Mapping]:
    if node.op == "QuantizeLinear":
        yield _linear(node)
    elif node.op == "DynamicQuantizeLinear" and len(node.outputs) == 3 and all(node.outputs):
        yield Mapping(node.outputs[1], node.outputs[2])
    elif node.op in _OPERANDS:
        yield Mapping(*_pair(node, max(_OPERANDS[node.op]) + 3))


def _of_input(graph: Graph, node: Node, name: str) -> Iterator[Mapping]:
    if node.op == "DequantizeLinear" and node.inputs[0] == name:
        yield _linear(node)
    for place, axis in _OPERANDS.get(node.op, {}).items():
        if node.inputs[place : place + 1] == (name,):
            yield Mapping(*_pair(node, place + 1), axis)
    stem = name.removesuffix("_quantized")
    names = (f"{stem}_scale", f"{stem}_zero_point")
    if node.op in _WEIGHT_AXES and stem != name and all(each in graph.weights for each in names):
        yield Mapping(*names, _WEIGHT_AXES[node.op])


def _linear(node: Node) -> Mapping:
    attributes = node.attributes
    return Mapping(*_pair(node, 1), attributes.get("axis", 1), attributes.get("block_size", 0))


def _pair(node: Node, first: int) -> tuple[str, str]:
    scale, zero_point, *_ = (*node.inputs[first:], "", "")
    return scale, zero_point
