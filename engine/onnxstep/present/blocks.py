"""What a result is described with: sections of lines and tables. All text in them is only text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from onnxstep.wording import MISSING, decibels

SCALE = "SQNR in dB: lower is worse"

T = TypeVar("T")
Tone = Literal["", "title", "good", "warning", "bad", "muted"]
Cell = str | tuple[str, float | None]  # a text, or a text and what it sorts by


class Column(NamedTuple, Generic[T]):
    title: str
    cell: Callable[[T], Cell]
    # A name loses its start when it is too long, since the end tells names apart.
    kind: Literal["text", "name", "number", "shape"] = "text"
    hint: str = ""
    is_extra: bool = False  # left out of a narrow pane


@dataclass(frozen=True)
class Table(Generic[T]):
    """A row for each item. Cells are written only for the rows that are drawn."""

    items: Sequence[T]
    columns: Sequence[Column[T]]
    node: Callable[[T], str | None] = lambda item: None  # the address that a row is about
    tone: Callable[[T], Tone] = lambda item: ""

    def texts(self, item: T) -> list[str]:
        return [text_of(column.cell(item)) for column in self.columns]

    @property
    def has_head(self) -> bool:
        return any(column.title for column in self.columns)


class Line(NamedTuple):
    text: str
    tone: Tone = ""
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """One with neither lines nor rows is left out."""

    title: str = ""
    lines: Sequence[Line] = ()
    table: Table[Any] | None = None
    most: int | None = None  # of its lines and of its rows, where there is no scrolling

    @property
    def size(self) -> int:
        return len(self.table.items) if self.table else len(self.lines)

    @property
    def left_out(self) -> int:
        return max(self.size - self.most, 0) if self.most else 0


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell[0]


def lines(*texts: str) -> list[Line]:
    return [Line(text) for text in texts if text]


def figures(
    title: str,
    value: Callable[[T], Any],
    write: Callable[[Any], str] = "{:,}".format,
    hint: str = "",
    *,
    missing: str = "",
    is_extra: bool = False,
) -> Column[T]:
    """Return a column of numbers, which sorts by their values."""

    def cell(item: T) -> Cell:
        number = value(item)
        return missing if number is None else write(number), number

    return Column(title, cell, "number", hint, is_extra)


def sqnr(title: str, value: Callable[[T], Any], hint: str, is_extra: bool = False) -> Column[T]:
    hint = f"{hint}. {SCALE}"
    return figures(
        title, value, lambda db: decibels(db, ""), hint, missing=MISSING, is_extra=is_extra
    )


def plain_table(rows: Sequence[Sequence[str]], *kinds: Any) -> Table[Sequence[str]]:
    """Return a table with no head, of texts that are written already."""
    return Table(rows, [Column("", itemgetter(i), kind) for i, kind in enumerate(kinds)])
