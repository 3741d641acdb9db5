"""The groups that the page shows: a graph's scopes, with sections where those are too coarse.

A section is a run of steps cut off where few tensors are alive, which tends to be between blocks.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from onnxstep.model.folding import weight_preparation
from onnxstep.model.graph import Graph, Node
from onnxstep.model.scopes import Scope, scope_tree

# A group with more than this share of the steps is open in the first overview.
DOMINANT_SHARE = 0.6
# A graph with no more steps than this opens with every group open.
SHOWN_WHOLE = 48

_MOST_MEMBERS = 500
_MOST_IN_OVERVIEW = 130
_SHORTEST_RUN = 4  # of steps between a dominant group's subgroups that is worth a section
_SECTION_SIZE = 32
_MOST_SECTIONS = 10


@dataclass(eq=False)
class Group:
    name: str
    members: list[Group | Node]  # in the order that they first run
    size: int
    is_section: bool = False


def group_tree(graph: Graph) -> Group:
    return _Grouper(graph).convert(scope_tree(graph).root)


class _Grouper:
    def __init__(self, graph: Graph) -> None:
        self._total = len(graph.steps)
        self._times = _times(graph)
        self._alive = _alive(graph, self._times)

    def convert(self, scope: Scope) -> Group:
        members: list[Group | Node] = [*map(self.convert, scope.children), *scope.nodes]
        members.sort(key=self._start)
        is_dominant = self._total > SHOWN_WHOLE and scope.size > DOMINANT_SHARE * self._total
        if is_dominant and scope.children:
            members = self._wrap_loose_steps(members)
        if len(members) > (_MOST_IN_OVERVIEW if is_dominant else _MOST_MEMBERS):
            members = self._divide(members)
        return Group(scope.name, members, scope.size)

    def _start(self, member: Group | Node) -> int:
        return self._start(member.members[0]) if isinstance(member, Group) else self._times[member]

    def _wrap_loose_steps(self, members: list[Group | Node]) -> list[Group | Node]:
        wrapped: list[Group | Node] = []
        for is_step, found in groupby(members, key=lambda member: isinstance(member, Node)):
            run = list(found)
            wrapped += [self._section(run)] if is_step and len(run) >= _SHORTEST_RUN else run
        return wrapped

    def _divide(self, members: list[Group | Node]) -> list[Group | Node]:
        count = min(_MOST_SECTIONS, math.ceil(len(members) / _SECTION_SIZE))
        length = len(members) / count
        cuts = [
            self._best_cut(members, round(i * length), int(length / 3)) for i in range(1, count)
        ]
        return [self._section(members[a:b]) for a, b in pairwise([0, *cuts, len(members)])]

    def _best_cut(self, members: list[Group | Node], near: int, reach: int) -> int:
        def cost(place: int) -> tuple[bool, int, int]:
            before, after = self._start(members[place - 1]), self._start(members[place])
            return before == after, self._alive[after], abs(place - near)

        return min(range(near - reach, near + reach + 1), key=cost)

    def _section(self, members: list[Group | Node]) -> Group:
        first, last = members[0], members[-1]
        if isinstance(first, Group) and isinstance(last, Group) and not first.is_section:
            name = f"{first.name} to {last.name}"
        else:
            name = f"Steps {self._start(first) + 1}–{self._end(last) + 1}"
        size = sum(member.size if isinstance(member, Group) else 1 for member in members)
        if len(members) > 3 * _SECTION_SIZE:
            members = self._divide(members)
        return Group(name, members, size, is_section=True)

    def _end(self, member: Group | Node) -> int:
        return self._end(member.members[-1]) if isinstance(member, Group) else self._times[member]


def _times(graph: Graph) -> dict[Node, int]:
    """Return each step's position. One that only prepares weights takes its first reader's.

    Exporters often put all of those first, far from where they are used.
    """
    times = dict(graph.positions)
    for node in reversed(weight_preparation(graph)):
        readers = (reader for name in node.outputs for reader in graph.consumers.get(name, ()))
        times[node] = min((times[reader] for reader in readers), default=times[node])
    return times


def _alive(graph: Graph, times: dict[Node, int]) -> list[int]:
    """Count the tensors that a cut just before each position would sever."""
    changes = [0] * (len(graph.steps) + 1)
    for name, producer in graph.producers.items():
        born = times[producer]
        changes[born + 1] += 1
        changes[max([born, *(times[reader] for reader in graph.consumers.get(name, ()))]) + 1] -= 1
    return list(accumulate(changes))
