"""Tells which of a group's loose steps can share a section without edges looping back into it."""

from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter

from onnxstep.model import Graph, Node


def stages(graph: Graph, homes: Mapping[Node, Hashable]) -> dict[Hashable, int] | None:
    """Count the most subgroups on any path to each member, or return None if the members loop.

    A loose step is its own home. No path between two steps of one stage goes through a subgroup.
    """
    sources: dict[Hashable, set[Hashable]] = {home: set() for home in homes.values()}
    for node, home in homes.items():
        producers = (graph.producers[name] for name in node.reads if name in graph.producers)
        sources[home].update({homes[each] for each in producers if each in homes} - {home})
    try:
        order = list(TopologicalSorter(sources).static_order())
    except CycleError:
        return None
    found: dict[Hashable, int] = {}
    for member in order:
        before = max((found[source] for source in sources[member]), default=0)
        found[member] = before + (not isinstance(member, Node))
    return found
