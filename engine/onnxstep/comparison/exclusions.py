"""The names to give onnxruntime's quantisers as `nodes_to_exclude`, so that a culprit goes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from onnxstep.comparison.models.conversions import quantisation
from onnxstep.comparison.models.layers import ACTIVATIONS, Layers
from onnxstep.comparison.models.real_values import float_op, quantising_nodes, real_values
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.results import Culprit
from onnxstep.experiments.regions import region_behind
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.tensors.dtypes import is_float
from onnxstep.wording import counted, listed

NAMING = (
    "for i, node in enumerate(nodes := list(model.graph.node)): "
    "node.name = node.name or f'node_{i}'; nodes += (n for a in node.attribute for n in a.g.node)"
)

# A static quantiser rounds all that these read and write.
_ROUNDING = (
    *("Conv", "ConvTranspose", "MatMul", "Gemm", "Add", "Mul", "Concat", "Split", "Pad", "Where"),
    *("Sigmoid", "LeakyRelu", "Softmax", "GlobalAveragePool", "CumSum", "ArgMax"),
    *("LayerNormalization", "InstanceNormalization", "BatchNormalization"),
)
# It rounds the results of these only if their input is rounded.
_FOLLOWING = (
    *("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Resize", "TopK"),
    *("Gather", "GatherElements", "MaxPool", "AveragePool", *ACTIVATIONS),
)
# quantize_dynamic splits a Gemm before it looks at the names, and quant_pre_process makes one.
_RENAMINGS = {("Gemm", "MatMul"): "_MatMul", ("MatMul", "Gemm"): "/MatMulAddFusion"}
_INTEGER_SUFFIX = re.compile(r"(_quant|_Q\d|_Bnb4)$")
_QDQ_SUFFIX = re.compile(r"_matmul_Q\d$")


class Exclusions(NamedTuple):
    names: list[str]  # the worst culprit's first
    notes: list[str]


def exclusions(model: Model, source: SecondModel | None, culprits: Sequence[Culprit]) -> Exclusions:
    """`model` is the unrolled one. Where neither is quantised, the names are the culprits' own."""
    copy = _quantised_side(model.graph, source) if source and culprits else None
    names: list[str] = []
    nameless: list[str] = []
    for culprit in culprits:
        found = copy.names_for(culprit) if copy else None
        if found is None:
            nodes = (model.graph.by_name[name] for name in culprit.nodes)
            names += (node.stored_name for node in nodes if node.op != "Identity")
        else:
            names += found
            nameless += culprit.nodes[:1] if "" in found else ()
    names = [name for name in dict.fromkeys(names) if name]
    return Exclusions(names, [_naming_note(nameless)] if nameless else [])


def _naming_note(culprits: list[str]) -> str:
    return (
        f"nodes_to_exclude lacks {counted(len(culprits), 'culprit')} ({listed(culprits)}), since "
        "onnxruntime's quantisers know nodes only by name, and these have none. Name the float "
        f"model's nodes with `{NAMING}`, then save, quantise and compare it again."
    )


def _quantised_side(ours: Graph, source: SecondModel) -> "_Quantised | None":
    theirs, pairs = source.graph, {a: match.candidate.name for a, match in source.pairs.items()}
    if not quantising_nodes(theirs):
        ours, theirs, pairs = theirs, ours, {b: a for a, b in pairs.items()}
        ends = {name: name for name in source.pairs}
    else:
        ends = pairs
    layers = Layers(theirs, real_values(theirs, ours))
    if not layers.real.conversions and not quantising_nodes(theirs):
        return None
    partners = quantisation(Layers(ours, real_values(ours, theirs)), layers, pairs).partners
    return _Quantised(layers, ends, {b: a for a, b in partners.items()})


class _Quantised:
    """The quantised model. `ends` has its tensor for each of the first model's that is paired."""

    def __init__(self, layers: Layers, ends: dict[str, str], originals: dict[Node, Node]) -> None:
        self._graph, self._real, self._ends = layers.graph, layers.real, ends
        self._known, self._originals = set(ends.values()), originals
        # Only its own names tell what the quantiser saw, after any fusion. But they may be lost.
        self._has_own_names = any(
            re.search(r"uantizeLinear|_quant|_Q\d|_Bnb4", node.stored_name)
            for node in quantising_nodes(self._graph)
        )

    def names_for(self, culprit: Culprit) -> list[str] | None:
        """A result is rounded if its writer or any reader is quantised, so all of those must go."""
        ends = [self._ends[name] for name in culprit.tensors if name in self._ends]
        if not ends or not culprit.nodes:
            return None
        region = region_behind(self._graph, ends, self._known)
        nodes = list(filter(self._is_quantised, region.nodes))
        nodes = nodes or list(filter(self._follows, region.nodes))
        rounded = (n for node in region.nodes for n in node.outputs if n in self._real.scalings)
        nodes += self._quantised_readers(map(self._real.origin, rounded))
        return [self._name(node) for node in nodes]

    def _quantised_readers(self, tensors: Iterable[str]) -> Iterator[Node]:
        queue = list(dict.fromkeys(tensors))
        for name in queue:
            for node in self._graph.consumers.get(name, ()):
                if self._is_quantised(node):
                    yield node
                elif node in self._real.conversions or self._follows(node):
                    queue += [each for each in node.outputs[:1] if each not in queue]

    def _is_quantised(self, node: Node) -> bool:
        if float_op(node) != node.op:
            return True
        if node in self._real.conversions or not node.inputs or not node.outputs:
            return False
        if node.op.startswith("Gather"):
            return self._is_rounded_weight(node.inputs[0]) and self._is_rounded(node.outputs[0])
        if node.op not in _ROUNDING:
            return False
        if node.op in ("Conv", "ConvTranspose", "MatMul", "Gemm"):
            return all(map(self._is_rounded, node.inputs[1:2]))
        operands = node.inputs[1:] if node.op == "Where" else node.inputs[:2]
        data = [name for name in operands if not self._is_integer_weight(name)]
        return self._is_rounded(node.outputs[0]) and all(map(self._is_rounded, data))

    def _follows(self, node: Node) -> bool:
        tensors = (*node.inputs[:1], *node.outputs[:1])
        return node.op in _FOLLOWING and all(map(self._is_rounded, tensors))

    def _is_rounded(self, name: str) -> bool:
        maker = self._graph.producers.get(name)
        is_dequantised = maker is not None and maker.op == "DequantizeLinear"
        return is_dequantised or self._real.rounding(name) is not None

    def _is_rounded_weight(self, name: str) -> bool:
        is_weight = self._real.origin(name) in self._graph.weights
        return self._is_integer_weight(name) or (is_weight and self._is_rounded(name))

    def _is_integer_weight(self, name: str) -> bool:
        return name in self._graph.weights and not is_float(self._graph.weights[name].dtype)

    def _name(self, node: Node) -> str:
        if self._has_own_names:
            suffix = _QDQ_SUFFIX if float_op(node) == node.op else _INTEGER_SUFFIX
            return suffix.sub("", node.stored_name)
        original = self._originals.get(node)
        if original is None or not original.stored_name:
            return ""
        return original.stored_name + _RENAMINGS.get((original.op, float_op(node)), "")
