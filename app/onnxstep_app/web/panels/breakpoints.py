"""The side bar's breakpoints, and the form that adds one."""

from typing import Any, NamedTuple

from dash import Input, Output, State, callback, html

from onnxstep.debug import Breakpoint, Trigger
from onnxstep.errors import Error
from onnxstep.programs import Generation, script_of
from onnxstep_app.web import parts
from onnxstep_app.web.calls.forcing import typed_token
from onnxstep_app.web.commands import run_action
from onnxstep_app.web.components import Live, LiveInput, Name
from onnxstep_app.web.controls import (
    Children,
    aria,
    box,
    busy,
    choice_field,
    count,
    does,
    heading,
    icon_button,
    pressable,
    selects,
    text_field,
)
from onnxstep_app.web.names import name_labels
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.panels.adding import add_form, add_link
from onnxstep_app.web.panels.moving import selected_address

KINDS = {
    "when": ("Condition", 'op == "Pow" and has_inf'),
    "node": ("Node", "a name, or loop[3]/body/add"),
    "op": ("Operator", "Softmax"),
    "pattern": ("Name pattern", "*/attention/*"),
    "iteration": ("Loop iteration", "3"),
    "call": ("Call", "7"),
    "token": ("Token", '" Paris" in quotes, or an id'),
}
STANDING = "standing"  # the key of the most wanted breakpoint, which is listed before it exists


def breakpoints_panel() -> html.Section:
    adder = box("breakpoint-adder", add_link("breakpoint"), className="adder")
    return html.Section([heading("Breakpoints"), Live("breakpoints"), adder], className="side")


class _Row(NamedTuple):
    key: str
    text: str
    node: str | None
    enabled: bool
    hits: int
    problem: str | None
    is_code: bool
    is_hit: bool


@parts.live("breakpoints", when="always")
def breakpoints(page: Page) -> list[html.Div]:
    """A step changes their hits, and which is marked."""
    standing, hit = _standing(page), page.session.stop.breakpoint
    shown = {STANDING: standing or Breakpoint(first_nonfinite=True, enabled=False)}
    shown |= {str(id(each)): each for each in page.session.breakpoints if each is not standing}
    rows = [
        _Row(key, str(x), x.node, x.enabled, x.hits, x.problem, isinstance(x.when, str), x is hit)
        for key, x in shown.items()
    ]
    labels = (row.text if row.node else "" for row in rows)
    return page.workspace.cached(
        "breakpoints", rows, lambda: list(map(_drawn, rows, name_labels(list(labels))))
    )


def _drawn(row: _Row, label: Name) -> html.Div:
    key, text = row.key, row.text
    plain = html.Span(text, title=text, className="clipped mono" if row.is_code else "clipped")
    switch = does("switch_breakpoint", key=key)
    remove = icon_button("close", f"Remove {text}", **does("remove_breakpoint", key=key))
    children = [
        LiveInput(type="checkbox", checked=row.enabled, **aria(label=text), **switch),
        pressable(label, "clipped", **selects(row.node)) if row.node else plain,
        row.hits > 0 and count(row.hits, title="Hits"),
        key != STANDING and remove,
        bool(row.problem) and html.Small(row.problem, className="error-text"),
    ]
    return html.Div(children, className=f"side-row {'is-current' * row.is_hit}", key=key)


@parts.action("remove_breakpoint")
def remove_breakpoint(page: Page, key: str) -> None:
    page.session.remove_breakpoint(_find(page, key))


@callback(
    Output("breakpoint-adder", "children"), Input("adding", "data"), prevent_initial_call=True
)
def show_form(adding: str | None) -> Children:
    if adding != "breakpoint":
        return add_link("breakpoint")
    script = script_of(current_page().model)
    offered = {"call": script is not None, "token": isinstance(script, Generation)}
    kinds = [(name, title) for name, (title, _) in KINDS.items() if offered.get(name, True)]
    kind = choice_field("breakpoint-kind", "Break on", kinds, is_label_shown=False)
    text = text_field(
        "breakpoint-text",
        "Breakpoint",
        placeholder=KINDS["when"][1],
        is_code=True,
        is_label_shown=False,
        takes_focus=True,
    )
    return add_form("breakpoint", [kind, text])


@callback(
    Output("breakpoint-text", "placeholder"),
    Input("breakpoint-kind", "value"),
    prevent_initial_call=True,
)
def show_example(kind: str) -> str:
    return KINDS[kind][1]


@callback(
    Output("breakpoint-error", "children", allow_duplicate=True),
    Input("breakpoint-kind", "value"),
    Input("breakpoint-text", "value"),
    prevent_initial_call=True,
)
def check_as_typed(kind: str, text: str) -> str | None:
    try:
        return Trigger(current_page().model, Breakpoint(**_parts(kind, text))).breakpoint.problem
    except Error as error:
        return str(error) if text.strip() else None


@callback(
    Output("breakpoint-error", "children"),
    Input("breakpoint-submit", "n_clicks"),
    State("breakpoint-kind", "value"),
    State("breakpoint-text", "value"),
    running=busy("breakpoint"),
    prevent_initial_call=True,
)
def add_breakpoint(_: int, kind: str, text: str) -> str:
    return run_action(_add, kind, text)


@parts.command("toggle_breakpoint")
def toggle(page: Page, node: str | None = None) -> None:
    address = node or selected_address(page)
    there = [each for each in page.session.breakpoints if each.node == str(each) == address]
    for breakpoint in there:
        page.session.remove_breakpoint(breakpoint)
    if not there:
        page.session.add_breakpoint(node=address)


def _add(page: Page, kind: str, text: str) -> None:
    page.session.add_breakpoint(**_parts(kind, text))


def _parts(kind: str, text: str) -> dict[str, Any]:
    if kind == "token":
        return {kind: typed_token(text)}
    is_number = kind in ("iteration", "call")
    if kind not in KINDS or (is_number and not text.strip().isdecimal()):
        raise Error(f"{'A call' if kind == 'call' else 'An iteration'} is a whole number, from 0.")
    return {kind: int(text) if is_number else text.strip()}


@parts.action("switch_breakpoint")
def switch(page: Page, key: str, value: bool) -> None:
    if key != STANDING:
        breakpoint = _find(page, key)
    else:
        breakpoint = _standing(page) or page.session.add_breakpoint(first_nonfinite=True)
    breakpoint.enabled = value


def _standing(page: Page) -> Breakpoint | None:
    text = str(Breakpoint(first_nonfinite=True))
    return next((x for x in page.session.breakpoints if x.first_nonfinite and str(x) == text), None)


def _find(page: Page, key: str) -> Breakpoint:
    for breakpoint in page.session.breakpoints:
        if str(id(breakpoint)) == key:
            return breakpoint
    raise Error("That breakpoint has been removed.")
