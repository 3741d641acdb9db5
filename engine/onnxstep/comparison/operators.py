"""What a comparison needs to know about operators: how each rounds, and what it lets through."""

from collections.abc import Sequence

from onnxstep.model.graph import Node
from onnxstep.tensors.values import Value


def _named(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These look at no more than a part of their input, so their being right says little about it.
FORGETFUL = _named(
    "Shape Size Slice Split Gather GatherElements GatherND Compress Where Trilu EyeLike ArgMax "
    "ArgMin TopK Hardmax Equal Greater GreaterOrEqual Less LessOrEqual IsNaN IsInf NonZero Sign "
    "And Or ReduceMax ReduceMin SequenceAt SequenceLength If"
)
# These round nothing: from the same inputs, every runtime must give the same outputs.
EXACT = (FORGETFUL - {"If"}) | _named(
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose Concat Expand Tile Pad DepthToSpace "
    "SpaceToDepth ReverseSequence Cast CastLike Floor Ceil Round Abs Neg Relu ThresholdedRelu Clip "
    "Max Min MaxPool GlobalMaxPool Unique OneHot ConstantOfShape Mod Binarizer"
)
# From whole numbers these make whole numbers, without rounding.
COUNTING = EXACT | _named("Add Sub Mul Sum CumSum ReduceSum Range")
# These are often approximated, or subtract from 1, so their error doesn't shrink with the result.
SATURATING = _named(
    "Sigmoid Tanh Erf Gelu FastGelu BiasGelu QuickGelu Swish Mish Softplus Elu Selu Celu "
    "HardSigmoid HardSwish LogSoftmax Sin Cos LSTM GRU RNN SoftmaxCrossEntropyLoss"
)
# These round by the size of the whole signal, so a weak bin errs as much as a strong one.
SPECTRAL = _named("DFT STFT")
# These may add up a long row one term at a time.
SUMMING = _named(
    "ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceProd ReduceLogSum "
    "GlobalAveragePool GlobalLpPool"
)
# These keep one number of many, which may be right although they are not.
REDUCING = SUMMING | _named("ReduceLogSumExp GlobalMaxPool")
# These make no jumps, so that a small change in their operands is a small one in their results.
CONTINUOUS = _named(
    "Conv ConvTranspose FusedConv MatMul Gemm FusedMatMul FusedGemm MatMulNBits Einsum Add Sub Mul "
    "Sum Div Relu LeakyRelu PRelu Clip Abs Neg Max Min MaxPool AveragePool GlobalAveragePool "
    "ReduceMean ReduceSum Sigmoid Tanh Erf Gelu HardSigmoid HardSwish Softmax BatchNormalization "
    "LayerNormalization RMSNormalization SimplifiedLayerNormalization Identity Reshape Flatten "
    "SkipSimplifiedLayerNormalization Squeeze Unsqueeze Transpose Concat Split"
)
COMMUTATIVE = _named("Add Mul And Or Xor Max Min Sum Mean Equal")
# These only compare their input with thresholds, and round nothing until they add up the leaves.
TREES = _named("TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor")
# A GPU may round the operands of these to TF32. PyTorch does so by default for the first kind.
CONVOLUTIONS = _named("Conv ConvTranspose FusedConv")
PRODUCTS = CONVOLUTIONS | _named(
    "MatMul Gemm Einsum FusedMatMul FusedGemm Attention MultiHeadAttention LSTM GRU RNN"
)


def quantises(node: Node) -> bool:
    return node.op.startswith(("QLinear", "QGemm", "QuantizeLinear", "DynamicQuantize"))


def only_converts(node: Node) -> bool:
    return node.op in ("Cast", "CastLike", "Identity", "DequantizeLinear") or quantises(node)


def drop_ratio(node: Node, inputs: Sequence[Value]) -> float:
    """Return the share that a Dropout drops, which is 0 outside training mode."""
    if node.opset < 7:
        return 0.0 if node.attributes.get("is_test") else node.attributes.get("ratio", 0.5)
    _, ratio, training = (*inputs, None, None)[:3]
    if training is None or not training.any():
        return 0.0
    return 0.5 if ratio is None else float(ratio.item())


def is_training(node: Node, inputs: Sequence[Value]) -> bool:
    if node.op == "Dropout":
        return drop_ratio(node, inputs) > 0
    if node.op != "BatchNormalization":
        return False
    if node.opset < 7:
        return not node.attributes.get("is_test")
    return bool(node.attributes.get("training_mode")) or any(node.outputs[1:])
