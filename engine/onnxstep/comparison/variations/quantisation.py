"""Dynamic quantisation, which takes its scale from all that it is given."""

from onnxstep.comparison.results import Culprit
from onnxstep.experiments.cutting import static_tensors
from onnxstep.model.graph import Model, Node

_ON_CODES = ("MatMulInteger", "ConvInteger", "MatMulIntegerToFloat", "QuantizeLinear")


def quantises_dynamically(node: Node, static: set[str]) -> bool:
    if node.op == "QuantizeLinear":
        return not static.issuperset(node.inputs[1:2])
    return node.op.startswith("DynamicQuantize") or node.op == "QAttention"


def is_dynamically_quantised(model: Model) -> bool:
    static = static_tensors(model.graph).union(*(graph.weights for graph in model.graph.walk()))
    return any(quantises_dynamically(x, static) for g in model.graph.walk() for x in g.steps)


def is_of_quantisation(culprit: Culprit) -> bool:
    """For a model that is dynamically quantised."""
    return any(op.startswith(("DynamicQuantize", "QAttention", *_ON_CODES)) for op in culprit.ops)


def unscaled_tensors(model: Model) -> set[str]:
    """Return the scales, and the codes until they meet those. Neither means anything alone."""
    static, codes, scales = static_tensors(model.graph), set[str](), set[str]()
    for node in model.graph.steps:
        reads = set(node.reads) - static
        if node.op == "DynamicQuantizeLinear":
            codes.update(node.outputs[::2])
            scales.update(node.outputs[1:2])
        elif node.op == "QuantizeLinear" and quantises_dynamically(node, static):
            codes.update(node.outputs)
            scales.update(node.inputs[1:2])
        elif reads and reads <= scales:
            scales.update(node.outputs)
        elif reads & codes and not reads & scales:
            codes.update(node.outputs)
    return (codes | scales) - static
