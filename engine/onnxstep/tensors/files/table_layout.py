"""Finds the table in a text file: its delimiter, its titles, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence

from onnxstep.tensors.files.cells import is_gap, is_number, parse_number
from onnxstep.tensors.files.failures import FormatError
from onnxstep.tensors.files.tables import Row, Table

DELIMITERS = ("\t", ";", ",", "|", " ")  # on a tie, the earlier one wins
_SAMPLE_ROWS = 30
_SAMPLE_CELLS = 200
_DECLARED_DELIMITER = re.compile(r'\A"?sep=([^\n"])"?[^\n]*', re.IGNORECASE)  # Excel's first line
_COMMENT = re.compile(r"^#(?![A-Z/]+[!?0A])[^\n]*", re.MULTILINE)  # but not #N/A or #DIV/0!
_INDEX_LABELS = ("", "Unnamed: 0")


def parse_table(text: str, *, one_column: bool = False) -> Table:
    """`one_column` says that one is expected, so that a line such as 1,5 is a single number."""
    declared = _DECLARED_DELIMITER.match(text)
    text = _DECLARED_DELIMITER.sub("", text)
    if _has_numbers(bare := _COMMENT.sub("", text)):
        text = bare
    delimiter = declared[1] if declared else _find_delimiter(text)
    if one_column and delimiter == "," and not declared and _is_one_column(text):
        delimiter = ";"
    rows = _split(text, delimiter)
    if not rows:
        raise FormatError("it holds no values")
    start = _first_data_row(rows)
    above, body = rows[:start], rows[start:]
    width = _usual_width(body)
    header = above.pop() if above and width <= _extent(above[-1]) <= len(body[0].cells) else None
    skipped = [f"the title on line {row.line}" for row in above[:3]]
    if header:
        width = max(width, _extent(header))
        skipped.append(f"the header on line {header.line}")
    body = [_at_width(row, width) for row in body]
    labels = _at_width(header, width).cells if header else None
    return _without_margin(Table(body, labels, delimiter, skipped))


def _has_numbers(text: str) -> bool:
    return re.search(r"(?m)(^|[,;\t| ])[-+\"]?\d", text) is not None


def _is_one_column(text: str) -> bool:
    lines = [line.strip() for line in text.strip().split("\n")]
    with_commas = [line for line in lines if "," in line]
    are_numbers = all(parse_number(line, ",") is not None for line in with_commas)
    return len(lines) > 1 and bool(with_commas) and are_numbers and "." not in text


def _find_delimiter(text: str) -> str:
    sample = "\n".join([line for line in text.split("\n") if line.strip()][-_SAMPLE_ROWS:])
    return max(DELIMITERS, key=lambda delimiter: _score(sample, delimiter))


def _score(sample: str, delimiter: str) -> tuple[float, ...]:
    """Rank a delimiter by the numbers that it gives, then by how even the rows are."""
    try:
        rows = _split(sample, delimiter)
    except FormatError:
        return (-1,)
    cells = [[cell for cell in row.cells if cell][:_SAMPLE_CELLS] for row in rows]
    shares = [sum(map(is_number, row)) / len(row) for row in cells]
    if delimiter == " " and 1 not in shares:
        return (-1,)  # sentences
    half = len(rows) // 2  # below any titles
    widths = {len(row.cells) for row in rows[half:]}
    is_split = len(widths) == 1 and widths != {1}
    return shares.count(1), round(sum(shares[half:]), 6), is_split, delimiter == ","


def _split(text: str, delimiter: str) -> list[Row]:
    if delimiter == " ":
        rows = [
            Row(number, re.split("[ \t]+", line.strip()))
            for number, line in enumerate(text.split("\n"), 1)
        ]
    else:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            raise FormatError(f"line {reader.line_num} has an unclosed quote") from None
    return [row for row in rows if any(row.cells)]


def _extent(row: Row) -> int:
    """Return a row's width without the empty cells at its end."""
    return next(size for size in range(len(row.cells), 0, -1) if row.cells[size - 1])


def _usual_width(rows: Sequence[Row]) -> int:
    # Rows that end in empty cells are as wide as the rest, so the delimiters are what counts.
    [(count, _)] = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    return max(_extent(row) for row in rows if len(row.cells) == count)


def _first_data_row(rows: Sequence[Row]) -> int:
    sample = rows[len(rows) // 2 :][-_SAMPLE_ROWS:]
    width = _usual_width(sample)
    numeric = [
        column
        for column in range(min(width, _SAMPLE_CELLS))
        if any(is_number(row.cells[column]) for row in sample if column < len(row.cells))
    ]
    for index, row in enumerate(rows):
        if numeric and _is_data(row, numeric, width, index > 0):
            return index + _numbers_its_columns(row, rows[index + 1 :])
    return 0


def _is_data(row: Row, numeric: Sequence[int], width: int, follows_text: bool) -> bool:
    """A damaged row of data must be reported, not skipped as a title or a header."""
    words = [word for cell in row.cells for word in re.split(r"[\s,;|]+", cell) if word]
    cells = [row.cells[column] for column in numeric if column < len(row.cells)]
    if all(map(is_number, words)):
        return True
    if follows_text and _extent(row) == width and all(map(is_gap, cells)):
        return True
    count = sum(map(is_number, cells))
    has_label = 0 in numeric and not is_number(next(cell for cell in row.cells if cell))
    return count > 0 and not (has_label and (_extent(row) != width or 2 * count < len(numeric)))


def _numbers_its_columns(row: Row, below: Sequence[Row]) -> bool:
    """Tell whether a row is the header 0,1,2... that pandas writes for unnamed columns."""
    labels = row.cells if row.cells[0] else row.cells[1:]
    if not below or labels != [str(column) for column in range(len(labels))]:
        return False
    if not row.cells[0]:
        return bool(below[0].cells[0])
    return all(not cell.lstrip("-").isdigit() for each in below for cell in each.cells)


def _at_width(row: Row, width: int) -> Row:
    if len(row.cells) < width or _extent(row) > width:
        found = min(len(row.cells), width) if len(row.cells) < width else _extent(row)
        raise FormatError(
            f"line {row.line} has {found} value{'s' * (found != 1)}, where the table has {width}"
        )
    return row if len(row.cells) == width else Row(row.line, row.cells[:width])


def _without_margin(table: Table) -> Table:
    """Drop empty columns at the left, and the row numbers that pandas and R add."""
    rows, header, skipped = table.rows, table.header, list(table.skipped)
    everything = [*(row.cells for row in rows), *([header] if header else [])]
    start = next(c for c in range(table.width) if any(cells[c] for cells in everything))
    if header and header[start] in _INDEX_LABELS and start + 1 < table.width:
        start += 1
        skipped.append("the column of row labels")
    if not start:
        return table
    rows = [Row(row.line, row.cells[start:]) for row in rows]
    return Table(rows, header[start:] if header else None, table.delimiter, skipped)
