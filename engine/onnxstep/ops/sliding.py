"""Where a sliding window stands: the geometry that convolutions and pools share."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.tensors import memory
from onnxstep.tensors.values import Shape, Tensor, shape_text

AutoPad = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""]
Ints = Sequence[int] | None


class Slide(NamedTuple):
    """A window's path along one axis of `size` elements, with padding `before` and `after`."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    stops: int

    @property
    def reach(self) -> int:
        """How far the windows extend, from the start of the padding."""
        return (self.stops - 1) * self.stride + span(self.kernel, self.dilation)

    def stretch(self, first: int, most: int) -> tuple[slice, "Slide"]:
        """Return the elements that some stops from `first` on meet, and their path over those."""
        stops = min(most, self.stops - first)
        start = first * self.stride - self.before
        end = start + (stops - 1) * self.stride + span(self.kernel, self.dilation)
        low, high = max(start, 0), max(min(end, self.size), 0)
        size, before = max(high - low, 0), min(low, end) - start
        after = end - start - before - size
        path = Slide(size, self.kernel, self.stride, self.dilation, before, after, stops)
        return slice(low, high), path

    def taps(self) -> Iterator[tuple[int, slice, slice]]:
        """Yield each tap, the stops at which it is off the padding, and the elements it meets."""
        first = max((self.before - (self.stops - 1) * self.stride) // self.dilation, 0)
        end = min((self.before + self.size) // self.dilation + 1, self.kernel)
        for tap in range(first, end):
            offset = tap * self.dilation - self.before
            stops, elements = overlap(offset, self.stride, self.stops, self.size)
            if stops.start < stops.stop:
                yield tap, stops, elements


def overlap(offset: int, step: int, count: int, size: int) -> tuple[slice, slice]:
    """Of `count` points `step` apart from `offset`, return which lie in `range(size)` and where."""
    first = max(0, -(offset // step))
    end = min(count, (size - 1 - offset) // step + 1)
    if end <= first:
        return slice(0, 0), slice(0, 0)
    return slice(first, end), slice(offset + first * step, offset + (end - 1) * step + 1, step)


def span(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1


def spatial_shape(x: Tensor) -> Shape:
    if x.ndim < 3:
        raise KernelError("its input needs a batch axis, a channel axis and a spatial axis or more")
    return x.shape[2:]


def per_axis(name: str, values: Ints, count: int, least: int) -> Shape:
    """Check an attribute that has `count` values. `least` is their lower bound and default."""
    if not values:
        return (least,) * count
    if len(values) != count:
        raise KernelError(f"{name} has {len(values)} values, but this input needs {count}")
    if min(values) < least:
        raise KernelError(f"{name} is {list(values)}, but no value may be below {least}")
    return tuple(values)


def explicit_pads(pads: Ints, rank: int, auto_pad: AutoPad) -> list[tuple[int, int]]:
    values = per_axis("pads", pads, 2 * rank, 0)
    if any(values) and auto_pad not in ("NOTSET", ""):
        raise KernelError(f"it has both pads and auto_pad={auto_pad}, and only one may be set")
    return list(zip(values[:rank], values[rank:], strict=True))


def split_padding(total: int, extra_at_end: bool) -> tuple[int, int]:
    half = max(total, 0) // 2
    rest = max(total, 0) - half
    return (half, rest) if extra_at_end else (rest, half)


def slides_over(
    sizes: Shape,
    kernel_shape: Sequence[int],
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
) -> list[Slide]:
    """Return the window's path along each spatial axis."""
    lists = [tuple(each or ()) for each in (sizes, kernel_shape, strides, dilations, pads)]
    return list(_slides(*lists, auto_pad=auto_pad, ceil_mode=ceil_mode))


@lru_cache(maxsize=1024)  # working this out takes longer than a small convolution
def _slides(
    sizes: Shape,
    kernel_shape: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    *,
    auto_pad: AutoPad,
    ceil_mode: int,
) -> list[Slide]:
    rank = len(sizes)
    kernels = per_axis("kernel_shape", kernel_shape, rank, 1)
    strides = per_axis("strides", strides, rank, 1)
    dilations = per_axis("dilations", dilations, rank, 1)
    slides = []
    for axis, (before, after) in enumerate(explicit_pads(pads, rank, auto_pad)):
        size, stride, width = sizes[axis], strides[axis], span(kernels[axis], dilations[axis])
        room = before + size + after - width
        if auto_pad.startswith("SAME"):
            stops = -(-size // stride)
            total = (stops - 1) * stride + width - size
            before, after = split_padding(total, auto_pad == "SAME_UPPER")
        elif ceil_mode and auto_pad != "VALID":
            stops = -(-room // stride) + 1
            if (stops - 1) * stride >= before + size:
                stops -= 1  # that window would start in the end padding
        else:
            stops = room // stride + 1
        if stops < 1 and size:
            raise KernelError(
                f"its window spans {width} on axis {axis + 2}, which is more than the "
                f"{before + size + after} that the input has there with its padding"
            )
        stops = max(stops, 0)
        slides.append(Slide(size, kernels[axis], stride, dilations[axis], before, after, stops))
    return slides


def stops_of(slides: Sequence[Slide]) -> Shape:
    return tuple([slide.stops for slide in slides])


def padded(x: Tensor, slides: Sequence[Slide], value: object = 0) -> Tensor:
    """Pad the last axes as far as the windows reach."""
    if not any(slide.before or slide.reach > slide.size for slide in slides):
        return x
    sizes = [max(slide.reach, slide.before + slide.size) for slide in slides]
    result = memory.empty((*x.shape[: -len(slides)], *sizes), x.dtype)
    inside = [slice(slide.before, slide.before + slide.size) for slide in slides]
    if x.shape[-1] < 512:
        result[...] = value  # one long write beats many short ones
    else:
        for axis, kept in enumerate(inside, -len(slides)):
            ends = result.swapaxes(axis, 0)
            ends[: kept.start] = ends[kept.stop :] = value
    result[(slice(None),) * (x.ndim - len(slides)) + tuple(inside)] = x
    return result


def windows_of(x: Tensor, slides: Sequence[Slide], value: object = 0) -> Tensor:
    """Return a view in which the last axes are replaced by the taps and then the stops."""
    x, rank = padded(x, slides, value), len(slides)
    steps = list(zip(slides, x.strides[-rank:], strict=True))
    return np.lib.stride_tricks.as_strided(
        x,
        (*x.shape[:-rank], *[slide.kernel for slide in slides], *stops_of(slides)),
        (
            *x.strides[:-rank],
            *[slide.dilation * step for slide, step in steps],
            *[slide.stride * step for slide, step in steps],
        ),
        writeable=False,
    )


def kernel_of(x: Tensor, w: Tensor, kernel_shape: Ints) -> Shape:
    """Return the window's shape as the weights have it."""
    if w.ndim != x.ndim:
        raise KernelError(f"its input has {x.ndim} axes, but its weights have {w.ndim}")
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise KernelError(
            f"kernel_shape is {shape_text(kernel_shape)}, "
            f"but its weights have a window of {shape_text(w.shape[2:])}"
        )
    return w.shape[2:]


def channels_first(x: Tensor) -> Tensor:
    """Turn a channels-last tensor into ONNX's layout."""
    spatial_shape(x)
    return memory.contiguous(np.moveaxis(x, -1, 1))


def channels_to_end(x: Tensor) -> Tensor:
    return memory.contiguous(np.moveaxis(x, 1, -1))
