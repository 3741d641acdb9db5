"""Sums whose error doesn't grow with their length."""

import math
from collections.abc import Sequence

import numpy as np

from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64, convert
from onnxstep.tensors.values import Shape, Tensor

SHORT = 16  # so few terms can be added in any order


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    """Return the shape that a reduction leaves when it keeps its axes."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def total(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Return the sums over some axes (not negative), which stay with size 1.

    NumPy adds pairwise only along memory. Across it, it adds one term at a time, and a float32
    total stops growing at 2**24 terms; so those sums are kept in float64.
    """
    shape = kept_shape(x.shape, axes)
    count = math.prod([x.shape[axis] for axis in axes])
    if count > SHORT and math.prod(shape[min(axes) :]) == 1:
        x, axes = memory.contiguous(x), range(min(axes), x.ndim)
        dtype = x.dtype
    else:
        dtype = FLOAT64 if count > SHORT and x.dtype == FLOAT32 else x.dtype
    sums = memory.empty(shape, dtype)
    np.add.reduce(x, tuple(axes), dtype, sums, keepdims=True)
    return convert(sums, x.dtype)
