"""The side bar's watches, whose values are painted with each step, and the form that adds one."""

import numpy as np
from dash import Input, Output, State, callback, html

from onnxstep.debug import Expression
from onnxstep.errors import Error
from onnxstep.tensors import Value, describe, widen
from onnxstep_app.web import parts
from onnxstep_app.web.commands import run_action
from onnxstep_app.web.components import Live
from onnxstep_app.web.controls import Children, box, busy, does, heading, icon_button, text_field
from onnxstep_app.web.page import Page
from onnxstep_app.web.panels.adding import add_form, add_link

VALUES_SHOWN = 8


def watches_panel() -> html.Section:
    adder = box("watch-adder", add_link("watch"), className="adder")
    return html.Section([heading("Watch"), Live("watches"), adder], className="side")


@parts.live("watches")
def watches(page: Page) -> list[html.Div]:
    texts = tuple(page.session.watches)
    # While the run moves, the last values stay: a watch may cost a replay.
    key = texts, page.workspace.revision
    return page.workspace.cached("watches", key, lambda: [_row(page, text) for text in texts])


def _row(page: Page, text: str) -> html.Div:
    try:
        value = page.session.evaluate(text)
        shown = html.Span(_value_text(value), className="value", title=describe(value))
    except Error as error:
        shown = html.Span("no value", className="value muted", title=str(error))
    remove = icon_button("close", f"Remove {text}", **does("remove_watch", text=text))
    name = html.Span(text, className="clipped mono", title=text)
    return html.Div([name, remove, shown], className="side-row watch")


def _value_text(value: Value) -> str:
    if not isinstance(value, np.ndarray) or value.size > VALUES_SHOWN:
        return describe(value)
    text = np.array2string(widen(value), separator=", ", formatter={"float_kind": "{:.5g}".format})
    return text[:200]


@parts.action("remove_watch")
def remove(page: Page, text: str) -> None:
    page.session.watches = [each for each in page.session.watches if each != text]


@callback(Output("watch-adder", "children"), Input("adding", "data"), prevent_initial_call=True)
def show_form(adding: str | None) -> Children:
    if adding != "watch":
        return add_link("watch")
    text = text_field(
        "watch-text",
        "Watch",
        placeholder="abs(x).max()",
        is_code=True,
        is_label_shown=False,
        takes_focus=True,
    )
    return add_form("watch", [text])


@callback(
    Output("watch-error", "children", allow_duplicate=True),
    Input("watch-text", "value"),
    prevent_initial_call=True,
)
def check_as_typed(text: str) -> str | None:
    try:
        Expression(text)
    except Error as error:
        return str(error) if text.strip() else None
    return None


@callback(
    Output("watch-error", "children"),
    Input("watch-submit", "n_clicks"),
    State("watch-text", "value"),
    running=busy("watch"),
    prevent_initial_call=True,
)
def add_watch(_: int, text: str) -> str:
    return run_action(lambda page: page.session.add_watch(text))
