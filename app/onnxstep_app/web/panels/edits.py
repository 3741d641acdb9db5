"""The side bar's edits, and how they have moved the model's outputs."""

from dataclasses import replace

from onnxstep.debug import output_change
from onnxstep.errors import Error
from onnxstep.execution import Machine
from onnxstep.progress import Progress
from onnxstep.tensors import Value
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Child, Element, does, el, heading, icon_button, selects
from onnxstep_app.web.page import Page

OUTPUTS_SHOWN = 6


@parts.panel("edits", when="resting")
def edits(page: Page) -> Element | None:
    rows = [
        el(
            ".side-row",
            el(
                "span.clipped.mono.name",
                el("bdi", str(edit)),
                title=str(edit),
                **selects(None, edit.tensor),
            ),
            icon_button("undo", f"Undo {edit}", classes="stays", **does("undo", key=str(id(edit)))),
        )
        for edit in page.session.edits
    ]
    return el("section.side", heading("Edits"), rows, _effects(page), id="edits") if rows else None


@parts.command("undo")
def undo(page: Page, key: str) -> None:
    for edit in page.session.edits:
        if str(id(edit)) == key:
            page.session.undo(edit)


def _effects(page: Page) -> Child:
    cursor = page.cursor.main
    if not cursor.run.is_end(cursor.position):
        return el("p.muted.side-note", "Continue to the end to see how the outputs move.")
    scenario, model = replace(cursor.run.scenario, edits=()), page.model

    def run_unedited(progress: Progress) -> dict[str, Value]:
        machine = Machine(model, scenario)
        while not machine.finished:
            progress("Running without the edits", 0, None)
            machine.advance()
        return machine.outputs()

    workspace = page.workspace
    task = workspace.cached(
        "unedited", None, lambda: workspace.start_task("unedited", run_unedited)
    )
    if task.result is None:
        text = "Without the edits, the run fails." if task.error else f"{task.stage}…"
        return el("p.muted.side-note", text, title=task.error)
    before = task.result
    return workspace.cached("effects", page.session.edits, lambda: _changes(page, before))


def _changes(page: Page, before: dict[str, Value]) -> list[Element]:
    try:
        after = page.session.outputs
    except Error:
        return []
    changes = {name: output_change(before[name], value) for name, value in after.items()}
    moved_first = sorted(changes, key=lambda name: changes[name] == "unchanged")
    return [
        el(
            "button.side-row.watch",
            el("span.clipped.mono", name, title=name),
            el("span.value", changes[name]),
            **selects(None, name),
        )
        for name in moved_first[:OUTPUTS_SHOWN]
    ]
