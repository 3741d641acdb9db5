"""Numbers as spreadsheets write them: with decimal points or commas, and with grouped digits."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

Mark: TypeAlias = Literal[".", ","]

_WORDS: dict[str, int | float] = {
    "true": 1,
    "false": 0,
    **{sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("nan", "inf")},
    **{f"{sign}infinity": float(f"{sign}inf") for sign in ("", "+", "-")},
}
_GROUPING = " \u00a0\u202f'’"


def _pattern(mark: Mark, other: Mark) -> re.Pattern[str]:
    whole = rf"[0-9]{{1,400}}|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}}){{1,9}}"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_CLEANERS = {
    ".": str.maketrans("", "", f",{_GROUPING}"),
    ",": str.maketrans(",", ".", f".{_GROUPING}"),
}


def parse_number(cell: str, mark: Mark) -> int | float | None:
    """Return a cell's number given the decimal mark, or None if it holds none."""
    text = cell.lower().replace("−", "-")
    if not _PATTERNS[mark].fullmatch(text):
        return _WORDS.get(text)
    plain = text.translate(_CLEANERS[mark])
    return float(plain) if "." in plain or "e" in plain else int(plain)


def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def is_gap(cell: str) -> bool:
    """Tell whether a cell stands for a missing value, as pandas, R or a spreadsheet writes one."""
    return cell.lower() in ("", "na", "n/a", "#n/a", "null")


def decimal_mark(cells: Iterable[str]) -> tuple[Mark | None, str | None]:
    """Return the mark that the first telling cell shows, or else a cell such as "1,234"."""
    doubtful = None
    for cell in cells:
        if "." in cell or "," in cell:
            with_point, with_comma = parse_number(cell, "."), parse_number(cell, ",")
            if (with_point is None) != (with_comma is None):
                return ("," if with_point is None else "."), None
            if with_point is not None:
                doubtful = doubtful or cell
    return None, doubtful
