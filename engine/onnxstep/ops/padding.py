"""Pad and CenterCropPad. A negative amount crops, and cropping comes before padding."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_indices, integers, single
from onnxstep.ops.movement import blank
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor

SMALL_FILL = 1 << 16  # elements

Mode = Literal["constant", "reflect", "edge", "wrap"]
Margins = list[tuple[int, int]]  # what each axis gains at its start and at its end


@op("Pad", moved={"paddings": "pads", "pads": "pads", "value": "value"}, widen=False)
def pad(
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    /,
    *,
    mode: Mode,
) -> Tensor:
    amounts = integers(pads, "pads")
    chosen = range(x.ndim) if axes is None else axis_indices(integers(axes, "axes"), x.ndim)
    if len(amounts) != 2 * len(chosen):
        raise KernelError(f"it needs two pads for each of {len(chosen)} axes, not {amounts}")
    margins = [(0, 0)] * x.ndim
    for position, axis in enumerate(chosen):
        margins[axis] = amounts[position], amounts[position + len(chosen)]
    if value is None or not value.size or mode != "constant":
        return _padded(x, margins, mode, blank(x))
    single(value, "constant value")
    return _padded(x, margins, mode, value.reshape(()))


@op("CenterCropPad", since=18, widen=False)
def center_crop_pad(x: Tensor, shape: Tensor, /, *, axes: Sequence[int] | None = None) -> Tensor:
    sizes = integers(shape, "shape")
    chosen = range(x.ndim) if axes is None else axis_indices(axes, x.ndim)
    if len(sizes) != len(chosen):
        raise KernelError(f"it needs a size for each of {len(chosen)} axes, not {sizes}")
    margins = [(0, 0)] * x.ndim
    for axis, size in zip(chosen, sizes, strict=True):
        growth = size - x.shape[axis]
        start = growth // 2 if growth > 0 else -(-growth // 2)
        margins[axis] = start, growth - start
    return _padded(x, margins, "constant", blank(x))


def _padded(x: Tensor, margins: Margins, mode: Mode, value: Tensor) -> Tensor:
    shape, kept, places = [], [], []
    for axis, (size, (start, end)) in enumerate(zip(x.shape, margins, strict=True)):
        if size + start + end < 0:
            raise KernelError(
                f"pads of {start} and {end} crop more than axis {axis}'s {size} values"
            )
        first, count = max(-start, 0), max(size + min(start, 0) + min(end, 0), 0)
        shape.append(size + start + end)
        kept.append(slice(first, first + count))
        places.append(slice(max(start, 0), max(start, 0) + count))
    core = x[tuple(kept)] if kept else x
    if list(core.shape) == shape:
        return core
    y = memory.empty(shape, x.dtype)
    if y.size and not core.size and mode != "constant":
        raise KernelError(f"mode '{mode}' has no values to repeat, because an axis is empty")
    if mode == "constant" and y.size < SMALL_FILL:
        y[...] = value  # quicker than finding the margins
        y[tuple(places)] = core
        return y
    y[tuple(places)] = core
    for axis, place in enumerate(places if y.size else ()):
        if place.stop - place.start == shape[axis]:
            continue
        # Later axes are filled only inside, as yet; their own turn completes the corners.
        lines = y[(*[slice(None)] * (axis + 1), *places[axis + 1 :])].swapaxes(0, axis)
        _fill_margins(lines, place, mode, value)
    return y


def _fill_margins(lines: Tensor, inside: slice, mode: Mode, value: Tensor) -> None:
    for margin in (slice(0, inside.start), slice(inside.stop, len(lines))):
        if mode == "constant":
            lines[margin] = value
        elif margin.start < margin.stop:
            offsets = np.arange(margin.start, margin.stop) - inside.start
            lines[margin] = lines[inside][_sources(offsets, inside.stop - inside.start, mode)]


def _sources(offsets: Tensor, size: int, mode: Mode) -> Tensor:
    """Return the position inside an axis that each position outside it copies."""
    if mode == "wrap":
        return offsets % size
    if mode == "edge" or size == 1:
        return offsets.clip(0, size - 1)
    last = size - 1
    mirrored: Tensor = last - np.abs(offsets % (2 * last) - last)
    return mirrored
