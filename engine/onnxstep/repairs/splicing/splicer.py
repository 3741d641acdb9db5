"""Writes the copy with some of the original's regions in it.

Both models' nodes lie in one pool, under distinct names. At each seam, one side's tensor is made
from the other's. The result is whatever the outputs then need.
"""

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from functools import cache

from onnxstep.experiments.cutting import functions_used
from onnxstep.model.graph import Function, Graph, Model, Node, Weight
from onnxstep.repairs.names import Names
from onnxstep.repairs.splicing.cures import Cure, Damage
from onnxstep.repairs.splicing.narrowing import Narrower
from onnxstep.repairs.splicing.regions import Region, Scope
from onnxstep.repairs.splicing.tidying import Contents, Merger, needed
from onnxstep.repairs.splicing.wiring import Wiring
from onnxstep.tensors.proto import stored_size

Cures = Mapping[Region, Cure]
Makers = dict[str, Node]  # by the names of their results


class Splicer:
    def __init__(
        self, ours: Model, theirs: Model, scope: Scope, fed: frozenset[str], contents: Contents
    ) -> None:
        """Of our inputs with defaults, those that aren't `fed` become plain weights."""
        self._ours, self._theirs, self._root = ours, theirs, scope
        self.damages = {x: Damage(x) for each in scope.walk() for x in each.regions}
        self._contents = contents
        self._own = set(_names_in(theirs.graph))
        self._names = Names(self._own)
        self._opsets = {"": 13, **ours.opsets, **theirs.opsets}
        self._weights: dict[str, Weight] = {}  # all that are added, in the main graph
        taken = Names(name for _, name, _ in theirs.functions)
        self._functions = {key: taken.fresh(key[1]) for key in ours.functions}
        self._inputs = {name: self._names.fresh(name) for name in ours.graph.inputs if name in fed}
        # For each scope: what our nodes call a tensor when they write it, and when they read it.
        self._written: dict[Scope, MutableMapping[str, str]] = {}
        self._read: dict[Scope, MutableMapping[str, str]] = {}
        self._pools = {each: self._pool(each) for each in scope.walk()}
        self._restored = cache(self._restore)

    def model(self, cures: Cures) -> Model:
        """Raises CycleError."""
        graph = self._graph(self._root, cures)
        read = {*graph.consumers, *graph.outputs}
        added = {new: self._ours.graph.type_of(n) for n, new in self._inputs.items() if new in read}
        graph = replace(graph, inputs=(*graph.inputs, *added), types={**graph.types, **added})
        graph = Merger(self._contents, self._own).merged(graph, {}, {})
        functions = {**self._theirs.functions, **self._our_functions()}
        model = replace(self._theirs, graph=graph, functions=functions, findings=(), storage=None)
        domains = {node.domain for each in graph.walk() for node in each.nodes}
        used = functions_used(model, graph.nodes)
        domains.update(domain for each in used.values() for domain in each.opsets)
        opsets = {domain: self._opsets.get(domain, 1) for domain in sorted(domains)}
        version = max(self._ours.ir_version, self._theirs.ir_version)
        return replace(
            model, functions=used, opsets={**opsets, **self._theirs.opsets}, ir_version=version
        )

    def stored(self, region: Region, cure: Cure | None) -> dict[Hashable, int]:
        """Return the bytes of each weight that a region needs, by its contents."""
        nodes, weights = region.theirs, region.scope.their_weights
        if cure:
            nodes, weights = self._restored(region, cure)[1], self._weights
        read = [weights[name] for node in nodes for name in node.reads if name in weights]
        read += [
            w
            for x in nodes
            for g in x.subgraphs.values()
            for y in g.walk()
            for w in y.weights.values()
        ]
        return {self._contents.of_weight(each): bytes_of(each) for each in read}

    def _graph(self, scope: Scope, cures: Cures) -> Graph:
        theirs, added = scope.theirs, dict(self._pools[scope])
        for region in (each for each in scope.regions if each in cures):
            added |= self._restored(region, cures[region])[0]

        @cache
        def spliced(node: Node) -> Node:
            inner = {
                key: self._graph(each, cures) for key, each in scope.opened.get(node, {}).items()
            }
            outputs = tuple(f"{name}#replaced" if name in added else name for name in node.outputs)
            if inner or outputs != node.outputs:
                return replace(node, outputs=outputs, attributes={**node.attributes, **inner})
            return node

        def maker(name: str) -> Node | None:
            node = makers.get(name)
            return added.get(name) or (node and spliced(node))

        makers = _makers(theirs.nodes)
        weights = ChainMap(dict(theirs.initializers), {} if scope.outer else self._weights)
        return needed(theirs, maker, weights)

    def _pool(self, scope: Scope) -> Makers:
        """Return our nodes as they are, each reading the copy's tensors at the seams."""
        ours, outer = scope.ours, self._read[scope.outer] if scope.outer else {"": ""}
        own = {} if scope.outer else dict(self._inputs)
        for name in (*ours.weights, *ours.inputs, *ours.producers):
            own[name] = own.get(name) or self._names.fresh(name)
        self._weights |= {
            own[name]: x for name, x in ours.weights.items() if name not in self._inputs
        }
        read = {name: self._names.fresh(f"{name}_read") for name in scope.seams}
        self._written[scope], self._read[scope] = own, ChainMap(read, own, outer)
        out = self._wiring()
        for seam in scope.seams.values():
            out.from_theirs(seam, read[seam.ours])
        return _makers([*(self._renamed(scope, node) for node in ours.steps), *out.nodes])

    def _restore(self, region: Region, cure: Cure) -> tuple[Makers, tuple[Node, ...]]:
        """Return what takes the region's place, and those of the nodes that aren't at a seam."""
        scope, out = region.scope, self._wiring()
        narrower = Narrower(out, self.damages[region], cure)
        for node in region.ours:
            narrower.write(self._renamed(scope, node))
        made = tuple(self._written[scope][seam.ours] for seam in region.seams)
        inner = needed(Graph("", (), (), made), _makers(out.nodes).get, {}).nodes
        for seam, name in zip(region.seams, made, strict=True):
            out.to_theirs(seam, name, cure.is_quantised)
            if not cure.is_quantised:
                out.alias(name, self._read[scope][seam.ours])
        place = max((node.index for node in region.theirs), default=0)
        return _makers([replace(node, index=place) for node in out.nodes]), inner

    def _renamed(self, scope: Scope, node: Node) -> Node:
        return self._with_names(node, self._read[scope], self._written[scope])

    def _with_names(self, node: Node, read: Mapping[str, str], written: Mapping[str, str]) -> Node:
        graphs = {key: self._inner(graph, read) for key, graph in node.subgraphs.items()}
        return replace(
            node,
            op=self._functions.get((node.domain, node.op, node.overload), node.op),
            inputs=tuple(read.get(name, name) for name in node.inputs),
            outputs=tuple(written.get(name, name) for name in node.outputs),
            attributes={**node.attributes, **graphs},
            opset=self._opsets.get(node.domain, node.opset),
        )

    def _inner(self, graph: Graph, outer: Mapping[str, str]) -> Graph:
        """A graph that goes in whole must not reuse a name of the graphs around it."""
        own = {n: self._names.fresh(n) for n in (*graph.inputs, *graph.weights, *graph.producers)}
        names = ChainMap(own, dict(outer))
        return replace(
            graph,
            nodes=tuple(self._with_names(node, names, own) for node in graph.nodes),
            inputs=tuple(own[name] for name in graph.inputs),
            outputs=tuple(names.get(name, name) for name in graph.outputs),
            initializers={own[name]: x for name, x in graph.initializers.items()},
            types={own[name]: x for name, x in graph.types.items() if name in own},
        )

    def _our_functions(self) -> dict[tuple[str, str, str], Function]:
        """The copy may have other functions of the same names."""
        found = {}
        for (domain, name, overload), function in self._ours.functions.items():
            new = self._functions[domain, name, overload]
            nodes = tuple(self._with_names(node, {}, {}) for node in function.body.nodes)
            body = replace(function.body, nodes=nodes)
            found[domain, new, overload] = replace(function, name=new, body=body)
        return found

    def _wiring(self) -> Wiring:
        return Wiring(self._names, self._opsets, self._weights)


def bytes_of(weight: Weight) -> int:
    return 0 if weight.dtype.hasobject else stored_size(weight.dtype, weight.shape)


def _makers(nodes: tuple[Node, ...] | list[Node]) -> Makers:
    return {name: node for node in nodes for name in node.outputs if name}


def _names_in(graph: Graph) -> Iterator[str]:
    for each in graph.walk():
        yield from (*each.inputs, *each.weights, *each.producers)
