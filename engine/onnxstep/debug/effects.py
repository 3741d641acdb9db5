"""Says in a few words how an edit has moved an output."""

import numpy as np

from onnxstep.tensors.statistics import holds_numbers, real_numbers
from onnxstep.tensors.values import Value, describe, tensors_in


def output_change(before: Value, after: Value) -> str:
    old, new = list(tensors_in(before)), list(tensors_in(after))
    if [describe(x) for x in old] != [describe(x) for x in new]:
        return f"{describe(before)} → {describe(after)}"
    pairs = list(zip(old, new, strict=True))
    if not all(holds_numbers(x.dtype) for x in old):
        return "unchanged" if all(np.array_equal(*pair) for pair in pairs) else "changed"
    a, b = (np.concatenate([[], *(real_numbers(x).ravel() for x in side)]) for side in (old, new))
    bad_before, bad_after = (int(np.count_nonzero(~np.isfinite(x))) for x in (a, b))
    if bad_before != bad_after:
        return f"NaN or Inf: {bad_before:,} → {bad_after:,}"
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    if not differs.any():
        return "unchanged"
    with np.errstate(all="ignore"):
        return f"moved by up to {np.abs(a[differs] - b[differs]).max():.3g}"
