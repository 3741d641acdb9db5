"""A profile's nodes, gathered by operator and by scope."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from onnxstep.model.graph import Graph
from onnxstep.model.scopes import Scope, scope_tree
from onnxstep.profile.records import NodeProfile, Profile, Total, total_of


@dataclass(eq=False)
class Group:
    """An operator's nodes, or a scope's. A node that runs graphs is a scope around theirs."""

    name: str  # within its parent
    path: str
    members: list[NodeProfile] = field(default_factory=list)  # those in none of its children
    children: list[Group] = field(default_factory=list)

    @cached_property
    def rows(self) -> list[NodeProfile]:
        return [*self.members, *(row for child in self.children for row in child.rows)]

    @cached_property
    def total(self) -> Total:
        return total_of(self.rows)

    def walk(self) -> Iterator[Group]:
        """Yield every group inside this one, parents first."""
        for child in self.children:
            yield child
            yield from child.walk()


def by_operator(profile: Profile) -> list[Group]:
    """Return a group for each operator, slowest first. A Loop has only what its body doesn't."""
    groups: dict[str, Group] = {}
    for row in profile.rows:
        groups.setdefault(row.node.op, Group(row.node.op, row.node.op)).members.append(row)
    return sorted(groups.values(), key=lambda group: -group.total.seconds)


def by_scope(profile: Profile) -> Group:
    """Return the whole model as a tree of the scopes that the graph is drawn with."""
    root = Group(profile.model, "")
    for graph in dict.fromkeys(row.graph for row in profile.top):
        rows = [row for row in profile.top if row.graph is graph]
        part = rows[0].address.removesuffix(f"/{rows[0].node.name}")  # such as "encoder"
        _fill(root if graph is profile.graph else _add_child(root, part), graph, rows)
    return root


def _fill(root: Group, graph: Graph, rows: Sequence[NodeProfile]) -> None:
    tree = scope_tree(graph)
    groups = {tree.root: root}

    def group_of(scope: Scope) -> Group:
        if scope not in groups:
            groups[scope] = _add_child(group_of(scope.parent or tree.root), scope.name)
        return groups[scope]

    for row in rows:
        group = group_of(tree.groups[row.node])
        if row.body:
            group = _add_child(group, row.node.name.rpartition("/")[2] or row.node.name)
        group.members.append(row)
        for body in dict.fromkeys(inner.graph for inner in row.body):
            _fill(group, body, [inner for inner in row.body if inner.graph is body])


def _add_child(parent: Group, name: str) -> Group:
    child = Group(name, f"{parent.path}/{name}" if parent.path else name)
    parent.children.append(child)
    return child
