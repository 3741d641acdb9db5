"""The Steps tab: what has run so far, and where its time went."""

import math
from collections import Counter
from functools import lru_cache
from typing import Any

from dash import html

from onnxstep.debug import Session
from onnxstep.execution import Run
from onnxstep.model import scoped_name
from onnxstep.present import Column, Table
from onnxstep.wording import seconds_text
from onnxstep_app.tabs import tab
from onnxstep_app.web import parts
from onnxstep_app.web.components import GridState, Live
from onnxstep_app.web.controls import Children, empty_state
from onnxstep_app.web.grids import BLOCK_ROWS, log, log_state
from onnxstep_app.web.inspector.text import short_type
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.panels.drawer import shown_tab

OPERATORS_CHARTED = 8
OUTPUTS_LISTED = 2


@tab("Steps", name="steps", order=0)
def steps_tab(session: Session) -> Children:
    page = current_page()
    run, count = page.run, page.cursor.step
    if not count:
        keys = ["Press ", html.Kbd("n"), " to step, or ", html.Kbd("c"), " to run to the end."]
        # Until there is something to list, the graph has the room.
        return empty_state(["Nothing has run yet. ", *keys], "is-brief" * (not run.history.calls))
    listed = log("steps", _steps(run, count).columns, Live("step-log"))
    return html.Div([listed, Live("time-by-operator")], className="split steps")


@parts.live("step-log", when="pausing")
def step_log(page: Page) -> GridState | None:
    if not _is_listed(page):
        return None
    return log_state("steps", _steps(page.run, page.cursor.step), page.run, "go_to_step")


def _is_listed(page: Page) -> bool:
    return shown_tab(page) == "steps" and page.cursor.step > 0


@parts.command("go_to_step")
def go_to_step(page: Page, key: int) -> None:
    page.session.seek(key + 1)


def _steps(run: Run, count: int) -> Table[int]:
    def tick(step: int) -> int:
        return run.history.position_of_step(step + 1) - 1

    @lru_cache(BLOCK_ROWS)
    def record(step: int) -> Any:
        return run.history.record(tick(step))

    def flaw(step: int) -> str:
        peak = run.known_peak(tick(step)) or 0.0
        return "" if math.isfinite(peak) else "NaN · " if math.isnan(peak) else "Inf · "

    columns: list[Column[int]] = [
        Column("Step", lambda x: f"{x + 1:,}", "number", "Double-click a row to go back to it"),
        Column("Node", lambda x: _name(record(x)), "name"),
        Column("Operator", lambda x: record(x).address.node.op),
        Column("Output", lambda x: flaw(x) + _outputs(record(x)), "shape"),
        Column(
            "Time",
            lambda x: seconds_text(record(x).seconds),
            "number",
            "In our NumPy kernel, the first time that it ran",
        ),
    ]
    return Table(
        range(count), columns, lambda x: str(record(x).address), lambda x: "bad" if flaw(x) else ""
    )


def _name(record: Any) -> str:
    node = record.address.node
    return str(record.address).removesuffix(node.name) + scoped_name(node)


def _outputs(record: Any) -> str:
    named = zip(record.types, record.address.node.outputs, strict=True)
    types = [short_type(each) for each, name in named if name]
    more = len(types) - OUTPUTS_LISTED
    return ", ".join(types[:OUTPUTS_LISTED]) + f" +{more:,}" * (more > 0)


class _Totals:
    """Time by operator up to a position, moved by the difference so that a step stays cheap."""

    def __init__(self, run: Run) -> None:
        self.history, self.position = run.history, 0
        self.seconds: dict[str, float] = {}
        self.counts: Counter[str] = Counter()

    def move_to(self, position: int) -> None:
        sign = 1 if position > self.position else -1
        for tick in range(*sorted((self.position, position))):
            op = self.history.steps[tick].node.op
            self.seconds[op] = self.seconds.get(op, 0.0) + sign * self.history.own_seconds(tick)
            self.counts[op] += sign * self.history.is_step(tick)
        self.position = position


@parts.live("time-by-operator", when="pausing")
def time_chart(page: Page) -> html.Figure | None:
    """Not Plotly's or Dash's to draw, since that at every pause would hold up the next key."""
    if not _is_listed(page):
        return None
    cursor = page.cursor.main
    totals = page.workspace.cached(
        "time by operator", cursor.run.history, lambda: _Totals(cursor.run)
    )
    totals.move_to(cursor.position)
    ops = sorted(+totals.counts, key=totals.seconds.__getitem__, reverse=True)[:OPERATORS_CHARTED]
    longest = max((totals.seconds[op] for op in ops), default=0.0) or 1.0
    bars = [
        html.Div(
            [
                html.Span(f"{op} ×{totals.counts[op]:,}", className="clipped"),
                html.I(style={"width": f"{totals.seconds[op] / longest:.0%}"}),
                html.Span(seconds_text(totals.seconds[op])),
            ],
            className="time-bar",
        )
        for op in ops
    ]
    caption = html.Figcaption("Time by operator, in NumPy")
    return html.Figure([caption, html.Div(bars, className="time-bars")], className="chart")
