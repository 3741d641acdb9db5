"""Tells the calls of one module apart.

A module that runs several times, as a layer with shared weights does, leaves all its steps in one
scope. Drawn as one box, that would have edges looping back into it.
"""

from onnxstep.model import Graph, Node, readers_of

# How many times over a stretch may be searched, which keeps the time linear however scopes mingle.
_MOST_PASSES = 16


class Stretch:
    """The steps of one group, each after those that it reads."""

    def __init__(self, graph: Graph, steps: list[Node]) -> None:
        self._graph, self._steps = graph, steps
        self._places = {node: place for place, node in enumerate(steps)}
        self._allowance = _MOST_PASSES * len(steps)

    def calls(self, inside: list[Node]) -> list[list[Node]]:
        """Split some of the steps, so that no path leaves a part and comes back to it."""
        start, stop = self._places[inside[0]], self._places[inside[-1]] + 1
        if stop - start == len(inside) or stop - start > self._allowance:
            return [inside]
        self._allowance -= stop - start
        own = set(inside)
        numbers = self._count_exits(self._steps[start:stop], own)
        for node in reversed(inside):  # a weight's preparation goes with the call that uses it
            readers = readers_of(self._graph, node)
            if readers and own.issuperset(readers):
                numbers[node] = min(numbers[reader] for reader in readers)
        calls: dict[int, list[Node]] = {}
        for node in inside:
            calls.setdefault(numbers[node], []).append(node)
        return [calls[number] for number in sorted(calls)]

    def _count_exits(self, steps: list[Node], own: set[Node]) -> dict[Node, int]:
        """Return the most times that a path to each step has left the scope."""
        exits: dict[Node, int] = {}
        for node in steps:
            sources = [p for name in node.reads if (p := self._graph.producers.get(name)) in exits]
            if node in own:
                exits[node] = max((exits[source] for source in sources), default=0)
            elif sources:
                exits[node] = max(exits[source] + (source in own) for source in sources)
        return exits
