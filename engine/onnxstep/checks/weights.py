"""Finds NaN and Inf in weights, and quantisation scales of zero."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from onnxstep.checks.scopes import calls, site, subject, value_of
from onnxstep.errors import ModelError
from onnxstep.execution.address import Call
from onnxstep.model.graph import Finding, Graph, Model, Node, Weight
from onnxstep.model.schemas import schema_of
from onnxstep.ops.registry import find_kernel
from onnxstep.tensors import dtypes
from onnxstep.tensors.statistics import Statistics, peak, statistics_of
from onnxstep.tensors.values import Tensor
from onnxstep.wording import counted, listed, size_text

_MOVING = ("Identity", "Cast", "CastLike", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Slice")
# To these an Inf is a bound, and a NaN something to put in or to look for.
_CHOOSING = (
    *("Where", "Clip", "Min", "Max", "Pad", "Expand", "ScatterND", "ScatterElements", "Equal"),
    *("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Shape"),
)
_LAYERS = ("MatMul", "Gemm", "Conv", "Normalization", "LSTM", "GRU", "RNN", "Einsum", "Quantize")
# The attributes of ai.onnx.ml that are learned. Thresholds may be infinite.
_LEARNED = (
    *("coefficients", "intercepts", "scale", "offset", "support_vectors", "rho", "base_values"),
    *("class_weights", "target_weights"),
)
_IN_BLOCKS = ("MatMulNBits", "GatherBlockQuantized", "QMoE")  # where a block of zeros has scale 0


def weight_findings(model: Model, most_bytes: float = math.inf) -> Iterator[Finding]:
    """The smallest weights are read first, until `most_bytes` have been."""
    floats: dict[Weight, tuple[Call, str]] = {}
    for call in calls(model):
        for name, weight in call.graph.weights.items():
            if dtypes.is_float(weight.dtype):
                floats.setdefault(weight, (call, name))
        for node in call.graph.steps:
            yield from _zero_scales(call, node)
            yield from _odd_attributes(call, node) if node.domain == "ai.onnx.ml" else ()
    unread, odd = 0, set()
    for weight in sorted(floats, key=lambda each: each.size):
        most_bytes -= (size := weight.size * weight.dtype.itemsize)
        unread += size * (most_bytes < 0)
        with suppress(ModelError):  # which the loader reports
            if most_bytes >= 0 and not math.isfinite(peak(weight.load())):
                odd.add(weight)
    for weight in filter(odd.__contains__, floats):
        yield from _nonfinite(*floats[weight], weight)
    if unread:
        message = f"{size_text(unread)} of the weights are searched for NaN only by the checks."
        yield Finding("note", message)


def _nonfinite(call: Call, name: str, weight: Weight) -> Iterator[Finding]:
    found, readers = statistics_of(weight.load()), _readers(call.graph, name)
    harmed = [node for node in readers if _is_harmed(call.graph, node, found)]
    is_read = bool(readers) or name in call.graph.outputs
    if is_read and not harmed:
        return
    kinds = [counted(n, kind) for kind, n in (("NaN", found.nans), ("Inf", found.infs)) if n]
    place = found.first_nan or found.first_inf
    message = f"The weight '{name}' holds {listed(kinds, '')}"
    message += f", the first at {list(place or ())}" * (weight.size > 1)
    if harmed:
        message += f", and node {subject(call, harmed[0])} reads it."
        yield Finding("error", message, site(call, harmed[0]), name)
    else:
        yield Finding("warning", f"{message}, but no node reads it.", None, name)


def _readers(graph: Graph, name: str, depth: int = 4) -> list[Node]:
    """Return the nodes that work with a value, past those that only move it."""
    found: list[Node] = []
    for node in graph.consumers.get(name, ()):
        is_passed_on = node.op in _MOVING and node.inputs[:1] == (name,) and depth
        onward = (
            _readers(graph, node.outputs[0], depth - 1) if is_passed_on and node.outputs else []
        )
        found += onward or [node]
    return found


def _is_harmed(graph: Graph, reader: Node, found: Statistics) -> bool:
    """Masks hold −Inf on purpose: alone, among zeros, or on their way to a Softmax."""
    if any(word in reader.op for word in _LAYERS):
        return True
    is_fill = found.min is None  # it has no finite value
    if reader.op in _CHOOSING:
        return bool(found.nans) and not is_fill
    if found.nans or (found.positive_infs and not is_fill):
        return True
    if is_fill or found.min == found.max == 0:
        return False
    onward = [node for name in reader.outputs for node in _readers(graph, name)]
    later = [node for each in onward for name in each.outputs for node in _readers(graph, name)]
    return not any("Softmax" in x.op or "Attention" in x.op for x in (reader, *onward, *later))


def _odd_attributes(call: Call, node: Node) -> Iterator[Finding]:
    for name in _LEARNED:
        values = node.attributes.get(name)
        is_floats = isinstance(values, tuple) and values and isinstance(values[0], float)
        if is_floats and not math.isfinite(peak(np.array(values))):
            message = f"The attribute '{name}' of node {subject(call, node)} holds a NaN or an Inf."
            yield Finding("error", message, site(call, node))


def _zero_scales(call: Call, node: Node) -> Iterator[Finding]:
    if not (node.op.startswith("Q") or "uantize" in node.op or node.op in _IN_BLOCKS):
        return
    for role, name in zip(_input_roles(node), node.inputs, strict=False):
        scale = value_of(call, name) if "scale" in role.lower() else None
        if scale is None or not dtypes.is_float(scale.dtype):
            continue
        zeros = dtypes.widen(scale) == 0
        if zeros.any() and not _loses_nothing(call, node, zeros):
            where = f" in {zeros.sum():,} of {zeros.size:,} channels" * (not zeros.all())
            message = (
                f"The scale '{name}' of node {subject(call, node)} is 0{where}, which wipes out "
                "the values. Quantise again, with data that reaches that node."
            )
            yield Finding("error", message, site(call, node), name)


def _input_roles(node: Node) -> list[str]:
    if schema := schema_of(node):
        return [each.name for each in schema.inputs]
    kernel = find_kernel(node.domain, node.op, node.opset)
    return [each.name for each in kernel.positional] if kernel else []


def _loses_nothing(call: Call, node: Node, zeros: Tensor) -> bool:
    """A pruned channel has no range, and its codes stand for 0 at any scale."""
    if node.op in _IN_BLOCKS or node.attributes.get("block_size"):
        return not zeros.all()
    if node.op != "DequantizeLinear" or (codes := value_of(call, node.inputs[0])) is None:
        return False
    zero_point = value_of(call, "".join(node.inputs[2:3]))
    try:
        rows = np.moveaxis(codes, node.attributes.get("axis", 1), 0) if zeros.size > 1 else codes
        rows = dtypes.widen(rows).reshape(zeros.size, -1)
        points = 0 if zero_point is None else dtypes.widen(zero_point).reshape(-1, 1)
        return not (rows != points)[zeros.reshape(-1)].any()
    except (ValueError, TypeError):  # they don't fit, which a run reports
        return False
