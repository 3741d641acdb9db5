"""Operators that pick elements by their values."""

import math

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, integer
from onnxstep.ops.gather import gather
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import is_integer
from onnxstep.tensors.values import Tensor, describe


@op("Compress", since=9, widen=False)
def compress(x: Tensor, condition: Tensor, /, *, axis: int | None = None) -> Tensor:
    if condition.ndim != 1:
        raise KernelError(f"its condition must be a vector, but is {describe(condition)}")
    return gather(x.reshape(-1) if axis is None else x, np.flatnonzero(condition), axis=axis or 0)


@op("NonZero", since=9)
def non_zero(x: Tensor, /) -> Tensor:
    y = memory.empty((x.ndim, int(np.count_nonzero(x))), np.int64)
    return np.stack(np.nonzero(x), out=y) if x.ndim else y


@op("Unique", since=11)
def unique(x: Tensor, /, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    """All NaNs count as one value, the largest."""
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis_index(axis, x.ndim))
    keys = x if x.ndim == 1 else _slice_ranks(np.moveaxis(x, axis, 0))
    _, first, inverse, counts = np.unique(keys, True, True, True)
    if not sorted:
        order = first.argsort()
        first, inverse, counts = first[order], order.argsort()[inverse], counts[order]
    return gather(x, first, axis=axis), first, inverse, counts


def _slice_ranks(x: Tensor) -> Tensor:
    """Number the slices of the first axis in order. NumPy's own way fails on strings and NaN."""
    codes = np.unique(x, return_inverse=True)[1].reshape(len(x), math.prod(x.shape[1:]))
    return np.unique(codes, return_inverse=True, axis=0)[1].reshape(-1)


@op("TopK", moved={"k": "k"}, ignores=["sorted"])
def top_k(x: Tensor, k: Tensor, /, *, axis: int, largest: int = 1) -> tuple[Tensor, Tensor]:
    """The result is always sorted. Ties go to the lower index, and NaN is the largest value."""
    axis, count = axis_index(axis, x.ndim), integer(k, "k")
    if not 0 <= count <= x.shape[axis]:
        raise KernelError(f"k={count} is out of range for axis {axis} of size {x.shape[axis]}")
    keys = _sort_keys(memory.contiguous(x.swapaxes(axis, -1)))
    indices = _lowest(~keys if largest else keys, count).swapaxes(axis, -1)
    return np.take_along_axis(x, indices, axis), indices


def _sort_keys(x: Tensor) -> Tensor:
    """Return integers in the same order as x. `~` reverses that order, and can't overflow."""
    if is_integer(x.dtype):
        return x
    code = np.dtype(f"i{x.itemsize}")
    keys: Tensor = np.abs(x).view(code)
    keys *= 1 - 2 * (x < 0).astype(code)
    keys[np.isnan(x)] = np.iinfo(code).max
    return keys


def _lowest(keys: Tensor, count: int) -> Tensor:
    """Return the positions of the lowest keys on the last axis, in order."""
    if not count or not keys.size or keys.shape[-1] < max(8 * count, 64):
        return keys.argsort(kind="stable")[..., :count]
    # Sorting only the contenders is far quicker. Ties for the last place are all among them.
    rows = keys.reshape(-1, keys.shape[-1])
    cut = np.partition(rows, count - 1)[:, count - 1 : count]
    row, column = np.divmod(np.flatnonzero(rows <= cut), rows.shape[1])
    ranked = column[np.lexsort((rows[row, column], row))]
    starts = np.searchsorted(row, np.arange(len(rows)))
    best: Tensor = ranked[starts[:, None] + np.arange(count)]
    return best.reshape(*keys.shape[:-1], count)
