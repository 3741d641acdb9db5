"""The page's Dash layout: its panes, and the Stores that wake their callbacks."""

from dash import dcc, html

from onnxstep_app.web import parts
from onnxstep_app.web.components import DropTarget, Exchange, GraphCanvas, GraphOutline, Live
from onnxstep_app.web.controls import box
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.panels.breakpoints import breakpoints_panel
from onnxstep_app.web.panels.drawer import drawer
from onnxstep_app.web.panels.edits import edits_panel
from onnxstep_app.web.panels.toolbar import toolbar
from onnxstep_app.web.panels.watches import watches_panel

# The browser tab's view, and those of its keys that wake callbacks of their own.
_VIEW_STORES = ("view", "dialog", "question", "adding")


def layout() -> html.Div:
    page = current_page()
    debugging = [breakpoints_panel(), watches_panel(), edits_panel(), Live("stack")]
    sidebar = [GraphOutline(), box("debugging", debugging)]
    centre = [Live("banner"), Live("calls"), GraphCanvas("graph"), drawer(page)]
    return box(
        "app",
        [
            html.Header(toolbar(page), id="toolbar", className="toolbar", disable_n_clicks=True),
            html.Aside(sidebar, id="sidebar", disable_n_clicks=True),
            html.Main(centre, id="centre", disable_n_clicks=True),
            html.Aside(Live("inspector"), id="inspector", disable_n_clicks=True),
            html.Footer(Live("statusbar"), id="statusbar", disable_n_clicks=True),
            box("dialog-box", className="slot"),
            box("question-box", className="slot"),
            *(dcc.Store(name) for name in (*_VIEW_STORES, "revision")),
            dcc.Download("download"),
            DropTarget("drop"),
            Exchange("exchange"),
        ],
    )


@parts.store("revision", when="always")
def revision(page: Page) -> list[object]:
    """Changes with every command and action, and as long work goes on."""
    workspace = page.workspace
    tasks = [
        [name, task.running, task.stage, task.fraction and round(task.fraction, 2)]
        for name, task in workspace.tasks.items()
    ]
    return [workspace.model_id, workspace.revision, page.running, tasks]
