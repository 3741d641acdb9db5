"""A profile with onnxruntime's beside it, and its form as JSON."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onnxstep.profile.records import (
    NodeProfile,
    Profile,
    RuntimeKernel,
    RuntimeProfile,
    Total,
)
from onnxstep.profile.totals import Group, by_operator, by_scope


@dataclass(frozen=True, eq=False)
class Report:
    ours: Profile
    runtime: RuntimeProfile | None = None

    @cached_property
    def operators(self) -> list[Group]:
        return by_operator(self.ours)

    @cached_property
    def scopes(self) -> Group:
        return by_scope(self.ours)

    @property
    def notes(self) -> list[str]:
        """Reasons to distrust the times."""
        return [*self.ours.notes, *(self.runtime.notes if self.runtime else ())]

    def runtime_seconds(self, rows: Iterable[NodeProfile]) -> float | None:
        return self.runtime.seconds_of(rows) if self.runtime else None

    def runtime_fate(self, row: NodeProfile) -> str:
        """Say what onnxruntime made of a node, unless it simply ran it."""
        if self.runtime is None:
            return ""
        kernel = self.runtime.kernel_of.get(row)
        if kernel is None:
            return "inlined" if self.runtime_seconds(row.walk()) is not None else "removed"
        if row is not kernel.rows[0]:
            return f"fused into {kernel.op}"
        if len(kernel.rows) > 1:
            return f"{kernel.op} of {len(kernel.rows)} nodes"
        return "" if kernel.op == row.node.op else f"as {kernel.op}"


def as_json(report: Report) -> dict[str, Any]:
    ours, runtime = report.ours, report.runtime
    return {
        "run_seconds": ours.run_seconds,
        **_figures(ours.total),
        "notes": report.notes,
        "peak_node": ours.peak and ours.peak.address,
        "uncounted_operators": ours.uncounted,
        "nodes": [node_json(report, row) for row in ours.rows],
        "operators": [{"op": each.name, **_group(report, each)} for each in report.operators],
        "scopes": [{"scope": each.path, **_group(report, each)} for each in report.scopes.walk()],
        "runtime": runtime and _runtime(runtime),
    }


def node_json(report: Report, row: NodeProfile) -> dict[str, Any]:
    kernel = report.runtime.kernel_of.get(row) if report.runtime else None
    return {
        "node": row.address,
        "op": row.node.op,
        "inside": row.caller and row.caller.address,
        "calls": row.calls,
        **_figures(row.total),
        "spread_seconds": row.spread,
        "own_seconds": row.own_seconds,
        "runtime_seconds": report.runtime_seconds(row.walk()),
        "runtime_kernel": kernel and kernel.name,
        "runtime_op": kernel and kernel.op,
    }


def _figures(total: Total) -> dict[str, Any]:
    return {
        "seconds": total.seconds,
        "flops": total.flops,
        "gflops_per_second": total.gflops,
        "bytes_moved": total.bytes_moved,
        "parameters": total.parameters,
        "live_bytes": total.live_bytes,
    }


def _group(report: Report, group: Group) -> dict[str, Any]:
    return {
        "nodes": group.total.nodes,
        "calls": group.total.calls,
        **_figures(group.total),
        "runtime_seconds": report.runtime_seconds(group.rows),
    }


def _runtime(runtime: RuntimeProfile) -> dict[str, Any]:
    return {
        "run_seconds": runtime.run_seconds,
        "seconds": runtime.seconds,
        "kernels": [_kernel(kernel) for kernel in runtime.kernels],
    }


def _kernel(kernel: RuntimeKernel) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "op": kernel.op,
        "provider": kernel.provider,
        "calls": kernel.calls,
        "own_seconds": kernel.own_seconds,
        "spread_seconds": kernel.spread,
        "nodes": [row.address for row in kernel.rows],
    }
