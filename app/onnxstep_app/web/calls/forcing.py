"""Forcing another token."""

import json

from dash import Input, Output, State, callback, html

from onnxstep.errors import Error
from onnxstep_app.web import parts
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.controls import busy, form, text_field
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.page import Page


def typed_token(text: str) -> int | str:
    """Digits are an id. Quotes keep a token's spaces, or make digits a text."""
    if not (bare := text.strip()):
        raise Error('Give a token, such as " Paris", or its id.')
    if bare.isdecimal():
        return int(bare)
    if len(bare) > 2 and bare[0] == bare[-1] == '"':
        try:
            return str(json.loads(bare))
        except ValueError:
            return bare[1:-1]
    return text


@parts.command("force_token")
def force_token(page: Page, token: int | str, call: int, row: int = 0) -> None:
    page.session.force_token(token, call, row)


@dialog("force", "Force a token")
def force_dialog(page: Page) -> html.Form:
    hint = 'Its text, with any space before it in quotes, as in " Paris". Or its id.'
    fields = [
        text_field("force-token", "Token", is_code=True, hint=hint, takes_focus=True),
        text_field("force-call", "In call", page.session.call or 0),
    ]
    return form("force", fields, "Force")


@callback(
    Output("force-error", "children"),
    Input("force-submit", "n_clicks"),
    State("force-token", "value"),
    State("force-call", "value"),
    State("view", "data"),
    running=busy("force"),
    prevent_initial_call=True,
)
def submit_token(_: int, token: str, call: str, view: dict[str, int]) -> str:
    def force(page: Page) -> None:
        if not call.strip().isdecimal():
            raise Error("A call is a whole number, from 0.")
        force_token(page, typed_token(token), int(call), view.get("text_row") or 0)

    return run_command(force)
