"""What each operator allows and needs when it is moved to another float type."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from onnx import TensorProto

from onnxstep.execution.precision.rounding import FLOATS, clamped
from onnxstep.model.graph import Node, Weight
from onnxstep.model.schemas import attribute_defaults, find_schema
from onnxstep.model.weights import array_weight
from onnxstep.tensors.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, to_onnx
from onnxstep.tensors.values import DType

_SCHEMA_NAMES = {FLOAT16: "float16", BFLOAT16: "bfloat16", FLOAT32: "float", FLOAT64: "double"}
_CODES = {to_onnx(dtype) for dtype in FLOATS}

# `mixed` runs these in float32, with every reduction and pooling.
_WIDE_IN_MIXED = frozenset({
    "MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", "CumSum", "Pow", "Exp", "Log",
    # Other sums of products, and the fused forms of the above.
    "CumProd", "DeformConv", "Det", "DFT", "STFT", "RNN", "GRU", "LSTM", "FusedConv", "FusedGemm",
    "FusedMatMul", "TransposeMatMul", "GemmFastGelu", "MatMulNBits", "MatMulBnb4", "NhwcConv",
})  # fmt: skip

# The attribute that names the type of an operator's result.
_TYPE_ATTRIBUTES = {
    "Cast": "to",
    **dict.fromkeys(["EyeLike", "Bernoulli", "SequenceEmpty"], "dtype"),
    **dict.fromkeys(["RandomNormal", "RandomNormalLike"], "dtype"),
    **dict.fromkeys(["RandomUniform", "RandomUniformLike"], "dtype"),
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow"], "output_datatype"),
    "MelWeightMatrix": "output_datatype",
    "DequantizeLinear": "output_dtype",
}

# Outputs that hold statistics, which are float32 whatever the node's type.
_STATISTICS = {
    "LayerNormalization": (1, 2),
    "SimplifiedLayerNormalization": (1,),
    "SkipLayerNormalization": (1, 2),
    "SkipSimplifiedLayerNormalization": (1, 2),
}

_QUANTISERS = ("QLinear", "DynamicQuantize", "QuantizeLinear", "DequantizeLinear")
_OTHER_QUANTISED = frozenset(
    {"QGemm", "QAttention", "QEmbedLayerNormalization", "MatMulIntegerToFloat"}
)


def mixed_type(node: Node) -> DType:
    is_wide = node.op in _WIDE_IN_MIXED or node.op.startswith("Reduce") or node.op.endswith("Pool")
    return FLOAT32 if is_wide else FLOAT16


def is_control_flow(node: Node) -> bool:
    """Other nodes with graphs, such as FlexAttention, run them in the middle of a kernel."""
    return not node.domain and node.op in ("If", "Loop", "Scan", "SequenceMap")


def ignores_values(node: Node) -> bool:
    return not node.domain and node.op in ("Shape", "Size")


def is_quantised(node: Node) -> bool:
    """Say whether a node's floats are scales, or meet scales. Those are often below 6e-5."""
    return node.op.startswith(_QUANTISERS) or node.op in _OTHER_QUANTISED


def classical_type(node: Node, wanted: DType) -> DType:
    """An ai.onnx.ml operator compares its input with attributes, which no converter changes."""
    tables = [value.dtype for value in node.attributes.values() if isinstance(value, Weight)]
    if FLOAT64 in tables or (wanted == FLOAT64 and node.op != "LabelEncoder"):
        return FLOAT64
    return FLOAT32


def allowed_floats(node: Node, position: int, output: bool = False) -> frozenset[DType]:
    """Return the float types that ONNX allows for an input or output: all, without a schema."""
    return _allowed(node.domain, node.op, node.opset, position, output)


def allowed_anywhere(node: Node) -> frozenset[DType]:
    return _allowed_anywhere(node.domain, node.op, node.opset, len(node.inputs), len(node.outputs))


@cache
def _allowed_anywhere(
    domain: str, op: str, opset: int, inputs: int, outputs: int
) -> frozenset[DType]:
    places = [*((i, False) for i in range(inputs)), *((i, True) for i in range(outputs))]
    return frozenset().union(*[_allowed(domain, op, opset, *place) for place in places])


@cache
def _allowed(domain: str, op: str, opset: int, position: int, output: bool) -> frozenset[DType]:
    if output and position in _STATISTICS.get(op, ()):
        return frozenset({FLOAT32})
    schema = find_schema(domain, op, opset)
    formals = schema and (schema.outputs if output else schema.inputs)
    if schema is None or not formals:
        return FLOATS
    variable = formals[min(position, len(formals) - 1)].type_str
    choices = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    texts = " ".join(choices.get(variable, [variable]))
    return frozenset(dtype for dtype, name in _SCHEMA_NAMES.items() if f"tensor({name})" in texts)


def nearest_allowed(wanted: DType, allowed: frozenset[DType]) -> DType:
    """Where float16 is allowed, any type is simulated: many schemas omit bfloat16 or float64."""
    return wanted if wanted in allowed or FLOAT16 in allowed or not allowed else FLOAT32


def retargeted(node: Node, dtype: DType) -> Node:
    """Return a node whose attributes ask for `dtype` wherever they asked for a float type."""
    changes = {} if node.domain else _new_attributes(node, dtype)
    return replace(node, attributes={**node.attributes, **changes}) if changes else node


def _new_attributes(node: Node, dtype: DType) -> dict[str, Any]:
    if node.op == "ConstantOfShape":
        value = node.attributes.get("value")
        filler = value.load() if isinstance(value, Weight) else np.zeros(1, FLOAT32)
        if filler.dtype not in FLOATS:
            return {}
        return {"value": array_weight("value", clamped(filler, dtype))}
    if "softmax_precision" in node.attributes and dtype == FLOAT64:
        return {"softmax_precision": to_onnx(dtype)}
    name = _TYPE_ATTRIBUTES.get(node.op, "")
    unstated = TensorProto.FLOAT if node.op == "SequenceEmpty" else None
    code = {**attribute_defaults(node), **node.attributes}.get(name, unstated)
    if isinstance(code, str):  # as it was before opset 6
        is_float = code.upper() in {TensorProto.DataType.Name(each) for each in _CODES}
        return {name: _SCHEMA_NAMES[dtype].upper()} if is_float else {}
    return {name: to_onnx(dtype)} if isinstance(code, int) and code in _CODES else {}
