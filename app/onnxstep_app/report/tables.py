"""The report's tables, which fold away and stop before they make it unwieldy."""

from collections.abc import Sequence

from onnxstep_app.web.elements import Child, el

MOST_ROWS = 1000
OPEN_ROWS = 10

Rows = Sequence[Sequence[Child]]


def leading(titles: Sequence[str], rows: Rows, rest_title: str, classes: str) -> Child:
    """Return the first few rows, and the rest folded."""
    first, rest = rows[:OPEN_ROWS], rows[OPEN_ROWS:]
    return table(titles, first, classes), folded(
        rest_title, len(rest), table(titles, rest, classes)
    )


def folded(title: str, count: int, content: Child) -> Child:
    return count > 0 and el("details", el("summary", title, el("span", f"{count:,}")), content)


def table(titles: Sequence[str], rows: Rows, classes: str = "") -> Child:
    head = el("thead", el("tr", [el("th", title) for title in titles]))
    body = el("tbody", [el("tr", [el("td", cell) for cell in row]) for row in rows[:MOST_ROWS]])
    more = len(rows) - MOST_ROWS
    left_out = more > 0 and el("p.muted", f"And {more:,} more, which --json lists.")
    return el("table", head, body, classes=classes), left_out
