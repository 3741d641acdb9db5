"""The dialogs of a study: its settings, saving the mixed model, and the converter's list."""

from pathlib import Path
from typing import Any

from dash import ALL, Input, Output, State, callback, html

from onnxstep.present import study as wording
from onnxstep.repairs import TARGETS
from onnxstep.wording import counted
from onnxstep_app.web import parts
from onnxstep_app.web.commands import run_action
from onnxstep_app.web.controls import (
    Children,
    alert,
    box,
    busy,
    button,
    buttons,
    choice_field,
    data,
    empty_state,
    form,
    path_field,
    text_field,
    tick,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.judging import Judged, goal_fields, judged_by, mask_field
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.precision.studying import (
    CONVERT,
    rescued,
    start_study,
    start_writing,
    studied,
    task_of,
)
from onnxstep_app.web.precision.switching import policy_of


@dialog("study", "Study a precision")
def study_dialog(page: Page) -> html.Form:
    last, policy = studied(page), policy_of(page)
    given: dict[str, Any] = last.settings if last else {"to": "fp16", "judged": Judged()}
    types = [(name, wording.TYPE_NAMES[name]) for name in TARGETS]
    overrides = len(policy.overrides) if policy else 0
    settings = [
        choice_field("study-type", "Type", types, given["to"]),
        mask_field("study-mask", page, given.get("mask")),
    ]
    samples = path_field(
        "study-samples",
        "More inputs",
        given.get("samples", ""),
        takes=["samples", "inputs"],
        placeholder="None",
        hint="A folder with a file for each set. They count together with the session's.",
    )
    own = overrides > 0 and tick("study-overrides", f"With my {counted(overrides, 'override')}")
    goal = goal_fields(lambda name: {"study-goal": name}, given["judged"], "40 for sqnr")
    return form("study", [html.Div(settings, className="fields"), goal, samples, own], "Study")


@callback(
    Output("study-error", "children"),
    Input("study-submit", "n_clicks"),
    State("study-type", "value"),
    State({"study-goal": ALL}, "id"),
    State({"study-goal": ALL}, "value"),
    State("study-mask", "value"),
    State("study-samples", "value"),
    State("study-overrides", "value", allow_optional=True),
    running=busy("study"),
    prevent_initial_call=True,
)
def submit_study(
    _: int,
    to: str,
    ids: list[dict[str, str]],
    values: list[str],
    mask: str,
    samples: str,
    with_overrides: list[str] | None,
) -> str:
    def start(page: Page) -> None:
        judged = judged_by({x["study-goal"]: y for x, y in zip(ids, values, strict=True)}, True)
        start_study(page, to, judged, mask, samples, bool(with_overrides))

    return run_action(start, then={"tab": "precision"})


@dialog("mixed", "Save the mixed model")
def save_dialog(page: Page) -> html.Form:
    rescue = rescued(page)
    name = f"{Path(page.model.name).stem}_{rescue.policy.name if rescue else 'mixed'}.onnx"
    hint = "Its inputs and outputs keep their types. It is then checked by running it."
    path = text_field(
        "mixed-path", "File", Path.cwd() / name, is_code=True, hint=hint, takes_focus=True
    )
    return form("mixed", [path], "Save")


@callback(
    Output("mixed-error", "children"),
    Input("mixed-submit", "n_clicks"),
    State("mixed-path", "value"),
    running=busy("mixed"),
    prevent_initial_call=True,
)
def submit_mixed(_: int, path: str) -> str:
    return run_action(start_writing, path)


@dialog("block_list", "Convert with onnxruntime")
def block_list_dialog(page: Page) -> html.Div:
    return box("block-list")


@callback(Output("block-list", "children"), Input("revision", "data"))
def show_block_list(_: Any) -> Children:
    page = current_page()
    if (task := task_of(page, CONVERT)) is None:
        return empty_state("Search for a fix first.")
    if (call := task.result) is None:
        return empty_state(task.error or "Running the converter, to check what it gives…")
    if call.status == "fails":
        return alert(f"{wording.conversion(call)} Save the model from here instead.")
    children = [
        html.P(wording.conversion(call)),
        html.Pre(converter_code(page), tabIndex=0),
        buttons(button("Copy", "primary", **data(copy="converter_code"))),
    ]
    return html.Div(children, className="block-list")


@parts.query("converter_code", uses_session=False)
def converter_code(page: Page) -> str:
    task = task_of(page, CONVERT)
    return "\n".join(task.result.code) if task and task.result else ""
