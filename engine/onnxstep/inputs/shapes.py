"""Checks a tensor's shape against an input's, and mends what has only one reading."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from onnxstep.errors import InputError
from onnxstep.tensors.values import Shape, shape_text

Declared: TypeAlias = Sequence[int | str | None]

_NO_NAMES = ("", "?", "*", "None", "-1", "unk", "dynamic")  # which don't say that sizes are equal


def fixed_size(size: int | str | None) -> int | None:
    """Return a declared size, or None if it is open. An empty input may be given values."""
    return size if isinstance(size, int) and size > 0 else None


def fits(shape: Shape, declared: Declared) -> bool:
    return len(shape) == len(declared) and all(
        fixed_size(wanted) in (None, size) for size, wanted in zip(shape, declared, strict=True)
    )


def is_column(declared: Declared | None) -> bool:
    return declared is not None and all(size == 1 for size in declared[1:])


def fit_shape(shape: Shape, declared: Declared, subject: str) -> Shape:
    """Return the shape to give a tensor. Only axes of size 1 are added or dropped."""
    extra = len(declared) - len(shape)
    if extra >= 0:
        candidates = [(1,) * extra + shape, shape + (1,) * extra]
    else:
        candidates = [shape[-extra:], shape[:extra]]
    for candidate in candidates:
        if fits(candidate, declared) and math.prod(candidate) == math.prod(shape):
            return candidate
    raise InputError(_mismatch(shape, declared, subject))


def size_key(name: str, axis: int, size: int | str | None) -> str:
    """Return what an input's open size is called: its symbol, or else `name[axis]`."""
    return size if isinstance(size, str) and size not in _NO_NAMES else f"{name}[{axis}]"


def known_sizes(name: str, declared: Declared, sizes: Mapping[str, int]) -> list[int | None]:
    return [
        fixed_size(size) or sizes.get(size_key(name, axis, size))
        for axis, size in enumerate(declared)
    ]


def shapes_for_count(count: int, known: Sequence[int | None]) -> list[Shape]:
    """Return the shapes that hold `count` values: none, the only one, or two of several."""
    each = math.prod(size for size in known if size is not None)
    unknown = [axis for axis, size in enumerate(known) if size is None]
    if not each or count % each:
        return []
    shapes = [
        tuple(size or (count // each if axis == free else 1) for axis, size in enumerate(known))
        for free in unknown[:1] + unknown[-1:] or [0]
    ]
    return [shape for shape in dict.fromkeys(shapes) if math.prod(shape) == count]


def _mismatch(shape: Shape, declared: Declared, subject: str) -> str:
    wanted, given = shape_text(declared), shape_text(shape)
    if len(shape) != len(declared):
        return (
            f"{subject} expects rank {len(declared)} ({wanted}), but was given rank "
            f"{len(shape)} ({given}). Reshape the data to match."
        )
    axis = next(i for i in range(len(shape)) if not fits(shape[i : i + 1], declared[i : i + 1]))
    return (
        f"{subject} expects the shape {wanted}, but was given {given}: axis {axis} must be "
        f"{declared[axis]}, not {shape[axis]}.{_layout_hint(shape, declared)}"
    )


def _layout_hint(shape: Shape, declared: Declared) -> str:
    if len(shape) == 4:
        for order in [(0, 3, 1, 2), (0, 2, 3, 1)]:
            if fits(tuple(shape[axis] for axis in order), declared):
                return f" The channels seem to be on the other side: transpose it by {order}."
    if len(shape) == 2 and fits(shape[::-1], declared):
        return " It would fit if transposed."
    return ""
