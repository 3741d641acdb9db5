"""What flows along a graph's edges, and how it is described in words."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Tensor: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

# A Tensor, a list (sequence), a dict (map) or None (empty optional). Which one is known only from
# the operator, so a union would need a cast at every use.
Value: TypeAlias = Any


def tensors_in(value: Value) -> Iterator[Tensor]:
    """Yield every tensor inside a value."""
    if isinstance(value, np.ndarray):
        return iter((value,))
    if not isinstance(value, list | tuple | dict):
        return iter(())
    items = value.values() if isinstance(value, dict) else value
    if set(map(type, items)) == {np.ndarray}:  # many times quicker than the recursion
        return iter(items)
    return (tensor for item in items for tensor in tensors_in(item))


def own_copy(value: Value) -> Value:
    """A result may be a read-only view of a weight; a user gets one to do anything with."""
    if isinstance(value, list):
        return [own_copy(item) for item in value]
    if isinstance(value, dict):
        return {key: own_copy(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value


def dtype_name(dtype: DType) -> str:
    return "string" if dtype.kind in "OUST" else dtype.name


def shape_text(shape: Sequence[int | str | None]) -> str:
    return "×".join(map(_size_text, shape)) or "scalar"


def _size_text(size: int | str | None) -> str:
    """A sum gets brackets, or `past + 1×64` would read as something else."""
    if isinstance(size, str):
        return f"({size})" if "+" in size or " - " in size else size
    return "?" if size is None else str(size)


def describe(value: Value) -> str:
    """Return a value's type in words, such as "float32 4×32×384"."""
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)} {shape_text(value.shape)}"
    if value is None:
        return "none"
    return f"{'map' if isinstance(value, dict) else 'sequence'} of {len(value)}"
