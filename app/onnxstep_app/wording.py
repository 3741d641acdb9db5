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


def amount_text(count: float, unit: str = "") -> str:
    """Return a large count such as "23 M", or with a unit "151 MFLOP"."""
    prefixes, power = ["", "k", "M", "G", "T", "P"], 0
    while count >= 999.5 and power < len(prefixes) - 1:
        count /= 1000
        power += 1
    return f"{count:.{1 if power and count < 9.95 else 0}f} {prefixes[power]}{unit}".rstrip()


def rate_text(rate: float) -> str:
    return "<0.1" if 0 < rate < 0.05 else f"{rate:.1f}"
