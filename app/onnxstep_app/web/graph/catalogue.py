"""Numbers everything in one graph that the page can point at. The numbers never change."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from onnxstep.model import (
    Graph,
    Model,
    Node,
    ScopePath,
    Weight,
    bodies_of,
    has_schema_body,
    shape_arithmetic,
)
from onnxstep_app.web.graph.families import family_of
from onnxstep_app.web.graph.groups import Group, group_tree

Kind = Literal["node", "input", "capture", "output", "group", "section", "sizes", "bundle"]

# With more inputs or outputs than this (key-value caches, say), most go where they are used.
_MOST_AT_TOP = 5
_MOST_UNNUMBERED = 8
# More of them than this that all meet the same steps, as at a merged decoder's If, share a box.
_MOST_UNBUNDLED = 4
_KINDS: dict[str, Kind] = {"scope": "group", "sizes": "sizes"}


@dataclass(slots=True)
class Item:
    kind: Kind
    name: str
    parent: int = -1
    size: int = 0  # steps, at any depth
    members: list[int] = field(default_factory=list)
    scope: ScopePath = ()  # a group's, or that of the group around a section


class Catalogue:
    """Items are numbered steps first, so a step's number is its position in the graph."""

    def __init__(self, model: Model, graph: Graph, outer_weights: Mapping[str, Weight]) -> None:
        self.model, self.graph = model, graph
        captured = {name: outer_weights[name] for name in graph.captures if name in outer_weights}
        self.weights = {**captured, **graph.weights}
        self.items = [Item("node", node.name, size=1) for node in graph.steps]
        self.sizes = shape_arithmetic(graph)
        self.root = self._add_group(group_tree(graph, self.sizes), -1)
        # The item that each value comes from. Weights have none: they are rows in their readers.
        self.sources = {name: graph.positions[node] for name, node in graph.producers.items()}
        self._add_inputs()
        self.outputs = self._add_outputs()
        written = (name for node in graph.steps for name in node.outputs if name)
        names = dict.fromkeys([*self.sources, *written, *self.weights, *self.outputs])
        self.tensors = {name: number for number, name in enumerate(names)}

    def lineage(self, item: int) -> list[int]:
        """Return the groups around an item, from the root inwards."""
        parent = self.items[item].parent
        return [*self.lineage(parent), parent] if parent >= 0 else []

    def walk(self, item: int) -> Iterator[int]:
        """Yield an item and all inside it, each group before its members."""
        waiting = [item]
        while waiting:
            yield (item := waiting.pop())
            waiting += reversed(self.items[item].members)

    def steps_in(self, group: int) -> list[Node]:
        steps, found = self.graph.steps, []
        for member in self.items[group].members:
            if member < len(steps):
                found.append(steps[member])
            else:
                found += self.steps_in(member)
        return found

    def family(self, node: Node) -> str:
        return "control" if self.model.function_of(node) else family_of(node.op)

    def body_names(self, node: Node) -> list[str]:
        if self.model.function_of(node):
            return [node.op]
        names = bodies_of(self.model, node) if node.attributes else ()
        return sorted(names, key=lambda name: name == "else_branch")  # some files have it first

    def to_json(self) -> dict[str, Any]:
        """Return the items and tensors as columns, which is what search and walking need."""
        steps, tensors = self.graph.steps, self.tensors
        reads: list[list[int]] = [[] for _ in self.items]
        writes: list[list[int]] = [[] for _ in self.items]
        for name, item in self.sources.items():
            writes[item].append(tensors[name])
        for name, item in self.outputs.items():
            reads[item].append(tensors[name])
        for position, node in enumerate(steps):
            reads[position] = [tensors[name] for name in node.reads if name in tensors]
        one_of_each = {node.op: node for node in steps}
        return {
            "root": self.root,
            "kinds": [item.kind for item in self.items],
            "names": [item.name for item in self.items],
            "order": list(self.walk(self.root)),
            "parents": [item.parent for item in self.items],
            "ops": [node.op for node in steps],
            "families": [[op, self.family(node)] for op, node in one_of_each.items()],
            "defined": [op for op, node in one_of_each.items() if has_schema_body(node)],
            "bodies": {i: names for i, n in enumerate(steps) if (names := self.body_names(n))},
            "reads": reads,
            "writes": writes,
            "tensors": list(tensors),
        }

    def _add_group(self, group: Group, parent: int) -> int:
        number = len(self.items)
        item = Item(_KINDS.get(group.kind, "section"), group.name, parent, group.size)
        item.scope = self.items[parent].scope if group.path is None else group.path
        self.items.append(item)
        for member in group.members:
            if isinstance(member, Group):
                item.members.append(self._add_group(member, number))
            else:
                item.members.append(self.graph.positions[member])
                self.items[item.members[-1]].parent = number
        return number

    def _add_inputs(self) -> None:
        graph = self.graph
        kinds: dict[str, Kind] = dict.fromkeys(graph.required_inputs, "input")
        kinds.update({name: "capture" for name in graph.captures if name not in self.weights})
        readers = {name: graph.consumers.get(name, []) for name in kinds}
        for name, item in self._add_terminals(kinds, readers).items():
            self.sources.setdefault(name, item)

    def _add_outputs(self) -> dict[str, int]:
        names, producers = self.graph.outputs, self.graph.producers
        kinds: dict[str, Kind] = dict.fromkeys(names, "output")
        return self._add_terminals(kinds, {n: [producers[n]] for n in names if n in producers})

    def _add_terminals(
        self, kinds: Mapping[str, Kind], nearby: Mapping[str, list[Node]]
    ) -> dict[str, int]:
        """Add inputs or outputs, given the steps that read or make each. Returns their items."""
        at_top = _at_top(list(kinds))
        alike: dict[tuple[Node, ...], list[str]] = {}
        for name in kinds:
            alike.setdefault(() if name in at_top else tuple(nearby.get(name, ())), []).append(name)
        parents = {}
        for steps, names in alike.items():
            parent = self._group_around(steps)
            if steps and len(names) > _MOST_UNBUNDLED:
                parent = self._add_item("bundle", _pattern(names), parent)
            parents.update(dict.fromkeys(names, parent))
        return {name: self._add_item(kind, name, parents[name]) for name, kind in kinds.items()}

    def _group_around(self, steps: Sequence[Node]) -> int:
        lineages = [self.lineage(self.graph.positions[node]) for node in steps]
        shared = [level[0] for level in zip(*lineages, strict=False) if len(set(level)) == 1]
        return next((g for g in reversed(shared) if self.items[g].kind != "sizes"), self.root)

    def _add_item(self, kind: Kind, name: str, parent: int) -> int:
        self.items.append(Item(kind, name, parent))
        self.items[parent].members.append(len(self.items) - 1)
        return len(self.items) - 1


def _pattern(names: Sequence[str]) -> str:
    """Return what the names start with, as in "present.*"."""
    start = min(names)
    while not max(names).startswith(start):
        start = start[:-1]
    return f"{start}*"


def _at_top(names: Sequence[str]) -> set[str]:
    """Choose the inputs or outputs that stay outside all groups: the first, and the unnumbered."""
    if len(names) <= _MOST_AT_TOP:
        return set(names)
    unnumbered = [name for name in names if not any(map(str.isdigit, name))]
    first, *others = (re.sub(r"\d+", "", name) for name in names)
    leading = [] if first in others else [names[0]]  # unless it is merely one of a series
    return {*leading, *unnumbered[:_MOST_UNNUMBERED]}
