"""The toolbar's Against menu."""

from typing import Any

from dash import MATCH, Input, Output, callback, dcc, html

from onnxstep.comparison import UNBATCHED, UNCACHED, UNPADDED
from onnxstep.installing import install_hint
from onnxstep.programs import Generation, script_of
from onnxstep.runtimes import RUNTIMES
from onnxstep_app.web import parts
from onnxstep_app.web.commands import clicked, run_action, run_command
from onnxstep_app.web.compare import starting, sweeping
from onnxstep_app.web.compare.choosing import PRECISIONS, choices, compare_with
from onnxstep_app.web.compare.compared import TASK, compared
from onnxstep_app.web.compare.requests import FILE, INPUTS, UNEDITED, Request, last_request
from onnxstep_app.web.compare.stepping import mismatch_breakpoint
from onnxstep_app.web.controls import (
    Attributes,
    Children,
    aria,
    box,
    heading,
    menu,
    menu_item,
    shows,
    spinner,
)
from onnxstep_app.web.page import Page


def against_menu(page: Page) -> list[Children]:
    state = other_side(page)
    label, items = show_menu(state)
    shown = menu(
        html.Span(label, id="against-label", className="slot", disable_n_clicks=True),
        box("against-items", items),
        "against",
        id="against-menu",
    )
    return [dcc.Store("other-side", data=state), shown]


@parts.store("other-side", when="always")
def other_side(page: Page) -> dict[str, Any]:
    task, request = page.workspace.tasks.get(TASK), _current(page)
    return {
        "against": request and request.against,
        "label": request and request.label,
        "is_running": bool(task and task.running),
        "has_edits": bool(page.session.edits),
        "is_one_call": script_of(page.model) is None,
        "has_cache": isinstance(script := script_of(page.model), Generation) and script.has_cache,
    }


@callback(
    Output("against-label", "children"),
    Output("against-items", "children"),
    Input("other-side", "data"),
    prevent_initial_call=True,
)
def show_menu(state: dict[str, Any]) -> tuple[Children, Children]:
    current = state["against"]
    label = [
        html.Span("Against", className="muted"),
        html.Span(state["label"] or "nothing", className="clipped", title=state["label"]),
        state["is_running"] and spinner(),
    ]
    precisions = [_item(each, each, current) for each in PRECISIONS]
    items = [
        menu_item(f"{choices()[FILE]}…", "Quantised, converted, or from a device", **_opens(FILE)),
        heading("Runtimes"),
        *(item for name in RUNTIMES for item in _runtime(name, current)),
        heading("This model"),
        html.Div([html.Span("In precision"), *precisions], className="choices"),
        menu_item("On other inputs…", **_opens(INPUTS)),
        _item(UNEDITED, "Without its edits", current, is_offered=state["has_edits"]),
        state["is_one_call"] and _item(UNBATCHED, "On each row alone", current),
        state["is_one_call"] and _item(UNPADDED, "Without the padding", current),
        state["has_cache"] and _item(UNCACHED, "Without its cache", current),
        heading("Settings"),
        menu_item("On many samples…", **shows(dialog="samples", against=current)),
        menu_item("Mask, tolerances and runtime…", **_opens(current or next(iter(RUNTIMES)))),
        current is not None and menu_item("Stop comparing", id="stop-comparing"),
    ]
    return label, items


@callback(Input({"against": MATCH}, "n_clicks"), prevent_initial_call=True)
def choose(_: int) -> None:
    run_command(compare_with, clicked())


@callback(Input("stop-comparing", "n_clicks"), prevent_initial_call=True)
def stop_comparing(_: int) -> None:
    run_action(_stop)


def _stop(page: Page) -> None:
    starting.stop(page.workspace)
    sweeping.forget(page.workspace)
    if breakpoint := mismatch_breakpoint(page):
        page.session.remove_breakpoint(breakpoint)


def _item(
    against: str, text: str, current: str | None, hint: str = "", is_offered: bool = True
) -> html.Button:
    state = {"role": "menuitemradio", "disabled": not is_offered}
    return menu_item(
        text, hint, id={"against": against}, **state, **aria(checked=against == current)
    )


def _runtime(name: str, current: str | None) -> list[Children]:
    runtime = RUNTIMES[name]
    if not runtime.is_installed:
        hint = f"Not installed: {install_hint(runtime.extra or runtime.module)}"
        return [_item(name, name, current, hint, is_offered=False)]
    levels = [_item(f"{name}:{each}", each, current) for each in runtime.levels]
    at_level = html.Div([html.Span("At level", className="muted"), *levels], className="choices")
    return [_item(name, name, current, runtime.about), bool(levels) and at_level]


def _current(page: Page) -> Request | None:
    """Return what is being compared with, which a request that failed doesn't change."""
    task, shown = page.workspace.tasks.get(TASK), compared(page) or sweeping.swept(page)
    return last_request(page) if task and task.running else shown.request if shown else None


def _opens(against: str) -> Attributes:
    return shows(dialog="against", against=against)
