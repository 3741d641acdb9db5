"""Pooling. A window is a box, so it is reduced one axis at a time."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import integers
from onnxstep.ops.registry import op, passes_on
from onnxstep.ops.sliding import (
    AutoPad,
    Ints,
    Slide,
    explicit_pads,
    overlap,
    per_axis,
    slides_over,
    spatial_shape,
)
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, is_float, limits
from onnxstep.tensors.values import DType, Shape, Tensor, shape_text

LONG_SUM = 64  # a running float32 sum of more terms than this loses digits


def _lowest(dtype: DType) -> float:
    return -np.inf if is_float(dtype) else limits(dtype)[0]


def pool_axis(x: Tensor, axis: int, slide: Slide, combine: np.ufunc, start: float) -> Tensor:
    """Reduce the windows along one axis. Padding takes no part."""
    dtype = FLOAT64 if combine is np.add and slide.kernel > LONG_SUM else x.dtype
    y = memory.empty((*x.shape[:axis], slide.stops, *x.shape[axis + 1 :]), dtype)
    source, target = x.swapaxes(0, axis), y.swapaxes(0, axis)
    if slide.kernel > 8 * slide.stops:  # few, long windows: loop over them and not their taps
        for stop in range(slide.stops):
            first = stop * slide.stride - slide.before
            _, elements = overlap(first, slide.dilation, slide.kernel, slide.size)
            target[stop] = combine.reduce(source[elements], 0, dtype, initial=start)
        return y
    parts = [(target[stops], source[elements]) for _, stops, elements in slide.taps()]
    parts.sort(key=lambda pair: -len(pair[0]))
    if len(parts) > 1 and len(parts[1][0]) == slide.stops:  # two taps that meet no padding
        combine(parts[0][1], parts[1][1], out=target, dtype=dtype)
        del parts[:2]
    else:
        y[...] = start
    for part, values in parts:
        combine(part, values, out=part)
    return y


def _pool(x: Tensor, slides: Sequence[Slide], combine: np.ufunc, start: float) -> Tensor:
    y = x
    for axis, slide in enumerate(slides, 2):
        y = pool_axis(y, axis, slide, combine, start)
    return y if y.dtype == x.dtype else memory.copy(y, x.dtype)


def pooling_slides(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> list[Slide]:
    sizes = spatial_shape(x)
    return slides_over(sizes, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)


@op("MaxPool")
@passes_on(pooling_slides)
def max_pool(
    x: Tensor, /, *, storage_order: Literal[0, 1] = 0, output_count: int = 1, **window: Any
) -> Tensor | tuple[Tensor, Tensor]:
    slides = pooling_slides(x, **window)
    y = _pool(x, slides, np.maximum, _lowest(x.dtype))
    return y if output_count == 1 else (y, _indices_of(x, y, slides, storage_order))


def _indices_of(x: Tensor, peaks: Tensor, slides: Sequence[Slide], column_major: int) -> Tensor:
    """Return where each window first has its maximum, or -1 if it holds only padding."""
    sizes = x.shape[2:]
    plane = math.prod(sizes)
    places = np.arange(plane).reshape(sizes, order="F" if column_major else "C")
    indices = memory.full(peaks.shape, -1, np.int64)
    for tap in reversed(list(itertools.product(*[slide.taps() for slide in slides]))):
        _, stops, elements = zip(*tap, strict=True)
        values = x[(..., *elements)]
        wins = (values == peaks[(..., *stops)]) | (values != values)  # a NaN is the maximum
        np.copyto(indices[(..., *stops)], places[elements], where=wins)
    starts = np.arange(math.prod(x.shape[:2])).reshape(_one_a_channel(x)) * plane
    np.add(indices, starts, out=indices, where=indices >= 0)
    return indices


@op("AveragePool")
@passes_on(pooling_slides)
def average_pool(x: Tensor, /, *, count_include_pad: int = 0, **window: Any) -> Tensor:
    slides = pooling_slides(x, **window)
    y = _pool(x, slides, np.add, 0)
    counts = [_counted_taps(slide, count_include_pad) for slide in slides]
    y /= functools.reduce(np.multiply.outer, counts).astype(y.dtype)
    return y


def _counted_taps(slide: Slide, include_pad: int) -> Tensor:
    """Return each window's divisor. What `ceil_mode` adds beyond the padding never counts."""
    low, high = (-slide.before, slide.size + slide.after) if include_pad else (0, slide.size)
    starts = np.arange(slide.stops) * slide.stride - slide.before
    first = np.maximum(-((starts - low) // slide.dilation), 0)
    end = np.minimum((high - 1 - starts) // slide.dilation + 1, slide.kernel)
    counts: Tensor = np.maximum(end - first, 0)
    return counts


@op("LpPool")
@passes_on(pooling_slides)
def lp_pool(x: Tensor, /, *, p: float, **window: Any) -> Tensor:
    slides = pooling_slides(x, **window)
    norms: Tensor = _pool(_powers(x, p), slides, np.add, 0) ** (1 / p)
    return norms


def _powers(x: Tensor, p: float) -> Tensor:
    """Return |x|^p in float64, since it overflows long before the norm does."""
    if p <= 0:
        raise KernelError(f"p is {p}, but a norm needs it to be positive")
    powers = memory.copy(x, FLOAT64)
    np.abs(powers, out=powers)
    powers **= p
    return powers


def _one_a_channel(x: Tensor) -> Shape:
    return (*x.shape[:2], *[1] * (x.ndim - 2))


def _planes(x: Tensor) -> Tensor:
    """Flatten each channel into a contiguous row, which NumPy sums pairwise."""
    if x.ndim < 2:
        raise KernelError("its input needs a batch axis and a channel axis")
    return memory.contiguous(x).reshape(*x.shape[:2], math.prod(x.shape[2:]))


@op("GlobalAveragePool")
def global_average_pool(x: Tensor, /) -> Tensor:
    planes = _planes(x)
    means: Tensor = planes.sum(2) / planes.shape[2]
    return means.reshape(_one_a_channel(x))


@op("GlobalMaxPool")
def global_max_pool(x: Tensor, /) -> Tensor:
    peaks: Tensor = _planes(x).max(2, initial=_lowest(x.dtype))
    return peaks.reshape(_one_a_channel(x))


@op("GlobalLpPool")
def global_lp_pool(x: Tensor, /, *, p: float) -> Tensor:
    norms: Tensor = _powers(_planes(x), p).sum(2) ** (1 / p)
    return norms.reshape(_one_a_channel(x))


@op("MaxUnpool", since=9, widen=False)
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    /,
    *,
    kernel_shape: Sequence[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    if indices.shape != x.shape:
        raise KernelError("its indices must have the same shape as its values")
    if output_shape is None:
        shape = _unpooled_shape(x, kernel_shape, strides, pads)
    else:
        shape = tuple(integers(output_shape, "output_shape"))
    y = memory.full(shape, 0, x.dtype)
    if x.size and not 0 <= indices.min() <= indices.max() < y.size:
        raise KernelError(f"an index lies outside the output, which is {shape_text(shape)}")
    y.reshape(-1)[indices.reshape(-1)] = x.reshape(-1)
    return y


def _unpooled_shape(x: Tensor, kernel_shape: Sequence[int], strides: Ints, pads: Ints) -> Shape:
    sizes = spatial_shape(x)
    kernels = per_axis("kernel_shape", kernel_shape, len(sizes), 1)
    strides = per_axis("strides", strides, len(sizes), 1)
    cropped = [sum(pair) for pair in explicit_pads(pads, len(sizes), "NOTSET")]
    grown = [(size - 1) * strides[i] + kernels[i] - cropped[i] for i, size in enumerate(sizes)]
    return (*x.shape[:2], *grown)
