"""The Plotly chart of the error along the run. A click on a point goes to its node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
from dash import html

from onnxstep.present import ErrorCurve, Point, error_curve_of, thinned
from onnxstep.wording import decibels, shortened
from onnxstep_app.web.charts import chart, figure, label
from onnxstep_app.web.compare.compared import Compared
from onnxstep_app.web.page import Page

LONGEST_NAME = 44
OUTLINE_POINTS = 64


def error_chart(page: Page, found: Compared, selected: str | None) -> html.Figure:
    cached, node = page.workspace.cached, found.graph.by_name.get(selected or "")
    step = found.graph.positions.get(node, -1) + 1 if node else 0
    curve = cached("error curve", found, lambda: error_curve_of(found.comparison))
    shown = cached("error chart", (found, step), lambda: _figure(curve, step))
    hint = "In decibels. Less is worse, and is drawn higher"
    title = html.Span("SQNR by step", className="clipped", title=hint)
    key: list[Any] = [html.I(className="total"), "total", html.I(className="local"), "local"]
    return chart("errors", shown, [title, html.Span(key, className="key")])


def _figure(curve: ErrorCurve, selected_step: int) -> go.Figure:
    is_sparse = len(curve.total) <= OUTLINE_POINTS
    line = {"color": "var(--accent)", "width": 1.5}
    zigzag, outline = [] if is_sparse else curve.total, thinned(curve.total, OUTLINE_POINTS)
    mode = "lines+markers" if is_sparse else "lines"
    dots = {"color": "var(--current)", "size": 4.5}
    traces = [
        # A long run's line is mostly zigzag, so it is faint, under the outline of its worst points.
        _trace(curve, zigzag, "total", mode="lines", line=line | {"width": 1}, opacity=0.22),
        _trace(curve, outline, "total", mode=mode, line=line, marker={"size": 4}),
        _trace(curve, curve.local, "local", mode="markers", marker=dots),
        # One trace each, the worst last, so that its mark covers the others' numbers.
        *(_culprit(curve, rank, point) for rank, point in reversed(curve.culprits)),
    ]
    places, texts = zip(*curve.ticks, strict=True)
    room = (places[-1] - places[0]) * 0.06
    return figure(
        traces,
        xaxis={"range": [0, curve.steps * 1.02 + 0.5], "showgrid": False, "zeroline": False},
        yaxis={
            "range": [places[-1] + room, places[0] - room],
            "tickvals": places,
            "ticktext": [f"{text} " for text in texts],
            "zeroline": False,
            "fixedrange": True,
        },
        shapes=[_cursor(selected_step)] if selected_step else [],
        hovermode="closest",
        uirevision=id(curve),  # a zoom outlasts a step, but not the comparison
        margin={"l": 8, "r": 8, "t": 4, "b": 4},
    )


def _trace(curve: ErrorCurve, points: Sequence[Point], error: str, **style: Any) -> go.Scatter:
    return go.Scatter(
        x=[point.step for point in points],
        y=[round(curve.height(point.db), 2) for point in points],
        customdata=[point.node for point in points],
        hovertext=[
            f"{label(shortened(point.node, LONGEST_NAME))}<br>{error}: {decibels(point.db)}"
            for point in points
        ],
        hoverinfo="text",
        cliponaxis=False,
        **style,
    )


def _culprit(curve: ErrorCurve, rank: int, point: Point) -> go.Scatter:
    colour = "var(--bad)" if rank == 1 else "var(--warn)"
    return _trace(
        curve,
        [point],
        "total",
        mode="markers+text",
        text=[str(rank)],
        textfont={"color": "var(--surface)", "size": 10, "weight": 700},
        marker={"color": colour, "size": 15, "line": {"color": "var(--surface)", "width": 1}},
    )


def _cursor(step: int) -> dict[str, Any]:
    line = {"color": "var(--border-strong)", "width": 1.5}
    span = {"x0": step, "x1": step, "y0": 0, "y1": 1, "yref": "paper"}
    return {"type": "line", "line": line, "layer": "below", **span}
