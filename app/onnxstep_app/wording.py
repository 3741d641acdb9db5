"""How the command line and the page write times, counts and names."""


def seconds_text(seconds: float) -> str:
    """Return a time such as "1.9 ms"."""
    for unit, scale in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * scale:
            return f"{seconds / scale:.{1 if seconds < 9.95 * scale else 0}f} {unit}"
    return f"{seconds:.{1 if seconds < 99.95 else 0}f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str, length: int) -> str:
    """Cut a name's start, since its end is what tells it apart."""
    return name if len(name) <= length else f"…{name[1 - length :]}"
