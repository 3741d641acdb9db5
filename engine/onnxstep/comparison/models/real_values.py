"""Which of a quantised model's tensors carry the real values that a float model has."""

import re
from dataclasses import dataclass, field

import numpy as np

from onnxstep.model.folding import quantisation_pairs
from onnxstep.model.graph import Graph, Node
from onnxstep.tensors.dtypes import is_float, widen
from onnxstep.tensors.values import Tensor

_ADDED_BY_QUANTISERS = re.compile(r"(_quantized|_(De)?[qQ]uantizeLinear(_Input|_Output)?(_\d+)?)+$")
_KEEPS_SCALE = (
    *("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten"),
    *("Gather", "Slice", "Split", "Pad", "Resize"),
)


@dataclass(frozen=True)
class Scaling:
    scale: Tensor
    zero_point: Tensor

    def real(self, stored: Tensor) -> Tensor:
        shifted = widen(stored).astype(np.float32) - widen(self.zero_point).astype(np.float32)
        return np.asarray(shifted * widen(self.scale).astype(np.float32))


@dataclass
class RealValues:
    """How to see a model as the float model that it was made from."""

    hidden: dict[Node, str] = field(default_factory=dict)  # nodes that only convert a tensor
    stands_for: dict[str, str] = field(default_factory=dict)  # the tensor that is read instead
    scalings: dict[str, Scaling] = field(default_factory=dict)  # of integers that hold reals


def real_values(theirs: Graph, ours: Graph) -> RealValues:
    """Count each rounding with the node before it, so a tensor is what the next node is given."""
    if any(node.op == "QuantizeLinear" for node in ours.steps):
        return RealValues()
    found = RealValues(quantisation_pairs(theirs))
    for node in reversed(theirs.steps):
        if not node.inputs or not node.outputs or node.inputs[0] not in theirs.producers:
            continue
        source, result = node.inputs[0], node.outputs[0]
        readers = theirs.consumers[source]
        is_only_use = source not in theirs.outputs and all(r.op == node.op for r in readers)
        if node.op in ("QuantizeLinear", "DequantizeLinear") and is_only_use:
            found.stands_for[source] = found.stands_for.get(result, result)
    for node in reversed(theirs.steps):
        for name in node.outputs:
            if name not in found.stands_for and (scaling := _scaling(theirs, name, found)):
                found.scalings[name] = scaling
    return found


def unquantised_name(name: str) -> str:
    return _ADDED_BY_QUANTISERS.sub("", name)


def _scaling(graph: Graph, name: str, found: RealValues) -> Scaling | None:
    """Take the scale from a reader: quantised operators list it right after the tensor."""
    for reader in graph.consumers.get(name, ()):
        if reader.op.startswith(("QLinear", "QGemm", "DequantizeLinear")) and name in reader.inputs:
            slot = reader.inputs.index(name)
            if scaling := _constant_scaling(graph, *reader.inputs[slot + 1 : slot + 3]):
                return scaling
        elif reader.op in _KEEPS_SCALE and reader.inputs[0] == name:
            result = reader.outputs[0]
            if scaling := found.scalings.get(result) or (
                _scaling(graph, result, found) if result in found.stands_for else None
            ):
                return scaling
    return None


def _constant_scaling(graph: Graph, scale: str = "", zero_point: str = "") -> Scaling | None:
    weights = graph.weights
    if scale not in weights or weights[scale].size != 1 or not is_float(weights[scale].dtype):
        return None
    if zero_point and (zero_point not in weights or weights[zero_point].size != 1):
        return None
    offset = weights[zero_point].load() if zero_point else np.zeros(1, np.int8)
    return Scaling(weights[scale].load().reshape(()), offset.reshape(()))
