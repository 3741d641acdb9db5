"""The side bar's call stack."""

from onnxstep.execution import Call
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, el, heading, selects
from onnxstep_app.web.page import Page


@parts.panel("stack")
def stack(page: Page) -> Element:
    cursor = page.cursor
    passed, node = cursor.run.steps_passed(cursor.position), None
    rows = []
    for call in cursor.call.outwards():
        rows.append(_row(call, passed, node))
        passed, node = call.position, call.caller and str(call.caller)
    return el("section.side", heading("Call stack"), rows)


def _row(call: Call, passed: int, node: str | None) -> Element:
    caller = call.caller
    index = "" if call.iteration is None else f"[{call.iteration}]"
    name = f"{caller.node.name}{index}/{call.name}" if caller else "main graph"
    return el(
        "button.side-row",
        el("span.clipped.name", el("bdi", name), title=name),
        el("span.muted", f"{passed:,} / {len(call.graph.steps):,}"),
        **selects(node),
    )
