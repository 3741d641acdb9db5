"""The side bar's edits, and how they have moved the model's outputs."""

from dataclasses import replace
from typing import Any

from dash import MATCH, Input, Output, callback, dcc, html

from onnxstep.debug import output_change
from onnxstep.errors import Error
from onnxstep.execution import Machine
from onnxstep.model import TOKEN
from onnxstep.progress import Progress
from onnxstep.tensors import Value
from onnxstep_app.web import parts
from onnxstep_app.web.commands import clicked, run_command
from onnxstep_app.web.components import Name
from onnxstep_app.web.controls import Children, box, heading, icon_button, muted, pressable, selects
from onnxstep_app.web.names import name_labels
from onnxstep_app.web.page import Page

OUTPUTS_SHOWN = 6


def edits_panel() -> html.Div:
    return html.Div([dcc.Store("edit-list"), box("edits")])


@parts.store("edit-list", when="resting")
def edit_list(page: Page) -> dict[str, Any] | None:
    # A forced token is no tensor that could be selected.
    edits = [[str(id(x)), str(x), x.tensor * (x.name != TOKEN)] for x in page.session.edits]
    return {"edits": edits, **_effects(page)} if edits else None


@callback(Output("edits", "children"), Input("edit-list", "data"), prevent_initial_call=True)
def show_edits(state: dict[str, Any] | None) -> Children:
    if state is None:
        return None
    labels = name_labels([text for _, text, _ in state["edits"]])
    rows = [_edit_row(label, *each) for label, each in zip(labels, state["edits"], strict=True)]
    moved = [_change_row(*each) for each in state.get("changes", [])]
    note = "note" in state and muted(state["note"], "side-note", title=state.get("reason"))
    return html.Section([heading("Edits"), *rows, *moved, note], className="side")


def _edit_row(label: Name, key: str, text: str, tensor: str) -> html.Div:
    undo = icon_button("undo", f"Undo {text}", "stays", id={"undo": key})
    name = pressable(label, "clipped mono", **selects(None, tensor))
    return html.Div([name, undo], className="side-row")


def _change_row(name: str, change: str) -> html.Button:
    parts = [
        html.Span(name, className="clipped mono", title=name),
        html.Span(change, className="value"),
    ]
    return html.Button(parts, className="side-row watch", **selects(None, name))


@callback(Input({"undo": MATCH}, "n_clicks"), prevent_initial_call=True)
def undo(_: int) -> None:
    run_command(_undo, clicked())


def _undo(page: Page, key: str) -> None:
    edit = next((each for each in page.session.edits if str(id(each)) == key), None)
    if edit is None:
        raise Error("That edit has been undone already.")
    page.session.undo(edit)


def _effects(page: Page) -> dict[str, Any]:
    cursor = page.cursor.main
    if not cursor.run.is_end(cursor.position):
        return {"note": "Continue to the end to see how the outputs move."}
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
        return {"note": text, "reason": task.error}
    before, edits = task.result, page.session.edits
    return {"changes": workspace.cached("effects", edits, lambda: _changes(page, before))}


def _changes(page: Page, before: dict[str, Value]) -> list[tuple[str, str]]:
    try:
        after = page.session.outputs
    except Error:
        return []
    changes = {name: output_change(before[name], value) for name, value in after.items()}
    moved_first = sorted(changes, key=lambda name: changes[name] == "unchanged")
    return [(name, changes[name]) for name in moved_first[:OUTPUTS_SHOWN]]
