"""Sums whose error doesn't grow with their length."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64, convert
from onnxstep.tensors.values import DType, Shape, Tensor

SHORT = 16  # so few terms can be added in any order
DOT_BLOCK = 1024  # BLAS keeps many running sums, so each one stays about that short


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    """Return the shape that a reduction leaves when it keeps its axes."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def total(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Return the sums over some axes (not negative), which stay with size 1.

    Across memory NumPy adds one term at a time, and a float32 total stops growing at 2**24 terms;
    so those sums are kept in float64.
    """
    shape = kept_shape(x.shape, axes)
    count = math.prod([x.shape[axis] for axis in axes])
    dtype = FLOAT64 if count > SHORT and x.dtype == FLOAT32 else x.dtype
    if count > SHORT and math.prod(shape[min(axes) :]) == 1:
        x, axes = memory.contiguous(x), range(min(axes), x.ndim)
        if x.dtype == FLOAT32:
            return row_sums(x.reshape(-1, count)).astype(FLOAT32).reshape(shape)
    sums = memory.empty(shape, dtype)
    np.add.reduce(x, tuple(axes), dtype, sums, keepdims=True)
    return convert(sums, x.dtype)


def row_sums(rows: Tensor, of: Literal["values", "squares"] = "values") -> Tensor:
    """Return the sum of each row of floats, in float64 if the rows are long.

    BLAS's dot product is much faster than `sum`, and as accurate when taken in short blocks.
    """
    count, width = rows.shape
    if width <= DOT_BLOCK:
        return _dot(rows, of)
    whole = width - width % DOT_BLOCK
    blocks = rows[:, :whole].reshape(count, whole // DOT_BLOCK, DOT_BLOCK)
    sums: Tensor = _dot(blocks, of).sum(1, FLOAT64) + _dot(rows[:, whole:], of)
    return sums


def _dot(rows: Tensor, of: str) -> Tensor:
    sums: Tensor = np.vecdot(rows, rows if of == "squares" else _ones(rows.shape[-1], rows.dtype))
    return sums


@lru_cache(maxsize=256)
def _ones(count: int, dtype: DType) -> Tensor:
    return np.ones(count, dtype)
