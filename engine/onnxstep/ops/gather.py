"""Reading elements by index."""

from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, check_indices
from onnxstep.ops.elementwise import SMALL
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.values import Shape, Tensor, shape_text


@op("Gather", widen=False)
def gather(x: Tensor, indices: Tensor, /, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    check_indices(indices, x.shape[axis], axis)
    if indices.size == 1 and x.size < SMALL:  # most shape arithmetic
        return np.asarray(x.take(indices, axis), x.dtype)
    y = memory.empty((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)
    if not y.size:
        return y
    if x.flags.c_contiguous and x.flags.aligned:
        x.take(indices, axis, y, "wrap")  # the default mode would write to a copy first
    else:  # `take` would copy all of x, which may be a huge table
        index: tuple[Any, ...] = (*[slice(None)] * axis, indices)
        y[...] = x[index]
    return y


def element_coordinates(shape: Shape, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    """Return where each index points: to its own position, but for the coordinate on `axis`."""
    axis = axis_index(axis, len(shape))
    sizes = enumerate(zip(indices.shape, shape, strict=False))
    if indices.ndim != len(shape) or any(used > size for i, (used, size) in sizes if i != axis):
        raise KernelError(
            f"indices of shape {shape_text(indices.shape)} don't fit in {shape_text(shape)}: "
            f"they need its rank, and can be longer only on axis {axis}"
        )
    check_indices(indices, shape[axis], axis)
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:axis], indices, *grid[axis + 1 :])


def tuple_coordinates(shape: Shape, indices: Tensor, first: int = 0) -> tuple[Tensor, ...]:
    """Split index tuples into one coordinate for each axis from `first` on."""
    if not indices.ndim or first + indices.shape[-1] > len(shape):
        raise KernelError(
            f"the last axis of its indices must hold at most {len(shape) - first} coordinates, "
            f"but their shape is {shape_text(indices.shape)}"
        )
    coordinates = tuple(indices[..., i] for i in range(indices.shape[-1]))
    for axis, coordinate in enumerate(coordinates, first):
        check_indices(coordinate, shape[axis], axis)
    return coordinates


@op("GatherElements", since=11, widen=False)
def gather_elements(x: Tensor, indices: Tensor, /, *, axis: int) -> Tensor:
    y: Tensor = x[element_coordinates(x.shape, indices, axis)]
    return y


@op("GatherND", since=11, widen=False)
def gather_nd(x: Tensor, indices: Tensor, /, *, batch_dims: int = 0) -> Tensor:
    if not 0 <= batch_dims < min(x.ndim, indices.ndim):
        raise KernelError(f"batch_dims={batch_dims} must be from 0 to below both inputs' ranks")
    batch, outer = x.shape[:batch_dims], indices.shape[:-1]
    if any(size not in (1, wanted) for size, wanted in zip(batch, outer, strict=False)):
        raise KernelError(f"its data and indices must agree on the first {batch_dims} axes")
    coordinates = tuple_coordinates(x.shape, indices, batch_dims)
    shape = (*outer, *x.shape[batch_dims + len(coordinates) :])
    memory.check_fits(shape, x.dtype)
    grid = np.indices((*batch, *[1] * (len(outer) - batch_dims)), sparse=True)[:batch_dims]
    return np.broadcast_to(np.asarray(x[(*grid, *coordinates)], x.dtype), shape)
