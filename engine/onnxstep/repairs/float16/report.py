"""A study as JSON."""

from dataclasses import asdict
from typing import Any

from onnxstep.model.graph import Model
from onnxstep.repairs.float16.block_list import block_list
from onnxstep.repairs.float16.mixed_precision import Explanation, Rescue
from onnxstep.repairs.float16.ranges import Range
from onnxstep.repairs.float16.writing import Written


def as_json(
    model: Model, found: Explanation, rescue: Rescue, written: Written | None
) -> dict[str, Any]:
    blocked = [node.stored_name for node in block_list(model, rescue.policy)]
    mixed = written.metric if written else rescue.metric
    return {
        "verdict": "degraded" if found.is_degraded else "ok",
        "sqnr_db": found.metric.db,
        "min_sqnr_db": found.metric.target if found.metric.name == "sqnr" else None,
        "metric": found.metric.to_dict(),
        "notes": found.notes,
        "failure": found.failure,
        "overflows": [asdict(each) for each in found.overflows],
        "nonfinite_in_fp32": list(found.in_float32_too),
        "near_misses": [_range_json(each) for each in found.near_misses],
        "constants": [each._asdict() for each in found.constants],
        "culprits": [each._asdict() for each in found.culprits],
        "keep_fp32": rescue.keep,
        "node_block_list": list(dict.fromkeys(filter(None, blocked))),
        "mixed_sqnr_db": mixed.db,
        "mixed_metric": mixed.number,
        "reached": mixed.is_met,
        "forward_runs": rescue.runs,
        "saved": written and written.path,
        "written": written and _written_json(written),
        "tensors": [_range_json(each) for each in found.ranges],
    }


def _written_json(file: Written) -> dict[str, Any]:
    return {
        "file_bytes": file.size,
        "casts": file.casts,
        "onnxruntime_db": file.onnxruntime and file.onnxruntime.db,
        "onnxruntime_metric": file.onnxruntime and file.onnxruntime.number,
    }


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
