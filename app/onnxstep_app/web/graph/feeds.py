"""What the canvas is told as the run moves. `view["graph"]` is the graph that it shows."""

from __future__ import annotations

import re
from typing import Any

from onnxstep.execution import Call
from onnxstep_app.web import parts
from onnxstep_app.web.graph.graph_cache import Sheet, graph_cache_of
from onnxstep_app.web.graph.labels import made_json
from onnxstep_app.web.graph.overlays import MODES, badges_json, colours_json, step_at
from onnxstep_app.web.graph.visit import chosen_calls, visit_of
from onnxstep_app.web.page import Page

# Types of this many steps come with each move, so that plain stepping needs no second request.
_RECENT = 12


@parts.feed("graph_run")
def run_state(page: Page) -> dict[str, Any]:
    cache, stop = graph_cache_of(page), page.session.stop
    sheet = cache.sheet(page.view.get("graph"))
    visit = visit_of(sheet, page)
    passed = visit.passed if visit else 0
    started = visit is not None and (page.cursor.position > 0 or stop.node is not None)
    current = None if page.running or visit is None else _current_step(page, visit.call)
    return {
        "model": page.workspace.model_id,
        "graph": sheet.id,
        "stop": None if page.running else [stop.reason, stop.step, stop.address, stop.before],
        "stopGraph": cache.of_call(_stop_call(page)).id,
        "started": started,
        "skipped": visit is None and page.cursor.position > 0 and not sheet.is_definition,
        "passed": passed,
        "iteration": visit and visit.call.iteration,
        "chosen": [(call.prefix(iterations=False), call.prefix()) for call in chosen_calls(page)],
        "current": current,
        "failed": stop.reason == "error" and current is not None,
        "modes": [("family", "family"), *((name, each.label) for name, (each, _) in MODES.items())],
        "breakpoints": _breakpoints(page, sheet),
        "made": made_json(sheet, visit if started else None, max(0, passed - _RECENT)),
    }


@parts.feed("graph_marks", when="resting")
def marks(page: Page) -> dict[str, Any]:
    sheet, mode = graph_cache_of(page).sheet(page.view.get("graph")), page.view.get("colour")
    workspace = page.workspace
    visit = visit_of(sheet, page)
    tasks = [(task, task.running) for task in workspace.tasks.values()]

    def build() -> dict[str, Any]:
        return {
            "findings": _findings(page, sheet),
            "colours": colours_json(page, sheet, mode) if mode in MODES else None,
        }

    return {
        "model": workspace.model_id,
        "graph": sheet.id,
        "badges": badges_json(page, sheet),
        **workspace.cached("graph marks", (workspace.revision, sheet, visit, mode, tasks), build),
    }


def _stop_call(page: Page) -> Call:
    """Return the call that the stop's node is in, which is not always the cursor's."""
    node, cursor, innermost = page.session.stop.node, page.cursor, page.cursor.call
    if cursor.position and innermost.depth < cursor.floor:  # a program rests in its last call
        return cursor.run.call_at(cursor.position - 1)
    return next((call for call in innermost.outwards() if node in call.graph.positions), innermost)


def _current_step(page: Page, shown: Call) -> int | None:
    """Return the stop's node, or in a graph further out the node that the stop is inside."""
    node, call = page.session.stop.node, _stop_call(page)
    position = call.graph.positions.get(node) if node else None
    for each in call.outwards():
        if each.graph is shown.graph and each.order == shown.order:
            return position
        position = each.position
    return None


def _breakpoints(page: Page, sheet: Sheet) -> list[tuple[int, bool]]:
    found = []
    for breakpoint in page.session.breakpoints:
        if text := breakpoint.node:
            # As typed; without its iteration numbers; or as the bare name of an inner node.
            readings = (text, re.sub(r"\[\d+\](?=/|$)", "", text), sheet.prefix + text)
            steps = (step_at(sheet, address) for address in readings)
            step = next((each for each in steps if each is not None), None)
            found += [] if step is None else [(step, breakpoint.enabled)]
    return found


def _findings(page: Page, sheet: Sheet) -> list[tuple[int, str, str]]:
    found = ((step_at(sheet, each.node), each) for each in page.findings if each.node)
    return [(step, each.severity, each.message) for step, each in found if step is not None]
