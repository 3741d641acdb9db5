"""The error along the run as SVG, since Plotly's library would outweigh the rest of the report."""

from onnxstep.present.error_curve import Course, Point
from onnxstep.wording import decibels
from onnxstep_app.markup import Child, Element, el

WIDTH, HEIGHT = 920, 230
LEFT, RIGHT, TOP, BOTTOM = 52, 16, 14, 30


def chart(course: Course) -> Element:
    line = " ".join("{},{}".format(*_place(course, point)) for point in course.total)
    drawing = el(
        "svg",
        [_grid_line(course, *tick) for tick in course.ticks],
        [_step_label(course, step) for step in _steps(course.steps)],
        el("polyline.total", points=line),
        [_dot(course, point, "hidden", "total") for point in course.total],
        [_dot(course, point, "local", "local") for point in course.local],
        [_culprit(course, rank, point) for rank, point in reversed(course.culprits)],
        viewBox=f"0 0 {WIDTH} {HEIGHT}",
        role="img",
        aria_label="Error along the run",
    )
    caption = "SQNR in dB by step, worse towards the top: total (line) and local (dots)."
    return el("figure.chart", drawing, el("figcaption", caption))


def _x(course: Course, step: int) -> float:
    return round(LEFT + (WIDTH - LEFT - RIGHT) * (step - 0.5) / max(course.steps, 1), 1)


def _y(course: Course, height: float) -> float:
    worst, best = course.ticks[0][0], course.ticks[-1][0]
    return round(TOP + (HEIGHT - TOP - BOTTOM) * (height - worst) / (best - worst), 1)


def _place(course: Course, point: Point) -> tuple[float, float]:
    return _x(course, point.step), _y(course, course.height(point.db))


def _grid_line(course: Course, height: float, text: str) -> Child:
    y = _y(course, height)
    line = el("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y, y2=y)
    return line, el("text", text, x=LEFT - 8, y=y + 4, text_anchor="end")


def _steps(count: int) -> range:
    gaps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    gap = next(gap for gap in gaps if count <= 10 * gap)
    return range(gap, count + 1, gap)


def _step_label(course: Course, step: int) -> Element:
    return el("text", f"{step:,}", x=_x(course, step), y=HEIGHT - 6, text_anchor="middle")


def _dot(course: Course, point: Point, classes: str, error: str) -> Element:
    x, y = _place(course, point)
    hint = el("title", f"{point.node}\n{error}: {decibels(point.db)}")
    return el("circle", hint, cx=x, cy=y, r=3, classes=classes)


def _culprit(course: Course, rank: int, point: Point) -> Element:
    x, y = _place(course, point)
    mark = el("circle", cx=x, cy=y, r=9), el("text", rank, x=x, y=y + 4, text_anchor="middle")
    return el("a.culprit", el("title", point.node), mark, href=f"#culprit-{rank}")
