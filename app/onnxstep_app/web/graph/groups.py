"""The groups that the page shows: a graph's scopes, with sections where those are too coarse."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal

from onnxstep.model import Graph, Node, Scope, ScopePath, scope_tree
from onnxstep_app.web.graph import cuts
from onnxstep_app.web.graph.calls import Stretch
from onnxstep_app.web.graph.shape_subgraphs import shape_subgraphs
from onnxstep_app.web.graph.stages import stages

# A group with more than this share of the steps is open in the first overview.
DOMINANT_SHARE = 0.6
# A graph with no more steps than this opens with every group open.
SHOWN_WHOLE = 48

_MOST_DISSOLVED = 3  # steps; a frame round so few takes more room than it explains
_MOST_UNDIVIDED = 8  # steps; so few are read at a glance, with no frames among them
_MOST_MEMBERS = 500
_MOST_IN_OVERVIEW = 130
_SHORTEST_RUN = 4  # of steps between a large group's subgroups that is worth a section
_SECTION_SIZE = 32
_MOST_SECTIONS = 10


@dataclass(eq=False)
class Group:
    """A scope, a block (a run of steps that repeats), a section (any run), or shape arithmetic."""

    kind: Literal["scope", "block", "section", "sizes"]
    name: str
    members: list[Member]  # in the order that they first run
    size: int
    path: ScopePath | None = None  # of a scope


Member = Group | Node


def group_tree(graph: Graph, sizes: frozenset[Node]) -> Group:
    """Return a graph's groups. `sizes` is its shape arithmetic."""
    grouper, root = _Grouper(graph), scope_tree(graph).root
    tree = grouper.convert(root, "", sorted(graph.steps, key=grouper.start))
    if sizes and len(graph.steps) > SHOWN_WHOLE:
        _gather_sizes(graph, tree, sizes)
    return tree


def _gather_sizes(graph: Graph, group: Group, sizes: frozenset[Node]) -> None:
    """Put each subgraph of shape arithmetic in a box, so that the data's path stands out."""
    for member in group.members:
        if isinstance(member, Group):
            _gather_sizes(graph, member, sizes)
    homes: dict[Member, Group] = {}
    for subgraph in shape_subgraphs(
        graph, [m for m in group.members if isinstance(m, Node) and m in sizes]
    ):
        if len(subgraph) < group.size:
            homes.update(
                dict.fromkeys(subgraph, Group("sizes", "sizes", [*subgraph], len(subgraph)))
            )
    group.members = list(dict.fromkeys(homes.get(member, member) for member in group.members))


