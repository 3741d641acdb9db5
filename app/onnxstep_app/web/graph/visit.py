"""What the run has done in one graph."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from onnxstep.execution import DONE, Call, Run, type_of
from onnxstep.model import Node, ValueType
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.page import Page

_run_names: WeakKeyDictionary[Run, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class Visit:
    """One execution of a graph, as far as the cursor."""

    run: Run
    call: Call
    passed: int  # how many of its steps are done

    @property
    def epoch(self) -> str:
        """Differs between any two executions of a graph, whose shapes may differ too."""
        return f"{_run_names.setdefault(self.run, secrets.token_hex(4))} {self.call.order}"

    def ticks(self, start: int = 0) -> Iterator[tuple[Node, int]]:
        """Yield each step that is done, from a position on, with the tick that completed it."""
        history, order, tick = self.run.history, self.call.order, -1
        for position in range(start, self.passed):
            tick += 1
            # A step usually ends one tick after the last; only one that ran a graph needs a search.
            if (
                (start and position == start)
                or history.calls[tick] is not self.call
                or history.entered[tick]
            ):
                tick = history.first_from((*order, position, DONE))
            yield self.call.graph.steps[position], tick

    def types(self, start: int = 0) -> Iterator[tuple[str, ValueType]]:
        """Yield the real types of what the steps from a position on made. Inputs count as first."""
        history, graph = self.run.history, self.call.graph
        if not start:
            given = ((name, self._given_type(name)) for name in (*graph.inputs, *graph.captures))
            yield from ((name, kind) for name, kind in given if kind)
        for node, tick in self.ticks(start):
            made = zip(node.outputs, history.types(tick), strict=False)
            yield from ((name, kind) for name, kind in made if graph.producers.get(name) is node)

    def _given_type(self, name: str) -> ValueType | None:
        """Return the type of an input, or of a value from a graph further out."""
        run, holder = self.run, self.run.holder(self.call, name)
        if holder is None or name in holder.graph.weights:
            return None
        producer = holder.graph.producers.get(name)
        if producer is None and holder.depth == run.root.depth:
            return type_of(run.scenario.inputs[name]) if name in run.scenario.inputs else None
        tick = run.history.find(run.made_at(holder, name))
        names = producer.outputs if producer else holder.graph.inputs
        return (
            None
            if tick is None
            else dict(zip(names, run.history.types(tick), strict=False)).get(name)
        )


def chosen_calls(page: Page) -> list[Call]:
    """Return the selection's call and those around it, if it names an iteration of a loop."""
    selection, address = page.selection, page.view.get("node") or page.view.get("tensor")
    if not address or selection is None or selection.call is None:
        return []
    names_call = selection.call.number is not None and address.startswith(selection.call.prefix())
    is_chosen = names_call or not address.startswith(selection.prefix)
    return list(selection.call.outwards()) if is_chosen else []


def visit_of(sheet: Sheet, page: Page) -> Visit | None:
    """Return the chosen iteration, else the open one, else the latest. None if there is none."""
    cursor = page.cursor
    chosen = {call.graph: call.iteration for call in chosen_calls(page)}
    hops = tuple(hop._replace(iteration=chosen.get(hop.graph)) for hop in sheet.hops)
    passed = cursor.run.steps_passed(cursor.position)
    for call in cursor.call.outwards():
        while cursor.outer and call.depth < cursor.run.root.depth:
            cursor = cursor.outer
        is_chosen = all(chosen.get(c.graph, c.iteration) == c.iteration for c in call.outwards())
        if call.graph is sheet.graph and is_chosen:
            return Visit(cursor.run, call, passed)
        passed = call.position
    finished = None if sheet.is_definition else cursor.run.follow(hops, cursor.position)
    return Visit(cursor.run, finished, len(sheet.graph.steps)) if finished else None
