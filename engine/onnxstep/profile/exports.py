"""A report as a Chrome trace, and as CSV."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from onnxstep.profile.records import RuntimeProfile
from onnxstep.profile.report import Report, node_json
from onnxstep.profile.timeline import Span, spans_of
from onnxstep.tensors.files.writers import csv_text

_OURS, _THEIRS = 1, 2  # each is a process in the trace
_CSV_COLUMNS = """
    node op inside calls seconds spread_seconds own_seconds flops gflops_per_second bytes_moved
    parameters live_bytes
"""
_RUNTIME_COLUMNS = " runtime_seconds runtime_kernel runtime_op"


def chrome_trace(report: Report) -> bytes:
    events = list(_our_events(report))
    if report.runtime:
        events += _runtime_events(report.runtime)
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, allow_nan=False).encode()


def csv_table(report: Report) -> bytes:
    """Return a row for each node. The byte order mark is what makes Excel read UTF-8."""
    columns = (_CSV_COLUMNS + _RUNTIME_COLUMNS * bool(report.runtime)).split()
    writer = csv.writer(text := io.StringIO())
    writer.writerow(columns)
    for row in report.ours.rows:
        cells = map(node_json(report, row).get, columns)
        writer.writerow(csv_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _our_events(report: Report) -> Iterator[dict[str, Any]]:
    yield _title(_OURS, "onnxstep, in NumPy")
    for span in spans_of(report.ours.rows):
        row = span.item
        event = _slice(_OURS, row.address, row.node.op, span, node_json(report, row))
        yield event
        live = {"bytes": row.live_bytes}
        if not row.body:
            yield {"ph": "C", "pid": _OURS, "name": "Live memory", "ts": event["ts"], "args": live}


def _runtime_events(runtime: RuntimeProfile) -> Iterator[dict[str, Any]]:
    yield _title(_THEIRS, runtime.source)
    for span in spans_of(runtime.kernels):
        kernel = span.item
        details = {"calls": kernel.calls, "nodes": [row.address for row in kernel.rows]}
        yield _slice(_THEIRS, kernel.name, kernel.op, span, details)


def _title(process: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "pid": process, "name": "process_name", "args": {"name": name}}


def _slice(process: int, name: str, op: str, span: Span[Any], details: object) -> dict[str, Any]:
    # Perfetto drops a slice that overlaps the next, so both ends are rounded to its nanoseconds.
    start, end = round(span.start * 1e9), round((span.start + span.seconds) * 1e9)
    place = {"pid": process, "tid": process, "ts": start / 1e3, "dur": (end - start) / 1e3}
    return {"ph": "X", "name": name, "cat": op, **place, "args": details}
