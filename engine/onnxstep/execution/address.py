"""Where in a run something happens: `loop[3]/body/add`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnxstep.errors import Error, suggestion
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.model.program import MAIN, Driver, Program, body_prefix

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
    earlier: Any = None  # as in `Invoke`

    @property
    def is_model(self) -> bool:
        """Whether it runs one of a program's models."""
        parent = self.parent
        return parent is not None and isinstance(parent.graph.steps[self.position], Driver)

    @property
    def number(self) -> int | None:
        """Which of a program's calls this is, or is inside."""
        return next((each.iteration for each in self.outwards() if each.is_model), None)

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
        own = body_prefix(node, self.name, self.iteration if iterations else None)
        return self.parent.prefix(iterations) + own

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
        return "".join(body_prefix(h.node, h.name, h.iteration) for h in self.hops) + self.name

    @property
    def static_prefix(self) -> str:
        """What precedes the name, without iteration numbers."""
        return "".join(body_prefix(hop.node, hop.name) for hop in self.hops)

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
    ways = graphs(model)
    if isinstance(model, Program):  # a plain name is first that of the user's main model
        ways = iter(sorted(ways, key=lambda way: not way[0] or way[0][0].name != MAIN))
    anywhere = (_follow(model, hops, graph, text, has) for hops, graph in ways)
    return next((found for found in anywhere if found is not None), None)


def _follow(
    model: Model, hops: tuple[Hop, ...], graph: Graph, text: str, has: _Has
) -> Location | None:
    """Names hold slashes too, so an address is split by trying the graph's own names."""
    if has(graph, text):
        return Location(hops, graph, text)
    for position, node in enumerate(graph.steps):
        for name, iteration, rest in _readings(model, node, text):
            body = bodies_of(model, node)[name]
            way = (*hops, Hop(node, position, name, body, iteration))
            if (found := _follow(model, way, body, rest, has)) is not None:
                return found
    return None


def _readings(model: Model, node: Node, text: str) -> Iterator[tuple[str, int | None, str]]:
    """Yield each way in which an address may lead into a node: its graph, iteration and rest."""
    if isinstance(node, Driver):
        for name in node.subgraphs:
            if text.startswith(f"{name}/"):
                yield name, None, text.removeprefix(f"{name}/")
    match = _ITERATION.match(text, len(node.name)) if text.startswith(node.name) else None
    if match is None:
        return
    iteration, rest = int(match[1]) if match[1] else None, text[match.end() :]
    if isinstance(node, Driver) and iteration is not None:
        yield node.part_at(iteration), iteration, rest
        return
    for name in bodies_of(model, node):
        for inner in dict.fromkeys([rest.removeprefix(f"{name}/"), rest]):
            yield name, iteration, inner
