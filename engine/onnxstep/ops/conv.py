"""Convolution as matrix products: the windows are copied into columns, a chunk at a time."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.depthwise import method_for
from onnxstep.ops.registry import op
from onnxstep.ops.sliding import (
    AutoPad,
    Ints,
    Slide,
    kernel_of,
    slides_over,
    spatial_shape,
    stops_of,
    windows_of,
)
from onnxstep.tensors import memory, threads
from onnxstep.tensors.values import Tensor, shape_text

CHUNK_BYTES = 1 << 20  # columns that are still in the cache when BLAS reads them
LEAST_COLUMNS = 512  # with fewer, BLAS spends its time repacking the weights


@op("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    /,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """Return a new, writable tensor, so that a fused activation can work in place."""
    sizes = spatial_shape(x)
    slides = slides_over(sizes, kernel_of(x, w, kernel_shape), strides, dilations, pads, auto_pad)
    check_channels(x, w, group)
    y = memory.empty((len(x), len(w), *stops_of(slides)), x.dtype)
    if y.size:
        filters = memory.contiguous(w).reshape(group, len(w) // group, w[0].size)
        images = x.reshape(len(x), group, w.shape[1], *sizes)
        results = y.reshape(*images.shape[:2], filters.shape[1], -1)
        is_pointwise = all(s.kernel == s.stride == 1 and s.stops == s.size for s in slides)
        if is_pointwise and (len(x) == 1 or 2 * results.shape[-1] > LEAST_COLUMNS):
            flat = memory.contiguous(images).reshape(*images.shape[:3], results.shape[-1])
            threads.product(filters, flat, results)
        elif depthwise := method_for(x, w, slides):
            for image, result in zip(x, y, strict=True):
                depthwise(image, w[:, 0], slides, result)
        else:
            _convolve(images, filters, _per_channel(b, y), slides, results)
            return y
    return add_bias(y, b)


def check_channels(x: Tensor, w: Tensor, group: int) -> None:
    if group < 1 or len(w) % group:
        raise KernelError(f"its {len(w)} filters can't be split into {group} groups")
    if x.shape[1] != w.shape[1] * group:
        groups = f" ({group} groups of {w.shape[1]})" if group > 1 else ""
        raise KernelError(
            f"its input has {x.shape[1]} channels, but its weights expect "
            f"{w.shape[1] * group}{groups}"
        )


def add_bias(y: Tensor, b: Tensor | None) -> Tensor:
    """Add one value to each channel, in place."""
    if (bias := _per_channel(b, y)) is not None:
        threads.elementwise(np.add, y, y, bias.reshape(-1, *[1] * (y.ndim - 2)))
    return y


def _per_channel(b: Tensor | None, y: Tensor) -> Tensor | None:
    if b is not None and b.shape != y.shape[1:2]:
        raise KernelError(
            f"its bias has shape {shape_text(b.shape)}, but there are {y.shape[1]} output channels"
        )
    return b


def _convolve(
    images: Tensor, filters: Tensor, bias: Tensor | None, slides: Sequence[Slide], results: Tensor
) -> None:
    """Fill `results` (batch, group, filter, position) from `images` (batch, group, channel...).

    Each chunk is padded, multiplied and given its bias while it is in the cache.
    """
    groups, _, depth = filters.shape
    down, *across = slides
    rows, row = down.stops, math.prod(stops_of(across))
    # A chunk is some rows of one group, or else several whole groups, or else several images.
    columns = max(CHUNK_BYTES // max(depth * images.itemsize, 1), LEAST_COLUMNS)
    row_step = _even_step(rows, columns // row)
    group_step = _even_step(groups, columns // (rows * row))
    image_step = _even_step(len(images), columns // (groups * rows * row))
    bias = None if bias is None else bias.reshape(groups, -1, 1)
    steps = (
        range(0, len(images), image_step),
        range(0, groups, group_step),
        range(0, rows, row_step),
    )
    chunks = list(itertools.product(*steps))
    worth = results.size * depth / threads.PART_PRODUCTS * (len(chunks) >= threads.count())
    multiply: Any = np.matmul if worth else threads.product

    def work(part: slice) -> None:
        scratch = memory.empty((image_step * group_step * depth * row_step * row,), images.dtype)
        for image, group, start in chunks[part]:
            batch, some = slice(image, image + image_step), slice(group, group + group_step)
            elements, stretch = down.stretch(start, row_step)
            windows = windows_of(images[batch, some, :, elements], [stretch, *across])
            out = results[batch, some, :, start * row : (start + row_step) * row]
            # The images' positions lie side by side, so that one product serves them all.
            windows = np.moveaxis(windows, 0, -1 - len(slides)) if len(out) > 1 else windows
            chunk = scratch[: windows.size].reshape(out.shape[1], depth, len(out) * out.shape[-1])
            chunk.reshape(windows.shape)[...] = windows
            if len(out) == 1:
                multiply(filters[some], chunk, out[0])
            else:
                sums = memory.empty((*out.shape[1:3], len(out), out.shape[-1]), out.dtype)
                multiply(filters[some], chunk, sums.reshape(*out.shape[1:3], -1))
                out[...] = np.moveaxis(sums, 2, 0)
            if bias is not None:
                out += bias[some]

    with threads.one_blas_thread:
        threads.split(work, len(chunks), worth)


def _even_step(count: int, most: int) -> int:
    """Return a step of at most `most`, but at least 1, that leaves no short last piece."""
    pieces = -(-count // max(most, 1))
    return -(-count // pieces)
