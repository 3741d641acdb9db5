"""The one way in which each kind of figure, count and name is written for people."""

import math
import re
from collections.abc import Iterable

LIMIT_DB = 300.0  # an SQNR of this is exact, and one of minus this is ruined
LONGEST_TEXT = 200
MISSING = "–"

# What could move a cursor, start a line or reverse the text around it, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decibels(db: float | None, unit: str = "dB") -> str:
    """Never round up to a whole number, so that 39.97 doesn't seem to meet a target of 40."""
    if db is None or math.isnan(db):
        return MISSING
    if abs(db) >= LIMIT_DB:  # the two ends of the scale are not measurements
        return "exact" if db > 0 else "ruined"
    return signed(f"{min(round(db, 1), math.floor(db) + 0.9) + 0.0:.1f} {unit}".rstrip())


def rounded(number: float | None, digits: int = 4, grouping: str = "") -> str:
    """Return a figure to so many significant digits. Integers keep all of theirs."""
    if number is None:
        return MISSING
    if isinstance(number, int):
        return signed(f"{number:{grouping}}")
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else signed(f"{'-' if number < 0 else ''}Inf")
    is_whole = 10**digits <= abs(number) < 1e6
    return signed(f"{number:{grouping}.0f}" if is_whole else f"{number:.{digits}g}")


def magnitude(number: float) -> str:
    """Return a figure for a sentence, such as "65,504" or "1.2e−7"."""
    return rounded(number, 3, ",")


def signed(number: str) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", number).replace("-", "−")


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return MISSING
    if 0 < share < 1e-4 or 0.999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.9%"
    if 0.99 < share < 1:
        return f"{share:.1%}"
    return f"{share:.0%}" if share >= 0.0995 or not share else f"{100 * share:#.2g}%"


def amount_text(count: float, unit: str = "") -> str:
    """Return a large count such as "23 M", or with a unit "151 MFLOP"."""
    prefixes, power = ["", *"kMGTPE"], 0
    while count >= 999.5 and power < len(prefixes) - 1:
        count /= 1000
        power += 1
    return f"{count:.{1 if power and count < 9.95 else 0}f} {prefixes[power]}{unit}".rstrip()


def size_text(count: float) -> str:
    """Return a byte count such as "1.4 GB"."""
    return amount_text(count, "B").upper()


def seconds_text(seconds: float) -> str:
    """Return a time such as "1.9 ms"."""
    for unit, scale in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * scale:
            return f"{seconds / scale:.{1 if seconds < 9.95 * scale else 0}f} {unit}"
    return f"{seconds:.{1 if seconds < 99.95 else 0}f} s"


def rate_text(rate: float) -> str:
    return "<0.1" if 0 < rate < 0.05 else f"{rate:.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str], quote: str = "'", *, most: int = 3, last: str = "and") -> str:
    """Return "'a', 'b' and 'c'", cut short if there are many."""
    shown = [f"{quote}{word}{quote}" for word in words]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def shortened(name: str, length: int) -> str:
    """Cut a name's start, since its end is what tells it apart."""
    return name if len(name) <= length else f"…{name[1 - length :]}"


def clipped(text: str, length: int = LONGEST_TEXT) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a model can't command a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
