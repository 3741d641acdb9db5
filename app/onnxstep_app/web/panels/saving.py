"""The dialog that saves the session."""

from pathlib import Path

from dash import Input, Output, State, callback, html

from onnxstep.debug import SUFFIX, can_be_saved, is_saved_session
from onnxstep.errors import Error
from onnxstep_app import recent
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.controls import busy, form, text_field
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.jobs import ask_first
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path


@dialog("save", "Save the session")
def save_dialog(page: Page) -> html.Form:
    path = page.workspace.saved_path or Path.cwd() / Path(page.model.name).with_suffix(SUFFIX).name
    hint = "Holds the inputs, breakpoints, watches, edits and position, but not the model."
    field = text_field("save-path", "File", path, is_code=True, hint=hint, takes_focus=True)
    return form("save", [field], "Save")


@callback(
    Output("save-error", "children"),
    Input("save-submit", "n_clicks"),
    State("save-path", "value"),
    running=busy("save"),
    prevent_initial_call=True,
)
def submit_save(_: int, path: str) -> str:
    return run_command(save, path)


def save(page: Page, path: str) -> str:
    target, own = typed_path(path), page.workspace.saved_path
    if target.exists() and not is_saved_session(target):
        raise Error(f"{target} exists and is not a saved session. Choose another name.")
    if target.exists() and not (own and own.exists() and own.samefile(target)):
        ask_first(f"{target} holds another saved session, which would be lost.", "Replace it")
    page.session.save(target)
    page.workspace.mark_saved(target)
    recent.remember(target)
    left_out = [f"'{each}'" for each in page.session.breakpoints if not can_be_saved(each)]
    done = f"Saved, without the breakpoint {' or '.join(left_out)}" if left_out else "Saved"
    model = page.model.path
    is_lost = model is None or page.workspace.is_upload(model)
    return f"{done}. To reopen {target}, drop it on the page{' with its model' * is_lost}."
