"""Draws sections and tables for the report. They fold away, and stop before it is unwieldy."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from onnxstep.present import Section, Table
from onnxstep_app.report.markup import Child, el

MOST_ROWS = 1000
OPEN_ROWS = 10
_VERDICTS = {"good": "match", "warning": "inconclusive", "bad": "mismatch"}

# Where a row's name leads to, given its item.
Link = Callable[[Any], str | None]


def section(described: Section) -> Child:
    if not described.title:
        line = described.lines[0]
        if line.tone in _VERDICTS:
            return el("p.verdict", line.text, classes=_VERDICTS[line.tone])
        return el("h2", line.text)
    listed = el("ul.notes", [el("li", each.text) for each in described.lines[:MOST_ROWS]])
    content = leading(described.table, "More") if described.table else listed
    return described.size > 0 and [el("h2", described.title), content]


def leading(
    rows: Table[Any], rest_title: str, classes: str = "", link: Link | None = None
) -> Child:
    """Return the first few rows, and the rest folded."""
    first, rest = (replace(rows, items=x) for x in (rows.items[:OPEN_ROWS], rows.items[OPEN_ROWS:]))
    return table(first, classes, link), folded(rest_title, len(rest.items), table(rest, classes))


def folded(title: str, count: int, content: Child) -> Child:
    return count > 0 and el("details", el("summary", title, el("span", f"{count:,}")), content)


def table(rows: Table[Any], classes: str = "", link: Link | None = None) -> Child:
    kinds = [column.kind for column in rows.columns]

    def row(item: Any) -> Child:
        cells: list[Child] = [*rows.texts(item)]
        if link and (target := link(item)):
            cells[kinds.index("name")] = el("a", cells[kinds.index("name")], href=target)
        drawn = [el("td", cell, classes=kind) for cell, kind in zip(cells, kinds, strict=True)]
        return el("tr", drawn, classes=rows.tone(item))

    head = rows.has_head and el("tr", [el("th", x.title, classes=x.kind) for x in rows.columns])
    body, more = el("tbody", map(row, rows.items[:MOST_ROWS])), len(rows.items) - MOST_ROWS
    left_out = more > 0 and el("p.muted", f"And {more:,} more, which --json lists.")
    return el("table", el("thead", head), body, classes=classes), left_out
