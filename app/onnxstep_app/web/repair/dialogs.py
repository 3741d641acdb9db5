"""The dialogs of a repair: its settings, and saving the repaired model."""

from pathlib import Path

from dash import ALL, Input, Output, State, callback, html

from onnxstep.errors import Error
from onnxstep.inputs import Samples
from onnxstep.tensors import parse_size
from onnxstep_app.web.commands import run_action
from onnxstep_app.web.compare import sweeping
from onnxstep_app.web.compare.requests import FILE, last_request
from onnxstep_app.web.controls import (
    busy,
    form,
    path_field,
    text_field,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.judging import goal_fields, judged_by, mask_field
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path
from onnxstep_app.web.repair.repairing import Settings, searched, start_search, start_writing


def _id(name: str) -> dict[str, str]:
    return {"repair-field": name}


def usual_settings(page: Page) -> Settings:
    """Those of the last repair, unless another file has been compared since."""
    last, request, many = searched(page), last_request(page), sweeping.swept(page)
    if request is None or request.against != FILE or (last and last.settings.copy == request.path):
        return last.settings if last else Settings()
    samples = many.samples if many else None
    return Settings(request.path, request.judged, request.mask, samples, None, request.mapping)


@dialog("repair", "Repair a copy")
def repair_dialog(page: Page) -> html.Form:
    given = usual_settings(page)
    copy = path_field(
        _id("copy"),
        "Damaged copy",
        given.copy,
        placeholder="Type a path, or drop files here",
        hint=f"A quantised, converted or optimised copy of {page.model.name}.",
        takes=["model"],
        takes_focus=True,
    )
    samples = path_field(
        _id("samples"),
        "Samples",
        given.samples and given.samples.folder,
        placeholder="None: this run's inputs",
        hint="A third of them are held out, to see that the repair holds on other inputs.",
        takes=["samples", "inputs"],
    )
    limits = [
        text_field(_id("size"), "Largest size", given.max_size or "", placeholder="Such as 30MB"),
        mask_field(_id("mask"), page, given.mask),
    ]
    fields = [
        copy,
        goal_fields(_id, given.judged, "40 for sqnr"),
        html.Div(html.Div(limits, className="fields"), className="goal"),
        samples,
    ]
    return form("repair", fields, "Repair")


@callback(
    Output("repair-error", "children"),
    Input("repair-submit", "n_clicks"),
    State({"repair-field": ALL}, "id"),
    State({"repair-field": ALL}, "value"),
    running=busy("repair"),
    prevent_initial_call=True,
)
def submit_repair(_: int, ids: list[dict[str, str]], values: list[str]) -> str:
    fields = {id["repair-field"]: value for id, value in zip(ids, values, strict=True)}
    return run_action(_repair_as_set, fields, then={"tab": "repair"})


def _repair_as_set(page: Page, fields: dict[str, str]) -> None:
    if not fields["copy"].strip():
        raise Error("Name the copy that is to be repaired.")
    copy, before = typed_path(fields["copy"]), usual_settings(page)
    folder = typed_path(fields["samples"]) if fields["samples"].strip() else None
    # Samples from the command line bring the inputs that they share, and how to read pictures.
    is_same = before.samples is not None and before.samples.folder == folder
    settings = Settings(
        copy,
        judged_by(fields, needs_target=True),
        fields["mask"] or None,
        before.samples if is_same else Samples(folder) if folder else None,
        parse_size(fields["size"]) if fields["size"].strip() else None,
        before.mapping if before.copy == copy else None,
    )
    start_search(page, settings)


@dialog("repaired", "Save the repaired model")
def save_dialog(page: Page) -> html.Form:
    found = searched(page)
    name = f"{Path(found.repairer.copy.name if found else 'model').stem}_repaired.onnx"
    hint = "It is then checked by running it, in onnxruntime too."
    path = text_field(
        "repaired-path", "File", Path.cwd() / name, is_code=True, hint=hint, takes_focus=True
    )
    return form("repaired", [path], "Save")


@callback(
    Output("repaired-error", "children"),
    Input("repaired-submit", "n_clicks"),
    State("repaired-path", "value"),
    running=busy("repaired"),
    prevent_initial_call=True,
)
def submit_repaired(_: int, path: str) -> str:
    return run_action(lambda page: start_writing(page, typed_path(path)))
