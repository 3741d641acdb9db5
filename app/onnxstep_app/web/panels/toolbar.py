"""The bar at the top: the model's menu, the stepping buttons, and the menus of other parts."""

from functools import cache

from dash import html

from onnxstep_app.web import parts
from onnxstep_app.web.compare.menu import against_menu
from onnxstep_app.web.components import Icon, Live
from onnxstep_app.web.controls import Children, aria, button, does, icon_button, shows
from onnxstep_app.web.page import Page
from onnxstep_app.web.panels.model_menu import model_menu
from onnxstep_app.web.precision.menu import precision_menu


def toolbar(page: Page) -> list[Children]:
    return [
        html.H1("onnxstep", className="brand"),
        *model_menu(page),
        button("Inputs", id="inputs", disable_n_clicks=True, **shows(dialog="inputs")),
        Live("moves"),
        html.Div([*precision_menu(page), *against_menu(page)], className="tools"),
        icon_button("theme", "Switch between light and dark", id="theme", disable_n_clicks=True),
        icon_button("help", "Keys and help (?)", **shows(dialog="help")),
    ]


@parts.live("moves", when="always")
def moves(page: Page) -> html.Div:
    return _moves(page.running)


@cache
def _moves(running: bool) -> html.Div:
    go = ("pause", "pause", "Pause", "Pause (c)")
    if not running:
        go = ("resume", "continue", "Continue", "Run to the next breakpoint (c)")
    moves = [
        ("restart", "restart", "Restart", "Go back to the start (Shift+R)"),
        ("reverse", "reverse", "Reverse", "Go back to the previous breakpoint (Shift+C)"),
        ("step_back", "back", "Back", "Step back (p)"),
        ("step", "step", "Step", "Run the next node (n)"),
        ("step_into", "into", "Into", "Step into the next node (s)"),
        ("step_out", "out", "Out", "Finish the layer or node that the run is in (r)"),
        go,
    ]
    buttons = [
        button(
            [Icon(symbol), html.Span(text)],
            "primary" * (name == "step"),
            title=hint,
            **aria(label=text),
            **does(name),
        )
        for name, symbol, text, hint in moves
    ]
    return html.Div(buttons, className="moves", role="toolbar", **aria(label="Stepping"))
