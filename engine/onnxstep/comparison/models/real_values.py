"""Which of a quantised model's tensors carry the real values that a float model has."""

import re
from collections import Counter
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from onnxstep.comparison.models.structure import fingerprint
from onnxstep.model.graph import Graph, Node
from onnxstep.tensors.dtypes import is_float, is_integer, widen
from onnxstep.tensors.values import DType, Tensor

ALIKE = 0.8  # the share of quantising nodes that two copies of one quantised model have in common

ROUNDING_OPS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
KEEPS_SCALE = (
    *("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten"),
    *("Gather", "Slice", "Split", "Pad", "Resize"),
)
_ADDED_BY_QUANTISERS = re.compile(r"(_quantized|_(De)?[qQ]uantizeLinear(_Input|_Output)?(_\d+)?)+$")
_FLOAT_OPS = {
    **dict.fromkeys(("MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"), "MatMul"),
    **dict.fromkeys(("MatMulNBits", "MatMulBnb4"), "MatMul"),
    "ConvInteger": "Conv",
    "QGemm": "Gemm",
    "GatherBlockQuantized": "Gather",
    "QAttention": "Attention",
    "QEmbedLayerNormalization": "EmbedLayerNormalization",
    "DynamicQuantizeLSTM": "LSTM",
}


@dataclass(frozen=True)
class Scaling:
    """How integers stand for reals. Equal ones give the same reals, whether signed or not."""

    scale: float
    lowest: int  # the lowest integer, less the zero point
    zero_point: int = field(compare=False)
    dtype: DType = field(compare=False)

    def real(self, stored: Tensor) -> Tensor:
        shifted = widen(stored).astype(np.float32) - np.float32(self.zero_point)
        return np.asarray(shifted * np.float32(self.scale))

    def stored(self, dtype: DType, real: Tensor) -> Tensor:
        limits = ml_dtypes.iinfo(dtype)
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.rint(widen(real) / np.float32(self.scale)))
        return np.asarray(np.clip(steps + self.zero_point, limits.min, limits.max)).astype(dtype)


@dataclass
class RealValues:
    """How to see a model as the float model that it was made from."""

    conversions: set[Node] = field(default_factory=set)  # they round, scale or copy a tensor
    origins: dict[str, str] = field(default_factory=dict)  # what a converted tensor was made from
    parameters: set[str] = field(default_factory=set)  # scales and zero points that are computed
    stands_for: dict[str, str] = field(default_factory=dict)  # the tensor that is read instead
    scalings: dict[str, Scaling] = field(default_factory=dict)  # of the tensors that are rounded

    def origin(self, name: str) -> str:
        return self.origins.get(name, name)

    def final(self, name: str) -> str:
        return self.stands_for.get(name, name)

    def rounding(self, name: str) -> Scaling | None:
        """Return how a result is rounded before any node reads it."""
        return self.scalings.get(self.final(name))


def float_op(node: Node) -> str:
    """Return the operator that a node is a quantised form of, or else its own."""
    return _FLOAT_OPS.get(node.op) or node.op.removeprefix("QLinear")


def quantising_nodes(graph: Graph) -> list[Node]:
    return [node for node in graph.steps if node.op in ROUNDING_OPS or float_op(node) != node.op]


def differ_in_quantisation(one: Graph, other: Graph) -> bool:
    """Copies of one quantised model don't: their stored integers are compared as they are."""
    left, right = quantising_nodes(one), quantising_nodes(other)
    if Counter(node.op for node in left) != Counter(node.op for node in right):
        return True
    mine, theirs = _constants_of(one, left), _constants_of(other, right)
    return (mine & theirs).total() < ALIKE * mine.total()


def real_values(graph: Graph, other: Graph) -> RealValues:
    """Count each rounding with the node before it, so a tensor is what the next node is given."""
    found = RealValues()
    if not differ_in_quantisation(graph, other):
        return found
    for node in graph.steps:
        _note_conversion(graph, node, found)
    for node in reversed(graph.steps):
        for name in filter(None, node.outputs):
            if scaling := _scaling(graph, name, found):
                found.scalings[name] = scaling
            if final := _converted_for_all(graph, name, found):
                found.stands_for[name] = final
    return found


def unquantised_name(name: str) -> str:
    return _ADDED_BY_QUANTISERS.sub("", name)


def _constants_of(graph: Graph, nodes: list[Node]) -> Counter[object]:
    return Counter(filter(None, (_constants(graph, node) for node in nodes)))


def _constants(graph: Graph, node: Node) -> tuple[object, ...]:
    return tuple(fingerprint(graph.weights[n]) for n in node.inputs if n in graph.weights)


def _note_conversion(graph: Graph, node: Node, found: RealValues) -> None:
    """Dynamic quantisation scales an integer product back with a Cast and two Muls."""
    if not node.inputs or not node.outputs:
        return
    data = [n for n in node.inputs if n not in found.parameters and n not in graph.weights]
    is_scaling = node.op == "Mul" and not found.parameters.isdisjoint(node.inputs)
    maker = graph.producers.get(node.inputs[0])
    is_widening = node.op == "Cast" and maker is not None and maker.op.endswith("Integer")
    if is_scaling and not data:
        found.parameters.update(node.outputs)
    elif is_scaling or is_widening or node.op in (*ROUNDING_OPS, "Identity"):
        found.origins[node.outputs[0]] = found.origin(data[0] if is_scaling else node.inputs[0])
        found.parameters.update(node.outputs[1:])
    else:
        return
    found.conversions.add(node)


def _converted_for_all(graph: Graph, name: str, found: RealValues) -> str | None:
    """Return what a tensor is converted to, if that is all that is done with it."""
    readers = graph.consumers.get(name, [])
    if name in graph.outputs or not found.conversions.issuperset(readers):
        return None
    if name in found.parameters or len({(r.op, _constants(graph, r)) for r in readers}) != 1:
        return None
    reader, result = readers[0], readers[0].outputs[0]
    if found.origins.get(result) != found.origin(name) or reader.op == "DynamicQuantizeLinear":
        return None  # rounding on the fly is the error of the product that asks for it
    return found.stands_for.get(result) if reader.op == "Identity" else found.final(result)


def _scaling(graph: Graph, name: str, found: RealValues) -> Scaling | None:
    """Quantised operators list an input's scale right after it."""
    maker = graph.producers[name]
    if maker.op == "DequantizeLinear":
        return _constant_scaling(graph, *maker.inputs[1:3])
    for reader in graph.consumers.get(name, ()):
        if reader.op.startswith(("QLinear", "QGemm", "DequantizeLinear")) and name in reader.inputs:
            slot = reader.inputs.index(name)
            scaling = _constant_scaling(graph, *reader.inputs[slot + 1 : slot + 3])
        elif reader.op in KEEPS_SCALE and reader.inputs[0] == name:
            scaling = found.scalings.get(reader.outputs[0])
        else:
            continue
        if scaling:
            return scaling
    return None


def _constant_scaling(graph: Graph, scale: str = "", zero_point: str = "") -> Scaling | None:
    step, zero = graph.weights.get(scale), graph.weights.get(zero_point)
    if not step or step.size != 1 or not is_float(step.dtype):
        return None
    if zero_point and (not zero or zero.size != 1 or not is_integer(zero.dtype)):
        return None
    dtype, offset = (zero.dtype, int(zero.load().item())) if zero else (np.dtype(np.uint8), 0)
    return Scaling(step.load().item(), ml_dtypes.iinfo(dtype).min - offset, offset, dtype)
