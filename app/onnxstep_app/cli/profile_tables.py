"""A profile as the terminal shows it."""

from collections.abc import Sequence

from onnxstep.profile.records import NodeProfile, RuntimeProfile, Total
from onnxstep.profile.report import Report
from onnxstep.profile.totals import Group
from onnxstep.wording import amount_text, counted, rate_text, seconds_text, shortened, size_text
from onnxstep_app.cli import terminal
from onnxstep_app.cli.tables import print_table

ROWS_SHOWN = 12
NAME_LENGTH = 48
LEAST_SHARE = 0.05  # of the time, for a scope to be listed
_FIGURES = ["time", "share", "FLOP", "GFLOP/s", "moved", "params"]


def print_report(report: Report) -> None:
    _print_summary(report)
    if not report.ours.rows:
        return
    _print_nodes(report)
    _print_groups(report, "By operator", [(g.name, g) for g in report.operators[:ROWS_SHOWN]])
    least = LEAST_SHARE * report.ours.total.seconds
    _print_groups(report, "By scope", _large_scopes(report.scopes, least))
    if report.runtime:
        _print_kernels(report.runtime)


def _print_summary(report: Report) -> None:
    ours, total = report.ours, report.ours.total
    runs = ours.run_seconds
    spread = f"whole runs took {seconds_text(min(runs))} to {seconds_text(max(runs))}"
    method = f"medians of {len(runs):,} runs; {spread}" if len(runs) > 1 else "one run"
    terminal.say(
        f"{counted(total.nodes, 'node')} took {seconds_text(total.seconds)} in NumPy ({method}).",
        f"{amount_text(total.flops or 0, 'FLOP')} at {rate_text(total.gflops or 0)} GFLOP/s, "
        f"{size_text(total.bytes_moved)} moved, {amount_text(total.parameters)} parameters.",
    )
    if ours.uncounted:
        terminal.say(f"The FLOPs leave out {', '.join(ours.uncounted)}.")
    if ours.peak:
        terminal.say(f"Live memory peaks at {size_text(total.live_bytes)}, at {ours.peak.address}.")
    if runtime := report.runtime:
        kernels = counted(len(runtime.kernels), "kernel")
        terminal.say(f"{runtime.source}: {seconds_text(runtime.seconds)} in {kernels}.")
    else:
        terminal.say("A deployed runtime's times will differ: add --runtime onnxruntime.")


def _print_nodes(report: Report) -> None:
    slowest = sorted(report.ours.rows, key=lambda row: -row.total.seconds)[:ROWS_SHOWN]
    header = ["node", "operator", "calls", _FIGURES[0], "spread", *_FIGURES[1:]]
    rows = []
    for row in slowest:
        time, *rest = _figures(report, row.total)
        spread = seconds_text(row.spread) if len(report.ours.run_seconds) > 1 else ""
        cells = [shortened(row.address, NAME_LENGTH), row.node.op, row.calls, time, spread, *rest]
        rows.append(cells + _theirs(report, list(row.walk()), report.runtime_fate(row)))
    terminal.heading("Slowest nodes")
    extra = ["onnxruntime", ""] if report.runtime else []
    print_table(header + extra, rows, "<<" + ">" * (len(header) - 2) + ">" * bool(extra))


def _print_groups(report: Report, title: str, groups: Sequence[tuple[str, Group]]) -> None:
    if groups:
        header = ["", "nodes", *_FIGURES, *["onnxruntime"] * bool(report.runtime)]
        rows = [
            [name, group.total.nodes, *_figures(report, group.total), *_theirs(report, group.rows)]
            for name, group in groups
        ]
        terminal.heading(title)
        print_table(header, rows, "<" + ">" * (len(header) - 1))


def _large_scopes(parent: Group, least: float, depth: int = 0) -> list[tuple[str, Group]]:
    found = []
    for group in parent.children:
        if group.total.seconds >= least:
            found.append(("  " * depth + shortened(group.name, NAME_LENGTH), group))
            found += _large_scopes(group, least, depth + 1)
    return found


def _print_kernels(runtime: RuntimeProfile) -> None:
    slowest = sorted(runtime.kernels, key=lambda kernel: -kernel.own_seconds)[:ROWS_SHOWN]
    rows = [
        [
            shortened(kernel.name, NAME_LENGTH),
            kernel.op,
            seconds_text(kernel.own_seconds),
            shortened(" ".join(row.node.op for row in kernel.rows), NAME_LENGTH),
        ]
        for kernel in slowest
    ]
    terminal.heading("onnxruntime's slowest kernels")
    print_table(["kernel", "operator", "time", "stands for"], rows, "<<>")


def _figures(report: Report, total: Total) -> list[str]:
    return [
        seconds_text(total.seconds),
        f"{total.seconds / (report.ours.total.seconds or 1):.1%}",
        "?" if total.flops is None else amount_text(total.flops),
        rate_text(total.gflops) if total.gflops else "",
        size_text(total.bytes_moved),
        amount_text(total.parameters),
    ]


def _theirs(report: Report, rows: Sequence[NodeProfile], *remarks: str) -> list[str]:
    seconds = report.runtime_seconds(rows)
    return ["" if seconds is None else seconds_text(seconds), *remarks] if report.runtime else []
