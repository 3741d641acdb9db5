"""The bar at the top: the model's menu, the stepping buttons, and the tools of other parts."""

from functools import cache
from pathlib import PurePath

from onnxstep.wording import shortened
from onnxstep_app.examples import EXAMPLES
from onnxstep_app.recent import Recent, last_change, recent_files
from onnxstep_app.web import parts
from onnxstep_app.web.elements import (
    Element,
    button,
    does,
    el,
    heading,
    icon,
    icon_button,
    menu,
    menu_item,
    shows,
)
from onnxstep_app.web.page import Page


@parts.panel("model", when="unhurried")
def model(page: Page) -> Element:
    inputs = button("Inputs", id="inputs", **shows(dialog="inputs"))
    return el(".toolbar-part", el("h1.brand", "onnxstep"), _model_menu(page), inputs)


@parts.panel("moves", when="always")
def moves(page: Page) -> Element:
    return _moves(page.running)


@parts.panel("tools", when="unhurried")
def tools(page: Page) -> Element:
    return el(
        ".toolbar-part",
        el(".tools", [parts.TOOLS[order](page) for order in sorted(parts.TOOLS)]),
        icon_button("theme", "Switch between light and dark", id="theme"),
        icon_button("help", "Keys and help (?)", **shows(dialog="help")),
    )


def _model_menu(page: Page) -> Element:
    examples = [
        menu_item(each.title, each.try_this, **does("open_example", name=each.name))
        for each in EXAMPLES
    ]
    return menu(
        el("span.clipped", page.model.name),
        menu_item("Model card", **shows(card=True, node=None, tensor=None)),
        menu_item(
            "Open…", "A model or a saved session. Or drop files here.", **shows(dialog="open")
        ),
        menu_item("Save session…", **shows(dialog="save")),
        _recent(page),
        heading("Examples"),
        examples,
        id="model-menu",
        title=str(page.model.hub or page.model.path or ""),
    )


def _recent(page: Page) -> Element | None:
    # The toolbar is built often, and a file may be on a slow disk.
    files = page.workspace.cached("recent", last_change(), recent_files)
    clear = menu_item(el("span.muted", "Clear this list"), **does("forget_recent"))
    return el(".recent", heading("Recent"), map(_recent_item, files), clear) if files else None


def _recent_item(file: Recent) -> Element:
    name = PurePath(file.model).name
    return menu_item(
        [
            el("span.clipped", name),
            el("small.clipped", shortened(file.model.removesuffix(name), 40)),
        ],
        title=" with ".join(filter(None, file)),
        **does("open_recent", **file._asdict()),
    )


@cache
def _moves(running: bool) -> Element:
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
            icon(symbol),
            el("span", text),
            title=hint,
            aria_label=text,
            classes="primary" if name == "step" else "",
            **does(name),
        )
        for name, symbol, text, hint in moves
    ]
    return el(".moves", buttons, role="toolbar", aria_label="Stepping")
