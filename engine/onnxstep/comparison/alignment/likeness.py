"""How alike two tensors are: roughly from a few of their elements, or exactly from all."""

import math
from functools import lru_cache

import ml_dtypes
import numpy as np

from onnxstep.experiments.masks import MASKED
from onnxstep.tensors.dtypes import is_float, is_integer, widen
from onnxstep.tensors.metrics import pieces
from onnxstep.tensors.values import DType, Tensor, Value

SKETCH_SIZE = 128
FEW = 16  # elements; so few can be alike by chance
HUGE = 1e9  # from here up a number is likely a mask's, and would drown the others
FLOAT32_ROUNDING = 3e-5


def is_numeric(value: Value) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    return is_float(value.dtype) or is_integer(value.dtype) or value.dtype == bool


def sketch(x: Tensor) -> Tensor:
    """Return the elements at places that depend only on the tensor's size."""
    sample = np.asarray(x.flat[_places(x.size)]).astype(np.float64)
    return np.where(np.abs(sample) < HUGE, sample, 0)


def sketch_distances(one: Tensor, many: Tensor) -> Tensor:
    """Estimate `distance` from one sketch to each row of `many`."""
    scale = np.maximum(np.einsum("ij,ij->i", many, many), one @ one)
    gaps = many - one
    result: Tensor = np.sqrt(np.einsum("ij,ij->i", gaps, gaps) / np.maximum(scale, 1e-300))
    return result


def distance(ours: Tensor, theirs: Tensor) -> float:
    """Return the difference's norm over the larger norm: 0 if equal, about 1.4 if unrelated."""
    if ours.shape != theirs.shape:
        return math.inf
    if ours.flags.f_contiguous and theirs.flags.f_contiguous:  # such as a transposed weight
        ours, theirs = ours.T, theirs.T
    with np.errstate(all="ignore"):
        mine = other = gap = 0.0
        for x, y in zip(pieces(ours), pieces(theirs), strict=True):
            a, b = _as_floats(x), _as_floats(y)
            mine, other, gap = mine + _squares(a), other + _squares(b), gap + _squares(a - b)
        if all(1e-20 < scale < HUGE**2 for scale in (mine, other)):
            return math.sqrt(gap / max(mine, other))
        a, b = (_as_floats(x).astype(np.float64) for x in (ours, theirs))
        usual = (np.abs(a) < HUGE) & (np.abs(b) < HUGE)
        rest = ~usual
        return max(_relative(a[usual], b[usual]), _relative(_squashed(a[rest]), _squashed(b[rest])))


def rounding(ours: DType, theirs: DType) -> float:
    """Return the distance within which two results of one computation lie."""
    return max(_rounding(ours), _rounding(theirs))


def is_distinctive(x: Tensor) -> bool:
    """Tell whether another tensor is unlikely to be equal by chance, as sizes and flags are."""
    if not is_float(x.dtype) or x.size < 2:
        return False
    sample = sketch(x)
    return bool(sample.min() < sample.max())


def is_blank(x: Value) -> bool:
    """Tell whether it holds only zeros, NaN and Inf, as a run that is ruined in any way gives."""
    is_floats = isinstance(x, np.ndarray) and is_float(x.dtype)
    return is_floats and not (np.isfinite(x) & (x != 0)).any()


def differ_only_in_masking(ours: Tensor, theirs: Tensor) -> bool:
    """Tell whether the same places are masked on both sides, only with another number."""
    if ours.shape != theirs.shape or not is_float(ours.dtype):
        return False
    a, b = _as_floats(ours), _as_floats(theirs)
    masked = a < MASKED
    if not masked.any() or (masked != (b < MASKED)).any() or (a[~masked] > -MASKED / 10).any():
        return False
    return distance(a[~masked], b[~masked]) <= rounding(ours.dtype, theirs.dtype)


@lru_cache(maxsize=512)
def _places(size: int) -> Tensor:
    if size <= SKETCH_SIZE:
        return np.arange(size)
    return np.sort(np.random.default_rng(size).integers(0, size, SKETCH_SIZE))


def _as_floats(x: Tensor) -> Tensor:
    return (widen(x) if is_float(x.dtype) else x.astype(np.float64)).reshape(-1)


def _squashed(x: Tensor) -> Tensor:
    result: Tensor = np.arcsinh(np.nan_to_num(x, nan=1e200, posinf=1e300, neginf=-1e300))
    return result


def _squares(x: Tensor) -> float:
    return float(x @ x)


def _relative(a: Tensor, b: Tensor) -> float:
    scale = max(float(a @ a), float(b @ b))
    return math.sqrt(float((a - b) @ (a - b)) / scale) if scale else 0.0


@lru_cache
def _rounding(dtype: DType) -> float:
    if is_float(dtype):
        return max(FLOAT32_ROUNDING, min(2 * float(ml_dtypes.finfo(dtype).eps), 0.05))
    # Quantised values that were rounded the other way differ by a step here and there.
    return 2e-3 if is_integer(dtype) and dtype.itemsize == 1 else 0.0
