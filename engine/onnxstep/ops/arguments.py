"""Reads the axes, sizes and indices that kernels are given, and says what is wrong with them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.tensors.dtypes import is_float, is_integer
from onnxstep.tensors.values import Shape, Tensor, describe, shape_text

_INT64 = np.dtype(np.int64)


def axis_index(axis: int, rank: int) -> int:
    """Return an axis counted from the front."""
    if not -rank <= axis < rank:
        raise KernelError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def axis_indices(axes: Iterable[int], rank: int) -> list[int]:
    """Return axes counted from the front, in the order given."""
    indices: list[int] = []
    for axis in axes:
        if (index := axis_index(axis, rank)) in indices:
            raise KernelError(f"its axes name axis {index} twice")
        indices.append(index)
    return indices


def single(x: Tensor, what: str) -> Any:
    """Return the one value in a tensor. Exporters mix up scalars and vectors of one element."""
    if x.size != 1:
        raise KernelError(f"its {what} must hold one value, but is {describe(x)}")
    return x.item()


def integer(x: Tensor, what: str) -> int:
    _check_integer(x, what)
    return int(single(x, what))


def integers(x: Tensor, what: str) -> list[int]:
    """Return a vector as Python's integers, which can't overflow."""
    if x.dtype is not _INT64:
        _check_integer(x, what)
    if x.ndim > 1:
        raise KernelError(f"its {what} must be a vector, but is {describe(x)}")
    values: list[int] = x.tolist() if x.ndim else [x.item()]
    return values


def check_indices(indices: Tensor, size: int, axis: int) -> None:
    """Refuse an index outside an axis. Negative ones count from its end."""
    _check_integer(indices, "indices")
    if not indices.size:
        return
    extremes = (indices.item(),) if indices.size == 1 else (indices.max(), indices.min())
    for index in map(int, extremes):
        if not -size <= index < size:
            raise KernelError(f"index {index} is out of range for axis {axis} of size {size}")


def check_shape(x: Tensor, name: str, *allowed: Shape) -> None:
    if x.shape not in allowed:
        wanted = " or ".join(dict.fromkeys(map(shape_text, allowed)))
        raise KernelError(f"{name} has shape {shape_text(x.shape)}, but must have {wanted}")


def check_float(x: Tensor) -> None:
    """Refuse an input whose result would otherwise be cut to whole numbers without a word."""
    if not is_float(x.dtype):
        raise KernelError(f"its input must be of a float type, not {describe(x)}")


def _check_integer(x: Tensor, what: str) -> None:
    if x.size and not is_integer(x.dtype):
        raise KernelError(f"its {what} must be of an integer type, not {describe(x)}")
