"""What one browser tab is looking at: the shared workspace, and that tab's own view state."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flask import current_app, g

from onnxstep.checks import model_findings
from onnxstep.debug import Cursor, Session
from onnxstep.errors import Error
from onnxstep.execution import (
    Address,
    Call,
    Contradictions,
    Location,
    Run,
    locate_node,
    locate_tensor,
)
from onnxstep.inputs import Feed
from onnxstep.model import Finding, Graph, Model, Node
from onnxstep.tensors import Value
from onnxstep_app.web.workspace import Workspace

WORKSPACE = "onnxstep.workspace"  # its key in the Flask app's configuration


@dataclass(frozen=True)
class Selection:
    """A node or a tensor, and the execution of its graph that is meant."""

    cursor: Cursor  # whose run holds that graph
    call: Call | None  # None until the run has entered the graph
    graph: Graph
    prefix: str  # of addresses in the graph, without iteration numbers
    node: Node | None
    tensor: str | None = None  # a name as the graph sees it

    @property
    def tick(self) -> int | None:
        """The tick that completed the node, if the cursor has passed it."""
        if self.call is None or self.node is None or self.node.is_constant:
            return None
        tick = self.cursor.run.history.find(Address(self.call, self.node).order)
        return tick if tick is not None and tick < self.cursor.position else None

    def value(self, name: str) -> Value:
        """Return a value that the graph can see, or raise Error to say why there is none."""
        if self.call is not None:
            return self.cursor.run.value(self.call, name, self.cursor.position)
        if name in self.graph.weights:
            return self.graph.weights[name].load()
        return self.cursor.read(self.prefix + name if self.graph.defines(name) else name)


@dataclass(frozen=True)
class Page:
    """Made anew for each request.

    The shell's view keys: `node` and `tensor` (addresses; with neither, the selection follows the
    run), `card` (show the model instead), `tab`, `dialog` and its `opening`. Parts add their own.
    """

    workspace: Workspace
    view: Mapping[str, Any]

    @property
    def session(self) -> Session:
        return self.workspace.session

    @property
    def model(self) -> Model:
        return self.session.model

    @property
    def cursor(self) -> Cursor:
        return self.workspace.handle.cursor

    @property
    def run(self) -> Run:
        return self.workspace.handle.run

    @property
    def feed(self) -> Feed:
        return self.workspace.handle.feed

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What is wrong with the model, and what the run contradicts."""
        history, cached = self.run.history, self.workspace.cached
        stored = cached("findings", self.model, lambda: model_findings(self.model))
        as_stored = self.run.scenario.precision is None
        seen = cached("contradictions", history, lambda: Contradictions(history, as_stored))
        return (*stored, *seen.findings())

    @cached_property
    def running(self) -> bool:
        """Whether a command is under way. Asked once, so that all parts of a reply agree."""
        return self.workspace.worker.busy

    @cached_property
    def selection(self) -> Selection | None:
        node, tensor = self.view.get("node"), self.view.get("tensor")
        if self.view.get("card"):
            return None
        try:
            return self.select(node, tensor) if node or tensor else self._current()
        except Error:
            return self._current()  # the view names something of a model that has gone

    def select(self, node: str | None, tensor: str | None = None) -> Selection:
        """Resolve a node's address and a tensor's name in its graph, or a tensor's address."""
        text = node or tensor or ""
        cursor, call, graph, prefix, name = self._in_stack(text, bool(node)) or self._anywhere(
            (locate_node if node else locate_tensor)(self.model, text)
        )
        if node:
            return Selection(cursor, call, graph, prefix, graph.by_name[name], tensor)
        return Selection(cursor, call, graph, prefix, graph.producers.get(name), name)

    def _current(self) -> Selection | None:
        cursor, stop = self.cursor, self.session.stop
        if stop.node is not None and stop.address is not None:
            return self.select(stop.address)
        if stop.reason == "end" and (tick := cursor.last_tick()) is not None:
            return self.select(str(cursor.run.history.address(tick)))
        return None

    def _in_stack(self, text: str, is_node: bool) -> tuple[Cursor, Call, Graph, str, str] | None:
        """Open calls come first: a side view's graph is found nowhere in the model."""
        cursor: Cursor | None = self.cursor
        floor = self.cursor.floor
        for call in (each for each in self.cursor.call.outwards() if each.depth >= floor):
            while cursor and call.depth < cursor.run.root.depth:
                cursor = cursor.outer
            for prefix in (call.prefix(), static := call.prefix(iterations=False)):
                name, graph = text.removeprefix(prefix), call.graph
                known = name in graph.by_name if is_node else graph.defines(name)
                if cursor and known and text.startswith(prefix):
                    return cursor, call, graph, static, name
        return None

    def _anywhere(self, location: Location) -> tuple[Cursor, Call | None, Graph, str, str]:
        cursor = self.cursor.main
        call = cursor.run.follow(location.hops, cursor.position)
        return cursor, call, location.graph, location.static_prefix, location.name


def current_page(view: Mapping[str, Any] | None = None) -> Page:
    """Return the page that this callback is for. A `view` holds for the rest of the callback."""
    if view is not None or "page" not in g:
        g.page = Page(current_app.config[WORKSPACE], view or {})
    page: Page = g.page
    return page
