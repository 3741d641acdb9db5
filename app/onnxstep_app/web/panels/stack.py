"""The side bar's call stack."""

from dash import html

from onnxstep.execution import Call
from onnxstep.model import body_prefix
from onnxstep_app.web import parts
from onnxstep_app.web.controls import heading, selects
from onnxstep_app.web.names import name_label
from onnxstep_app.web.page import Page


@parts.live("stack")
def stack(page: Page) -> html.Section:
    cursor = page.cursor
    passed, node = cursor.run.steps_passed(cursor.position), None
    rows = []
    for call in (each for each in cursor.call.outwards() if each.depth >= cursor.floor):
        rows.append(_row(call, passed, node))
        passed, node = call.position, call.caller and str(call.caller)
    return html.Section([heading("Call stack"), *rows], className="side")


def _row(call: Call, passed: int, node: str | None) -> html.Button:
    caller = call.caller
    name = body_prefix(caller.node, call.name, call.iteration)[:-1] if caller else "main graph"
    done = html.Span(f"{passed:,} / {len(call.graph.steps):,}", className="muted")
    return html.Button([name_label(name), done], className="side-row", **selects(node))
