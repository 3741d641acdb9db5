"""The Profile tab's tables. A click on a row selects its node, or its slowest one."""

from collections.abc import Callable, Sequence

from onnxstep.profile.records import NodeProfile, Total
from onnxstep.profile.report import Report
from onnxstep.profile.totals import Group
from onnxstep.wording import amount_text, rate_text, seconds_text, size_text
from onnxstep_app.web.elements import Element, el, empty_state
from onnxstep_app.web.tables import Cell, Column, Row, row, table

MOST_ROWS = 10_000

_TIME = Column("NumPy", "60px", "number", "Median time in our NumPy kernels, with any bodies")
_SHARE = Column("Share", "50px", "number", "Of the whole time in NumPy")
_SPREAD = Column("Spread", "58px", "number", "Between the quartiles of the runs")
_RUNTIME = Column("onnxruntime", "88px", "number", "Σ is a fused kernel, under its slowest node")
_COSTS = [
    Column("FLOP", "52px", "number", "Operations; a multiply-add is two"),
    Column("GFLOP/s", "66px", "number", "Achieved in NumPy"),
    Column("Moved", "58px", "number", "The least that must be read and written"),
    Column("Params", "58px", "number", "Elements of the weights that are read"),
    Column("Live", "58px", "number", "The most memory that live tensors take, without weights"),
]


def nodes(report: Report) -> Element:
    has_loops = any(each.calls > 1 for each in report.ours.rows)
    columns = [
        Column("Node", "minmax(90px, 3fr)", "name"),
        Column("Operator", "minmax(60px, 1fr)"),
        *[Column("Calls", "50px", "number")] * has_loops,
        _TIME,
        _SPREAD,
        _RUNTIME if report.runtime else _SHARE,
        *_COSTS,
    ]
    has_spread = len(report.ours.run_seconds) > 1

    def line(each: NodeProfile) -> Row:
        total = each.total
        return row(
            each.address,
            each.node.op,
            *[(f"{each.calls:,}", each.calls)] * has_loops,
            _cell(total.seconds, seconds_text),
            _cell(each.spread if has_spread else None, seconds_text),
            _theirs(report, each) if report.runtime else _share(report, total),
            *_costs(total),
            node=each.address,
        )

    slowest = sorted(report.ours.rows, key=lambda each: -each.total.seconds)
    listed = table(columns, [line(each) for each in slowest[:MOST_ROWS]])
    if len(slowest) <= MOST_ROWS:
        return listed
    return el(
        ".profile-view", listed, el("p.muted", f"The slowest {MOST_ROWS:,}. The CSV has all.")
    )


def operators(report: Report) -> Element:
    return _groups(report, Column("Operator", "minmax(90px, 1fr)"), report.operators)


def scopes(report: Report) -> Element:
    groups = sorted(report.scopes.walk(), key=lambda group: -group.total.seconds)
    if not groups:
        return empty_state("This model's node names and metadata tell of no scopes.")
    return _groups(report, Column("Scope", "minmax(90px, 1fr)", "name"), groups[:MOST_ROWS])


def kernels(report: Report) -> Element:
    columns = [
        Column("onnxruntime's kernel", "minmax(90px, 3fr)", "name"),
        Column("Operator", "minmax(60px, 1.6fr)"),
        Column("Stands for", "minmax(60px, 2fr)", hint="Inferred from names and known fusions"),
        Column("Calls", "46px", "number"),
        Column("onnxruntime", "88px", "number", "Median time, without any bodies"),
        _SPREAD,
        Column("NumPy", "60px", "number", "Our time for the nodes that it stands for"),
    ]
    found = report.runtime.kernels if report.runtime else []
    rows = [
        row(
            kernel.name,
            kernel.op,
            ", ".join(each.node.op for each in sorted(kernel.rows, key=_position)),
            (f"{kernel.calls:,}", kernel.calls),
            _cell(kernel.own_seconds, seconds_text),
            _cell(kernel.spread or None, seconds_text),
            _cell(sum(each.own_seconds for each in kernel.rows) or None, seconds_text),
            node=kernel.rows[0].address if kernel.rows else None,
        )
        for kernel in sorted(found, key=lambda kernel: -kernel.own_seconds)[:MOST_ROWS]
    ]
    return table(columns, rows)


def slowest_of(rows: Sequence[NodeProfile]) -> str | None:
    return max(rows, key=lambda each: each.own_seconds).address if rows else None


def _position(each: NodeProfile) -> int:
    return each.graph.positions[each.node]


def _groups(report: Report, first: Column, groups: Sequence[Group]) -> Element:
    theirs = bool(report.runtime)
    columns = [first, Column("Nodes", "54px", "number"), _TIME, _SHARE, *[_RUNTIME] * theirs]
    rows = [
        row(
            group.path,
            (f"{group.total.nodes:,}", group.total.nodes),
            _cell(group.total.seconds, seconds_text),
            _share(report, group.total),
            *[_cell(report.runtime_seconds(group.rows), seconds_text)] * theirs,
            *_costs(group.total),
            node=slowest_of(group.rows),
        )
        for group in groups
    ]
    return table([*columns, *_COSTS], rows)


def _theirs(report: Report, each: NodeProfile) -> Cell:
    seconds = report.runtime_seconds(each.walk())
    kernel = report.runtime.kernel_of.get(each) if report.runtime else None
    if seconds is None:
        return "fused" if kernel else "removed", None
    return "Σ " * bool(kernel and len(kernel.rows) > 1) + seconds_text(seconds), seconds


def _share(report: Report, total: Total) -> Cell:
    return _cell(total.seconds / (report.ours.total.seconds or 1), "{:.1%}".format)


def _costs(total: Total) -> list[Cell]:
    return [
        ("?", None) if total.flops is None else _cell(total.flops, amount_text),
        _cell(total.gflops, rate_text),
        _cell(total.bytes_moved, size_text),
        _cell(total.parameters, amount_text),
        _cell(total.live_bytes, size_text),
    ]


def _cell(value: float | None, text: Callable[[float], str]) -> Cell:
    return "" if value is None else text(value), value
