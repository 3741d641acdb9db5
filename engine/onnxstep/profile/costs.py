"""What a node costs on any runtime, from shapes alone: operations, and bytes that must move.

A multiply-add is two operations. Any other arithmetic on one element is one, whether it is an
addition or an exponential, on floats or on integers.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnxstep.model.graph import Node, ValueType
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Shape

Types = Sequence[ValueType | None]  # None for an omitted input or output


class _Use(NamedTuple):
    """A node with the shapes that it met. An omitted value has None."""

    node: Node
    inputs: Sequence[Shape | None]
    outputs: Sequence[Shape | None]

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def shape(self, index: int) -> Shape:
        return _known(self.inputs[index])

    def size(self, index: int) -> int:
        return math.prod(self.shape(index))

    @property
    def made(self) -> int:
        return math.prod(_known(self.outputs[0]))

    def bias(self, index: int | None) -> int:
        return self.made if index is not None and self.has(index) else 0


_Rule = Callable[[_Use], int]


def flops(node: Node, inputs: Types, outputs: Types) -> int | None:
    """Return a node's operations, or None if we have no rule for it or a shape is open."""
    rule = _RULES.get(node.op) if node.domain in ("", "com.microsoft") else None
    try:
        return rule(_Use(node, _shapes(inputs), _shapes(outputs))) if rule else None
    except (LookupError, ZeroDivisionError):
        return None


def bytes_moved(node: Node, inputs: Types, outputs: Types) -> int:
    """Return the least that a node reads and writes: each element that it needs, once."""
    written = sum(map(_bytes, outputs))
    if node.op in _RELABELS:
        return 0
    if node.op in _READS_ONLY_A_SHAPE:
        return written
    if node.op in _READS_A_PART:
        return 2 * written + sum(map(_bytes, inputs[1:]))
    return written + sum(map(_bytes, dict(zip(node.inputs, inputs, strict=True)).values()))


def _shapes(types: Types) -> list[Shape | None]:
    return [_shape(each) for each in types]


def _shape(kind: ValueType | None) -> Shape | None:
    if kind is None or kind.kind != "tensor" or kind.shape is None:
        return None
    sizes = tuple(size for size in kind.shape if isinstance(size, int))
    return sizes if len(sizes) == len(kind.shape) else None


def _known(shape: Shape | None) -> Shape:
    if shape is None:
        raise LookupError
    return shape


