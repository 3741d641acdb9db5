"""The Plotly charts over the calls. A click on one goes to that call."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go
from dash import Input, callback

from onnxstep.comparison import CallsResult
from onnxstep.wording import decibels, shortened
from onnxstep_app.web import parts
from onnxstep_app.web.calls.watching import Series
from onnxstep_app.web.charts import figure, label
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.page import Page

# The colour scale spans the figures within these, and none above GOOD_DB is at its bad end.
BEST_DB, GOOD_DB, WORST_DB, LEAST_SPAN_DB = 100, 30, -10, 20
LONGEST_NAME = 28
MOST_COLUMNS = 400


def layer_figure(calls: CallsResult) -> go.Figure:
    """Of many calls, a column shows the worst of several."""
    step = len(calls.rows) // MOST_COLUMNS + 1
    starts = range(0, len(calls.rows), step)
    rows = [
        [min((db for db in row[n : n + step] if db is not None), default=None) for n in starts]
        for row in calls.layers.values()
    ]
    names = [label(shortened(name, LONGEST_NAME)) for name in calls.layers]
    known = [db for row in rows for db in row if db is not None]
    low = max(min([GOOD_DB, *known]), WORST_DB)
    high = min(max([low + LEAST_SPAN_DB, *known]), BEST_DB)
    cells = go.Heatmap(
        x=list(starts),
        z=[[None if db is None else min(max(db, low), high) for db in row] for row in rows],
        text=[
            [f"{name}: {decibels(db)}" for db in row] for name, row in zip(names, rows, strict=True)
        ],
        hovertemplate="Call %{x}, %{text}<extra></extra>",
        hoverongaps=False,
        zmin=low,
        zmax=high,
        colorscale=[[0, "var(--bad)"], [0.4, "var(--current)"], [1, "var(--inset)"]],
        colorbar={"thickness": 8, "outlinewidth": 0, "ticksuffix": " dB", "xpad": 2, "ypad": 0},
    )
    places = list(range(len(names)))[:: -(len(names) // 10 + 1)]
    layers = {"tickvals": places, "ticktext": [f"{names[n]} " for n in places]}
    return figure(
        [cells],
        xaxis={"showgrid": False, "zeroline": False, "tickformat": "d"},
        yaxis={**layers, "showgrid": False, "zeroline": False, "autorange": "reversed"},
    )


def watch_figure(series: Series) -> go.Figure:
    lines = [
        go.Scatter(
            y=values,
            name=label(shortened(text, LONGEST_NAME)),
            mode="lines+markers",
            marker={"size": 4},
            line={"width": 1.5},
            hovertemplate="Call %{x}: %{y:.5g}<extra></extra>",
        )
        for text, values in series.items()
    ]
    key = {"orientation": "h", "y": 1, "yanchor": "bottom"}
    return figure(lines, showlegend=True, legend=key, xaxis={"tickformat": "d"})


@parts.command("go_to_call")
def go_to_call(page: Page, key: int) -> None:
    page.session.seek_call(key)


def _follow_click(click: dict[str, Any] | None) -> None:
    if click:
        run_command(go_to_call, int(click["points"][0]["x"]))


@callback(Input({"chart": "layers"}, "clickData"), prevent_initial_call=True)
def go_to_layer(click: dict[str, Any] | None) -> None:
    _follow_click(click)


@callback(Input({"chart": "watches"}, "clickData"), prevent_initial_call=True)
def go_to_watch(click: dict[str, Any] | None) -> None:
    _follow_click(click)
