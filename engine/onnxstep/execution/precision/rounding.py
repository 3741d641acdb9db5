"""Moving values between float types."""

from functools import cache

import ml_dtypes
import numpy as np

from onnxstep.execution.precision.policy import TYPES
from onnxstep.ops.casting import cast
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import BFLOAT16, FLOAT64, convert, limits, to_onnx, widen
from onnxstep.tensors.sequences import sealed
from onnxstep.tensors.values import DType, Tensor, Value

# float8 and narrower types hold quantised codes, and are left alone.
FLOATS = frozenset(TYPES.values())


@cache
def overflow_point(dtype: DType) -> float:
    """Return the least magnitude that rounds to infinity: 65,520 for float16."""
    info = ml_dtypes.finfo(dtype)
    return float(info.max) + float(info.eps) * 2.0 ** (info.maxexp - 2)


def overflowing(x: Tensor, dtype: DType) -> Tensor:
    """Return where finite values would round to infinity."""
    if limits(x.dtype)[1] <= limits(dtype)[1]:
        return np.zeros(x.shape, bool)
    sizes = np.abs(widen(x))
    return np.asarray((sizes >= overflow_point(dtype)) & (sizes < np.inf))


def rounded(x: Tensor, dtype: DType) -> Tensor:
    """Round to nearest, ties to even. What is too large becomes an infinity."""
    if dtype == BFLOAT16 and x.dtype == FLOAT64:  # a plain conversion would round twice
        with np.errstate(all="ignore"):
            return cast(x, to=to_onnx(dtype), opset=13)
    return convert(x, dtype)


def clamped(x: Tensor, dtype: DType) -> Tensor:
    """Round a constant as converters do: a finite value stays finite."""
    y = rounded(x, dtype)
    largest = limits(dtype)[1]
    if limits(x.dtype)[1] <= largest:
        return y
    wide = widen(x)
    if wide.min(initial=0) >= -largest and wide.max(initial=0) <= largest:
        return y
    return rounded(np.where(np.isinf(wide), wide, wide.clip(-largest, largest)), dtype)


def in_type(value: Value, dtype: DType | None, is_weight: bool = False) -> Value:
    """Return a value with its floats in a type, if one is given. A weight is converted once."""
    if dtype is None:
        return value
    if isinstance(value, list):
        held = value[0].dtype if value and isinstance(value[0], np.ndarray) else dtype
        return (
            sealed(value).converted(dtype, in_type) if held != dtype and held in FLOATS else value
        )
    if isinstance(value, np.ndarray) and value.dtype != dtype and value.dtype in FLOATS:
        value = prepared(clamped if is_weight else rounded, value, dtype)
        value.setflags(write=False)
    return value
