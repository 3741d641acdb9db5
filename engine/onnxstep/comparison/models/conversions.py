"""The nodes that two models don't share only because one was quantised or made float16."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from onnx import TensorProto

from onnxstep.comparison.models.layers import ACTIVATIONS, Layer, Layers
from onnxstep.comparison.models.real_values import float_op
from onnxstep.comparison.source import Difference
from onnxstep.experiments.regions import in_order
from onnxstep.model.graph import Graph, Node
from onnxstep.tensors.dtypes import is_float
from onnxstep.wording import listed

MOST_OPS = 8
_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


@dataclass
class Conversion:
    subject: str = ""
    ours: set[Node] = field(default_factory=set)
    theirs: set[Node] = field(default_factory=set)
    partners: dict[Node, Node] = field(default_factory=dict)  # in the same place of paired layers
    origins: Mapping[str, str] = field(default_factory=dict)  # of their converted tensors

    def differences(self, ours: Graph, theirs: Graph) -> Iterator[Difference]:
        """Yield the one entry for all of it."""
        if not self.ours and not self.theirs:
            return
        mine, other = in_order(ours, self.ours), in_order(theirs, self.theirs)
        left, right = Counter(node.op for node in mine), Counter(node.op for node in other)
        left, right = left - right, right - left
        kind: Literal["replaced", "added", "removed"] = "replaced"
        if left and right:
            how = f"the second has {_counted(right)}, in place of {_counted(left)}"
        elif right:
            kind, how = "added", f"only the second has {_counted(right)}"
        elif left:
            kind, how = "removed", f"only the first has {_counted(left)}"
        else:
            how = "they have the same nodes for it, with other scales or types"
        names, their_names = (tuple(node.name for node in nodes) for nodes in (mine, other))
        gist = f"The models differ in {self.subject}"
        yield Difference(kind, f"{gist}: {how}.", names, their_names, f"{gist} here.")


def quantisation(ours: Layers, theirs: Layers, names: Mapping[str, str]) -> Conversion:
    mine, other = set(ours.real.conversions), set(theirs.real.conversions)
    found = Conversion("quantisation", mine, other, origins=theirs.real.origins)
    pairs = _paired_layers(ours, theirs, names)
    for layer, partner in pairs.items():
        _add_layers(found, ours, theirs, layer, partner)
    # Quantisers reshape biases, and the operands of a Gemm.
    mine.update(_reshapes(ours, {layer for layer in pairs if layer.operands}))
    other.update(_reshapes(theirs, {layer for layer in pairs.values() if layer.operands}))
    return found


def casts(ours: Graph, theirs: Graph) -> Conversion:
    mine, other = converting_casts(ours, theirs)
    origins = {node.outputs[0]: origin for node, origin in other.items()}
    return Conversion("precision", set(mine), set(other), origins=origins)


def converting_casts(ours: Graph, theirs: Graph) -> tuple[dict[Node, str], dict[Node, str]]:
    """Return each model's Casts to floats, with their origins, if one was made float16.

    A converter adds Casts around what it leaves in float32, and retypes those that it finds.
    """
    mine, other = _float_casts(ours), _float_casts(theirs)
    has_more = _halving(mine) != _halving(other) and abs(len(mine) - len(other)) > 1
    is_converted = has_more or _has_half_weights(ours) != _has_half_weights(theirs)
    return (mine, other) if is_converted else ({}, {})


def _paired_layers(ours: Layers, theirs: Layers, names: Mapping[str, str]) -> dict[Layer, Layer]:
    """A layer is known by its reader if its result isn't compared, or is a mere size."""
    pairs: dict[Layer, Layer] = {}
    read: dict[str, str] = {}
    for layer in sorted(ours.all, key=lambda each: -ours.graph.positions[each.nodes[-1]]):
        compared = [names.get(ours.real.final(name)) for name in reversed(layer.tensors)]
        implied = [read.get(layer.tensors[-1])]
        written = next(
            filter(None, compared + implied if layer.operands else implied + compared), ""
        )
        partner = theirs.of.get(theirs.real.origin(written))
        if partner and partner.op == layer.op:
            pairs[layer] = partner
            for a, b in _node_pairs(layer, partner):
                if a.op == b.op:
                    read.update(zip(map(ours.real.origin, a.inputs), b.inputs, strict=False))
            read.update(zip(layer.operands, partner.operands, strict=False))
        elif layer.op == "Reshape":
            read.update(dict.fromkeys(layer.operands, written))
    return pairs


def _node_pairs(mine: Layer, other: Layer) -> Iterator[tuple[Node, Node]]:
    yield mine.nodes[0], other.nodes[0]
    free = list(reversed(other.nodes[1:]))
    for node in reversed(mine.nodes[1:]):
        if partner := next((each for each in free if float_op(each) == float_op(node)), None):
            free.remove(partner)
            yield node, partner


def _reshapes(layers: Layers, paired: set[Layer]) -> Iterator[Node]:
    """Yield those that stand alone, and don't end a part that the other model has fused."""
    for layer in layers.all:
        before = set(filter(None, map(layers.of.get, layer.operands)))
        if layer.op == "Reshape" and layer not in paired and before <= paired:
            yield layer.nodes[0]


def _add_layers(found: Conversion, ours: Layers, theirs: Layers, mine: Layer, other: Layer) -> None:
    pairs = dict(_node_pairs(mine, other))
    left = [node for node in mine.nodes if node not in pairs]
    right = [node for node in other.nodes if node not in pairs.values()]
    found.partners.update(pairs)
    if mine.has_bias == other.has_bias:
        found.ours.update(_folded(left, theirs, other))
        found.theirs.update(_folded(right, ours, mine))
    has_other_weights = any(node.op not in ACTIVATIONS for node in (*left, *right))
    for a, b in pairs.items():
        if a.op != b.op or has_other_weights or _is_stored(ours, a) != _is_stored(theirs, b):
            found.ours.add(a)
            found.theirs.add(b)


def _folded(nodes: list[Node], layers: Layers, layer: Layer) -> Iterable[Node]:
    """A Relu is missing, not folded, unless the layer's range starts at zero."""
    scaling = layers.real.rounding(layer.tensors[-1])
    return (node for node in nodes if node.op != "Relu" or (scaling and scaling.lowest == 0))


def _is_stored(layers: Layers, node: Node) -> bool:
    """Tell whether a node, such as a Gather, works on a table of integers."""
    table = layers.graph.weights.get(node.inputs[0]) if node.inputs else None
    return table is not None and not is_float(table.dtype)


def _float_casts(graph: Graph) -> dict[Node, str]:
    found: dict[Node, str] = {}
    for node in graph.steps:
        is_float_cast = node.op == "Cast" and node.attributes.get("to") in (
            TensorProto.FLOAT,
            *_HALVES,
        )
        if is_float_cast and node.inputs and node.outputs:
            maker = graph.producers.get(node.inputs[0])
            found[node] = found[maker] if maker in found else node.inputs[0]
    return found


def _halving(casts: Iterable[Node]) -> int:
    return sum(node.attributes["to"] in _HALVES for node in casts)


def _has_half_weights(graph: Graph) -> bool:
    return any(is_float(w.dtype) and w.dtype.itemsize == 2 for w in graph.weights.values())


def _counted(ops: Counter[str]) -> str:
    counts = listed((f"{count:,} {op}" for op, count in ops.most_common()), "", most=MOST_OPS)
    return f"{counts} node{'s' * (ops.total() > 1)}"