class _Grouper:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._is_large = len(graph.steps) > SHOWN_WHOLE
        self._times = cuts.step_times(graph)
        self._alive = cuts.tensors_alive(graph, self._times)
        tree = scope_tree(graph)
        lineages = {scope: scope.lineage() for scope in tree.root.walk()}
        self._lineages = {node: lineages[scope] for node, scope in tree.groups.items()}

    def convert(self, scope: Scope, name: str, steps: list[Node]) -> Group:
        """Return the group of some of a scope's steps, which come in order."""
        is_dominant = self._is_large and len(steps) > DOMINANT_SHARE * len(self._graph.steps)
        dissolved = _MOST_DISSOLVED if self._is_large and not is_dominant else 1
        members = self._members(scope, steps, dissolved)
        if (is_dominant or len(steps) > _MOST_MEMBERS) and scope.children:
            members = self._wrap_loose_steps(members)
        most = _MOST_IN_OVERVIEW if is_dominant else _MOST_MEMBERS
        return Group("scope", name, self._divide(members, most), len(steps), scope.path)

    def start(self, member: Member) -> int:
        return self.start(member.members[0]) if isinstance(member, Group) else self._times[member]

    def _end(self, member: Member) -> int:
        return self._end(member.members[-1]) if isinstance(member, Group) else self._times[member]

    def _members(self, scope: Scope, steps: list[Node], dissolved: int) -> list[Member]:
        if not scope.children or (self._is_large and len(steps) <= _MOST_UNDIVIDED):
            return [*steps]
        level = len(scope.lineage())
        children: dict[Scope, list[Node]] = {}
        for node in steps:
            if len(lineage := self._lineages[node]) > level:
                children.setdefault(lineage[level], []).append(node)
        stretch, homes = Stretch(self._graph, steps), dict[Node, Group]()
        for child, inside in children.items():
            calls = [call for call in stretch.calls(inside) if len(call) > dissolved]
            for number, call in enumerate(calls, 1):
                name = child.name if number == 1 else f"{child.name} ({number})"
                homes.update(dict.fromkeys(call, self.convert(child, name, call)))
        return list(dict.fromkeys(homes.get(node, node) for node in steps))

    def _wrap_loose_steps(self, members: list[Member]) -> list[Member]:
        """Make a section of each run of steps. If that makes a loop, cut the runs shorter."""
        wrapped = self._wrap_runs(members, {})
        if len(wrapped) < len(members) and self._stages(wrapped) is None:
            return self._wrap_runs(members, self._stages(members) or {})
        return wrapped

    def _stages(self, members: list[Member]) -> dict[Hashable, int] | None:
        return stages(self._graph, {step: m for m in members for step in _steps([m])})

    def _wrap_runs(self, members: list[Member], stage: Mapping[Hashable, int]) -> list[Member]:
        wrapped: list[Member] = []
        for (is_step, _), found in groupby(members, lambda m: (isinstance(m, Node), stage.get(m))):
            run = list(found)
            wrapped += [self._section(run)] if is_step and len(run) >= _SHORTEST_RUN else run
        return wrapped

    def _divide(self, members: list[Member], most: int) -> list[Member]:
        """Turn too many members into the blocks that repeat among them, or else into sections."""
        if len(members) <= most:
            return members
        starts = [self.start(member) for member in members]
        alive = [self._alive[start] for start in starts]
        ops = [member.op if isinstance(member, Node) else "" for member in members]
        if spans := cuts.repeats(ops, alive):
            return self._divide(self._blocks(members, spans), most)
        count = min(_MOST_SECTIONS, math.ceil(len(members) / _SECTION_SIZE))
        places = cuts.even_cuts(starts, alive, count)
        return [self._section(members[a:b]) for a, b in pairwise([0, *places, len(members)])]

    def _blocks(self, members: list[Member], spans: list[tuple[int, int]]) -> list[Member]:
        found: list[Member] = []
        done = 0
        for number, (start, stop) in enumerate(spans, 1):
            found += self._between_blocks(members[done:start])
            inside = members[start:stop]
            divided = self._divide(inside, _MOST_IN_OVERVIEW)
            found.append(Group("block", f"Block {number}", divided, _size(inside)))
            done = stop
        return found + self._between_blocks(members[done:])

    def _between_blocks(self, run: list[Member]) -> list[Member]:
        return [self._section(run)] if len(run) >= _SHORTEST_RUN else run

    def _section(self, members: list[Member]) -> Group:
        first, last = members[0], members[-1]
        if _is_named(first) and _is_named(last):
            name = f"{first.name} to {last.name}"
        else:
            start, end = self._span(members)
            name = f"Steps {start + 1}–{end + 1}"
        return Group("section", name, self._divide(members, 3 * _SECTION_SIZE), _size(members))

    def _span(self, members: list[Member]) -> tuple[int, int]:
        """Return a run's first and last position, less any steps that were moved to join it."""
        start, end = self.start(members[0]), self._end(members[-1])
        if start == end:  # nothing else would be left
            positions = [self._graph.positions[step] for step in _steps(members)]
            return min(positions), max(positions)
        return start, end


def _steps(members: list[Member]) -> list[Node]:
    return [step for m in members for step in (_steps(m.members) if isinstance(m, Group) else [m])]


def _is_named(member: Member) -> bool:
    return isinstance(member, Group) and member.kind != "section"


def _size(members: list[Member]) -> int:
    return sum(member.size if isinstance(member, Group) else 1 for member in members)
