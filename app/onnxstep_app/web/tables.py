"""Tables for assets/js/shell/table.js, which draws only the rows in view."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from onnxstep_app.web.elements import Element, widget

# A text, or a text and what it sorts by. None sorts last.
Cell: TypeAlias = str | tuple[str, float | None]
Row: TypeAlias = dict[str, Any]


class Column(NamedTuple):
    title: str
    width: str  # as in CSS's grid-template-columns
    # A name loses its start when it is too long, since the end tells names apart.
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
