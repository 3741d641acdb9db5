"""What a comparison needs to know about operators: how each rounds, and what it lets through."""

from functools import partial

import numpy as np

from onnxstep.experiments.sides import Fetch
from onnxstep.model.bodies import bodies
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.ops.binder import takes_rng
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
# These are often approximated, or subtract from 1, so their error doesn't shrink with the result.
SATURATING = _named(
    "Sigmoid Tanh Erf Gelu FastGelu BiasGelu QuickGelu Swish Mish Softplus Elu Selu Celu "
    "HardSigmoid HardSwish LogSoftmax Sin Cos LSTM GRU RNN SoftmaxCrossEntropyLoss"
)
# These may add up a long row one term at a time.
SUMMING = _named(
    "ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceProd ReduceLogSum "
    "GlobalAveragePool GlobalLpPool"
)


def quantises(node: Node) -> bool:
    return node.op.startswith(("QLinear", "QGemm", "QuantizeLinear", "DynamicQuantize"))


def is_random(model: Model, node: Node, fetch: Fetch) -> bool:
    """Say whether a node, or anything inside it, draws numbers."""
    if node.op == "Dropout":
        return _drops(node, fetch)
    return takes_rng(node) or any(
        is_random(model, inner, partial(_weight_or_true, graph))
        for graph in bodies(model, node).values()
        for inner in graph.steps
    )


def _weight_or_true(graph: Graph, name: str) -> Value:
    return graph.weights[name].load() if name in graph.weights else True


def _drops(node: Node, fetch: Fetch) -> bool:
    if node.opset < 7:
        return not node.attributes.get("is_test")
    _, ratio, training = (*node.inputs, "", "")[:3]
    return bool(training and np.any(fetch(training)) and (not ratio or np.any(fetch(ratio))))
