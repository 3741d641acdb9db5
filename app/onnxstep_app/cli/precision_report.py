"""Prints a precision study. This imports the engine, so import it inside `execute`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from onnxstep.model.graph import Model
from onnxstep.repairs.float16.block_list import block_list
from onnxstep.repairs.float16.converter import Conversion
from onnxstep.repairs.float16.ranges import Range
from onnxstep.repairs.float16.study import Explanation, Rescue
from onnxstep.repairs.float16.writing import Written
from onnxstep.wording import counted
from onnxstep_app import precision_wording as wording
from onnxstep_app.cli import terminal
from onnxstep_app.cli.tables import print_rest, print_table

MOST_LISTED = 5


def as_json(
    model: Model, found: Explanation, rescue: Rescue, written: Written | None
) -> dict[str, Any]:
    blocked = [node.stored_name for node in block_list(model, rescue.policy)]
    return {
        "verdict": "degraded" if found.is_degraded else "ok",
        "sqnr_db": found.sqnr_db,
        "min_sqnr_db": found.min_sqnr_db,
        "failure": found.failure,
        "overflows": [asdict(each) for each in found.overflows],
        "nonfinite_in_fp32": list(found.in_float32_too),
        "near_misses": [_range_json(each) for each in found.near_misses],
        "constants": [each._asdict() for each in found.constants],
        "culprits": [each._asdict() for each in found.culprits],
        "keep_fp32": rescue.keep,
        "node_block_list": list(dict.fromkeys(filter(None, blocked))),
        "mixed_sqnr_db": written.sqnr_db if written else rescue.sqnr_db,
        "reached": (written.sqnr_db if written else rescue.sqnr_db) >= found.min_sqnr_db,
        "forward_runs": rescue.runs,
        "saved": written and written.path,
        "written": written and _written_json(written),
        "tensors": [_range_json(each) for each in found.ranges],
    }


def _written_json(file: Written) -> dict[str, Any]:
    return {"file_bytes": file.size, "casts": file.casts, "onnxruntime_db": file.onnxruntime_db}


def _range_json(each: Range) -> dict[str, Any]:
    return {
        "name": each.tensor,
        "node": each.node,
        "largest": each.largest,
        "headroom": each.headroom,
        "overflow": each.share(each.overflowing),
        "subnormal": each.share(each.subnormal),
        "flushed": each.share(each.flushed),
    }


def show(
    found: Explanation, rescue: Rescue, written: Written | None, call: Conversion | None
) -> None:
    headline, detail = wording.verdict(found)
    terminal.say(f"{headline} {detail}", style="red" if found.is_degraded else "green")
    _show_overflows(found)
    if found.is_degraded:
        _show_list("Not to blame: float32 makes a NaN or Inf here too", list(found.in_float32_too))
    misses = [
        f"{each.node or each.tensor} reaches {wording.magnitude(each.largest)}, "
        f"{1 / each.headroom:.0%} of the limit"
        for each in found.near_misses
    ]
    _show_list("Near misses", misses)
    for change, title in (("clamped", "Clamped constants"), ("zeroed", "Constants that vanish")):
        _show_list(title, [str(each) for each in found.constants if each.change == change])
    if found.is_degraded:
        _show_culprits(found)
    if found.is_degraded or written:
        _show_fix(rescue, found.min_sqnr_db, written, call)


def _show_overflows(found: Explanation) -> None:
    for harmless, title in ((False, "Harmful overflows"), (True, "Harmless overflows")):
        listed = [each for each in found.overflows if each.harmless == harmless]
        if listed:
            terminal.heading(f"{title}, in the order that they happen")
        for each in listed[:MOST_LISTED]:
            terminal.say(f"  {each.first_at}")
            terminal.say(f"    {wording.birth(each)}", f"    {wording.fate(each)}", style="dim")
        print_rest(len(listed) - MOST_LISTED)


def _show_culprits(found: Explanation) -> None:
    if found.culprits:
        terminal.heading("Nodes by impact: the outputs' SQNR with that node alone narrowed")
        rows = [
            (each.node, each.op, wording.decibels(each.impact_db))
            for each in found.culprits[:MOST_LISTED]
        ]
        print_table((), rows, "<<>")


def _show_fix(
    rescue: Rescue, target: float, written: Written | None, call: Conversion | None
) -> None:
    terminal.heading("Fix")
    terminal.say(f"  {wording.rescue(rescue, target)} ({counted(rescue.runs, 'forward run')})")
    for note in wording.caveats(rescue):
        terminal.say(f"  {note}")
    if written:
        terminal.say(f"  {wording.written(written, str(written.path), target)}")
        return
    terminal.say("  Add -o mixed.onnx to write that model.")
    if call:
        terminal.say(f"  {wording.conversion(call)}")
    if call and call.status != "fails":
        terminal.say("", *call.code)
    else:
        terminal.say(*[f"    {address}" for address in rescue.keep])


def _show_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        terminal.heading(title)
        terminal.say(*[f"  {line}" for line in lines[:MOST_LISTED]])
        print_rest(len(lines) - MOST_LISTED)
