"""Opening and reloading. A failure leaves what was open as it was."""

from pathlib import Path
from typing import Any

from dash import Input, Output, State, callback, html

from onnxstep.debug import Session, is_saved_session
from onnxstep.errors import InputError, ModelError
from onnxstep.inputs import InputSource, resolve_inputs
from onnxstep.model import Model, is_hub_address, load, load_from_hub
from onnxstep.programs import Calls, calls_of, program_of
from onnxstep_app import recent
from onnxstep_app.examples import find_example
from onnxstep_app.web import parts
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.compare.requests import FILE, Request
from onnxstep_app.web.compare.starting import start
from onnxstep_app.web.controls import busy, form, path_field
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.judging import Judged
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path
from onnxstep_app.web.workspace import Download, Workspace, browsable_session

# When a dropped file is neither a model nor inputs, these say which it was meant to be.
_MODEL_SUFFIXES = {".onnx", ".onnxtxt", ".textproto", ".ort", ".tflite", ".pt", ".pth"}


@dialog("open", "Open a model")
def open_dialog(page: Page) -> html.Form:
    model = path_field(
        "open-model",
        "Model or saved session",
        placeholder="model.onnx, work.onnxstep or hf://OWNER/REPO/PATH",
        hint="Choose a model together with its weight files.",
        takes_focus=True,
    )
    inputs = path_field("open-inputs", "Inputs", placeholder="Leave empty to generate them")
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
        notes = _open_session(page, path)
    else:
        notes = _open_model(page, _load(page.workspace, path), given)
    if not page.workspace.is_upload(path):
        recent.remember(path, None if given and page.workspace.is_upload(given) else given)
    return notes


def open_recent(page: Page, model: str, inputs: str) -> str:
    """The inputs may have gone, or no longer fit, and the model should open all the same."""
    try:
        return open_typed(page, model, inputs)
    except InputError as error:
        return f"{error} {open_typed(page, model)}"


def open_example(page: Page, name: str) -> str:
    example = find_example(name)
    _open_model(page, program_of(example.model, Calls(**example.calls)), example.inputs)
    if example.against:
        start(page.workspace, Request(FILE, example.against, judged=Judged(*example.goal)))
    return example.try_this


@callback(Input("drop", "dropped"), prevent_initial_call=True)
def take_drop(dropped: dict[str, Any]) -> None:
    run_command(open_dropped, dropped["paths"])


def open_dropped(page: Page, paths: list[str]) -> str:
    files = sorted(map(Path, paths), key=lambda path: path.suffix.lower() not in _MODEL_SUFFIXES)
    if session := next(filter(is_saved_session, files), None):
        return _open_session(page, session)
    try:
        model = load(files[0])
    except ModelError:
        if files[0].suffix.lower() in _MODEL_SUFFIXES:
            raise
        feed = resolve_inputs(page.model, files)
        notes = [*feed.notes, *page.workspace.restart_with(inputs=feed)]
        return " ".join([f"Now running on {', '.join(file.name for file in files)}.", *notes])
    # The other files may be its inputs, or its weights.
    try:
        return _open_model(page, model, files[1:])
    except InputError:
        return _open_model(page, model, None)


@parts.command("reload")
def reload(page: Page) -> str:
    feed, notes = page.feed, ["Reloaded."]
    model = load(str(page.model.hub) if page.model.hub else page.model.path or page.model)
    model = program_of(model, calls_of(page.model))
    try:
        feed = resolve_inputs(model, feed)
    except InputError as error:
        notes.append(f"The inputs no longer fit, so new ones were generated. {error}")
        return " ".join([*notes, *page.workspace.restart_with(model, inputs=None)])
    return " ".join([*notes, *page.workspace.restart_with(model, inputs=feed)])


def _load(workspace: Workspace, path: Path) -> Model:
    if not is_hub_address(path):
        return load(path)
    workspace.download = download = Download("Asking the Hugging Face Hub")
    try:
        return load_from_hub(path, download.report)
    finally:
        workspace.download = None


def _open_model(page: Page, model: Model, inputs: InputSource) -> str:
    run = page.run
    limits = {"memory": run.store.budget, "max_iterations": run.scenario.max_iterations}
    session = browsable_session(model, inputs, seed=run.scenario.seed, **limits)
    page.workspace.use(session)
    page.workspace.saved_path = None
    return " ".join(page.feed.notes[:4])


def _open_session(page: Page, path: Path) -> str:
    session = Session.open(path, memory=page.run.store.budget)
    page.workspace.use(session)
    page.workspace.saved_path = None if page.workspace.is_upload(path) else path
    return " ".join(page.feed.notes)
