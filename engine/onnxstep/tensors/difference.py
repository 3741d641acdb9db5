"""The element-by-element difference of two tensors, for showing."""

import numpy as np

from onnxstep.tensors import dtypes, memory
from onnxstep.tensors.statistics import CHUNK
from onnxstep.tensors.values import Tensor


def difference_of(a: Tensor, b: Tensor) -> Tensor:
    """Return `a - b` as floats. Where both hold NaN, or the same Inf, they agree: it is 0."""
    wide = np.result_type(dtypes.compute_dtype(a.dtype), dtypes.compute_dtype(b.dtype))
    result = memory.empty(a.shape, wide if wide.kind in "fc" else np.float64)
    flat = result.reshape(-1)
    with np.errstate(all="ignore"):
        for start in range(0, a.size, CHUNK):
            flat[start : start + CHUNK] = _subtract(_piece(a, start), _piece(b, start))
    return result


def _piece(x: Tensor, start: int) -> Tensor:
    flat = x.reshape(-1) if x.flags.c_contiguous else x.flat
    return dtypes.widen(np.asarray(flat[start : start + CHUNK]))


def _subtract(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind in "fc" or b.dtype.kind in "fc":
        return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, a - b)
    if a.dtype.kind == "b" or b.dtype.kind == "b":
        return a.astype(np.float64) - b
    # Halves neither wrap round, as integers would, nor lose the low digits, as floats would.
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return np.asarray((a_high - b_high) * 2.0**32 + (a_low - b_low))


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    x = x if x.itemsize == 8 else x.astype(np.int64)
    return (x >> 32).astype(np.float64), (x & 0xFFFFFFFF).astype(np.float64)
