"""Reading a tensor between its elements: which neighbours count, and how much."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, is_float, limits
from onnxstep.tensors.values import DType, Tensor


class Filter(NamedTuple):
    radius: int
    weight: Callable[[Tensor], Tensor]  # of a neighbour at a distance


class Taps(NamedTuple):
    """Neighbours on one axis. Both tensors have an axis of taps, then the shape of the points."""

    indices: Tensor
    weights: Tensor


LINEAR = Filter(1, lambda distance: np.maximum(1 - distance, 0))


def cubic(a: float) -> Filter:
    """Keys' cubic convolution filter, in factors so that it is exactly 0 at whole distances."""

    def weight(d: Tensor) -> Tensor:
        near, far = (d - 1) * ((a + 2) * d * d - d - 1), a * (d - 1) * (d - 2) ** 2
        return np.where(d >= 2, 0, np.where(d > 1, far, near))

    return Filter(2, weight)


def as_indices(points: Tensor) -> Tensor:
    """Convert whole floats. NaN and Inf, whose weights are NaN anyway, become harmless."""
    indices: Tensor = np.nan_to_num(points).clip(-(2.0**52), 2.0**52).astype(np.int64)
    return indices


def taps_around(points: Tensor, shape: Filter, stretch: float = 1) -> Taps:
    """Return the neighbours of each point. They may lie outside the tensor."""
    reach = math.ceil(shape.radius * stretch)
    neighbours = np.add.outer(np.arange(1 - reach, reach + 1), np.floor(points))
    return Taps(as_indices(neighbours), shape.weight(np.abs(neighbours - points) / stretch))


def pick(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """Gather along an axis. An index beyond an edge reads that edge."""
    y = memory.empty((*x.shape[:axis], len(indices), *x.shape[axis + 1 :]), x.dtype)
    return x.take(indices, axis, out=y, mode="clip")


def blend(x: Tensor, axis: int, taps: Taps) -> Tensor:
    """Interpolate along one axis. A neighbour of no weight is left out, even if it is NaN."""
    total = None
    for indices, weights in zip(*taps, strict=True):
        term = pick(x, axis, indices)
        term *= weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
        term.swapaxes(0, axis)[np.flatnonzero(weights == 0)] = 0
        total = term if total is None else np.add(total, term, out=total)
    assert total is not None
    return total


def as_float(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) or x.dtype.kind == "c" else memory.copy(x, FLOAT64)


def saturated(y: Tensor, dtype: DType) -> Tensor:
    """Bring interpolated values back to an integer type, whose range a cubic can overshoot."""
    if dtype.kind not in "iu":
        return y
    low, high = limits(dtype)
    return np.where(y >= high, dtype.type(high), np.maximum(y, low).astype(dtype))
