"""A profile on the graph, as colour modes, and in the inspector."""

from collections.abc import Iterable
from typing import Self

from dash import html
from dash.development.base_component import Component

from onnxstep.profile import NodeProfile, Report, RuntimeKernel
from onnxstep.wording import amount_text, counted, rate_text, seconds_text, size_text
from onnxstep_app.web.controls import (
    Children,
    definitions,
    heading,
    selects,
)
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.graph.overlays import ColourMode, colour_mode, logarithm
from onnxstep_app.web.inspector import hooks
from onnxstep_app.web.page import Page, Selection
from onnxstep_app.web.profile.work import report_of

_HINT = "Start a profile in the Profile tab."


class _KernelTime(float):
    """Every node of a fused kernel shows its time, yet a group must count that only once."""

    kernels: frozenset[RuntimeKernel]

    def __new__(cls, kernels: Iterable[RuntimeKernel]) -> Self:
        distinct = frozenset(kernels)
        time = super().__new__(cls, sum(kernel.own_seconds for kernel in distinct))
        time.kernels = distinct
        return time


def _combined(times: list[float]) -> float:
    return _KernelTime(k for time in times if isinstance(time, _KernelTime) for k in time.kernels)


def _kernel_text(time: float) -> str:
    kernels = time.kernels if isinstance(time, _KernelTime) else frozenset()
    is_fused = len(kernels) == 1 and any(len(kernel.rows) > 1 for kernel in kernels)
    return seconds_text(time) + " fused" * is_fused


_OURS = ColourMode("profile: NumPy", seconds_text, _HINT, combine=sum, scale=logarithm(1e-6))
_FLOPS = ColourMode(
    "profile: FLOPs", lambda n: amount_text(n, "FLOP"), _HINT, combine=sum, scale=logarithm(1e3)
)
_THEIRS = ColourMode(
    "profile: onnxruntime",
    _kernel_text,
    "Profile with onnxruntime in the Profile tab.",
    combine=_combined,
    scale=logarithm(1e-6),
)


@colour_mode("profile", _OURS)
def our_times(page: Page, sheet: Sheet) -> dict[str, float]:
    return {row.address: row.total.seconds for row in _rows_on(page, sheet)}


@colour_mode("runtime", _THEIRS)
def runtime_times(page: Page, sheet: Sheet) -> dict[str, float]:
    report = report_of(page)
    kernel_of = report.runtime.kernel_of if report and report.runtime else {}
    return {
        row.address: _KernelTime(kernels)
        for row in _rows_on(page, sheet)
        if (kernels := [kernel_of[inner] for inner in row.walk() if inner in kernel_of])
    }


@colour_mode("flops", _FLOPS)
def operations(page: Page, sheet: Sheet) -> dict[str, float]:
    counts = {row.address: row.total.flops for row in _rows_on(page, sheet)}
    return {address: count for address, count in counts.items() if count is not None}


def _rows_on(page: Page, sheet: Sheet) -> list[NodeProfile]:
    report = report_of(page)
    return [row for row in report.ours.rows if row.graph is sheet.graph] if report else []


@hooks.section
def node_profile(page: Page, selection: Selection, name: str) -> Component | None:
    report, node = report_of(page), selection.node
    if report is None or node is None:
        return None
    rows = page.workspace.cached(
        "profiled nodes", report, lambda: {row.address: row for row in report.ours.rows}
    )
    if (row := rows.get(selection.prefix + node.name)) is None:
        return None
    total = row.total
    calls = f" over {counted(row.calls, 'call')}" if row.calls > 1 else ""
    facts: dict[str, Children] = {
        "In NumPy": f"{seconds_text(total.seconds)}{calls}",
        "In onnxruntime": bool(report.runtime) and _in_runtime(report, row),
        "Achieved in NumPy": total.gflops is not None and f"{rate_text(total.gflops)} GFLOP/s",
        "Moved": size_text(total.bytes_moved),
        "Live memory": size_text(total.live_bytes),
    }
    terms = definitions((term, text) for term, text in facts.items() if text)
    return html.Section([heading("Profile"), terms, _fused(report, row)], className="profile-facts")


def _in_runtime(report: Report, row: NodeProfile) -> str:
    kernel = report.runtime.kernel_of.get(row) if report.runtime else None
    seconds = report.runtime_seconds(kernel.rows[0].walk() if kernel else row.walk())
    time = "" if seconds is None else seconds_text(seconds)
    return ", ".join(filter(None, [time, report.runtime_fate(row)]))


def _fused(report: Report, row: NodeProfile) -> Children:
    kernel = report.runtime.kernel_of.get(row) if report.runtime else None
    others = [each for each in kernel.rows if each is not row] if kernel else []
    others.sort(key=lambda each: each.node.index)
    links = [
        html.Button(r.node.op, className="link", title=r.address, **selects(r.address))
        for r in others
    ]
    return bool(links) and html.P(["Fused with", *links], className="profile-fused")
