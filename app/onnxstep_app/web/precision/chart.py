"""The Plotly chart of each tensor's range along the run, against the type's own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import plotly.graph_objects as go
from dash import html

from onnxstep.execution import TYPES
from onnxstep.present.study import TYPE_NAMES
from onnxstep.repairs import Explanation, Range
from onnxstep.wording import magnitude, shortened
from onnxstep_app.web.charts import chart, figure, label
from onnxstep_app.web.page import Page
from onnxstep_app.web.precision.studying import Studied

MOST_POINTS = 2000
MARGIN = 0.2  # of the type's range, shown beyond each end; what lies further is drawn at the edge
LONGEST_NAME = 44

Point = tuple[int, Range]


def range_chart(page: Page, result: Studied) -> html.Figure:
    shown = page.workspace.cached("precision chart", result, lambda: _figure(result.found))
    caption = f"Magnitudes by step, in {TYPE_NAMES[result.found.policy.name]}"
    return chart("ranges", shown, html.Span(caption, className="clipped"))


def _figure(found: Explanation) -> go.Figure:
    info = ml_dtypes.finfo(TYPES[found.policy.name])
    limit, normal, least = (
        math.log10(each) for each in (info.max, info.smallest_normal, info.smallest_subnormal)
    )
    margin = MARGIN * (limit - least)
    low, high = least - margin, limit + margin
    points = _thinned([(i, each) for i, each in enumerate(found.ranges, 1) if each.largest])

    def trace(chosen: Sequence[Point], end: str, **style: Any) -> go.Scatter:
        heights = [math.log10(getattr(each, end) or 1e-300) for _, each in chosen]
        hover = {"hovertext": [_hover(each) for _, each in chosen], "hoverinfo": "text"}
        return go.Scatter(
            x=[place for place, _ in chosen],
            y=[round(min(max(height, low), high), 2) for height in heights],
            customdata=[each.node or "" for _, each in chosen],
            **({"mode": "lines"} | hover | style),
        )

    def dots(chosen: Sequence[Point], colour: str) -> go.Scatter:
        marker = {"color": f"var(--{colour})", "size": 6}
        return trace(chosen, "largest", mode="markers", marker=marker, cliponaxis=False)

    band = {"fill": "tonexty", "fillcolor": "rgba(96, 136, 240, 0.22)"}
    traces = [
        trace(points, "smallest", line={"width": 0}, hoverinfo="skip", hovertext=None),
        trace(points, "largest", line={"color": "var(--accent)", "width": 1.2}, **band),
        dots([point for point in points if point[1].is_near_miss], "current"),
        dots([point for point in points if point[1].overflowing], "bad"),
    ]
    ticks = {limit: magnitude(float(info.max)), 0: "1", normal: magnitude(10**normal)}
    zones = {
        "overflow": (limit, high, "bad-soft"),
        "subnormal": (least, normal, "warn-soft"),
        "zero": (low, least, "hover"),
    }
    return figure(
        traces,
        xaxis={"showgrid": False, "zeroline": False, "showticklabels": False},
        yaxis={
            "range": [low, high],
            "tickvals": list(ticks),
            "ticktext": [f"{text} " for text in ticks.values()],
            "zeroline": False,
            "fixedrange": True,
        },
        shapes=[_zone(*zone) for zone in zones.values()],
        annotations=[_zone_name(name, (zone[0] + zone[1]) / 2) for name, zone in zones.items()],
        hovermode="closest",
        margin={"l": 8, "r": 62, "t": 4, "b": 4},
    )


def _thinned(points: list[Point]) -> list[Point]:
    """Of each stretch of a long run, keep the tensor that comes nearest the limit."""
    stride = math.ceil(len(points) / MOST_POINTS) or 1
    stretches = (points[start : start + stride] for start in range(0, len(points), stride))
    return [max(stretch, key=lambda point: point[1].largest) for stretch in stretches]


def _hover(each: Range) -> str:
    name = label(shortened(each.node or each.tensor, LONGEST_NAME))
    span = f"{magnitude(each.smallest)} to {magnitude(each.largest)}"
    return f"{name}<br>{span}, mean {magnitude(each.mean)}"


def _zone(low: float, high: float, colour: str) -> dict[str, Any]:
    box = {"xref": "paper", "x0": 0, "x1": 1, "y0": low, "y1": high}
    look = {"fillcolor": f"var(--{colour})", "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", **box, **look}


def _zone_name(text: str, height: float) -> dict[str, Any]:
    place = {"xref": "paper", "x": 1, "xanchor": "left", "y": height}
    return {"text": text, "showarrow": False, "font": {"size": 10}, **place}
