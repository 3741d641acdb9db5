"""Writing elements by index, into a copy."""

import math
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, integers
from onnxstep.ops.gather import element_coordinates, tuple_coordinates
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, is_float, is_integer
from onnxstep.tensors.values import Shape, Tensor, dtype_name, shape_text

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@op("Scatter", since=9, widen=False)
@op("ScatterElements", since=11, widen=False)
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, /, *, axis: int, reduction: Reduction = "none"
) -> Tensor:
    coordinates = element_coordinates(x.shape, indices, axis)
    _check_updates(updates, indices.shape)
    return _scatter(x, _flat(coordinates, x.shape, indices.shape), updates, x.ndim, reduction)


@op("ScatterND", since=11, widen=False)
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, /, *, reduction: Reduction = "none"
) -> Tensor:
    coordinates = tuple_coordinates(x.shape, indices)
    depth, outer = len(coordinates), indices.shape[:-1]
    _check_updates(updates, (*outer, *x.shape[depth:]))
    return _scatter(x, _flat(coordinates, x.shape, outer), updates, depth, reduction)


def _check_updates(updates: Tensor, shape: Shape) -> None:
    if updates.shape != shape:
        raise KernelError(
            f"its updates must have shape {shape_text(shape)}, not {shape_text(updates.shape)}"
        )


def _flat(coordinates: tuple[Tensor, ...], sizes: Shape, shape: Shape) -> Tensor:
    """Number the places that coordinates point to, counting through the axes that they cover."""
    if not coordinates or 0 in shape:
        return np.zeros(math.prod(shape), np.intp)
    return np.ravel(np.ravel_multi_index(coordinates, sizes[: len(coordinates)], "wrap"))


def _scatter(x: Tensor, places: Tensor, updates: Tensor, depth: int, reduction: str) -> Tensor:
    """Apply the updates in order, so that the last of several replacements stands."""
    # One addition after another would lose the later ones in a narrow float.
    y = memory.copy(x, FLOAT64 if is_float(x.dtype) and reduction != "none" else x.dtype)
    rows = y.reshape(math.prod(x.shape[:depth]), *x.shape[depth:])
    updates = updates.reshape(len(places), *rows.shape[1:]).astype(y.dtype, copy=False)
    if reduction == "none":
        rows[places] = memory.contiguous(updates)
    elif reduction == "mean":
        _average(rows, places, updates)
    else:
        _combine(_UFUNCS[reduction], rows, places, updates)
    return y


def _combine(ufunc: np.ufunc, rows: Tensor, places: Tensor, updates: Tensor) -> None:
    """`ufunc.at` is many times faster on single elements than on rows."""
    width = math.prod(rows.shape[1:])
    elements = places[:, None] * width + np.arange(width)
    ufunc.at(rows.reshape(-1), elements.reshape(-1), updates.reshape(-1))


def _average(rows: Tensor, places: Tensor, updates: Tensor) -> None:
    exact = is_integer(rows.dtype)
    if not exact and not is_float(rows.dtype):
        raise KernelError(f"reduction='mean' needs real numbers, not {dtype_name(rows.dtype)}")
    touched, groups, counts = np.unique(places, return_inverse=True, return_counts=True)
    wide = np.dtype(object) if exact else FLOAT64  # Python's integers can't overflow
    sums = memory.copy(rows[touched], wide)
    _combine(np.add, sums, groups, updates.astype(wide))
    terms = (counts + 1).astype(wide).reshape(-1, *[1] * (rows.ndim - 1))
    rows[touched] = sums // terms if exact else sums / terms


@op("TensorScatter", since=24, widen=False)
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    write_indices: Tensor | None = None,
    /,
    *,
    axis: int,
    mode: Literal["linear", "circular"],
) -> Tensor:
    axis = axis_index(axis, cache.ndim)
    if axis == 0 or update.ndim != cache.ndim:
        raise KernelError("it needs inputs of one rank, and an axis other than the batch's")
    room, length = cache.shape[axis], update.shape[axis]
    _check_updates(update, (*cache.shape[:axis], min(length, room), *cache.shape[axis + 1 :]))
    starts = [0] * len(cache) if write_indices is None else integers(write_indices, "write indices")
    if len(starts) != len(cache):
        raise KernelError(f"it needs {len(cache)} write indices, not {len(starts)}")
    y = memory.copy(cache)
    source, target = update.swapaxes(1, axis), y.swapaxes(1, axis)
    for row, start in enumerate(starts if length else ()):
        if mode == "linear" and not 0 <= start <= room - length:
            raise KernelError(f"{length} entries from index {start} don't fit a cache of {room}")
        target[row, (start % room + np.arange(length)) % room] = source[row]
    return y
