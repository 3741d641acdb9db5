"""A table of `onnxstep.present` as an AG Grid. A long one gets its rows as they are scrolled to.

What a click or a key does is in assets/js/dash/grid.js.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dash_ag_grid as dag
from dash import (
    MATCH,
    Input,
    Output,
    callback,
    ctx,
    html,
)
from dash.exceptions import PreventUpdate

from onnxstep.present import Column, Table, text_of
from onnxstep_app.web.commands import READ_WAIT
from onnxstep_app.web.components import GridState, Live
from onnxstep_app.web.controls import box
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.names import words_of
from onnxstep_app.web.page import current_page

FEW_ROWS = 100  # so few are sent whole
BLOCK_ROWS = 50
TAIL_ROWS = 12  # of a log, sent with its length, so that a few steps need no second request
SHORT_TEXT = 28  # letters; a column of such texts is as wide as they are
LETTER_PIXELS, PADDING_PIXELS, SCROLLBAR_PIXELS = 7, 13, 12
NAME_PIXELS, SPARE_PIXELS = 136, 40  # the least for long names, and what a chart leaves them more

Row = dict[str, Any]

_OPTIONS = {
    "rowHeight": 24,
    "headerHeight": 26,
    "animateRows": False,
    "ensureDomOrder": True,
    "suppressMovableColumns": True,
    "suppressColumnVirtualisation": True,
    "suppressScrollOnNewData": True,
    "suppressMultiSort": True,
    "tabToNextCell": {"function": "false"},
    "tabToNextHeader": {"function": "false"},
}
_INFINITE = {
    "cacheBlockSize": BLOCK_ROWS,
    "maxBlocksInCache": 4,
    "maxConcurrentDatasourceRequests": 1,  # dash-ag-grid remembers only the latest request
    "rowBuffer": 2,
}
_EVENTS = {event: [f"{event}(params)"] for event in ("cellClicked", "cellKeyDown", "modelUpdated")}


@dataclass(eq=False)
class Rows:
    """A table's rows, in any order that is asked for."""

    table: Table[Any]
    about: object
    key: Callable[[Any], object]
    version: str = field(default_factory=lambda: secrets.token_hex(4))
    _sorted: tuple[object, Sequence[Any]] = (None, ())

    @property
    def columns(self) -> list[Column[Any]]:
        return [each for each in self.table.columns if not each.is_extra]

    def between(self, first: int, end: int, sort: Sequence[dict[str, str]] = ()) -> list[Row]:
        table, items = self.table, self._in_order(sort)[first:end]
        rows: list[Row] = [
            {"node": table.node(x), "tone": table.tone(x), "key": self.key(x)} for x in items
        ]
        for place, column in enumerate(self.columns):
            cells = [column.cell(each) for each in items]
            texts = [text_of(cell) for cell in cells]
            if column.kind == "text":
                texts = [in_page_words(text) for text in texts]
            split = words_of(texts) if column.kind == "name" else [None] * len(texts)
            for row, cell, text, words in zip(rows, cells, texts, split, strict=True):
                row[f"c{place}"] = {"text": text, "order": _order(cell), "words": words}
        return rows

    def _in_order(self, sort: Sequence[dict[str, str]]) -> Sequence[Any]:
        if not sort:
            return self.table.items
        if self._sorted[0] != sort:
            column = self.columns[int(sort[0]["colId"].removeprefix("c"))]
            pairs = [(_order(column.cell(each)), each) for each in self.table.items]
            known = [pair for pair in pairs if pair[0] is not None]
            known.sort(key=lambda pair: pair[0], reverse=sort[0]["sort"] == "desc")
            self._sorted = sort, [x for _, x in known] + [x for at, x in pairs if at is None]
        return self._sorted[1]


def grid(
    name: str,
    table: Table[Any],
    about: object,
    *,
    current: object = None,
    key: Callable[[Any], object] = lambda item: None,
    opens: str | None = None,
) -> html.Div:
    """Return a table with the id `{"grid": name}`. A click on a row selects its node.

    Args:
        about: What the table is made from. Its rows are fetched again only when that changes.
        current: The node, or the key, whose row is marked while no other is selected.
        key: Names a row's item, for `current` and `opens`.
        opens: The `parts.command` that gets a row's `key` at Enter, at a double click, or at one
            click if the row has no node.
    """
    rows = _served(name, Rows(table, about, key))
    size = len(rows.table.items)
    first = rows.between(0, FEW_ROWS if size <= FEW_ROWS else BLOCK_ROWS)
    definitions = [_definition(i, column, first) for i, column in enumerate(rows.columns)]
    state = GridState(name, rows.version, size, current, opens)
    return _framed(name, definitions, first if size <= FEW_ROWS else None, state)


