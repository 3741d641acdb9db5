"""Operators that make a tensor from a few numbers."""

import math
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, integers, single
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, from_onnx, is_integer
from onnxstep.tensors.values import Tensor, describe


@op("ConstantOfShape", since=9)
def constant_of_shape(shape: Tensor, /, *, value: Tensor | None = None) -> Tensor:
    sizes = integers(shape, "shape")
    if value is None:
        return memory.full(sizes, 0, FLOAT32)
    single(value, "value")
    return memory.full(sizes, value.reshape(()), value.dtype)


@op("Range", since=11)
def range_(
    start: Tensor, limit: Tensor, delta: Tensor, /, *, stash_type: Literal[1, 11] = 1
) -> Tensor:
    """Each value is start + i × delta in float64, which is as precise as either `stash_type`."""
    first, end, step = single(start, "start"), single(limit, "limit"), single(delta, "delta")
    if not step or not math.isfinite((end - first) / step):
        raise KernelError(f"it can't count from {first} to {end} in steps of {step}")
    exact = is_integer(start.dtype)
    count = max(-((first - end) // step) if exact else math.ceil((end - first) / step), 0)
    memory.check_fits((count,), np.int64)
    y = np.arange(count, dtype=np.int64 if exact else np.float64)
    y *= step
    y += first
    return y


@op("EyeLike", since=9, widen=False)
def eye_like(x: Tensor, /, *, k: int, dtype: int | None = None) -> Tensor:
    if x.ndim != 2:
        raise KernelError(f"its input must be a matrix, but is {describe(x)}")
    y = memory.full(x.shape, 0, x.dtype if dtype is None else from_onnx(dtype))
    np.fill_diagonal(y[:, k:] if k >= 0 else y[-k:], 1)
    return y


@op("OneHot", since=9, widen=False)
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, /, *, axis: int, opset: int) -> Tensor:
    if values.size != 2:
        raise KernelError(f"its values must be [off, on], but are {describe(values)}")
    axis, classes = axis_index(axis, indices.ndim + 1), int(single(depth, "depth"))
    off, on = values.reshape(2)
    y = memory.full((*indices.shape[:axis], classes, *indices.shape[axis:]), off, values.dtype)
    indices = np.atleast_1d(indices)
    whole = indices if is_integer(indices.dtype) else np.trunc(indices.astype(np.float64))
    lowest = -classes if opset >= 11 else 0  # negative indices came to count from the end
    valid = (whole >= lowest) & (whole < classes)
    lines = np.atleast_2d(np.moveaxis(y, axis, -1))
    lines[(*np.nonzero(valid), whole[valid].astype(np.int64))] = on
    return y
