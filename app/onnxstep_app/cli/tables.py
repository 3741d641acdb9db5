"""Tables and figures for people to read."""

import unicodedata
from collections.abc import Iterable, Sequence

from onnxstep.wording import printable
from onnxstep_app.cli import terminal

# One very long name shouldn't push every other row's figures off the screen.
WIDEST_PADDING = 60


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print aligned columns. `align` has a "<" or ">" for each column, and defaults to "<"."""
    cells = [[printable(_text(cell)) for cell in row] for row in rows]
    if header:
        cells.insert(0, list(header))
    widths = [min(max(map(_width, column)), WIDEST_PADDING) for column in zip(*cells, strict=True)]
    lines = [_line(row, widths, align.ljust(len(widths), "<")) for row in cells]
    if header:
        terminal.say(lines.pop(0), style="dim")
    if lines:
        terminal.say(*lines)


def print_rest(count: int) -> None:
    """Say how many rows of a list were left out, if any were."""
    if count > 0:
        terminal.say(f"  … and {count:,} more, which --json lists", style="dim")


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.4g}"
    return "" if cell is None else f"{cell:,}" if type(cell) is int else str(cell)


def _line(row: Sequence[str], widths: Sequence[int], align: str) -> str:
    padded = []
    for cell, width, side in zip(row, widths, align, strict=True):
        padding = " " * (width - _width(cell))
        padded.append(padding + cell if side == ">" else cell + padding)
    return f"  {'  '.join(padded)}".rstrip()


def _width(text: str) -> int:
    """Return the columns that text takes: two for a Chinese character, none for an accent."""
    return sum(
        0 if unicodedata.combining(each) else 2 if unicodedata.east_asian_width(each) in "WF" else 1
        for each in text
    )
