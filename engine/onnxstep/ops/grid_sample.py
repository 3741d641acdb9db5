"""Operators that read an image at computed points: GridSample, its AffineGrid, and DeformConv."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.conv import add_bias, check_channels
from onnxstep.ops.interpolation import (
    LINEAR,
    Taps,
    as_float,
    as_indices,
    cubic,
    pick,
    saturated,
    taps_around,
)
from onnxstep.ops.registry import op
from onnxstep.ops.sliding import Ints, Slide, kernel_of, slides_over, spatial_shape, stops_of
from onnxstep.tensors import memory, threads
from onnxstep.tensors.dtypes import FLOAT64
from onnxstep.tensors.values import Tensor, shape_text

Padding = Literal["zeros", "border", "reflection"]


def _sample(image: Tensor, axes: Sequence[Taps], out: Tensor) -> None:
    """Fill `out` (channel, point) from `image` (channel, ...), which is 0 beyond its edges."""
    sizes = image.shape[1:]
    flat = memory.full((len(image), math.prod(sizes) + 1), 0, image.dtype)
    flat[:, :-1] = image.reshape(len(image), math.prod(sizes))
    out[...] = 0
    for corner in itertools.product(*[zip(*taps, strict=True) for taps in axes]):
        indices, weights = zip(*corner, strict=True)
        weight = math.prod(weights[1:], start=weights[0])
        used = weight != 0
        for index, size in zip(indices, sizes, strict=True):
            used &= (index >= 0) & (index < size)
        places = np.ravel_multi_index(indices, sizes, mode="clip")
        term = pick(flat, 1, np.where(used, places, flat.shape[1] - 1))
        term *= weight.astype(image.dtype)
        out += term


def _grid_taps(grid: Tensor, size: int, mode: str, padding: Padding, align_corners: int) -> Taps:
    fractions = (grid.astype(FLOAT64) + 1) / 2
    points = fractions * (size - 1) if align_corners else fractions * size - 0.5
    if padding != "reflection":
        points = points.clip(-4, size + 4)  # further out, even at infinity, nothing changes
    if mode == "nearest":
        taps = Taps(as_indices(np.rint(points))[None], np.where(np.isnan(points), points, 1)[None])
    else:
        taps = taps_around(points, cubic(-0.75) if mode.endswith("cubic") else LINEAR)
    if padding == "border":
        return Taps(taps.indices.clip(0, size - 1), taps.weights)
    if padding == "reflection":
        # The mirror stands on the corner elements' centres, or else on their outer edges.
        period = max(2 * size - 2, 1) if align_corners else 2 * size
        turned = taps.indices % period
        return Taps(np.minimum(turned, period - turned - (not align_corners)), taps.weights)
    return taps


@op("GridSample", since=16)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    /,
    *,
    align_corners: int,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"],
    padding_mode: Padding,
) -> Tensor:
    sizes = spatial_shape(x)
    if grid.ndim != x.ndim or len(grid) != len(x) or grid.shape[-1] != len(sizes):
        needed = shape_text([len(x), *[None] * len(sizes), len(sizes)])
        raise KernelError(f"its grid has shape {shape_text(grid.shape)}, but {needed} is needed")
    images = as_float(x)
    y = memory.empty((*x.shape[:2], math.prod(grid.shape[1:-1])), images.dtype)
    for image, points, out in zip(images, grid, y, strict=True):
        coordinates = points.reshape(-1, len(sizes)).T[::-1]  # a grid lists the last axis first
        pairs = zip(coordinates, sizes, strict=True)
        _sample(
            image, [_grid_taps(*pair, mode, padding_mode, align_corners) for pair in pairs], out
        )
    return saturated(y, x.dtype).reshape(*x.shape[:2], *grid.shape[1:-1])


@op("AffineGrid", since=20)
def affine_grid(theta: Tensor, size: Tensor, /, *, align_corners: int) -> Tensor:
    batch, _, *sizes = size.tolist()
    check_shape(theta, "its theta", (batch, len(sizes), len(sizes) + 1))
    memory.check_fits((batch, *sizes, len(sizes)), FLOAT64)
    lines = [
        np.linspace(-1, 1, n) if align_corners else (2 * np.arange(n) + 1) / n - 1 for n in sizes
    ]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1)
    moved = threads.dot(points.reshape(-1, len(sizes) + 1), theta.swapaxes(1, 2))
    return moved.reshape(batch, *sizes, len(sizes))


def _undeformed(slides: Sequence[Slide]) -> Tensor:
    """Return a plain convolution's coordinates, as (tap, axis, stop)."""
    rank = len(slides)
    taps = np.indices([slide.kernel for slide in slides]).reshape(rank, -1)
    stops = np.indices(stops_of(slides)).reshape(rank, -1)
    lines = [
        np.add.outer(taps[i] * slide.dilation, stops[i] * slide.stride - slide.before)
        for i, slide in enumerate(slides)
    ]
    return np.stack(lines, 1).astype(FLOAT64)


@op("DeformConv", since=19)
def deform_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    /,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    slides = slides_over(spatial_shape(x), kernel_of(x, w, kernel_shape), strides, dilations, pads)
    check_channels(x, w, group)
    if offset_group < 1 or x.shape[1] % offset_group:
        raise KernelError(f"its {x.shape[1]} channels can't form {offset_group} offset groups")
    plain, stops = _undeformed(slides), stops_of(slides)
    taps, rank, count = plain.shape
    check_shape(offset, "its offset", (len(x), offset_group * taps * rank, *stops))
    if mask is not None:
        check_shape(mask, "its mask", (len(x), offset_group * taps, *stops))
    y = memory.empty((len(x), len(w), *stops), x.dtype)
    filters = w.reshape(group, len(w) // group, w.shape[1] * taps)
    columns = memory.empty((offset_group, x.shape[1] // offset_group, taps * count), x.dtype)
    for n, image in enumerate(x):
        points = plain + offset[n].reshape(offset_group, *plain.shape)
        for channels, moved, out in zip(
            np.split(image, offset_group), points, columns, strict=True
        ):
            _sample(channels, [taps_around(moved[:, i].ravel(), LINEAR) for i in range(rank)], out)
        if mask is not None:
            columns *= mask[n].reshape(offset_group, 1, taps * count)
        y[n] = threads.dot(filters, columns.reshape(group, filters.shape[2], count)).reshape(
            y.shape[1:]
        )
    return add_bias(y, b)
