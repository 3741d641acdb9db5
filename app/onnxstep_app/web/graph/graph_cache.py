"""The graphs of one model that the page has been asked for, each under a number."""

from __future__ import annotations

import threading
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from onnxstep.collector import collector_paused
from onnxstep.errors import Error
from onnxstep.execution import Call, Hop, graphs
from onnxstep.model import (
    MAIN,
    Graph,
    Model,
    Node,
    Program,
    ValueType,
    Weight,
    bodies_of,
    body_prefix,
    inferred_types,
    parts_of,
    schema_body,
)
from onnxstep_app.web.graph.catalogue import Catalogue
from onnxstep_app.web.graph.families import LEGEND
from onnxstep_app.web.graph.picture import Picture
from onnxstep_app.web.graph.roles import body_roles
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Workspace


@dataclass(eq=False)
class Sheet:
    """The main graph, a subgraph, a function's body or ONNX's definition of an operator."""

    id: int
    model: Model
    graph: Graph
    parent: Sheet | None = None
    hops: tuple[Hop, ...] = ()  # the way here from the main graph
    _pictures: dict[tuple[bool, bool], Picture] = field(default_factory=dict)
    _drawing: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def prefix(self) -> str:
        return "".join(body_prefix(hop.node, hop.name) for hop in self.hops)

    @cached_property
    def is_definition(self) -> bool:
        """Whether this is, or is inside, a graph that ONNX supplies and the model doesn't hold."""
        return any(hop.name not in bodies_of(self.model, hop.node) for hop in self.hops)

    @cached_property
    def catalogue(self) -> Catalogue:
        with collector_paused():
            return Catalogue(self.model, self.graph, self.parent.weights if self.parent else {})

    @property
    def weights(self) -> Mapping[str, Weight]:
        return ChainMap(self.graph.weights, dict(self.parent.weights) if self.parent else {})

    @cached_property
    def types(self) -> dict[str, ValueType]:
        """What is known of each value before a run."""
        outer = self.parent.types if self.parent else {}
        captured = {name: outer[name] for name in self.graph.captures if name in outer}
        weights = {name: weight.type for name, weight in self.graph.weights.items()}
        return {
            **captured,
            **inferred_types(self.model).get(self.graph, self.graph.types),
            **weights,
        }

    @property
    def label(self) -> str:
        if self.parent is None:
            parts = parts_of(self.model)
            return parts[self.hops[0].name].name if len(parts) > 1 else "Main graph"
        hop = self.hops[-1]
        return hop.name if hop.name == hop.node.op else f"{hop.node.op} {hop.name}"

    def scene(self, opened: Collection[int] | None, shapes: bool, pairs: bool) -> dict[str, Any]:
        with self._drawing, collector_paused():
            if (shapes, pairs) not in self._pictures:
                roles = body_roles(self.hops[-1].node, self.graph) if self.parent else {}
                self._pictures[shapes, pairs] = Picture(self.catalogue, roles, shapes, pairs)
            picture = self._pictures[shapes, pairs]
            return picture.scene(picture.overview() if opened is None else opened)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.catalogue.to_json(),
            "id": self.id,
            "model": self.model.name,
            "prefix": self.prefix,
            "label": self.label,
            "isDefinition": self.is_definition,
            "trail": self._trail(),
            "legend": LEGEND,
        }

    def _trail(self) -> list[dict[str, Any]]:
        if self.parent is None:
            return []
        parent, hop = self.parent, self.hops[-1]
        address = parent.prefix + hop.node.name
        way = {"graph": parent.id, "label": parent.label, "step": hop.position, "address": address}
        return [*parent._trail(), way]


def _top_sheets(model: Model) -> Iterator[Sheet]:
    """A program's own graph is never shown, so each of its models is a main graph."""
    if not isinstance(model, Program):
        yield Sheet(0, model, model.graph)
        return
    hops = [way[0] for way, _ in graphs(model) if len(way) == 1]
    for number, hop in enumerate(sorted(hops, key=lambda hop: hop.name != MAIN)):
        yield Sheet(number, model, hop.graph, None, (hop,))


class GraphCache:
    """Each call of a function has its own Graph, so a Graph stands for one place in the model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._sheets = list(_top_sheets(model))
        self.main = self._sheets[0]
        self._by_graph = {model.graph: self.main} | {each.graph: each for each in self._sheets}
        self._adding = threading.Lock()

    def sheet(self, number: object) -> Sheet:
        """Return a sheet by its number. A number left over from another model means the main."""
        if isinstance(number, int) and 0 <= number < len(self._sheets):
            return self._sheets[number]
        return self.main

    def along(self, hops: tuple[Hop, ...]) -> Sheet:
        sheet = self.main
        for hop in hops:
            sheet = self._inner(sheet, hop.node, hop.name, hop.graph)
        return sheet

    def of_call(self, call: Call) -> Sheet:
        if call.graph in self._by_graph or call.caller is None:
            return self._by_graph[call.graph]
        return self._inner(self.of_call(call.caller.call), call.caller.node, call.name, call.graph)

    def body(self, sheet: Sheet, position: int, name: str) -> Sheet:
        node = sheet.graph.steps[position]
        graph = bodies_of(self.model, node).get(name)
        if graph is None:
            graph = schema_body(node, [sheet.types.get(each, ValueType()) for each in node.inputs])
        if graph is None:
            raise Error(f"ONNX's definition of {node.op} needs its inputs' types. Step into it.")
        return self._inner(sheet, node, name, graph)

    def _inner(self, outer: Sheet, node: Node, name: str, graph: Graph) -> Sheet:
        with self._adding:
            if graph not in self._by_graph:
                hop = Hop(node, outer.graph.positions[node], name, graph, None)
                sheet = Sheet(len(self._sheets), self.model, graph, outer, (*outer.hops, hop))
                self._sheets.append(sheet)
                self._by_graph[graph] = sheet
            return self._by_graph[graph]


_caches: WeakKeyDictionary[Workspace, GraphCache] = WeakKeyDictionary()
_replacing = threading.Lock()


def prepare(workspace: Workspace) -> None:
    """Lay the first overview out while the browser is still fetching the page."""

    def lay_out() -> None:
        with suppress(Exception):  # the page's own request will meet the same fault, and report it
            graph_cache_of(Page(workspace, {})).main.scene(None, False, False)

    threading.Thread(target=lay_out, name="onnxstep-layout", daemon=True).start()


def graph_cache_of(page: Page) -> GraphCache:
    """The cache outlives a change of inputs or precision, so the page keeps its place."""
    with _replacing:
        cache = _caches.get(page.workspace)
        if cache is None or cache.model is not page.model:
            cache = _caches[page.workspace] = GraphCache(page.model)
        return cache
