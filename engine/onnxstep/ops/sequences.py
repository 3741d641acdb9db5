"""Sequences, which are lists that nobody changes, and optionals, which are a value or None."""

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, integer, integers
from onnxstep.ops.registry import op
from onnxstep.ops.slicing import concat, pieces
from onnxstep.tensors.sequences import sealed
from onnxstep.tensors.values import Tensor, Value, describe, dtype_name


def _length(items: Value) -> int:
    if not isinstance(items, list):
        raise KernelError(f"its first input must be a sequence, but is {describe(items)}")
    return len(items)


def _index(items: list[Tensor], position: Tensor | None, spare: int = 0) -> int:
    """Return a position counted from the front: the last by default, with `spare` past the end."""
    length = _length(items)
    index = length + spare - 1 if position is None else integer(position, "position")
    if not -length <= index < length + spare:
        raise KernelError(f"position {index} is out of range for a sequence of {length}")
    return index + length if index < 0 else index


@op("SequenceEmpty", since=11, ignores=["dtype"])
def sequence_empty() -> list[Tensor]:
    return []


@op("SequenceConstruct", since=11, widen=False)
def sequence_construct(*items: Tensor) -> list[Tensor]:
    return list(items)


@op("SequenceLength", since=11)
def sequence_length(items: list[Tensor], /) -> Tensor:
    return np.array(_length(items), np.int64)


@op("SequenceAt", since=11, widen=False)
def sequence_at(items: list[Tensor], position: Tensor, /) -> Tensor:
    return items[_index(items, position)]


@op("SequenceInsert", since=11, widen=False)
def sequence_insert(
    items: list[Tensor], item: Tensor, position: Tensor | None = None, /
) -> list[Tensor]:
    index = _index(items, position, spare=1)
    if items and items[0].dtype != item.dtype:
        raise KernelError(f"a sequence of {dtype_name(items[0].dtype)} can't hold {describe(item)}")
    return sealed(items).inserted(index, item)


@op("SequenceErase", since=11)
def sequence_erase(items: list[Tensor], position: Tensor | None = None, /) -> list[Tensor]:
    index = _index(items, position)
    return sealed(items).erased(index)


@op("SplitToSequence", since=11, widen=False)
def split_to_sequence(
    x: Tensor, sizes: Tensor | None = None, /, *, axis: int, keepdims: int
) -> list[Tensor]:
    axis = axis_index(axis, x.ndim)
    if sizes is None:
        parts = pieces(x, axis, [1] * x.shape[axis])
        return parts if keepdims else [part.squeeze(axis) for part in parts]
    if sizes.ndim:
        return pieces(x, axis, integers(sizes, "split sizes"))
    if (each := integer(sizes, "split size")) < 1:
        raise KernelError(f"its split size must be positive, but is {each}")
    full, rest = divmod(x.shape[axis], each)
    return pieces(x, axis, [each] * full + ([rest] if rest else []))


@op("ConcatFromSequence", since=11, widen=False)
def concat_from_sequence(items: list[Tensor], /, *, axis: int, new_axis: int) -> Tensor:
    if not _length(items):
        raise KernelError("its sequence is empty, so the result has no shape")
    if new_axis:
        items = [np.expand_dims(item, axis_index(axis, item.ndim + 1)) for item in items]
    return concat(*items, axis=axis)


@op("Optional", since=15, ignores=["type"], widen=False)
def optional(value: Value = None, /) -> Value:
    return value


@op("OptionalHasElement", since=15, widen=False)
def optional_has_element(value: Value = None, /) -> Tensor:
    return np.array(value is not None)


@op("OptionalGetElement", since=15, widen=False)
def optional_get_element(value: Value, /) -> Value:
    if value is None:
        raise KernelError("its optional input is empty")
    return value
