"""The chains of standard operators that onnxruntime's kernels can stand for."""

from functools import lru_cache
from typing import NamedTuple


class Pattern(NamedTuple):
    ops: tuple[str, ...]  # in the order that data flows through them; any may be missing
    marks: tuple[str, ...]  # those that show where such a kernel is, best first

    def places(self, op: str) -> list[int]:
        return [place for place, each in enumerate(self.ops) if each == op]


_ACTIVATION = "Relu Clip LeakyRelu Sigmoid HardSigmoid HardSwish Tanh"
_NORM = "Cast ReduceMean Sub Cast Pow ReduceMean Add *Sqrt Div Cast Mul Add *LayerNormalization"
_RMS_NORM = "Cast Pow ReduceMean Add *Sqrt Reciprocal Div Mul Cast Mul *RMSNormalization"
_GELU = "Div Mul *Erf Add Mul Mul *Gelu"
_HEADS = "MatMul Add Split Reshape Transpose Concat Transpose Mul Div MatMul Div Mul Where Add"
_INTEGER_PRODUCT = "Mul *MatMulInteger Cast Mul Mul Add"  # the first Mul is of the two scales

# A star marks an operator that gives a nameless kernel away.
_CHAINS = {
    "Conv FusedConv NhwcFusedConv": f"Pad *Conv *BatchNormalization Mul Add Add Sum {_ACTIVATION}",
    "Gemm FusedGemm": f"Transpose *MatMul *Gemm Add BatchNormalization {_ACTIVATION}",
    "FusedMatMul": "Transpose Mul Div *MatMul Div Mul",
    "MatMulNBits": "DequantizeLinear *MatMul *MatMulNBits Add",
    "LayerNormalization": _NORM,
    "SkipLayerNormalization": f"Add Add {_NORM}",
    "EmbedLayerNormalization": f"Gather Add Add {_NORM}",
    "SimplifiedLayerNormalization": _RMS_NORM,
    "SkipSimplifiedLayerNormalization": f"Add {_RMS_NORM}",
    "Gelu": _GELU,
    "BiasGelu": f"Add {_GELU}",
    "FastGelu": "Add Pow Mul Mul Add Mul Mul *Tanh Add Mul Mul *Gelu",
    "QuickGelu": "Mul *Sigmoid Mul",
    "BiasSoftmax": "Add *Softmax",
    "Attention MultiHeadAttention": f"{_HEADS} *Softmax MatMul Transpose Reshape",
    "MatMulIntegerToFloat": f"DequantizeLinear *MatMul {_INTEGER_PRODUCT}",
    "DynamicQuantizeMatMul": f"DynamicQuantizeLinear {_INTEGER_PRODUCT}",
    "QGemm": "DequantizeLinear *Gemm *MatMul Add Relu Clip QuantizeLinear",
    "NhwcMaxPool": "DequantizeLinear *MaxPool QuantizeLinear",
}
_BY_KERNEL = {op: chain for names, chain in _CHAINS.items() for op in names.split()}


@lru_cache(maxsize=1024)
def pattern_of(op: str) -> Pattern:
    """Return a kernel's pattern. That of a kernel which fuses nothing has no `ops`."""
    chain = _BY_KERNEL.get(op, "")
    if op.startswith("QLinear"):
        chain = f"DequantizeLinear *{op.removeprefix('QLinear')} Relu Clip QuantizeLinear"
    words = chain.split()
    marks = [word[1:] for word in words if word.startswith("*")]
    return Pattern(tuple(word.lstrip("*") for word in words), tuple(dict.fromkeys([op, *marks])))
