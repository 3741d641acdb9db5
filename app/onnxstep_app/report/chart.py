"""The error along the run as SVG, since Plotly's library would outweigh the rest of the report."""

from onnxstep.present import ErrorCurve, Point
from onnxstep.wording import decibels
from onnxstep_app.report.markup import Child, Element, el

WIDTH, HEIGHT = 920, 230
LEFT, RIGHT, TOP, BOTTOM = 52, 16, 14, 30


def chart(curve: ErrorCurve) -> Element:
    line = " ".join("{},{}".format(*_place(curve, point)) for point in curve.total)
    drawing = el(
        "svg",
        [_grid_line(curve, *tick) for tick in curve.ticks],
        [_step_label(curve, step) for step in _steps(curve.steps)],
        el("polyline.total", points=line),
        [_dot(curve, point, "hidden", "total") for point in curve.total],
        [_dot(curve, point, "local", "local") for point in curve.local],
        [_culprit(curve, rank, point) for rank, point in reversed(curve.culprits)],
        viewBox=f"0 0 {WIDTH} {HEIGHT}",
        role="img",
        aria_label="Error along the run",
    )
    caption = "SQNR in dB by step, worse towards the top: total (line) and local (dots)."
    return el("figure.chart", drawing, el("figcaption", caption))


def _x(curve: ErrorCurve, step: int) -> float:
    return round(LEFT + (WIDTH - LEFT - RIGHT) * (step - 0.5) / max(curve.steps, 1), 1)


def _y(curve: ErrorCurve, height: float) -> float:
    worst, best = curve.ticks[0][0], curve.ticks[-1][0]
    return round(TOP + (HEIGHT - TOP - BOTTOM) * (height - worst) / (best - worst), 1)


def _place(curve: ErrorCurve, point: Point) -> tuple[float, float]:
    return _x(curve, point.step), _y(curve, curve.height(point.db))


def _grid_line(curve: ErrorCurve, height: float, text: str) -> Child:
    y = _y(curve, height)
    line = el("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y, y2=y)
    return line, el("text", text, x=LEFT - 8, y=y + 4, text_anchor="end")


def _steps(count: int) -> range:
    gaps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    gap = next(gap for gap in gaps if count <= 10 * gap)
    return range(gap, count + 1, gap)


def _step_label(curve: ErrorCurve, step: int) -> Element:
    return el("text", f"{step:,}", x=_x(curve, step), y=HEIGHT - 6, text_anchor="middle")


def _dot(curve: ErrorCurve, point: Point, classes: str, error: str) -> Element:
    x, y = _place(curve, point)
    hint = el("title", f"{point.node}\n{error}: {decibels(point.db)}")
    return el("circle", hint, cx=x, cy=y, r=3, classes=classes)


def _culprit(curve: ErrorCurve, rank: int, point: Point) -> Element:
    x, y = _place(curve, point)
    mark = el("circle", cx=x, cy=y, r=9), el("text", rank, x=x, y=y + 4, text_anchor="middle")
    return el("a.culprit", el("title", point.node), mark, href=f"#culprit-{rank}")