def log(name: str, columns: Sequence[Column[Any]], state: Live) -> html.Div:
    """Return a table that stays scrolled to its end as it grows, and doesn't sort.

    It is the same at every step, so Dash never redraws it. The pane `state` shows its `log_state`.
    """
    definitions = [_definition(i, each, []) | {"sortable": False} for i, each in enumerate(columns)]
    return _framed(name, definitions, None, state)


def log_state(name: str, table: Table[int], about: object, opens: str) -> GridState:
    """While `about` stays the same, only the table's length may change."""
    rows, size = _served(name, Rows(table, about, int)), len(table.items)
    rows.table = table
    tail = rows.between(max(size - TAIL_ROWS, 0), size)
    return GridState(name, rows.version, size, tail[-1]["node"], opens, tail)


def _served(name: str, rows: Rows) -> Rows:
    served: dict[str, Rows] = current_page().workspace.grids
    if name not in served or served[name].about != rows.about:
        served[name] = rows
    return served[name]


def _framed(
    name: str, definitions: list[dict[str, Any]], whole: list[Row] | None, state: GridState | Live
) -> html.Div:
    model: dict[str, Any] = {"rowModelType": "infinite"} if whole is None else {"rowData": whole}
    component = dag.AgGrid(
        id={"grid": name},
        columnDefs=definitions,
        defaultColDef={"resizable": False, "cellDataType": False},
        dashGridOptions=_OPTIONS | _INFINITE if whole is None else _OPTIONS,
        rowClassRules={"is-selected": "isSelected(params)"}
        | {tone: f"params.data && params.data.tone === '{tone}'" for tone in ("bad", "muted")},
        eventListeners=_EVENTS,
        style={"height": "100%"},
        **model,
    )
    # A grid can't change its row model, so another id here makes a new one.
    frame = box(f"{name}-{'infinite' if whole is None else 'whole'}-grid", [component, state])
    widths = [each.get("initialWidth", each["minWidth"]) for each in definitions]
    least = sum(widths) + SPARE_PIXELS * (NAME_PIXELS in widths)
    return html.Div(frame, className="table", style={"--least": f"{least + SCROLLBAR_PIXELS}px"})


@callback(
    Output({"grid": MATCH}, "getRowsResponse"),
    Input({"grid": MATCH}, "getRowsRequest"),
    prevent_initial_call=True,
)
def serve_rows(asked: dict[str, Any] | None) -> dict[str, Any]:
    workspace = current_page().workspace
    with workspace.worker.reading(READ_WAIT) as readable:
        rows: Rows | None = workspace.grids.get(ctx.triggered_id["grid"])
        if not (asked and readable and rows):
            raise PreventUpdate  # the grid asks again
        found = rows.between(asked["startRow"], asked["endRow"], asked["sortModel"])
        return {"rowData": found, "rowCount": len(rows.table.items)}


def _order(cell: str | tuple[str, float | None]) -> Any:
    """Return what a cell sorts by. JSON has no infinity, and what is missing comes last."""
    if isinstance(cell, str):
        return cell
    number = cell[1]
    return None if number is None or number != number else min(max(number, -1e308), 1e308)


def _title_pixels(title: str) -> int:
    return sum(5 if x in "fijlrtI /" else 11 if x in "mwMW" else 7 + 2 * x.isupper() for x in title)


def _definition(place: int, column: Column[Any], rows: list[Row]) -> dict[str, Any]:
    """Names and sentences share the room that figures, shapes and short texts leave."""
    name = f"c{place}"
    longest = max((len(row[name]["text"]) for row in rows), default=0)
    whole = PADDING_PIXELS + LETTER_PIXELS * longest
    least = PADDING_PIXELS + _title_pixels(column.title)
    definition = {
        "field": name,
        "headerName": column.title,
        "headerTooltip": column.hint or None,
        "headerClass": f"of-{column.kind}",
        "cellClass": f"of-{column.kind}",
        "cellRenderer": "Cell",
        "comparator": {"function": "compareCells"},
        "sortingOrder": ["desc", "asc"] if column.kind == "number" else ["asc", "desc"],
        "minWidth": least,
    }
    if column.kind == "name" or (column.kind == "text" and longest > SHORT_TEXT):
        width = min(whole, NAME_PIXELS) if 0 < len(rows) < BLOCK_ROWS else NAME_PIXELS
        return definition | {"flex": min(longest + 12, 48), "minWidth": max(least, width)}
    return definition | {"initialWidth": max(least, whole)}
