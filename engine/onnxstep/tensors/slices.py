"""NumPy's basic index syntax, as users type it: `[0, :4, ::2]` or `..., -1`."""

import re
from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

from onnxstep.errors import Error
from onnxstep.tensors.values import Shape, shape_text

Index: TypeAlias = tuple[int | slice | EllipsisType, ...]
# An index fitted to a shape: for each axis, the one position or the run of positions taken.
Selection: TypeAlias = tuple[int | range, ...]

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_EXAMPLE = "Write a slice as in NumPy, such as [0, :4, ::2] or [..., -1]."


class SliceError(Error):
    """A slice can't be read, or doesn't fit its tensor."""


def parse_slice(text: str) -> Index:
    """Return the index that a text spells. Brackets are optional; no text means everything."""
    inner = text.strip().replace("−", "-").replace("…", "...")
    if inner.startswith("[") and inner.endswith("]"):
        inner = inner[1:-1].strip()
    if inner in ("", "()"):
        return ()
    index = tuple(_parse_part(part.strip()) for part in inner.removesuffix(",").split(","))
    if index.count(...) > 1:
        raise SliceError("A slice can hold '...' only once.")
    return index


def _parse_part(part: str) -> int | slice | EllipsisType:
    if part == "...":
        return ...
    if not part:
        raise SliceError(f"Something is missing before a comma. {_EXAMPLE}")
    fields = [field.strip() for field in part.split(":")]
    if len(fields) > 3 or not all(_INTEGER.fullmatch(field) for field in fields if field):
        raise SliceError(f"'{part[:40]}' is not a whole number or a range. {_EXAMPLE}")
    if len(fields) == 1:
        return int(part)
    span = slice(*(int(field) if field else None for field in fields))
    if span.step == 0:
        raise SliceError(f"The step of '{part}' can't be zero.")
    return span


def select(index: Index, shape: Shape) -> Selection:
    """Return what an index takes from each axis of a shape, or say why it doesn't fit."""
    given = len(index) - index.count(...)
    if given > len(shape):
        raise SliceError(
            f"The slice names {given} {'axis' if given == 1 else 'axes'}, "
            f"but the tensor ({shape_text(shape)}) has {len(shape)}."
        )
    parts = [part for part in index if not isinstance(part, EllipsisType)]
    gap = index.index(...) if ... in index else given
    parts[gap:gap] = [slice(None)] * (len(shape) - given)
    for axis, (part, size) in enumerate(zip(parts, shape, strict=True)):
        if isinstance(part, int) and not -size <= part < size:
            raise SliceError(f"Index {part} is outside axis {axis}, whose size is {size}.")
    return tuple(range(size)[part] for part, size in zip(parts, shape, strict=True))


def as_index(selection: Selection) -> Index:
    """Return an index that takes a selection as a view, even if that is of one element."""
    return (*(part if isinstance(part, int) else _as_slice(part) for part in selection), ...)


def _as_slice(run: range) -> slice:
    if not run:
        return slice(0, 0, 1)
    return slice(run.start, run.stop if run.stop >= 0 else None, run.step)


def part_text(part: int | range, size: int) -> str:
    """Return what is taken from an axis of some size, in NumPy's syntax."""
    if isinstance(part, int):
        return str(part)
    span = _as_slice(part)
    start = "" if span.start == (0 if span.step > 0 else size - 1) else span.start
    stop = "" if span.stop in (None, size) else span.stop
    return f"{start}:{stop}" + ("" if span.step == 1 else f":{span.step}")


def index_text(parts: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, parts))}]"


def spelt(index: object) -> str:
    """Return the text of an index that a program made, such as `(0, slice(4))`."""
    if isinstance(index, tuple):
        return ", ".join(map(spelt, index))
    if isinstance(index, slice):
        fields = (index.start, index.stop, index.step)
        return ":".join("" if each is None else str(each) for each in fields).removesuffix(":")
    return "..." if index is ... else str(index)
