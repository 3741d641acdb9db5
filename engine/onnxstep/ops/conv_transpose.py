"""ConvTranspose and Col2Im: each input position spreads over a window of the output."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import integers
from onnxstep.ops.conv import add_bias
from onnxstep.ops.registry import op
from onnxstep.ops.sliding import (
    AutoPad,
    Ints,
    Slide,
    explicit_pads,
    kernel_of,
    per_axis,
    slides_over,
    span,
    spatial_shape,
    split_padding,
    stops_of,
)
from onnxstep.tensors import memory, threads
from onnxstep.tensors.values import Tensor, shape_text

CHUNK_BYTES = 4 << 20
LEAST_ROWS = 256  # of the weights in one product, for BLAS to run at full speed


@op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    /,
    *,
    opset: int,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    sizes, kernels = spatial_shape(x), kernel_of(x, w, kernel_shape)
    _check_channels(x, w, group)
    rank = len(sizes)
    strides = per_axis("strides", strides, rank, 1)
    dilations = per_axis("dilations", dilations, rank, 1)
    extras = per_axis("output_padding", output_padding, rank, 0)
    extra_at_end = auto_pad == "SAME_UPPER"
    wanted = None
    if output_shape:
        # Some exporters include the batch and channel axes.
        spatial = output_shape[2:] if len(output_shape) == x.ndim else output_shape
        wanted, pads = per_axis("output_shape", spatial, rank, 0), None
        extra_at_end ^= opset < 11  # the first version's equations crop the other end
    elif auto_pad.startswith("SAME"):
        wanted = tuple(size * stride for size, stride in zip(sizes, strides, strict=True))
    slides = []
    for i, (before, after) in enumerate(explicit_pads(pads, rank, auto_pad)):
        full = (sizes[i] - 1) * strides[i] + span(kernels[i], dilations[i]) + extras[i]
        size = wanted[i] if wanted else full - before - after
        if wanted:
            before, after = split_padding(full - size, extra_at_end)
        if size < 0:
            raise KernelError(f"its pads crop {before + after} from axis {i + 2}, which has {full}")
        slides.append(Slide(size, kernels[i], strides[i], dilations[i], before, after, sizes[i]))
    return add_bias(_spread(x, w, group, slides), b)


def _check_channels(x: Tensor, w: Tensor, group: int) -> None:
    if x.shape[1] != len(w):
        raise KernelError(f"its input has {x.shape[1]} channels, but its weights expect {len(w)}")
    if group < 1 or len(w) % group:
        raise KernelError(f"its {len(w)} input channels can't be split into {group} groups")


def _spread(x: Tensor, w: Tensor, group: int, slides: Sequence[Slide]) -> Tensor:
    batch, filters, taps = len(x), w.shape[1], math.prod(w.shape[2:])
    y = memory.full((batch, group, filters, *[slide.size for slide in slides]), 0, x.dtype)
    if x.size and w.size and y.size:
        images = memory.contiguous(x).reshape(batch, group, len(w) // group, -1)
        weights = memory.contiguous(w).reshape(group, len(w) // group, -1).swapaxes(1, 2)
        positions = images.shape[-1]
        step = max(CHUNK_BYTES // (group * taps * positions * x.itemsize), -(-LEAST_ROWS // taps))
        for image, start in itertools.product(range(batch), range(0, filters, step)):
            part = weights[:, start * taps : (start + step) * taps]
            columns = memory.empty((*part.shape[:2], positions), x.dtype)
            # A product over one channel is an outer product, which matmul is slow at.
            product: Any = np.multiply if part.shape[2] == 1 else threads.product
            product(part, images[image], columns)
            windows = columns.reshape(group, -1, *w.shape[2:], *x.shape[2:])
            _add_windows(y[image, :, start : start + step], windows, slides)
    return y.reshape(batch, group * filters, *y.shape[3:])


def _add_windows(y: Tensor, windows: Tensor, slides: Sequence[Slide]) -> None:
    """Add `windows` (..., taps, stops) to the elements of `y` that they cover."""
    for tap in itertools.product(*[slide.taps() for slide in slides]):
        taps, stops, elements = zip(*tap, strict=True)
        covered = y[(..., *elements)]
        covered += windows[(..., *taps, *stops)]


@op("Col2Im", since=18)
def col2im(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    /,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    sizes, block = tuple(integers(image_shape, "image_shape")), integers(block_shape, "block_shape")
    slides = slides_over(sizes, block, strides, dilations, pads)
    taps, stops = math.prod(block), stops_of(slides)
    if x.ndim != 3 or x.shape[1] % taps or x.shape[2] != math.prod(stops):
        raise KernelError(
            f"an image of {shape_text(sizes)} in blocks of {shape_text(block)} needs an input of "
            f"shape batch × (channels · {taps}) × {math.prod(stops)}"
        )
    y = memory.full((len(x), x.shape[1] // taps, *sizes), 0, x.dtype)
    _add_windows(y, x.reshape(*y.shape[:2], *block, *stops), slides)
    return y
