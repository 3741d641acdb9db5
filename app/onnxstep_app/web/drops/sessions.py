"""Reopening a saved session, with the dialog that asks for its model if that has gone."""

from pathlib import Path

from dash import Input, Output, State, callback, html

from onnxstep.debug import MissingModelError
from onnxstep.errors import Error
from onnxstep.model import Model, load
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.controls import busy, form, path_field
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.drops.placing import waiting
from onnxstep_app.web.jobs import change_view
from onnxstep_app.web.opened import open_session
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path


def reopen(page: Page, path: Path, model: Model | None = None) -> list[str]:
    try:
        notes = open_session(page, path, model)
    except MissingModelError as error:
        if model is not None:
            raise
        waiting(page.workspace).session = path
        change_view(dialog="session-model", saved_model=error.name)
        return [f"{path.name} is a saved session, and needs its model."]
    waiting(page.workspace).session = None
    return notes


@dialog("session-model", "Where is the model?")
def model_dialog(page: Page) -> html.Form:
    name, current = page.view.get("saved_model"), page.model.path
    problem = f"{name} is not where it was." if name else "The model had no file."
    field = path_field(
        "session-model-path",
        "Model",
        current if current and current.name == name else "",
        placeholder="Type its path, or drop it here with its weight files",
        hint="If it has changed, the run starts over with the work that still applies.",
        takes=["model"],
        takes_focus=True,
    )
    return form(
        "session-model", [html.P(f"A session doesn't hold its model. {problem}"), field], "Open"
    )


@callback(
    Output("session-model-error", "children"),
    Input("session-model-submit", "n_clicks"),
    State("session-model-path", "value"),
    running=busy("session-model"),
    prevent_initial_call=True,
)
def submit_model(_: int, path: str) -> str:
    return run_command(_reopen_with, path)


def _reopen_with(page: Page, path: str) -> str:
    if (session := waiting(page.workspace).session) is None:
        raise Error("That session has been opened already.")
    return " ".join(reopen(page, session, load(typed_path(path))))
