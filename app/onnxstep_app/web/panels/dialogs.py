"""The frame of whichever dialog is open, and the help dialog."""

from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, el, heading, icon_button, shows
from onnxstep_app.web.page import Page

KEYS = {
    "Stepping": [
        ("n", "Step"),
        ("p", "Step back"),
        ("s", "Step into"),
        ("r", "Step out"),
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


@parts.panel("dialog")
def dialog(page: Page) -> Element | None:
    name = page.view.get("dialog")
    if name not in parts.DIALOGS:
        return None
    title, build = parts.DIALOGS[name]
    opening = page.view.get("opening")
    head = el("header", el("h2", title), icon_button("close", "Close", **shows(dialog=None)))
    return el(
        "dialog",
        head,
        el(".dialog-body", build(page)),
        key=opening,
        data_opening=opening,
        id=f"{name}-dialog",
        aria_label=title,
    )


@parts.dialog("help", "Keys")
def help_dialog(page: Page) -> Element:
    return el(
        ".keys", [el("section", heading(title), map(_key, keys)) for title, keys in KEYS.items()]
    )


def _key(entry: tuple[str, str]) -> Element:
    keys, meaning = entry
    return el("p", el("span", meaning), el("span", [el("kbd", key) for key in keys.split()]))
