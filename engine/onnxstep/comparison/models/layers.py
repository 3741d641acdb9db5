"""A model as layers: each node with those after it that a quantiser may fold into it.

A quantised copy has the same layers as its original, whichever nodes were folded.
"""

from dataclasses import dataclass

from onnxstep.comparison.models.real_values import RealValues, float_op
from onnxstep.model.folding import free_of_data
from onnxstep.model.graph import Graph, Node

ACTIVATIONS = ("Relu", "Clip")  # a quantiser's range can do their work
_PRODUCTS = ("Conv", "ConvTranspose", "MatMul")
# What can go into a product's weights. A MatMul that becomes a Gemm gets Reshapes around it.
_LINEAR = ("BatchNormalization", "Add", "Mul", "Reshape")


@dataclass(frozen=True, eq=False)
class Layer:
    op: str  # of the first node, in float
    slot: int  # which of that node's outputs
    operands: tuple[str, ...]  # those that depend on the inputs' values, before any conversion
    nodes: tuple[Node, ...]
    tensors: tuple[str, ...]  # one for each node

    def tensor_at(self, other: "Layer", stage: int) -> str | None:
        """Return the tensor that has as much left to be done to it as one of another layer's."""
        for ignored in ((), ACTIVATIONS):
            wanted = other._ops_after(stage, ignored)
            for index, name in enumerate(self.tensors):
                if self._ops_after(index, ignored) == wanted and (wanted or not ignored):
                    return name
        return None

    def _ops_after(self, stage: int, ignored: tuple[str, ...]) -> list[str]:
        return [op for op in map(float_op, self.nodes[stage + 1 :]) if op not in ignored]


class Layers:
    def __init__(self, graph: Graph, real: RealValues) -> None:
        self.graph, self.real = graph, real
        free = (name for node in free_of_data(graph) for name in node.outputs)
        self._fixed = {"", *graph.weights, *free, *real.parameters}
        self._outputs = set(map(real.origin, graph.outputs))
        steps = [node for node in graph.steps if node not in real.conversions]
        self.readers: dict[str, list[Node]] = {}  # of each tensor's values, past any conversion
        for node in steps:
            for name in self.operands(node):
                self.readers.setdefault(name, []).append(node)
        self.all: list[Layer] = []
        self.of: dict[str, Layer] = {}
        for node in steps:
            for slot, name in enumerate(node.outputs):
                if name and name not in self.of:
                    self.all.append(layer := self._layer(node, slot))
                    self.of.update(dict.fromkeys(layer.tensors, layer))

    def operands(self, node: Node) -> tuple[str, ...]:
        if self._fixed.issuperset(node.outputs):
            return ()
        return tuple(self.real.origin(name) for name in node.reads if name not in self._fixed)

    def _layer(self, first: Node, slot: int) -> Layer:
        op = "MatMul" if float_op(first) == "Gemm" else float_op(first)
        nodes, tensors = [first], [first.outputs[slot]]
        for foldable in (_LINEAR if op in _PRODUCTS else (), ACTIVATIONS):
            while (node := self._only_reader(tensors[-1])) and float_op(node) in foldable:
                nodes.append(node)
                tensors.append(node.outputs[0])
        return Layer(op, slot, self.operands(first), tuple(nodes), tuple(tensors))

    def _only_reader(self, name: str) -> Node | None:
        readers = self.readers.get(name, [])
        if len(readers) != 1 or name in self._outputs or readers[0].fault:
            return None
        return readers[0] if len(self.operands(readers[0])) == 1 else None
