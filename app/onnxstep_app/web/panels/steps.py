"""The Steps tab: what has run so far, and where its time went."""

import math
from collections import Counter
from functools import lru_cache, partial

from onnxstep.execution import Run
from onnxstep.model import scoped_name
from onnxstep.wording import seconds_text
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, el
from onnxstep_app.web.inspector.text import short_type
from onnxstep_app.web.page import Page
from onnxstep_app.web.tables import Column, Row, row, table

ROWS_SENT = 30
ROWS_A_QUERY = 500
OPERATORS_CHARTED = 8

COLUMNS = [
    Column("Step", "52px", "number", "Double-click a row to go back to it"),
    Column("Node", "minmax(60px, 4fr)", "name"),
    Column("Operator", "minmax(86px, 1fr)"),
    Column("Output", "minmax(126px, 1.6fr)", "mono"),
    Column("Time", "62px", "number", "In our NumPy kernel, the first time that it ran"),
]


@parts.tab("steps", "Steps", order=0, when="stepping")
def steps(page: Page) -> Element:
    count = page.cursor.step
    if not count:
        return el(
            # Until there is something to list, the graph has the room.
            ".empty-state" if page.cursor.run.history.calls else ".empty-state.is-brief",
            "Nothing has run yet. Press ",
            el("kbd", "n"),
            " to step, or ",
            el("kbd", "c"),
            " to run to the end.",
        )
    rows = _last_rows(page, count)
    log = table(COLUMNS, rows, source="steps", count=count, current=rows[-1]["node"])
    return el(".split.steps", log, _time_chart(page))


@parts.query("steps")
def steps_between(page: Page, first: int, end: int) -> list[Row]:
    run, end = page.run, min(end, first + ROWS_A_QUERY, page.cursor.step)
    return [_row(run, step, _flaw(run, step)) for step in range(first, end)]


def _last_rows(page: Page, count: int) -> list[Row]:
    """A step changes only one of them, so the others are remembered."""
    run = page.run
    row_of = page.workspace.cached(
        "step rows", run, lambda: lru_cache(2 * ROWS_SENT)(partial(_row, run))
    )
    return [row_of(step, _flaw(run, step)) for step in range(max(0, count - ROWS_SENT), count)]


def _tick(run: Run, step: int) -> int:
    return run.history.position_of_step(step + 1) - 1


def _flaw(run: Run, step: int) -> str:
    peak = run.known_peak(_tick(run, step)) or 0.0
    return "" if math.isfinite(peak) else "NaN · " if math.isnan(peak) else "Inf · "


def _row(run: Run, step: int, flaw: str) -> Row:
    record = run.history.record(_tick(run, step))
    node, address = record.address.node, str(record.address)
    types = [
        short_type(each) for each, name in zip(record.types, node.outputs, strict=True) if name
    ]
    return row(
        f"{record.step:,}",
        address.removesuffix(node.name) + scoped_name(node),
        node.op,
        flaw + ", ".join(types),
        seconds_text(record.seconds),
        node=address,
        classes="bad" if flaw else "",
        action=("seek", {"step": record.step}),
    )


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
            self.counts[op] += sign * (not self.history.entered[tick])
        self.position = position


def _time_chart(page: Page) -> Element:
    cursor = page.cursor.main
    totals = page.workspace.cached(
        "time by operator", cursor.run.history, lambda: _Totals(cursor.run)
    )
    totals.move_to(cursor.position)
    ops = sorted(+totals.counts, key=totals.seconds.__getitem__, reverse=True)[:OPERATORS_CHARTED]
    longest = max((totals.seconds[op] for op in ops), default=0.0) or 1.0
    bars = [
        el(
            ".time-bar",
            el("span.clipped", f"{op} ×{totals.counts[op]:,}"),
            el("i", style={"width": f"{totals.seconds[op] / longest:.0%}"}),
            el("span", seconds_text(totals.seconds[op])),
        )
        for op in ops
    ]
    # Not Plotly's: these are true at every step, and stepping needn't load the library.
    caption = el("figcaption", "Time by operator, in NumPy")
    return el("figure.chart", caption, el(".time-bars", bars))
