"""The rows and columns of a CSV or text file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onnxstep.tensors.files.cells import Mark, decimal_mark, is_gap, parse_number
from onnxstep.tensors.files.failures import FormatError
from onnxstep.tensors.files.literals import to_value
from onnxstep.tensors.values import Tensor

LINES_LISTED = 5


class Row(NamedTuple):
    line: int
    cells: list[str]  # none for a blank line
    has_hash: bool = False  # it starts as a comment does


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]  # at least one, and all of one width
    header: Sequence[str] | None
    delimiter: str
    skipped: Mapping[str, Sequence[int]]  # the lines that are not data, by what they are
    margin: str | None = None  # the columns that are not data, in words
    caption: Sequence[str] = ()  # a comment or a title that may be the real header

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    def notes(self, name: str) -> list[str]:
        """Say what was skipped in the file of that name, and how its numbers were read."""
        parts = [_lines_text(kind, lines) for kind, lines in self.skipped.items()]
        parts += filter(None, [self.margin])
        skipped = [f"In '{name}', skipped {' and '.join(parts)}."]
        commas = [f"'{name}' was read with decimal commas."]
        empty = [row.line for row in self.rows if not any(row.cells)]
        missing = [f"In '{name}', took {_lines_text('empty row', empty)} as missing values."]
        return skipped * bool(parts) + missing * bool(empty) + commas * (self.mark == ",")

    def strings(self, columns: Sequence[int]) -> Tensor:
        return np.array([[row.cells[column] for column in columns] for row in self.rows], object)

    def numbers(self, columns: Sequence[int] | None = None, *, gaps: bool = False) -> Tensor:
        """Return some columns, or all, as int64 or float64. With `gaps`, a missing value is NaN."""
        chosen = range(self.width) if columns is None else columns
        if (plain := self._plain_numbers(chosen)) is not None:
            return plain
        result: Tensor = to_value(
            [[self._number(row, column, gaps) for column in chosen] for row in self.rows]
        )
        return result

    @cached_property
    def mark(self) -> Mark:
        """The decimal mark, which is one for the whole file."""
        mark, doubtful = decimal_mark(cell for row in self.rows for cell in row.cells)
        if mark or not doubtful:
            return mark or "."
        # Spreadsheets part cells with semicolons exactly where the comma is the decimal mark.
        usual: Mark = "," if self.delimiter == ";" else "."
        if usual in doubtful:
            return usual
        line = next(row.line for row in self.rows if doubtful in row.cells)
        raise FormatError(
            f"'{doubtful}' on line {line} is ambiguous: it could be {parse_number(doubtful, '.')} "
            f"or {parse_number(doubtful, ',')}. Save it with commas between cells, decimal "
            "points and no thousands separators"
        )

    def _plain_numbers(self, columns: Sequence[int]) -> Tensor | None:
        """Convert in one go if every cell is as programs write them, which is far quicker."""
        cells = [row.cells[column] for row in self.rows for column in columns]
        if "_" in "".join(cells) or self.mark != ".":
            return None
        for parse, dtype in [(int, np.int64), (float, np.float64)]:
            try:
                return np.fromiter(map(parse, cells), dtype).reshape(len(self.rows), -1)
            except ValueError:
                continue
            except OverflowError:
                break
        return None

    def _number(self, row: Row, column: int, gaps: bool) -> int | float:
        cell = row.cells[column]
        number = float("nan") if gaps and is_gap(cell) else parse_number(cell, self.mark)
        if number is not None:
            return number
        label = f"'{self.header[column]}'" if self.header else column + 1
        place = f"line {row.line}, column {label}"
        if not cell:
            raise FormatError(f"{place} is empty. Write a number, or NaN")
        if parse_number(cell, "," if self.mark == "." else ".") is not None:
            raise FormatError(f"{place} has '{cell}', but other numbers use '{self.mark}'")
        raise FormatError(f"{place} has {cell[:40]!r}, which is not a number")


def _lines_text(kind: str, lines: Sequence[int]) -> str:
    plural, more = "s" * (len(lines) > 1), len(lines) - LINES_LISTED
    listed = ", ".join(map(str, lines[:LINES_LISTED])) + f" and {more:,} more" * (more > 0)
    return f"the {kind}{plural} on line{plural} {listed}"
