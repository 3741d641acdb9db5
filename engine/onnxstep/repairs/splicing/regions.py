"""Cuts both models, at their seams, into regions that can be exchanged one by one."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property

from onnxstep.comparison.alignment.layouts import PLAIN
from onnxstep.comparison.models.real_values import KEEPS_SCALE
from onnxstep.experiments.regions import region_behind
from onnxstep.model.graph import Graph, Node, Weight
from onnxstep.repairs.splicing.seams import Place, Seam, Seams


@dataclass(eq=False)
class Scope:
    """A graph of the original, and the copy's graph that stands for it."""

    ours: Graph
    theirs: Graph
    prefix: str  # of our addresses
    outer: "Scope | None"
    seams: dict[str, Seam] = field(default_factory=dict)  # by our name
    regions: list["Region"] = field(default_factory=list)
    # The copy's nodes whose graphs are spliced in their turn, with a scope for each graph.
    opened: dict[Node, dict[str, "Scope"]] = field(default_factory=dict)

    @cached_property
    def our_weights(self) -> Mapping[str, Weight]:
        return ChainMap(self.ours.weights, dict(self.outer.our_weights) if self.outer else {})

    @cached_property
    def their_weights(self) -> Mapping[str, Weight]:
        return ChainMap(self.theirs.weights, dict(self.outer.their_weights) if self.outer else {})

    def walk(self) -> Iterator["Scope"]:
        yield self
        for inner in self.opened.values():
            for scope in inner.values():
                yield from scope.walk()


@dataclass(eq=False)
class Region:
    scope: Scope
    seams: list[Seam]  # what it writes
    ours: tuple[Node, ...]
    theirs: tuple[Node, ...]
    work: int
    main: Node | None  # of ours, which does most of that
    sources: list["Region"] = field(default_factory=list)  # which write what it reads
    readers: list["Region"] = field(default_factory=list)

    @property
    def addresses(self) -> list[str]:
        return [self.scope.prefix + node.name for node in self.ours]

    @property
    def is_rounded(self) -> bool:
        return any(seam.scaling for seam in self.seams)


def scope_of(seams: Seams, ours: Graph, theirs: Graph, prefix: str, opens: bool) -> Scope:
    """Unless it `opens` them, a node with graphs is exchanged whole."""
    scope = Scope(ours, theirs, prefix, None)
    ends = [(a, b) for a, (b, layout) in seams.outputs.items() if layout == PLAIN]
    _fill(scope, seams, ends, opens)
    writers: dict[Scope, MutableMapping[str, Region]] = {}
    for each in scope.walk():
        own = {seam.ours: region for region in each.regions for seam in region.seams}
        writers[each] = ChainMap(own, writers[each.outer] if each.outer else {})
        for region in each.regions:
            read = (writers[each].get(name) for node in region.ours for name in node.reads)
            region.sources = [x for x in dict.fromkeys(read) if x and x is not region]
            for source in region.sources:
                source.readers.append(region)
    return scope


def _fill(scope: Scope, seams: Seams, ends: list[tuple[str, str]], opens: bool) -> None:
    ours, theirs = scope.ours, scope.theirs
    scope.seams |= seams.inside.get((ours, theirs), {})
    callers = dict(_callers(scope, seams)) if opens else {}
    given = list(zip(ours.inputs, theirs.inputs, strict=True)) if scope.outer else []
    given += [
        x for a, b in callers.items() for x in zip(a.outputs, b.outputs, strict=True) if all(x)
    ]
    for a, b in given:
        scope.seams.setdefault(a, seams.forced(Place(ours, a), Place(theirs, b)))
    for a, b in ends:
        is_made = ours.defines(a) and theirs.defines(b) and b not in theirs.inputs
        is_free = all(b not in each.views for each in scope.seams.values())
        if is_made and is_free and a not in scope.seams:
            scope.seams[a] = seams.forced(Place(ours, a), Place(theirs, b))
    for mine, other in callers.items():
        scope.opened[other] = {}
        for key, graph in mine.subgraphs.items():
            prefix = f"{scope.prefix}{mine.name}/{key}/"
            inner = scope.opened[other][key] = Scope(graph, other.subgraphs[key], prefix, scope)
            _fill(inner, seams, list(zip(graph.outputs, inner.theirs.outputs, strict=True)), opens)
    inputs = {name for name in ours.inputs if name in scope.seams}
    fixed = inputs | {name for node in callers for name in node.outputs}
    scope.regions = _regions(scope, [x for x in scope.seams.values() if x.ours not in fixed], seams)


def _callers(scope: Scope, seams: Seams) -> Iterator[tuple[Node, Node]]:
    owners = {graph: node for node in scope.theirs.steps for graph in node.subgraphs.values()}
    for mine in scope.ours.steps:
        paired = (seams.graphs.get(graph) for graph in mine.subgraphs.values())
        other = next((owners.pop(graph) for graph in paired if graph in owners), None)
        if other and _ends_of(mine) == _ends_of(other):
            yield mine, other


def _ends_of(node: Node) -> tuple[object, ...]:
    graphs = {key: (len(x.inputs), len(x.outputs)) for key, x in node.subgraphs.items()}
    return node.op, len(node.outputs), graphs


def _regions(scope: Scope, written: list[Seam], seams: Seams) -> list[Region]:
    ours, theirs = scope.ours, scope.theirs
    known = {view for seam in scope.seams.values() for view in seam.views}
    regions = []
    for group in _groups(scope, written):
        views = {view for seam in group for view in seam.views}
        mine = region_behind(ours, [seam.ours for seam in group], scope.seams).nodes
        other = region_behind(theirs, sorted(views), known - views).nodes
        work = {node: seams.work[node] for node in mine}
        main = max(work, key=work.__getitem__, default=None)
        regions.append(Region(scope, group, mine, other, sum(work.values()), main))
    return regions


def _groups(scope: Scope, written: list[Seam]) -> list[list[Seam]]:
    """One node's results stay together. So does a rounding with its repeats after a Reshape."""
    graph = scope.ours
    order = Counter({name: graph.positions[node] for name, node in graph.producers.items()})
    groups: list[list[Seam]] = []
    group_of: dict[object, list[Seam]] = {}
    for seam in sorted(written, key=lambda each: order[each.ours]):
        makers = (graph.producers.get(seam.ours), scope.theirs.producers.get(seam.theirs))
        keys = [*filter(None, makers), *_repeated(scope, seam)]
        group = next((group_of[key] for key in keys if key in group_of), [])
        groups += [group] * (not group)
        group.append(seam)
        group_of |= dict.fromkeys([seam, *filter(None, makers)], group)
    return groups


def _repeated(scope: Scope, seam: Seam) -> Iterator[Seam]:
    name = seam.ours
    while seam.scaling and (node := scope.ours.producers.get(name)) and node.op in KEEPS_SCALE:
        if before := scope.seams.get(name := node.inputs[0]):
            yield from [before] * (before.scaling == seam.scaling)
            return
