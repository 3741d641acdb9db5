"""The drawer under the graph: its row of tabs, the timeline beside them, and the tab that shows."""

import hashlib
from numbers import Number
from typing import Any

from dash import Input, Output, State, callback, dcc, html
from dash.development.base_component import Component
from dash.exceptions import PreventUpdate
from plotly.io.json import to_json_plotly

from onnxstep.errors import Error
from onnxstep_app.tabs import TABS, Badge
from onnxstep_app.web import parts
from onnxstep_app.web.commands import drawn
from onnxstep_app.web.components import Live, LiveInput
from onnxstep_app.web.controls import Children, alert, aria, box, count, does, shows, spinner
from onnxstep_app.web.messages import explain_in
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.panels.status import known_steps


def drawer(page: Page) -> html.Section:
    plain = _headings(page, with_badges=False)
    row = box("tab-headings", show_headings(plain), className="tabs", role="tablist")
    children = [
        dcc.Store("tabs", data=plain),
        dcc.Store("tab-digest"),
        html.Div([row, Live("timeline")], className="drawer-head"),
        box("tab-body"),
    ]
    return html.Section(children, id="drawer", disable_n_clicks=True)


@parts.store("tabs")
def headings(page: Page) -> list[dict[str, Any]]:
    return _headings(current_page(page.view), with_badges=True)


def _headings(page: Page, with_badges: bool) -> list[dict[str, Any]]:
    return [
        {"name": name, "title": tab.title, "is_shown": name == shown_tab(page)}
        | (tab.badge(page.session) if tab.badge and with_badges else Badge())._asdict()
        for name, tab in sorted(TABS.items(), key=lambda item: item[1].order)
    ]


def shown_tab(page: Page) -> str:
    return name if (name := page.view.get("tab")) in TABS else "steps"


@callback(Output("tab-headings", "children"), Input("tabs", "data"), prevent_initial_call=True)
def show_headings(tabs: list[dict[str, Any]]) -> list[html.Button]:
    return [_heading(**each) for each in tabs]


def _heading(
    name: str, title: str, is_shown: bool, number: int, is_bad: bool, is_busy: bool
) -> html.Button:
    content = [title, is_busy and spinner(), number > 0 and count(number, "bad" * is_bad)]
    return html.Button(
        content, className="tab", role="tab", **aria(selected=is_shown), **shows(tab=name)
    )


@callback(
    Output("tab-body", "children"),
    Output("tab-digest", "data"),
    Input("revision", "data"),
    Input("view", "data"),
    State("tab-digest", "data"),
    prevent_initial_call=True,
)
def show_tab(_: object, view: dict[str, Any], shown_digest: str | None) -> tuple[Children, str]:
    """A tab that comes out the same is left alone, with whatever was typed or zoomed in it."""
    name = shown_tab(current_page(view))
    content = drawn(lambda page: _content(page, name), view)
    body = box(f"tab {name}", content, className="tab-page")
    digest = hashlib.sha256(to_json_plotly(body).encode()).hexdigest()
    if digest == shown_digest:
        raise PreventUpdate
    return body, digest


def _content(page: Page, name: str) -> Children:
    tab = TABS[name]
    try:
        content = tab.build(page.session)
    except (Exception, SystemExit) as error:
        return alert(explain_in(f"The tab '{tab.title}'", error))
    _check(content, tab.title)
    return content


def _check(children: Children, title: str) -> None:
    """Anything else would break the whole page in the browser."""
    for child in children if isinstance(children, list | tuple) else [children]:
        if isinstance(child, Component):
            _check(getattr(child, "children", None), title)
        elif not isinstance(child, str | Number | None):
            raise Error(
                f"The tab '{title}' gave a {type(child).__name__} where Dash needs a component, "
                "a text or a flat list of them."
            )


@parts.live("timeline")
def timeline(page: Page) -> LiveInput:
    return LiveInput(
        id="timeline",
        type="range",
        min=0,
        max=known_steps(page.cursor),
        value=page.cursor.step,
        title="Drag to any step",
        **aria(label="Timeline"),
        **does("scrub"),
    )
