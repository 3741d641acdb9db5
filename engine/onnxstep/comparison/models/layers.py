"""A model as layers: each node with those after it that a quantiser may fold into it.

A quantised copy has the same layers as its original, whichever nodes were folded.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from onnxstep.comparison.models.real_values import RealValues, float_op
from onnxstep.model.folding import free_of_data
from onnxstep.model.graph import Graph, Node

ACTIVATIONS = ("Relu", "Clip")  # a quantiser's range can do their work
# One model may have these before a layer where the other doesn't. SmoothQuant adds a Mul.
PASSING = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
    *("Cast", "Dropout", "Pad", "Mul", *ACTIVATIONS),
)
_PRODUCTS = ("Conv", "ConvTranspose", "MatMul")
# What can go into a product's weights. A MatMul that becomes a Gemm gets Reshapes around it.
_LINEAR = ("BatchNormalization", "Add", "Mul", "Reshape")
_BIAS_SLOTS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm"), 2),
    **dict.fromkeys(("QGemm", "MatMulIntegerToFloat"), 6),
    "QLinearConv": 8,
    "MatMulNBits": 5,
    "DynamicQuantizeMatMul": 4,
}


@dataclass(frozen=True, eq=False)
class Layer:
    op: str  # of the first node, in float
    slot: int  # which of that node's outputs
    operands: tuple[str, ...]  # those that depend on the inputs' values, before any conversion
    nodes: tuple[Node, ...]
    tensors: tuple[str, ...]  # one for each node

    @property
    def kind(self) -> tuple[str, int, int]:
        return self.op, self.slot, len(self.operands)

    @property
    def is_passing(self) -> bool:
        is_single = len(self.operands) == len(self.nodes) == 1 and not self.nodes[0].fault
        return self.op in PASSING and is_single

    @property
    def moves_constant(self) -> bool:
        return self.op in PASSING and not self.operands

    def tensor_at(self, other: "Layer", stage: int) -> str | None:
        """Return the tensor that has as much left to be done to it as one of another layer's."""
        if self.has_bias != other.has_bias:  # it has moved on, into a BiasGelu say
            return self.tensors[0] if stage == 0 else None
        wanted = other._ops_after(stage)
        left = {name: self._ops_after(index) for index, name in enumerate(self.tensors)}
        same = (name for name, ops in left.items() if ops == wanted)
        alike = (name for name, ops in left.items() if _unfolded(ops) == _unfolded(wanted))
        return next(same, None) or next(alike, None)

    @property
    def has_bias(self) -> bool:
        first = self.nodes[0]
        is_input = first.op in _BIAS_SLOTS and any(first.inputs[_BIAS_SLOTS[first.op] :][:1])
        return is_input or not {"Add", "BatchNormalization"}.isdisjoint(self._ops_after(0))

    def _ops_after(self, stage: int) -> list[str]:
        return [float_op(node) for node in self.nodes[stage + 1 :]]


def _unfolded(ops: list[str]) -> list[str]:
    """Leave out the activations that may have been folded further on, but not into this tensor."""
    return [*ops[:1], *(op for op in ops[1:] if op not in ACTIVATIONS)]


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

    def trail(self, name: str) -> Iterator[str]:
        """Yield a tensor, then those that it is only moved or scaled from."""
        yield name
        while (layer := self.of.get(name)) and layer.is_passing:
            yield (name := layer.operands[0])

    def roots(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({[*self.trail(name)][-1] for name in names}))

    def sequel(self, layer: Layer, depth: int) -> frozenset[object]:
        """Return which layers read a layer's result, in which place, and so on to some depth."""
        found: set[object] = set()
        queue = [layer.tensors[-1]]
        for name in queue:
            made = (each for node in self.readers.get(name, ()) for each in node.outputs[:1])
            for reader in filter(None, map(self.of.get, made)):
                if reader.is_passing:
                    queue.append(reader.tensors[-1])
                elif name in reader.operands:
                    rest = self.sequel(reader, depth - 1) if depth else None
                    found.add((reader.op, reader.operands.index(name), rest))
        return frozenset(found)

    def _layer(self, first: Node, slot: int) -> Layer:
        op = "MatMul" if float_op(first) == "Gemm" else float_op(first)
        nodes, tensors = [first], [first.outputs[slot]]
        foldable = (*_LINEAR, *ACTIVATIONS) if op in _PRODUCTS else ACTIVATIONS
        while (node := self._only_reader(tensors[-1])) and float_op(node) in foldable:
            nodes.append(node)
            tensors.append(node.outputs[0])
        return Layer(op, slot, self.operands(first), tuple(nodes), tuple(tensors))

    def _only_reader(self, name: str) -> Node | None:
        readers = self.readers.get(name, [])
        if all(node.op == "Relu" for node in readers):  # an optimiser makes them one
            readers = readers[:1]
        if len(readers) != 1 or name in self._outputs or readers[0].fault:
            return None
        return readers[0] if len(self.operands(readers[0])) == 1 else None
