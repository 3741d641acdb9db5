"""The Calls tab: a row for each call, the error by layer, and the watches over the calls."""

from collections.abc import Sequence
from typing import Any

from dash import html

from onnxstep.comparison import CallsResult
from onnxstep.debug import Session
from onnxstep.present import calls as words
from onnxstep.programs import Generation, Stream, script_of
from onnxstep_app.tabs import tab
from onnxstep_app.web import results
from onnxstep_app.web.calls.charts import layer_figure, watch_figure
from onnxstep_app.web.calls.progress import calls_compared, calls_made, text_row
from onnxstep_app.web.calls.watching import watched
from onnxstep_app.web.charts import chart
from onnxstep_app.web.controls import (
    Children,
    alert,
    button,
    buttons,
    empty_state,
    link,
    muted,
    shows,
)
from onnxstep_app.web.grids import grid
from onnxstep_app.web.page import Page, current_page

ABOUT = (
    "Generate text token by token, or stream an input chunk by chunk, with the model's state fed "
    "back. Every call can then be stepped through, edited and compared."
)
HINT = "Compare with something to see each layer's error by call, or add a watch to plot it."


@tab("Calls", name="calls", order=5)
def calls_tab(session: Session) -> Children:
    page = current_page()
    if (script := script_of(page.model)) is None:
        offer = button("Set up many calls…", "primary", **shows(dialog="calls"))
        return results.waiting("", [muted(ABOUT), buttons([offer])])
    other, made = calls_compared(page), calls_made(page)
    if other:
        table, about = words.table(other), id(other)
        rows = grid(
            "calls", table, about, current=session.call, key=lambda x: x.call, opens="go_to_call"
        )
    else:
        rows = _own_calls(page, script, made)
    return html.Div([rows, _chart(page, other)], className="split calls-split")


def _own_calls(page: Page, script: Generation | Stream, made: Sequence[Any]) -> Children:
    if not made:
        return empty_state(["No call has finished. Press ", html.Kbd("]"), " to run one."])
    row = text_row(page, len(made[0].tokens)) if isinstance(script, Generation) else 0
    table = (
        words.choices(script, made, row) if isinstance(script, Generation) else words.results(made)
    )
    about = (page.run, len(made), row)
    return grid("calls", table, about, current=page.session.call, key=int, opens="go_to_call")


def _chart(page: Page, other: CallsResult | None) -> Children:
    """There is room for one, so each has a link to the other."""
    layers, has_watches = other if other and other.rows else None, bool(page.session.watches)
    if layers and not (has_watches and page.view.get("calls_chart") == "watches"):
        shown = page.workspace.cached("layers", id(layers), lambda: layer_figure(layers))
        switch = has_watches and link("Watches", **shows(calls_chart="watches"))
        return chart("layers", shown, [_caption("SQNR of each layer, by call"), switch])
    if not has_watches:
        return empty_state(HINT)
    task = watched(page)
    if (series := task.result) is None:
        return alert(task.error) if task.error else empty_state(f"{task.stage}…")
    shown = page.workspace.cached("watch chart", task, lambda: watch_figure(series))
    switch = layers is not None and link("Layers", **shows(calls_chart="layers"))
    return chart("watches", shown, [_caption("Watches by call (of a tensor, max |x|)"), switch])


def _caption(text: str) -> html.Span:
    return html.Span(text, className="clipped", title=text)