def _bytes(kind: ValueType | None) -> int:
    shape = _shape(kind)
    if shape is None or kind is None or kind.dtype is None:
        return 0
    return -(-math.prod(shape) * dtypes.bits(kind.dtype) // 8)


def _product(bias: int | None = None) -> _Rule:
    def count(use: _Use) -> int:
        a, attributes = use.shape(0), use.node.attributes
        if attributes.get("transBatchA"):
            a = (*a[1:-1], a[0], a[-1])
        depth = a[-2 if attributes.get("transA") and len(a) > 1 else -1]
        return 2 * use.made * depth + use.bias(bias)

    return count


def _convolution(weights: int, bias: int | None = None) -> _Rule:
    return lambda use: 2 * use.made * math.prod(use.shape(weights)[1:]) + use.bias(bias)


def _transposed_convolution(use: _Use) -> int:
    return 2 * use.size(0) * math.prod(use.shape(1)[1:]) + use.bias(2)


def _recurrent(use: _Use) -> int:
    return 2 * math.prod(use.shape(0)[:2]) * (use.size(1) + use.size(2))


def _einsum(use: _Use) -> int:
    terms = use.node.attributes["equation"].replace(" ", "").partition("->")[0].split(",")
    if len(terms) > 2:
        raise LookupError  # the count depends on the order of the products
    sizes: dict[str | int, int] = {}
    for index, term in enumerate(terms):
        shape, (before, _, after) = use.shape(index), term.partition("...")
        unnamed = range(len(before) + len(after) - len(shape), 0)
        labels: list[str | int] = [*before, *unnamed, *after]
        for label, size in zip(labels, shape, strict=True):
            sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    return len(terms) * math.prod(sizes.values())


def _attention(past: int) -> _Rule:
    """Count the two products in full, as a mask saves a plain kernel nothing."""

    def count(use: _Use) -> int:
        key = use.shape(1)
        keys = key[2 if len(key) == 4 else 1] + (use.shape(past)[2] if use.has(past) else 0)
        return 2 * keys * (use.size(0) + use.made)

    return count


def _any_attention(use: _Use) -> int:
    return _projected_attention(use) if use.node.domain else _attention(past=4)(use)


def _projected_attention(use: _Use) -> int:
    """onnxruntime's Attention makes its own queries, keys and values."""
    (batch, length, _), past = use.shape(0), 4 if use.node.op == "Attention" else 8
    keys = length + (use.shape(past)[3] if use.has(past) else 0)
    width: int = use.node.attributes.get("qkv_hidden_sizes", [use.shape(1)[1] // 3])[0]
    return 2 * batch * length * use.size(1) + 2 * keys * (batch * length * width + use.made)


def _grouped_attention(use: _Use) -> int:
    return 4 * use.made * _known(use.outputs[1])[2]


def _pool(use: _Use) -> int:
    window: int = math.prod(use.node.attributes["kernel_shape"])
    return use.made * window


def _scatter(use: _Use) -> int:
    return 0 if use.node.attributes.get("reduction", "none") == "none" else use.size(2)


def _resize(use: _Use) -> int:
    if use.node.attributes.get("mode", "nearest") != "nearest":
        raise LookupError  # runtimes interpolate in too many ways
    return 0


def _each_output(count: int) -> _Rule:
    return lambda use: count * use.made


_RELABELS = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_READS_ONLY_A_SHAPE = {"EyeLike", "RandomNormalLike", "RandomUniformLike", "Shape", "Size"}
_READS_A_PART = {"Compress", "Gather", "GatherElements", "GatherND", "Slice"}

_NO_ARITHMETIC = """
    Cast CastLike BitCast CenterCropPad Concat ConcatFromSequence ConstantOfShape DepthToSpace
    Dropout Expand If Loop NonZero OneHot Optional OptionalGetElement OptionalHasElement Pad Range
    ReverseSequence Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
    SequenceLength SequenceMap SpaceToDepth Split SplitToSequence TensorScatter Tile Transpose
    Trilu Where
"""
_ONE_AN_OUTPUT = """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Ceil Celu Clip Cos Cosh CumProd CumSum Div Elu Equal Erf Exp FastGelu Floor Gelu
    Greater GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Mish
    Mod Mul Neg Not Or PRelu Pow QLinearAdd QLinearMul QuickGelu Reciprocal Relu Round Selu Shrink
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Swish Tan Tanh ThresholdedRelu Xor
"""
_ONE_AN_INPUT = """
    ArgMax ArgMin GlobalAveragePool GlobalMaxPool ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum
"""
_TWO_AN_INPUT = "GlobalLpPool ReduceL1 ReduceL2 ReduceLogSumExp ReduceSumSquare"

_GROUPS: list[tuple[str, _Rule]] = [
    (" ".join([_NO_ARITHMETIC, *_RELABELS, *_READS_ONLY_A_SHAPE, *_READS_A_PART]), lambda use: 0),
    (_ONE_AN_OUTPUT, _each_output(1)),
    (_ONE_AN_INPUT, lambda use: use.size(0)),
    (_TWO_AN_INPUT, lambda use: 2 * use.size(0)),
    ("Max Mean Min Sum", lambda use: use.made * (len(use.inputs) - 1)),
    ("BatchNormalization BiasGelu DequantizeLinear QuantizeLinear", _each_output(2)),
    ("LpNormalization RotaryEmbedding", _each_output(3)),
    ("DynamicQuantizeLinear RMSNormalization SimplifiedLayerNormalization", _each_output(4)),
    ("LogSoftmax Softmax SkipSimplifiedLayerNormalization", _each_output(5)),
    ("GroupNormalization InstanceNormalization LayerNormalization", _each_output(7)),
    ("SkipLayerNormalization", _each_output(8)),
    ("AveragePool LpPool MaxPool", _pool),
    ("FusedMatMul MatMul MatMulInteger QLinearMatMul", _product()),
    ("FusedGemm Gemm", _product(bias=2)),
    ("DynamicQuantizeMatMul", _product(bias=4)),
    ("MatMulNBits", _product(bias=5)),
    ("MatMulIntegerToFloat QGemm", _product(bias=6)),
    ("Conv FusedConv", _convolution(1, bias=2)),
    ("ConvInteger", _convolution(1)),
    ("DeformConv", _convolution(1, bias=3)),
    ("QLinearConv", _convolution(3, bias=8)),
    ("ConvTranspose", _transposed_convolution),
    ("DynamicQuantizeLSTM GRU LSTM RNN", _recurrent),
    ("Einsum", _einsum),
    ("Scatter ScatterElements ScatterND", _scatter),
    ("Resize Upsample", _resize),
    ("Attention", _any_attention),
    ("QAttention", _projected_attention),
    ("MultiHeadAttention", _attention(past=6)),
    ("GroupQueryAttention", _grouped_attention),
]
_RULES = {op: rule for names, rule in _GROUPS for op in names.split()}
