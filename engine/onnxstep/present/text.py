"""Draws sections as text, for a terminal or a prompt."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from onnxstep.present.blocks import Section, Table
from onnxstep.wording import printable

INDENT = "  "
NARROWEST = 28  # that a column of names is folded to
STYLES = {"title": "bold", "good": "green", "warning": "yellow", "bad": "red", "muted": "dim"}
_UNLIMITED = 1 << 30


def as_text(
    sections: Iterable[Section], width: int | None = None, colour: bool = False, rest: str = ""
) -> str:
    """Within a `width`, long names are folded, never cut. `rest` says where the other rows are."""
    out = io.StringIO()
    system: Any = "standard" if colour else None
    console = Console(file=out, width=_UNLIMITED, color_system=system, legacy_windows=False)
    for index, section in enumerate(each for each in sections if each.size):
        console.line(bool(index))
        for part in _parts(section, width, rest):
            console.print(part, crop=False)
    return "\n".join(line.rstrip() for line in out.getvalue().split("\n")[:-1])


def _parts(section: Section, width: int | None, rest: str) -> Iterator[Text | rich.table.Table]:
    indent = INDENT * bool(section.title)
    if section.title:
        yield _text(section.title, "title")
    for line in section.lines[: section.most]:
        yield _text(indent + line.text, line.tone)
        yield from (_text(indent + INDENT + each, "muted") for each in line.details)
    if section.table:
        yield _table(section.table, section.most, width)
    if section.left_out:
        yield _text(f"{INDENT}… and {section.left_out:,} more{rest}", "muted")


def _table(table: Table[Any], most: int | None, width: int | None) -> rich.table.Table:
    rows = [list(map(printable, table.texts(item))) for item in table.items[:most]]
    head = [column.title for column in table.columns]
    widths = [max(map(cell_len, each)) for each in zip(head, *rows, strict=True)]
    fitted = _fitted(widths, width)
    drawn = rich.table.Table(
        box=None, padding=(0, 0, 0, len(INDENT)), show_header=table.has_head, header_style="dim"
    )
    for column, size in zip(table.columns, fitted, strict=True):
        side: Any = "right" if column.kind == "number" else "left"
        drawn.add_column(_text(column.title), justify=side, width=size or 1, overflow="fold")
    if fitted == widths:  # nothing folds, and one tall cell is far quicker to lay out than many
        rows = [["\n".join(cells) for cells in zip(*rows, strict=True)]]
    for row in rows:
        drawn.add_row(*map(Text, row))
    return drawn


def _fitted(widths: list[int], room: int | None) -> list[int]:
    """Narrow the widest columns alike. rich would narrow figures too, and then cut them."""
    widest = min(max(widths), room or _UNLIMITED)
    while room and widest > NARROWEST and sum(min(w, widest) + len(INDENT) for w in widths) > room:
        widest -= 1
    return [min(each, max(widest, NARROWEST)) for each in widths]


def _text(text: str, tone: str = "") -> Text:
    """Unlike a string, a Text is never read as markup."""
    return Text(printable(text), STYLES.get(tone, ""))
