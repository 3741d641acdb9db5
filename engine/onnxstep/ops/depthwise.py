"""Depthwise convolution of images, where copying out every window would cost more than the sums.

NumPy is slow on short rows, so both ways here arrange for long ones.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from onnxstep.ops.sliding import Slide, windows_of
from onnxstep.tensors import memory, threads
from onnxstep.tensors.values import Tensor

CHUNK_BYTES = 256 << 10
SMALL_PLANE = 500  # outputs in a channel
LEAST_CHANNELS = 32
MOST_TAPS = 128  # a running float32 sum of many more would lose digits

# Takes one image, a filter for each channel, the slides, and the result to fill.
Method = Callable[[Tensor, Tensor, Sequence[Slide], Tensor], None]


def method_for(x: Tensor, w: Tensor, slides: Sequence[Slide]) -> Method | None:
    """Return a quicker way than the general one, if this convolution has one."""
    if x.ndim != 4 or w.shape[:2] != (x.shape[1], 1) or not x.size:
        return None
    down, across = slides
    is_small = down.stops * across.stops <= SMALL_PLANE and w[0].size <= MOST_TAPS
    if is_small and len(w) >= LEAST_CHANNELS:
        return _along_channels
    is_dense = down.stride == across.stride == 1 and across.reach <= 2 * across.stops
    return _along_planes if is_dense else None


def _along_channels(x: Tensor, w: Tensor, slides: Sequence[Slide], y: Tensor) -> None:
    """Put the channels last, so that each tap multiplies one long row."""
    sizes = [max(slide.reach, slide.before + slide.size) for slide in slides]
    padded = memory.full((*sizes, len(x)), 0, x.dtype).transpose(2, 0, 1)
    padded[_inside(slides)] = x
    bare = [each._replace(size=size, before=0) for each, size in zip(slides, sizes, strict=True)]
    windows = windows_of(padded, bare).transpose(3, 4, 1, 2, 0)
    sums = memory.empty((*y.shape[1:], len(y)), x.dtype)
    np.einsum("hwijc,ijc->hwc", windows, memory.copy(w.transpose(1, 2, 0)), out=sums)
    y[...] = sums.transpose(2, 0, 1)


@threads.one_blas_thread
def _along_planes(x: Tensor, w: Tensor, slides: Sequence[Slide], y: Tensor) -> None:
    """Read each padded plane as one line, in which a tap is a shift.

    The windows that wrap around the end of a row are computed too, and then cut off.
    """
    down, across = slides
    width, taps = across.reach, w[0].size
    length = down.stops * width
    step = min(max(CHUNK_BYTES // (taps * length * x.itemsize), 1), len(x))
    # The last wrapped windows reach into one more row.
    planes = memory.full((step, down.reach + 1, width), 0, x.dtype)
    plane, row, item = planes.strides
    strides = plane, row * down.dilation, item * across.dilation, item
    shifts = as_strided(planes, (step, *w.shape[1:], length), strides, writeable=False)
    columns, sums = memory.empty(shifts.shape, x.dtype), memory.empty((step, 1, length), x.dtype)
    inside, matrices = planes[_inside(slides)], columns.reshape(step, taps, length)
    kept = sums.reshape(step, down.stops, width)[..., : across.stops]
    filters = memory.contiguous(w).reshape(len(w), 1, taps)
    # The last chunk overlaps the one before, so that all have one size.
    for start in (*range(0, len(x) - step, step), len(x) - step):
        part = slice(start, start + step)
        inside[...] = x[part]
        columns[...] = shifts
        np.matmul(filters[part], matrices, out=sums)
        y[part] = kept


def _inside(slides: Sequence[Slide]) -> tuple[slice, ...]:
    return slice(None), *[slice(slide.before, slide.before + slide.size) for slide in slides]
