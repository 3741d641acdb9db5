"""Decides which row each vertex of a directed graph goes in."""

from collections.abc import Container, Sequence

Adjacency = Sequence[Sequence[int]]


def back_edges(successors: Adjacency) -> set[tuple[int, int]]:
    """Return edges whose removal leaves no cycle. The search prefers earlier vertices on top."""
    found: set[tuple[int, int]] = set()
    seen = [False] * len(successors)
    on_path = [False] * len(successors)
    for start in range(len(successors)):
        if seen[start]:
            continue
        seen[start] = on_path[start] = True
        path = [(start, iter(sorted(successors[start])))]
        while path:
            vertex, remaining = path[-1]
            target = next(remaining, None)
            if target is None:
                on_path[path.pop()[0]] = False
            elif on_path[target]:
                found.add((vertex, target))
            elif not seen[target]:
                seen[target] = on_path[target] = True
                path.append((target, iter(sorted(successors[target]))))
    return found


def assign_ranks(successors: Adjacency, eager: Container[int]) -> list[int]:
    """Return a row for each vertex of an acyclic graph, from 0, so that every edge points down.

    Eager vertices go as high as they can. The others sink to just above their first reader, which
    keeps side chains beside their use, unless they end more edges than they start.
    """
    predecessors: list[list[int]] = [[] for _ in successors]
    for vertex, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(vertex)
    order = _topological(successors, predecessors)
    ranks = [0] * len(successors)

    def highest(vertex: int) -> int:
        return max([ranks[source] + 1 for source in predecessors[vertex]], default=0)

    for vertex in order:
        ranks[vertex] = highest(vertex)
    for vertex in reversed(order):
        if successors[vertex] and vertex not in eager:
            ranks[vertex] = min([ranks[target] for target in successors[vertex]]) - 1
    last_read = [max([ranks[target] for target in targets], default=0) for targets in successors]
    for vertex in order:
        ended = sum([last_read[source] == ranks[vertex] for source in predecessors[vertex]])
        if ended > 1 or not successors[vertex]:
            ranks[vertex] = highest(vertex)
    dense = {rank: row for row, rank in enumerate(sorted(set(ranks)))}
    return [dense[rank] for rank in ranks]


def _topological(successors: Adjacency, predecessors: Adjacency) -> list[int]:
    waiting = [len(sources) for sources in predecessors]
    order = [vertex for vertex, count in enumerate(waiting) if not count]
    for vertex in order:  # grows as vertices become ready
        for target in successors[vertex]:
            waiting[target] -= 1
            if not waiting[target]:
                order.append(target)
    return order
