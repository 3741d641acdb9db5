"""The Plotly chart of the error along the run. A click on a point goes to its node."""

from collections.abc import Sequence
from typing import Any

from onnxstep.present import ErrorCurve, Point, thinned
from onnxstep.wording import decibels, shortened
from onnxstep_app.web.elements import Element, el
from onnxstep_app.web.figures import label, plot

LONGEST_NAME = 44
OUTLINE_POINTS = 64


def error_chart(curve: ErrorCurve, selected_step: int | None) -> Element:
    is_sparse = len(curve.total) <= OUTLINE_POINTS
    line = {"color": "var(--accent)", "width": 1.5}
    traces = [
        # A long run's line is mostly zigzag, so it is faint, under the outline of its worst points.
        _trace(curve, [] if is_sparse else curve.total, "total")
        | {"mode": "lines", "line": {**line, "width": 1}, "opacity": 0.22},
        _trace(curve, thinned(curve.total, OUTLINE_POINTS), "total")
        | {"mode": "lines+markers" if is_sparse else "lines", "line": line, "marker": {"size": 4}},
        _trace(curve, curve.local, "local")
        | {"mode": "markers", "marker": {"color": "var(--current)", "size": 4.5}},
        # One trace each, the worst last, so that its mark covers the others' numbers.
        *(_culprit(curve, rank, point) for rank, point in reversed(curve.culprits)),
    ]
    places, texts = zip(*curve.ticks, strict=True)
    room = (places[-1] - places[0]) * 0.06
    chart = plot(
        traces,
        xaxis={"range": [0, curve.steps * 1.02 + 0.5], "showgrid": False, "zeroline": False},
        yaxis={
            "range": [places[-1] + room, places[0] - room],
            "tickvals": places,
            "ticktext": [f"{text} " for text in texts],
            "zeroline": False,
            "fixedrange": True,
        },
        shapes=[] if selected_step is None else [_cursor(selected_step)],
        hovermode="closest",
        uirevision=id(curve),  # a zoom outlasts a step, but not the comparison
        margin={"l": 8, "r": 8, "t": 4, "b": 4},
    )
    key = [el("i.total"), "total", el("i.local"), "local"]
    title = el("span.clipped", "SQNR in dB, by step", title="Less is worse, and is drawn higher")
    return el("figure.chart", el("figcaption", title, key), chart)


def _trace(curve: ErrorCurve, points: Sequence[Point], error: str) -> dict[str, Any]:
    return {
        "x": [point.step for point in points],
        "y": [round(curve.height(point.db), 2) for point in points],
        "customdata": [point.node for point in points],
        "hovertext": [
            f"{label(shortened(point.node, LONGEST_NAME))}<br>{error}: {decibels(point.db)}"
            for point in points
        ],
        "hoverinfo": "text",
        "cliponaxis": False,
    }


def _culprit(curve: ErrorCurve, rank: int, point: Point) -> dict[str, Any]:
    colour = "var(--bad)" if rank == 1 else "var(--warn)"
    return _trace(curve, [point], "total") | {
        "mode": "markers+text",
        "text": [str(rank)],
        "textfont": {"color": "var(--surface)", "size": 10, "weight": 700},
        "marker": {"color": colour, "size": 15, "line": {"color": "var(--surface)", "width": 1}},
    }


def _cursor(step: int) -> dict[str, Any]:
    line = {"color": "var(--border-strong)", "width": 1.5}
    span = {"x0": step, "x1": step, "y0": 0, "y1": 1, "yref": "paper"}
    return {"type": "line", "line": line, "layer": "below", **span}
