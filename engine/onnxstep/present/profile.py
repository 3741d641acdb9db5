"""A profile, with a runtime's times beside ours."""

from collections.abc import Callable, Sequence
from typing import Any

from onnxstep.present.blocks import Cell, Column, Section, Table, figures, lines
from onnxstep.profile.records import NodeProfile, RuntimeKernel
from onnxstep.profile.report import Report
from onnxstep.profile.totals import Group
from onnxstep.wording import amount_text, counted, percent, rate_text, seconds_text, size_text

ROWS_SHOWN = 12

_TIME = "Median time in our NumPy kernels, with any bodies"
_SPREAD = "Between the quartiles of the runs"
_FUSED = "Σ is a fused kernel, under its slowest node"
# These two and `_share` are of anything that has a `total`.
_SECONDS: Column[Any] = figures("NumPy", lambda x: x.total.seconds, seconds_text, _TIME)
_COSTS: list[Column[Any]] = [
    figures("FLOP", lambda x: x.total.flops, amount_text, "A multiply-add is two", missing="?"),
    figures("GFLOP/s", lambda x: x.total.gflops, rate_text, "Achieved in NumPy"),
    figures("Moved", lambda x: x.total.bytes_moved, size_text, "The least to read and write"),
    figures("Params", lambda x: x.total.parameters, amount_text, "Elements of the weights read"),
    figures("Live", lambda x: x.total.live_bytes, size_text, "Peak memory, without weights"),
]


def sections(report: Report) -> list[Section]:
    titles = {"Nodes": "Slowest nodes", "Operators": "By operator", "Scopes": "By scope"}
    return [
        Section(lines=lines(*_summary(report))),
        *(
            Section(titles.get(name, "The runtime's kernels"), table=make(report), most=ROWS_SHOWN)
            for name, make in TABLES.items()
        ),
    ]


def run_times(report: Report) -> str:
    runs = report.ours.run_seconds
    spread = f"whole runs took {seconds_text(min(runs))} to {seconds_text(max(runs))}"
    return f"medians of {len(runs):,} runs; {spread}" if len(runs) > 1 else "one run"


def slowest_of(rows: Sequence[NodeProfile]) -> str | None:
    return max(rows, key=lambda each: each.own_seconds).address if rows else None


def _summary(report: Report) -> list[str]:
    ours, total, runtime = report.ours, report.ours.total, report.runtime
    nodes, peak = counted(total.nodes, "node"), size_text(total.live_bytes)
    return [
        f"{nodes} took {seconds_text(total.seconds)} in NumPy ({run_times(report)}).",
        f"{amount_text(total.flops or 0, 'FLOP')} at {rate_text(total.gflops or 0)} GFLOP/s, "
        f"{size_text(total.bytes_moved)} moved, {amount_text(total.parameters)} parameters.",
        f"The FLOPs leave out {', '.join(ours.uncounted)}." if ours.uncounted else "",
        f"Live memory peaks at {peak}, at {ours.peak.address}." if ours.peak else "",
        f"{runtime.source}: {seconds_text(runtime.seconds)} in "
        f"{counted(len(runtime.kernels), 'kernel')}. {_FUSED}."
        if runtime
        else "A deployed runtime's times will differ: add --runtime onnxruntime.",
    ]


def _nodes(report: Report) -> Table[NodeProfile]:
    rows, has_spread = report.ours.rows, len(report.ours.run_seconds) > 1
    calls: Column[NodeProfile] = figures("Calls", lambda x: x.calls)
    theirs: Column[NodeProfile] = Column(
        "onnxruntime", lambda x: _fused(report, x), "number", _FUSED
    )
    columns: list[Column[NodeProfile]] = [
        Column("Node", lambda x: x.address, "name"),
        Column("Operator", lambda x: x.node.op),
        *[calls] * any(each.calls > 1 for each in rows),
        _SECONDS,
        figures("Spread", lambda x: x.spread if has_spread else None, seconds_text, _SPREAD),
        theirs if report.runtime else _share(report),
        *_COSTS,
    ]
    return Table(sorted(rows, key=lambda x: -x.total.seconds), columns, lambda x: x.address)


def _groups(report: Report, name: Column[Group], groups: Sequence[Group]) -> Table[Group]:
    theirs: Column[Group] = figures(
        "onnxruntime", lambda x: report.runtime_seconds(x.rows), seconds_text
    )
    columns: list[Column[Any]] = [
        name,
        figures("Nodes", lambda x: x.total.nodes),
        _SECONDS,
        _share(report),
    ]
    columns += [*[theirs] * bool(report.runtime), *_COSTS]
    slowest = sorted(groups, key=lambda x: -x.total.seconds)
    return Table[Group](slowest, columns, lambda x: slowest_of(x.rows))


def _kernels(report: Report) -> Table[RuntimeKernel]:
    def stands_for(kernel: RuntimeKernel) -> str:
        rows = sorted(kernel.rows, key=lambda each: each.graph.positions[each.node])
        return ", ".join(each.node.op for each in rows)

    def ours(kernel: RuntimeKernel) -> float | None:
        return sum(each.own_seconds for each in kernel.rows) or None

    columns: list[Column[RuntimeKernel]] = [
        Column("onnxruntime's kernel", lambda x: x.name, "name"),
        Column("Operator", lambda x: x.op),
        Column("Stands for", stands_for, hint="Inferred from names and known fusions"),
        figures("Calls", lambda x: x.calls),
        figures("onnxruntime", lambda x: x.own_seconds, seconds_text, "Median, without bodies"),
        figures("Spread", lambda x: x.spread or None, seconds_text, _SPREAD),
        figures("NumPy", ours, seconds_text, "Our time for the nodes that it stands for"),
    ]
    found = sorted(report.runtime.kernels if report.runtime else [], key=lambda x: -x.own_seconds)
    return Table(found, columns, lambda x: x.rows[0].address if x.rows else None)


def _fused(report: Report, row: NodeProfile) -> Cell:
    seconds = report.runtime_seconds(row.walk())
    kernel = report.runtime.kernel_of.get(row) if report.runtime else None
    if seconds is None:
        return "fused" if kernel else "removed", None
    return "Σ " * bool(kernel and len(kernel.rows) > 1) + seconds_text(seconds), seconds


def _share(report: Report) -> Column[Any]:
    whole = report.ours.total.seconds or 1
    return figures("Share", lambda x: x.total.seconds / whole, percent, "Of the time in NumPy")


TABLES: dict[str, Callable[[Report], Table[Any]]] = {
    "Nodes": _nodes,
    "Operators": lambda r: _groups(r, Column("Operator", lambda x: x.path, "name"), r.operators),
    "Scopes": lambda r: _groups(r, Column("Scope", lambda x: x.path, "name"), [*r.scopes.walk()]),
    "Kernels": _kernels,
}
