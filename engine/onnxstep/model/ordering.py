"""The order in which nodes can run."""

import heapq
from collections.abc import Iterator, Sequence

from onnxstep.model.graph import Node


def run_order(nodes: Sequence[Node], given: set[str]) -> tuple[list[Node], list[list[Node]]]:
    """Sort nodes after those that they read, otherwise keeping their order. Also return the cycles.

    `given` are the values that exist before any node runs. Cycles, and what depends on them, come
    last, so that everything else can run first.
    """
    writers = {
        name: place
        for place in reversed(range(len(nodes)))
        for name in nodes[place].outputs
        if name and name not in given
    }
    needs = [[writers[name] for name in _reads(node) if name in writers] for node in nodes]
    if all(max(sources) < place for place, sources in enumerate(needs) if sources):
        return list(nodes), []
    order = _earliest_first(needs)
    cycles = []
    for group in components(needs, skipped=order):
        order += group
        if len(group) > 1 or group[0] in needs[group[0]]:
            cycles.append([nodes[place] for place in group])
    return [nodes[place] for place in order], cycles


def _reads(node: Node) -> tuple[str, ...]:
    return node.reads if node.attributes and node.subgraphs else node.inputs


def _earliest_first(needs: list[list[int]]) -> list[int]:
    """Kahn's algorithm, always taking the first node that is ready."""
    waiting = [len(sources) for sources in needs]
    readers: list[list[int]] = [[] for _ in needs]
    for place, sources in enumerate(needs):
        for source in sources:
            readers[source].append(place)
    ready = [place for place, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    return order


def components(needs: list[list[int]], skipped: Sequence[int] = ()) -> Iterator[list[int]]:
    """Yield the strongly connected components, each after those that it needs (Gabow's method)."""
    done = set(skipped)
    stack: list[int] = []
    depth: dict[int, int] = {}  # each node's place in `stack`
    starts: list[int] = []  # where each possible component begins in `stack`
    path: list[tuple[int | None, Iterator[int]]] = [(None, iter(range(len(needs))))]
    while path:
        place, sources = path[-1]
        source = next((each for each in sources if each not in done), None)
        if source is None:
            path.pop()
            if place is not None and starts[-1] == depth[place]:
                group = sorted(stack[starts[-1] :])
                del stack[starts.pop() :]
                done.update(group)
                yield group
        elif source in depth:
            while starts[-1] > depth[source]:
                starts.pop()
        else:
            depth[source] = len(stack)
            starts.append(len(stack))
            stack.append(source)
            path.append((source, iter(needs[source])))
