"""The dialog that lists the keys."""

from dash import html

from onnxstep_app.web.controls import heading
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.page import Page

KEYS = {
    "Stepping": [
        ("n", "Step"),
        ("p", "Step back"),
        ("s", "Step into"),
        ("r", "Step out"),
        ("] [", "Finish a call, or go back one"),
        ("c", "Continue or pause"),
        ("Shift C", "Reverse to a breakpoint"),
        ("Shift R", "Restart"),
        ("t", "Run to the selected node"),
        ("b", "Toggle a breakpoint"),
    ],
    "Browsing": [
        ("/", "Search"),
        ("Up Down", "Walk to a producer or a consumer"),
        ("Left Right", "Try the other producers or consumers"),
        ("Enter", "Open a group or a node's graph"),
        ("Backspace", "Close the group, or leave the graph"),
        ("u d", "Highlight what it depends on, or feeds"),
        ("+ -", "Zoom, or scroll with Ctrl held"),
        ("f", "Show the whole graph"),
        ("m", "The selection's menu"),
    ],
    "Around the page": [
        ("F6", "Go to the next pane"),
        ("Tab", "Go to the next control"),
        ("Esc", "Close, or leave a field"),
        ("e", "Enlarge the inspector"),
        ("?", "This help"),
    ],
    "Menus, tables and the outline": [
        ("Up Down", "Move by one"),
        ("Home End", "Go to the first or the last"),
        ("Enter", "Choose, or sort by a column"),
        ("Left Right", "Close or open a group; change tabs"),
        ("Arrows", "Resize, on a pane's edge"),
    ],
}


@dialog("help", "Keys")
def help_dialog(page: Page) -> html.Div:
    groups = [
        html.Section([heading(title), *(_key(*each) for each in keys)])
        for title, keys in KEYS.items()
    ]
    return html.Div(groups, className="keys")


def _key(keys: str, meaning: str) -> html.P:
    return html.P([html.Span(meaning), html.Span([html.Kbd(key) for key in keys.split()])])
