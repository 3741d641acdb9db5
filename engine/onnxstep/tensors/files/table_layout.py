"""Finds the table in a text file: its delimiter, its titles, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from onnxstep.tensors.files.cells import is_gap, is_number, parse_number
from onnxstep.tensors.files.failures import FormatError
from onnxstep.tensors.files.tables import Row, Table

DELIMITERS = ("\t", ";", ",", "|", " ")  # on a tie, the earlier one wins
_SAMPLE_ROWS = 30
_SAMPLE_CELLS = 200
_DECLARED_DELIMITER = re.compile(r'\A"?sep=([^\n"])"?[^\n]*', re.IGNORECASE)  # Excel's first line
_COMMENT = re.compile(r"^#(?![A-Z/]+[!?0A])[^\n]*", re.MULTILINE)  # but not #N/A or #DIV/0!
_INDEX_LABELS = ("", "Unnamed: 0")


def parse_table(
    text: str, *, one_column: bool = False, gaps: bool = False, strings: bool = False
) -> Table:
    """The keywords say what the table is for, where its text can be read in two ways.

    Args:
        one_column: One is expected, so that a line such as 1,5 is a single number.
        gaps: Values may be missing, so that empty rows at the ends are data, and not a margin.
        strings: A column may be text, so that #12 can be a value even below 11.
    """
    declared = _DECLARED_DELIMITER.match(text)
    text = _DECLARED_DELIMITER.sub("", text)
    delimiter = declared[1] if declared else _find_delimiter(text, one_column)
    lines = _split(text, delimiter)
    filled = [row for row in lines if any(row.cells)]
    comments = _comments(filled, strings)
    if not (rows := [row for row in filled if row.line not in comments]):
        raise FormatError("it holds no values")
    start = _first_data_row(rows)
    titles, body = rows[:start], rows[start:]
    width = _usual_width(body)
    has_header = bool(titles) and width <= _extent(titles[-1]) <= len(body[0].cells)
    header = titles.pop() if has_header else None
    width = max(width, _extent(header)) if header else width
    top = header.line if header else body[0].line if titles else 0
    empty = [row for row in lines if row.line > top and not any(row.cells)]
    missing, spacers = _sort_empty_rows(empty, body, width, gaps)
    skipped = {
        "title": [row.line for row in titles],
        "header": [header.line] if header else [],
        "comment": list(comments),
        "empty row": [row.line for row in spacers],
    }
    table = Table(
        [_at_width(row, width) for row in sorted([*body, *missing])],
        _at_width(header, width).cells if header else None,
        delimiter,
        {kind: numbers for kind, numbers in skipped.items() if numbers},
        caption=_caption(
            comments.get(body[0].line - 1) or (titles[-1] if titles else None), width, delimiter
        ),
    )
    return _without_margin(table)


def _comments(rows: Sequence[Row], strings: bool) -> dict[int, Row]:
    """Return, by line, the rows that start with # and don't fit the table, as "#ff0000,3" may."""
    if not (marked := [row for row in rows if row.has_hash]):
        return {}
    sample = _sample([row for row in rows if not row.has_hash])
    if not any(is_number(cell) for row in sample for cell in row.cells[:_SAMPLE_CELLS]):
        sample = _sample(rows)
    width = _usual_width(sample)
    numeric = [column for column in _numeric_columns(sample, width) if column]
    below_numbers = all(is_number(row.cells[0]) or is_gap(row.cells[0]) for row in sample)

    def fits(row: Row) -> bool:
        is_remark = row.cells[0].startswith(("# ", "##")) or row.cells[0] == "#"
        if len(row.cells) < width or (below_numbers and (is_remark or not strings)):
            return False
        values = [row.cells[column] for column in numeric]
        has_values = all(is_number(cell) or is_gap(cell) for cell in values)
        return _extent(row) <= width and (has_values or not is_remark)

    return {row.line: row for row in marked if not fits(row)}


def _caption(row: Row | None, width: int, delimiter: str) -> list[str]:
    """NumPy writes its header as a comment, and a row of units takes the place of one."""
    cells = [row.cells[0].lstrip("# "), *row.cells[1:]] if row else []
    cells = [cell for cell in cells if cell or delimiter != " "]
    return cells if len(cells) == width else []


