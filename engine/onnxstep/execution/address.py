"""Where in a run something happens: `loop[3]/body/add`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from onnxstep.errors import Error, suggestion
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Graph, Model, Node

# Sorts events in the order in which they happen: a step's position, then which call of that
# step, and so on inwards. DONE stands in place of the call for the step's own completion.
Order = tuple[float, ...]
DONE = math.inf


@dataclass(slots=True, eq=False)
class Call:
    """One execution of a graph: the main graph, a branch, a function, or one loop iteration."""

    graph: Graph
    parent: Call | None = None
    position: int = 0  # of the calling node, among the parent's steps
    name: str = ""
    iteration: int | None = None
    turn: int = 0  # how many graphs the calling node ran before this one
    depth: int = 0

    @property
    def caller(self) -> Address | None:
        parent = self.parent
        return None if parent is None else Address(parent, parent.graph.steps[self.position])

    @property
    def order(self) -> Order:
        return (*self.parent.order, self.position, self.turn) if self.parent else ()

    def prefix(self, iterations: bool = True) -> str:
        """Return what precedes a name in this call's addresses, such as `loop[3]/body/`."""
        if self.parent is None:
            return ""
        node = self.parent.graph.steps[self.position]
        index = f"[{self.iteration}]" if iterations and self.iteration is not None else ""
        return f"{self.parent.prefix(iterations)}{node.name}{index}/{self.name}/"

    def outwards(self) -> Iterator[Call]:
        """Yield this call, then those around it."""
        call: Call | None = self
        while call is not None:
            yield call
            call = call.parent

    @property
    def innermost_iteration(self) -> int | None:
        return next((c.iteration for c in self.outwards() if c.iteration is not None), None)


class Address(NamedTuple):
    """One execution of one node."""

    call: Call
    node: Node

    def __str__(self) -> str:
        return self.call.prefix() + self.node.name

    @property
    def order(self) -> Order:
        return (*self.call.order, self.call.graph.positions[self.node], DONE)


class Hop(NamedTuple):
    """One step inwards in a typed address. No iteration means any."""

    node: Node
    position: int  # of the node, among its graph's steps
    name: str
    graph: Graph
    iteration: int | None


class Location(NamedTuple):
    """A typed name or address, resolved against a model: the way to a graph, and a name in it."""

    hops: tuple[Hop, ...]
    graph: Graph
    name: str

    def __str__(self) -> str:
        indices = ["" if hop.iteration is None else f"[{hop.iteration}]" for hop in self.hops]
        parts = [f"{h.node.name}{i}/{h.name}/" for h, i in zip(self.hops, indices, strict=True)]
        return "".join(parts) + self.name

    @property
    def static_prefix(self) -> str:
        """What precedes the name, without iteration numbers."""
        return "".join(f"{hop.node.name}/{hop.name}/" for hop in self.hops)

    @property
    def site(self) -> str:
        """The address without iteration numbers."""
        return self.static_prefix + self.name

    @property
    def order(self) -> Order:
        """When the graph is entered, taking an open iteration as the first."""
        order: Order = ()
        for hop in self.hops:
            order += (hop.position, hop.iteration or 0)
        return order

    def covers(self, call: Call) -> bool:
        """Say whether a call is an execution of this location's graph."""
        return call.depth == len(self.hops) and all(
            hop.graph is each.graph and hop.iteration in (None, each.iteration)
            for hop, each in zip(reversed(self.hops), call.outwards(), strict=False)
        )


def locate_node(model: Model, text: str) -> Location:
    """Resolve a node's name or address. A bare name means the outermost node that has it."""
    found = _locate(model, text, lambda graph, name: name in graph.by_name)
    if found is not None:
        return found
    nodes = [node for _, graph in graphs(model) for node in graph.nodes]
    if namesakes := [node.name for node in nodes if text and node.stored_name == text]:
        raise Error(f"Several nodes are named '{text}'. Use one of {', '.join(namesakes[:5])}.")
    raise Error(f"There is no node '{text}'.{suggestion(text, (node.name for node in nodes))}")


def locate_tensor(model: Model, text: str) -> Location:
    """Resolve a tensor's name, or an address that ends in one."""
    found = _locate(model, text, Graph.defines)
    if found is not None:
        return found
    names = [name for _, g in graphs(model) for name in (*g.inputs, *g.producers, *g.weights)]
    raise Error(f"There is no tensor '{text}'.{suggestion(text, names)}")


def graphs(model: Model) -> Iterator[tuple[tuple[Hop, ...], Graph]]:
    """Yield each graph with the way to it, outermost first; a function at its first call only."""
    queue: list[tuple[tuple[Hop, ...], Graph]] = [((), model.graph)]
    seen = set()
    for hops, graph in queue:
        yield hops, graph
        for position, node in enumerate(graph.steps):
            function = model.function_of(node)
            if function is None or function not in seen:
                seen.add(function)
                inner = bodies_of(model, node).items()
                queue += [((*hops, Hop(node, position, n, g, None)), g) for n, g in inner]


_Has = Callable[[Graph, str], bool]
_ITERATION = re.compile(r"(?:\[(\d{1,18})\])?/")


def _locate(model: Model, text: str, has: _Has) -> Location | None:
    anywhere = (_follow(model, hops, graph, text, has) for hops, graph in graphs(model))
    return next((found for found in anywhere if found is not None), None)


def _follow(
    model: Model, hops: tuple[Hop, ...], graph: Graph, text: str, has: _Has
) -> Location | None:
    """Names hold slashes too, so an address is split by trying the graph's own names."""
    if has(graph, text):
        return Location(hops, graph, text)
    for position, node in enumerate(graph.steps):
        match = _ITERATION.match(text, len(node.name)) if text.startswith(node.name) else None
        if match is None:
            continue
        iteration, rest = int(match[1]) if match[1] else None, text[match.end() :]
        for name, body in bodies_of(model, node).items():
            way = (*hops, Hop(node, position, name, body, iteration))
            for inner in dict.fromkeys([rest.removeprefix(f"{name}/"), rest]):
                if (found := _follow(model, way, body, inner, has)) is not None:
                    return found
    return None
