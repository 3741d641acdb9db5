"""Makes a graph of the nodes that its outputs need: each once, in order, and with no aliases."""

import hashlib
from collections import ChainMap
from collections.abc import Callable, Container, Hashable, Mapping, MutableMapping
from dataclasses import replace
from typing import Any

from onnxstep.errors import Error
from onnxstep.model.graph import Graph, Node, Weight
from onnxstep.model.ordering import run_order
from onnxstep.ops.binder import takes_rng
from onnxstep.repairs.names import Names
from onnxstep.repairs.splicing.narrowing import Derived
from onnxstep.repairs.splicing.wiring import ALIAS
from onnxstep.tensors.proto import to_bytes


class CycleError(Error):
    """The two models do some steps in different orders, so this mixture has none."""


class Contents:
    """Tells equal weights, and equal nodes, under any names."""

    def __init__(self) -> None:
        self._digests: dict[Weight, Hashable] = {}

    def of_weight(self, weight: Weight) -> Hashable:
        if weight not in self._digests:
            self._digests[weight] = (weight.dtype, weight.shape, self._digest(weight))
        return self._digests[weight]

    def of_node(self, node: Node) -> Hashable:
        attributes = tuple((key, self._of(x)) for key, x in sorted(node.attributes.items()))
        return node.op, node.domain, node.inputs, tuple(map(bool, node.outputs)), attributes

    def _of(self, value: Any) -> Hashable:
        if isinstance(value, Graph):
            nodes = tuple((self.of_node(node), node.outputs) for node in value.nodes)
            return nodes, value.outputs, tuple(map(self.of_weight, value.initializers.values()))
        return self.of_weight(value) if isinstance(value, Weight) else value

    def _digest(self, weight: Weight) -> Hashable:
        if isinstance(weight, Derived):
            return tuple(map(self._of, weight.recipe))
        return (
            weight
            if weight.dtype.hasobject
            else hashlib.sha1(to_bytes(weight.load()).data).digest()
        )


def needed(
    graph: Graph, maker: Callable[[str], Node | None], weights: Mapping[str, Weight]
) -> Graph:
    """Return a graph with `graph`'s ends, and just the nodes and weights that those need."""
    nodes: dict[Node, None] = {}
    used: dict[str, Weight] = {}
    queue, seen = list(graph.outputs), {*graph.outputs, *graph.required_inputs}
    for name in queue:
        if node := maker(name):
            nodes[node] = None
            queue += [each for each in node.reads if each not in seen]
            seen.update(node.reads)
        elif name in weights:
            used[name] = weights[name]
    ordered, cycles = run_order(sorted(nodes, key=lambda node: node.index), set(graph.inputs))
    if cycles:
        raise CycleError(f"'{cycles[0][0].name}' would depend on itself.")
    inputs = tuple(name for name in graph.inputs if name in seen or name not in graph.initializers)
    return replace(graph, nodes=tuple(ordered), inputs=inputs, initializers=used)


class Merger:
    """What was added gives way to an equal that is there. The copy's own nodes stay as they are."""

    def __init__(self, contents: Contents, own: Container[str]) -> None:
        self._contents, self._own = contents, own

    def merged(
        self,
        graph: Graph,
        outer_names: MutableMapping[str, str],
        outer_known: MutableMapping[Hashable, tuple[str, ...]],
    ) -> Graph:
        names, known = ChainMap(_output_names(graph), outer_names), ChainMap({}, outer_known)
        weights, nodes, node_names = {}, [], Names()
        for name, weight in sorted(graph.initializers.items(), key=lambda x: x[0] not in self._own):
            key = name if name in graph.inputs else self._contents.of_weight(weight)
            if self._is_new((name,), key, graph, names, known):
                weights[name] = weight
        for node in graph.nodes:
            if kept := self._node(node, graph, names, known):
                name = node_names.fresh(kept.name)
                nodes.append(kept if name == kept.name else replace(kept, name=name))
        outputs = tuple(names.get(name, name) for name in graph.outputs)
        defined = {*graph.inputs, *outputs, *(name for node in nodes for name in node.outputs)}
        types = {name: each for name, each in graph.types.items() if name in defined}
        return replace(
            graph, nodes=tuple(nodes), outputs=outputs, initializers=weights, types=types
        )

    def _node(
        self,
        node: Node,
        graph: Graph,
        names: MutableMapping[str, str],
        known: MutableMapping[Hashable, tuple[str, ...]],
    ) -> Node | None:
        inputs = tuple([names.get(name, name) for name in node.inputs])
        outputs = tuple([names.get(name, name) for name in node.outputs])
        if node.op == ALIAS:
            if outputs[0] in graph.outputs and outputs != inputs:
                return replace(node, op="Identity", inputs=inputs, outputs=outputs)
            names[node.outputs[0]] = inputs[0]
            return None
        if graphs := node.attributes and node.subgraphs:
            inner = {key: self.merged(each, names, known) for key, each in graphs.items()}
            return replace(
                node, inputs=inputs, outputs=outputs, attributes={**node.attributes, **inner}
            )
        if (inputs, outputs) != (node.inputs, node.outputs):
            node = replace(node, inputs=inputs, outputs=outputs)
        if node.is_constant:
            key = self._contents.of_weight(node.attributes["value"])
        else:
            key = self._contents.of_node(node)
        return node if takes_rng(node) or self._is_new(outputs, key, graph, names, known) else None

    def _is_new(
        self,
        outputs: tuple[str, ...],
        key: Hashable,
        graph: Graph,
        names: MutableMapping[str, str],
        known: MutableMapping[Hashable, tuple[str, ...]],
    ) -> bool:
        first = known.setdefault(key, outputs)
        are_own = all(name in self._own for name in (*first, *outputs) if name)
        if first == outputs or are_own or any(name in graph.outputs for name in outputs):
            return True
        names.update(zip(outputs, first, strict=True))
        return False


def _output_names(graph: Graph) -> dict[str, str]:
    """Have the node behind an output write it under that name, so that no Identity is needed."""
    names: dict[str, str] = {}
    for output in graph.outputs:
        chain = [output]
        while (node := graph.producers.get(chain[-1])) and node.op == ALIAS:
            chain.append(node.inputs[0])
        is_free = all(name not in names and name not in graph.outputs for name in chain[1:])
        if node and is_free:
            names |= dict.fromkeys(chain[1:], output)
    return names
