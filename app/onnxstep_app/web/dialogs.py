"""The frame of whichever dialog is open, and the dialog that `ask_first` opens over it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from dash import Input, Output, State, callback, dcc, html, remount

from onnxstep.errors import Error
from onnxstep_app.web.commands import drawn, run_job
from onnxstep_app.web.controls import Children, aria, busy, button, data, form, icon_button, shows
from onnxstep_app.web.jobs import answered_job
from onnxstep_app.web.page import Page, current_page

F = TypeVar("F", bound=Callable[[Page], Children])

DIALOGS: dict[str, tuple[str, Callable[[Page], Children]]] = {}


def dialog(name: str, title: str) -> Callable[[F], F]:
    """Add a dialog, which `shows(dialog=name)` opens. It is built once for each opening."""

    def register(function: F) -> F:
        DIALOGS[name] = title, function
        return function

    return register


@callback(
    Output("dialog-box", "children"),
    Input("dialog", "data"),
    State("view", "data"),
    prevent_initial_call=True,
)
def show_dialog(opened: dict[str, str] | None, view: dict[str, Any]) -> Children:
    if not opened or opened["name"] not in DIALOGS:
        return None
    title, build = DIALOGS[opened["name"]]
    return _frame(opened["name"], title, drawn(build, view), opened["opening"], "dialog")


@callback(Output("question-box", "children"), Input("question", "data"), prevent_initial_call=True)
def show_question(question: dict[str, Any] | None) -> Children:
    if not question:
        return None
    cancel = button("Cancel", **shows(question=None), **data(focus=""))
    (first, yes), *others = choices = question["choices"]
    options: list[Any] = [{"value": key, "label": text} for key, text in choices]
    answers = html.Div(dcc.RadioItems(options, first, id="question-answer"), hidden=not others)
    body = form("question", [html.P(question["text"]), answers], "Go on" if others else yes, cancel)
    title = "Which do you mean?" if others else "Are you sure?"
    return _frame("question", title, body, question["token"], "question")


@callback(
    Output("question-error", "children"),
    Input("question-submit", "n_clicks"),
    State("question", "data"),
    State("question-answer", "value"),
    running=busy("question"),
    prevent_initial_call=True,
)
def confirm(_: int, question: dict[str, Any], answer: str) -> str:
    try:
        job = answered_job(current_page().workspace, question["token"], answer)
    except Error as error:
        return str(error)
    return run_job(replace(job, controls=("question-submit", *job.controls)))


def _frame(name: str, title: str, body: Children, opening: str, view_key: str) -> Children:
    """assets/js/shell/dialog.js makes it modal, and closes it by clearing its key of the view."""
    close = icon_button("close", "Close", **shows(**{view_key: None}))
    frame = html.Dialog(
        [html.Header([html.H2(title), close]), html.Div(body, className="dialog-body")],
        id=f"{name}-dialog",
        disable_n_clicks=True,
        **aria(label=title),
        **data(opening=opening, view_key=view_key),
    )
    return remount(frame)
