"""Finds the subgraphs of shape arithmetic that can each be drawn as one box.

A subgraph's results leave it through one step, so no path goes out of its box and back in.
"""

from collections.abc import Sequence

from onnxstep.model import Graph, Node, readers_of

_FEWEST_STEPS = 2


def shape_subgraphs(graph: Graph, steps: Sequence[Node]) -> list[list[Node]]:
    """Gather steps, which come in order, with the one that all their results go through."""
    exits: dict[Node, Node] = {}
    for node in reversed(steps):
        onward = {exits.get(reader) for reader in readers_of(graph, node)}
        exits[node] = (onward.pop() if len(onward) == 1 else None) or node
    found: dict[Node, list[Node]] = {}
    for node in steps:
        found.setdefault(exits[node], []).append(node)
    return [subgraph for subgraph in found.values() if len(subgraph) >= _FEWEST_STEPS]
