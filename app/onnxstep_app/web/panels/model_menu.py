"""The toolbar's first menu: the model, the recent files and the examples."""

import json
from pathlib import PurePath
from typing import Any

from dash import MATCH, Input, Output, callback, dcc, html

from onnxstep.wording import shortened
from onnxstep_app import recent
from onnxstep_app.examples import EXAMPLES
from onnxstep_app.web import parts
from onnxstep_app.web.commands import clicked, run_action, run_command
from onnxstep_app.web.controls import Children, box, heading, menu, menu_item, shows
from onnxstep_app.web.page import Page
from onnxstep_app.web.panels import opening


def model_menu(page: Page) -> list[Children]:
    state = model_files(page)
    name, place, lately = show_files(state)
    items = [
        menu_item("Model card", **shows(card=True, node=None, tensor=None)),
        menu_item(
            "Open…", "A model or a saved session. Or drop files here.", **shows(dialog="open")
        ),
        menu_item("Many calls…", "Generate tokens, or stream an input.", **shows(dialog="calls")),
        menu_item("Save session…", **shows(dialog="save")),
        box("recent-files", lately),
        heading("Examples"),
        *(menu_item(each.title, each.try_this, id={"example": each.name}) for each in EXAMPLES),
    ]
    label = html.Span(name, id="model-name", className="clipped", disable_n_clicks=True)
    return [dcc.Store("model-files", data=state), menu(label, items, id="model-menu", title=place)]


@parts.store("model-files", when="always")
def model_files(page: Page) -> dict[str, Any]:
    # This is asked often, and a file may be on a slow disk.
    lately = page.workspace.cached("recent", recent.last_change(), recent.recent_files)
    model = page.model
    return {"name": model.name, "place": str(model.hub or model.path or ""), "recent": lately}


@callback(
    Output("model-name", "children"),
    Output("model-menu", "title"),
    Output("recent-files", "children"),
    Input("model-files", "data"),
    prevent_initial_call=True,
)
def show_files(state: dict[str, Any]) -> tuple[str, str, Children]:
    items = [_recent_item(*each) for each in state["recent"]]
    clear = menu_item(html.Span("Clear this list", className="muted"), id="forget-recent")
    lately = html.Div([heading("Recent"), *items, clear], className="recent") if items else None
    return state["name"], state["place"], lately


def _recent_item(model: str, inputs: str) -> html.Button:
    name = PurePath(model).name
    folder = html.Small(shortened(model.removesuffix(name), 40), className="clipped")
    return menu_item(
        [html.Span(name, className="clipped"), folder],
        title=" with ".join(filter(None, [model, inputs])),
        id={"recent": json.dumps([model, inputs])},
    )


@callback(Input({"recent": MATCH}, "n_clicks"), prevent_initial_call=True)
def open_recent(_: int) -> None:
    run_command(opening.open_recent, *json.loads(clicked()))


@callback(Input("forget-recent", "n_clicks"), prevent_initial_call=True)
def forget_recent(_: int) -> None:
    run_action(lambda page: recent.forget_all())


@callback(Input({"example": MATCH}, "n_clicks"), prevent_initial_call=True)
def open_example(_: int) -> None:
    run_command(opening.open_example, clicked())
