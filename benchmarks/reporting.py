"""Markdown tables, ready to paste into the docs."""

from collections.abc import Iterable, Sequence


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column names the row, and whose others hold figures."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n### {title}\n")
    for first, *rest in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print(f"| {' | '.join(cells)} |", flush=True)


def at_most(value: float, target: float) -> str:
    """Return a ratio beside its target, such as "1.21 (≤ 1.3)"."""
    return f"{value:.2f} (≤ {target:g}){_verdict(value <= target)}"


def at_least(value: float, target: float) -> str:
    return f"{value:.1f} (≥ {target:g}){_verdict(value >= target)}"


def _verdict(is_met: bool) -> str:
    return "" if is_met else " **missed**"
