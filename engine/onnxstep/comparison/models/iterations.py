"""Keeps two models' loops in step, though one makes more trips or takes another branch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue
from onnxstep.comparison.source import Difference
from onnxstep.execution.unrolled import address_of, call_of, site_of
from onnxstep.model.graph import Graph

_Way = tuple[tuple[str, int | None], ...]  # each branch or body on the way in, with its iteration
_Site = tuple[str, int]  # a node's address without iterations, and which of its outputs


def put_in_step(
    catalogue: Catalogue, ours: Graph, theirs: Graph, candidate: Callable[[str], Candidate | None]
) -> None:
    """What structure shows of a node in one iteration holds for it in each iteration."""
    if not any(map(call_of, ours.steps)):
        return
    placed = {name: each.name for name, each in catalogue.placed.items()}
    sites = {_site(ours, a): _site(theirs, b) for a, b in placed.items() if b in theirs.producers}
    twins = {_site(ours, name) for name in catalogue.twins}
    for name in out_of_step(ours, theirs, catalogue.placed):
        del catalogue.placed[name]
        catalogue.twins.discard(name)
    executions = {(_site(theirs, name), _way(theirs, name)): name for name in theirs.producers}
    later = (name for (_, way), name in executions.items() if any(turn for _, turn in way))
    catalogue.repeated = set(filter(None, map(candidate, later)))
    for name in ours.producers:
        site, way = _site(ours, name), _way(ours, name)
        other = executions.get((sites[site], way)) if way and site in sites else None
        if other and (found := candidate(other)):
            catalogue.placed[name] = found
            catalogue.twins.update([name] * (site in twins))


def out_of_step(ours: Graph, theirs: Graph, pairs: Mapping[str, Candidate]) -> list[str]:
    """Return our tensors that are paired with one of another iteration, or of the other branch."""
    ways = ((name, _way(ours, name), _way(theirs, x.name)) for name, x in pairs.items())
    return [name for name, a, b in ways if len(a) == len(b) and a != b]


def once_for_each_site(found: Sequence[Difference], ours: Graph, theirs: Graph) -> list[Difference]:
    firsts: dict[object, Difference] = {}
    for each in found:
        left = [ours.by_name[name] for name in each.nodes]
        right = [theirs.by_name[name] for name in each.their_nodes]
        text = each.message if not any(map(call_of, (*left, *right))) else None
        nodes, their_nodes = (tuple(map(address_of, side)) for side in (left, right))
        key = each.kind, text, *map(site_of, (*left, *right))
        firsts.setdefault(key, replace(each, nodes=nodes, their_nodes=their_nodes))
    return list(firsts.values())


def _way(graph: Graph, name: str) -> _Way:
    call = call_of(graph.producers[name]) if name in graph.producers else None
    calls = call.outwards() if call else ()
    return tuple((x.name, x.iteration) for x in calls if x.caller and x.caller.node.subgraphs)


def _site(graph: Graph, name: str) -> _Site:
    node = graph.producers[name]
    return site_of(node), node.outputs.index(name)
