"""Tables for assets/js/shell/table.js, which draws only the rows in view."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from onnxstep.present import Cell, Column as DescribedColumn, Table, text_of
from onnxstep_app.web.elements import Element, el, widget

MOST_ROWS = 10_000
SHORT_TEXT = 12  # characters

Row: TypeAlias = dict[str, Any]


class Column(NamedTuple):
    title: str
    width: str  # as in CSS's grid-template-columns
    kind: Literal["text", "name", "number", "mono"] = "text"
    hint: str = ""


def row(
    *cells: Cell,
    node: str | None = None,
    classes: str = "",
    action: tuple[str, dict[str, Any]] | None = None,
) -> Row:
    """A click selects `node`. A double click sends `action`; with no node, one does."""
    return {"cells": cells, "node": node, "classes": classes, "action": action}


def table(
    columns: Sequence[Column],
    rows: Sequence[Row],
    *,
    current: str | None = None,
    source: str | None = None,
    count: int | None = None,
) -> Element:
    """Return a table that sorts by any column.

    A log too long to send gives its last `rows`, its `count`, and the query `source` that takes
    `first` and `end`. It stays scrolled to the end as it grows, and doesn't sort.
    """
    heads = [
        {"title": c.title, "width": c.width, "classes": c.kind, "hint": c.hint} for c in columns
    ]
    count = len(rows) if count is None else count
    first = count - len(rows)
    return widget(
        "table", columns=heads, rows=rows, count=count, first=first, source=source, current=current
    )


def drawn(
    described: Table[Any],
    current: str | None = None,
    more: Callable[[Any], Row] = lambda item: {},
) -> Element:
    """Draw a table of `onnxstep.present`. `more` adds to an item's row, such as an action."""
    shown, columns = described.items[:MOST_ROWS], [x for x in described.columns if not x.is_extra]
    rows = [
        row(
            *(x.cell(each) for x in columns),
            node=described.node(each),
            classes=described.tone(each),
        )
        | more(each)
        for each in shown
    ]
    heads = [
        Column(x.title, _width(x, [text_of(each["cells"][i]) for each in rows]), x.kind, x.hint)
        for i, x in enumerate(columns)
    ]
    rest = len(described.items) - len(shown)
    listed = table(heads, rows, current=current)
    return el(".cut-short", listed, el("p.muted", f"And {rest:,} more.")) if rest else listed


def _width(column: DescribedColumn[Any], texts: list[str]) -> str:
    longest = max(map(len, texts), default=0)
    if column.kind == "number" or (column.kind == "text" and longest <= SHORT_TEXT):
        return f"{14 + max(7 * longest, round(7.6 * len(column.title)))}px"
    share = longest + SHORT_TEXT * (column.kind == "name")
    return f"minmax(0, {min(share, 4 * SHORT_TEXT)}fr)"
