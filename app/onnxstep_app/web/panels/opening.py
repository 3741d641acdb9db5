"""Opening and reloading. A failure leaves what was open as it was."""

from pathlib import Path

from dash import Input, Output, State, callback, html

from onnxstep.debug import is_saved_session
from onnxstep.errors import InputError
from onnxstep.inputs import Feed, resolve_inputs
from onnxstep.model import Model, is_hub_address, load, load_from_hub
from onnxstep.programs import Calls, program_of
from onnxstep_app import recent
from onnxstep_app.examples import find_example
from onnxstep_app.web import parts
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.compare.requests import FILE, Request
from onnxstep_app.web.compare.starting import start
from onnxstep_app.web.controls import busy, form, path_field
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.drops.choosing import keeps_work
from onnxstep_app.web.drops.sessions import reopen
from onnxstep_app.web.judging import Judged
from onnxstep_app.web.opened import main_model, open_afresh, open_export
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path
from onnxstep_app.web.restarting import confirm_leaving
from onnxstep_app.web.workspace import Download, Workspace


@dialog("open", "Open a model")
def open_dialog(page: Page) -> html.Form:
    model = path_field(
        "open-model",
        "Model or saved session",
        placeholder="model.onnx, work.onnxstep or hf://OWNER/REPO/PATH",
        hint="Choose a model together with its weight files.",
        takes=["model", "session"],
        takes_focus=True,
    )
    inputs = path_field(
        "open-inputs", "Inputs", placeholder="Leave empty to generate them", takes=["tensors"]
    )
    return form("open", [model, inputs], "Open")


@callback(
    Output("open-error", "children"),
    Input("open-submit", "n_clicks"),
    State("open-model", "value"),
    State("open-inputs", "value"),
    running=busy("open"),
    prevent_initial_call=True,
)
def submit_open(_: int, model: str, inputs: str) -> str:
    return run_command(open_typed, model, inputs)


def open_typed(page: Page, model: str, inputs: str = "") -> str:
    path, given = typed_path(model), typed_path(inputs) if inputs.strip() else None
    if is_saved_session(path):
        notes = [*reopen(page, path), *["A saved session has its own inputs."] * bool(given)]
    else:
        notes = _open_model(page, _load(page.workspace, path), given)
    if not page.workspace.is_upload(path):
        recent.remember(path, None if given and page.workspace.is_upload(given) else given)
    return " ".join(notes)


def open_recent(page: Page, model: str, inputs: str) -> str:
    """The inputs may have gone, or no longer fit, and the model should open all the same."""
    try:
        return open_typed(page, model, inputs)
    except InputError as error:
        return f"{error} {open_typed(page, model)}"


def open_example(page: Page, name: str) -> str:
    example = find_example(name)
    confirm_leaving(page.workspace)
    open_afresh(page, program_of(example.model, Calls(**example.calls)), example.inputs)
    if example.against:
        start(page.workspace, Request(FILE, example.against, judged=Judged(*example.goal)))
    return example.try_this


@parts.command("reload")
def reload(page: Page) -> str:
    current = main_model(page)
    model = load(str(current.hub) if current.hub else current.path or current)
    return " ".join(["Reloaded.", *open_export(page, model)])


def _load(workspace: Workspace, path: Path) -> Model:
    if not is_hub_address(path):
        return load(path)
    workspace.download = download = Download("Asking the Hugging Face Hub")
    try:
        return load_from_hub(path, download.report)
    finally:
        workspace.download = None


def _open_model(page: Page, model: Model, inputs: Path | None) -> list[str]:
    def read_inputs(new: Model, _: Feed) -> Feed:
        return resolve_inputs(new, inputs, seed=page.run.scenario.seed)

    if keeps_work(page, model):
        return open_export(page, model, read_inputs if inputs else None)
    return open_afresh(page, model, inputs)
