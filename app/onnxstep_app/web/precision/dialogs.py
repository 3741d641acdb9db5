"""The dialogs of a study: its settings, saving the mixed model, and the converter's list."""

from pathlib import Path

from onnxstep.present import study as wording
from onnxstep.repairs import MIN_SQNR_DB, TARGETS
from onnxstep.wording import counted
from onnxstep_app.web import parts
from onnxstep_app.web.elements import (
    Element,
    button,
    choice,
    does,
    el,
    empty_state,
    field,
    form,
    shows,
)
from onnxstep_app.web.page import Page
from onnxstep_app.web.precision.studying import CONVERT, rescued, studied, task_of
from onnxstep_app.web.precision.switching import policy_of


@parts.dialog("study", "Study a precision")
def study_dialog(page: Page) -> Element:
    last, policy = studied(page), policy_of(page)
    given = last.settings if last else {"to": "fp16", "min_sqnr": f"{MIN_SQNR_DB:g}"}
    types = [(name, wording.TYPE_NAMES[name]) for name in TARGETS]
    masks = [
        ("", "Automatic"),
        ("none", "None"),
        *[(name, name) for name in page.model.graph.required_inputs],
    ]
    overrides = len(policy.overrides) if policy else 0
    return form(
        does("study_precision"),
        el(
            ".fields",
            field("Type", choice(types, name="to", value=given["to"])),
            field("Target SQNR, dB", el("input", name="min_sqnr", value=given["min_sqnr"])),
            field("Padding mask", choice(masks, name="mask", value=given.get("mask", ""))),
        ),
        field(
            "More inputs",
            el("input.mono", name="samples", value=given.get("samples", ""), placeholder="None"),
            "A folder with a file for each set. All must reach the target, as must the session's.",
        ),
        overrides > 0 and _tick("with_overrides", f"With my {counted(overrides, 'override')}"),
        el(".buttons", button("Study", type="submit", classes="primary")),
        **shows(tab="precision"),
    )


@parts.dialog("mixed", "Save the mixed model")
def save_dialog(page: Page) -> Element:
    rescue = rescued(page)
    name = f"{Path(page.model.name).stem}_{rescue.policy.name if rescue else 'mixed'}.onnx"
    return form(
        does("write_mixed"),
        field(
            "File",
            el("input.mono", name="path", value=str(Path.cwd() / name), data_focus=""),
            "Its inputs and outputs keep their types. It is then checked by running it.",
        ),
        _tick("replace_file", "Replace a file of that name"),
        el(".buttons", button("Save", type="submit", classes="primary")),
    )


@parts.dialog("block_list", "Convert with onnxruntime")
def block_list_dialog(page: Page) -> Element:
    if (task := task_of(page, CONVERT)) is None:
        return empty_state("Search for a fix first.")
    if (call := task.result) is None:
        return empty_state(task.error or "Running the converter, to check what it gives…")
    if call.status == "fails":
        return el("p.error-text", wording.conversion(call), " Save the model from here instead.")
    return el(
        ".block-list",
        el("p", wording.conversion(call)),
        el("pre", converter_code(page), tabIndex=0),
        el(".buttons", button("Copy", classes="primary", data_copy="converter_code")),
    )


@parts.query("converter_code", uses_session=False)
def converter_code(page: Page) -> str:
    task = task_of(page, CONVERT)
    return "\n".join(task.result.code) if task and task.result else ""


def _tick(name: str, label: str) -> Element:
    return el("label.tick", el("input", type="checkbox", name=name), label)