def _sort_empty_rows(
    empty: Sequence[Row], body: Sequence[Row], width: int, gaps: bool
) -> tuple[list[Row], list[Row]]:
    """Return the rows whose values are all missing, and the spacers that are worth a mention."""
    missing, spacers = [], []
    for row in empty:
        is_inside = body[0].line < row.line < body[-1].line
        if len(row.cells) >= width and (is_inside or gaps):
            missing.append(row)
        elif is_inside or row.cells:
            spacers.append(row)
    return missing, spacers


def _has_numbers(text: str) -> bool:
    return re.search(r"(?m)(^|[,;\t| ])[-+\"]?\d", text) is not None


def _is_one_column(text: str) -> bool:
    lines = [line.strip() for line in text.strip().split("\n")]
    with_commas = [line for line in lines if "," in line]
    are_numbers = all(parse_number(line, ",") is not None for line in with_commas)
    return len(lines) > 1 and bool(with_commas) and are_numbers and "." not in text


def _find_delimiter(text: str, one_column: bool) -> str:
    if _has_numbers(bare := _COMMENT.sub("", text)):
        text = bare
    sample = "\n".join([line for line in text.split("\n") if line.strip()][-_SAMPLE_ROWS:])
    best = max(DELIMITERS, key=lambda delimiter: _score(sample, delimiter))
    return ";" if one_column and best == "," and _is_one_column(text) else best


def _score(sample: str, delimiter: str) -> tuple[float, ...]:
    """Rank a delimiter by the numbers that it gives, then by how even the rows are."""
    try:
        rows = [row for row in _split(sample, delimiter) if any(row.cells)]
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
    rows: list[Row] = []
    lines = iter(io.StringIO(text))
    number = 0
    for line in lines:
        number, has_hash = number + 1, _COMMENT.match(line) is not None
        if line.isspace() and (delimiter == " " or delimiter not in line):
            cells = []
        elif delimiter == " ":
            cells = re.split("[ \t]+", line.strip())
        else:  # a quoted cell may go on in the next lines, but a comment's stray quote must not
            source = [line] if has_hash else chain([line], lines)
            reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
            try:
                cells = [cell.strip() for cell in next(reader)]
            except csv.Error:
                raise FormatError(f"line {number} has an unclosed quote") from None
            number += reader.line_num - 1
        rows.append(Row(number, cells, has_hash))
    return rows


def _extent(row: Row) -> int:
    """Return a row's width without the empty cells at its end."""
    return next((size for size in range(len(row.cells), 0, -1) if row.cells[size - 1]), 0)


def _usual_width(rows: Sequence[Row]) -> int:
    # Rows that end in empty cells are as wide as the rest, so the delimiters are what counts.
    [(count, _)] = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    return max(_extent(row) for row in rows if len(row.cells) == count)


def _sample(rows: Sequence[Row]) -> Sequence[Row]:
    """Return some rows from below any titles."""
    return rows[len(rows) // 2 :][-_SAMPLE_ROWS:]


def _numeric_columns(sample: Sequence[Row], width: int) -> list[int]:
    return [
        column
        for column in range(min(width, _SAMPLE_CELLS))
        if any(is_number(row.cells[column]) for row in sample if column < len(row.cells))
    ]


def _first_data_row(rows: Sequence[Row]) -> int:
    width = _usual_width(sample := _sample(rows))
    numeric = _numeric_columns(sample, width)
    for index, row in enumerate(rows if numeric else ()):
        if _is_data(row, numeric, width, index > 0 and _extent(rows[index - 1]) >= width):
            return index + _numbers_its_columns(row, rows[index + 1 :])
    return 0


def _is_data(row: Row, numeric: Sequence[int], width: int, follows_header: bool) -> bool:
    """A damaged row of data must be reported, not skipped as a title or a header."""
    words = [word for cell in row.cells for word in re.split(r"[\s,;|]+", cell) if word]
    cells = [row.cells[column] for column in numeric if column < len(row.cells)]
    if all(is_number(word) or is_gap(word) for word in words):
        return True
    # A title, padded by a spreadsheet, has empty cells too. But it follows no header.
    if len(row.cells) >= width and all(map(is_gap, cells)) and (follows_header or all(cells)):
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
    rows, header = table.rows, table.header
    everything = [*(row.cells for row in rows), *([header] if header else [])]
    start = next(c for c in range(table.width) if any(cells[c] for cells in everything))
    margin = "the empty columns at the left"
    if header and header[start] in _INDEX_LABELS and start + 1 < table.width:
        start, margin = start + 1, "the column of row labels"
    if not start:
        return table
    rows = [Row(row.line, row.cells[start:]) for row in rows]
    return Table(rows, header[start:] if header else None, table.delimiter, table.skipped, margin)
