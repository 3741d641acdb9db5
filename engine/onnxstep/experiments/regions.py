"""The parts of a graph that lie between tensors which both sides have."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass

from onnxstep.execution.unrolled import Caller, Execution
from onnxstep.model.graph import Graph, Node


@dataclass(frozen=True)
class Region:
    """Some nodes that can be run alone."""

    nodes: tuple[Node, ...]  # in execution order
    outputs: tuple[str, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        """What the nodes take from outside, weights included."""
        made = {name for node in self.nodes for name in node.outputs}
        read = dict.fromkeys(name for node in self.nodes for name in node.reads)
        return tuple(name for name in read if name not in made)


def region_behind(graph: Graph, outputs: Sequence[str], known: Container[str]) -> Region:
    """Return all that it takes to compute some tensors from the known ones before them."""
    nodes = upstream(graph, outputs, lambda node: [n for n in node.reads if n not in known])
    return Region(in_order(graph, nodes), tuple(outputs))


def region_of(graph: Graph, nodes: Collection[Node]) -> Region:
    """Return the region of some nodes. Its outputs are what others read, or nothing does."""
    inside, ordered = set(nodes), in_order(graph, nodes)

    def leaves(node: Node, name: str) -> bool:
        if name in graph.outputs or not inside.issuperset(graph.consumers.get(name, ())):
            return True
        return not any(each in graph.consumers or each in graph.outputs for each in node.outputs)

    written = [name for node in ordered for name in node.outputs if name and leaves(node, name)]
    return Region(ordered, tuple(written))


def upstream(
    graph: Graph,
    tensors: Iterable[str],
    follow: Callable[[Node], Iterable[str]] = lambda node: node.reads,
) -> set[Node]:
    """Return the nodes behind some tensors, going on through the inputs that `follow` gives."""
    found: set[Node] = set()
    pending = list(tensors)
    while pending:
        node = graph.producers.get(pending.pop())
        if node is not None and node not in found:
            found.add(node)
            pending.extend(follow(node))
    return found


def downstream(graph: Graph, tensors: Iterable[str]) -> set[Node]:
    """Return the nodes that depend on some tensors."""
    found: set[Node] = set()
    pending = list(tensors)
    while pending:
        for node in graph.consumers.get(pending.pop(), ()):
            if node not in found:
                found.add(node)
                pending.extend(node.outputs)
    return found


def with_insides(graph: Graph, nodes: Iterable[Node]) -> tuple[Node, ...]:
    """Return some nodes, and all that ran inside those of them that run graphs."""
    found = set(nodes)
    if callers := {node.origin for node in found if isinstance(node, Caller)}:
        for node in (each for each in graph.steps if isinstance(each, Execution)):
            around = (call.caller for call in node.origin.call.outwards())
            if node.origin in callers or not callers.isdisjoint(around):
                found.add(node)
    return in_order(graph, found)


def in_order(graph: Graph, nodes: Iterable[Node]) -> tuple[Node, ...]:
    return tuple(sorted(set(nodes), key=graph.positions.__getitem__))
