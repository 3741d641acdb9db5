"""Resize and Upsample, one axis at a time."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_indices
from onnxstep.ops.interpolation import (
    LINEAR,
    Filter,
    Taps,
    as_float,
    as_indices,
    blend,
    cubic,
    pick,
    saturated,
    taps_around,
)
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64, convert
from onnxstep.tensors.values import Tensor

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]


class _Axis(NamedTuple):
    axis: int
    size: int
    resized: int
    scale: Fraction | float  # a fraction if it comes from `sizes`, so that ties stay exact


def _by_scales(x: Tensor, axes: Sequence[int], scales: Sequence[float]) -> list[_Axis]:
    _check_count("scales", len(scales), len(axes))
    if not all(0 < scale < math.inf for scale in scales):
        raise KernelError(f"its scales are {list(scales)}, but each must be positive and finite")
    pairs = zip(axes, scales, strict=True)
    return [_Axis(i, x.shape[i], math.floor(x.shape[i] * scale), scale) for i, scale in pairs]


def _by_sizes(x: Tensor, axes: Sequence[int], sizes: Sequence[int], policy: Policy) -> list[_Axis]:
    _check_count("sizes", len(sizes), len(axes))
    if any(size and not x.shape[i] for i, size in zip(axes, sizes, strict=True)):
        raise KernelError("an empty axis can't be resized to hold elements")
    scales = [Fraction(size, x.shape[i] or 1) for i, size in zip(axes, sizes, strict=True)]
    if policy != "stretch":
        scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
    return [
        _Axis(i, x.shape[i], math.floor(x.shape[i] * scale + Fraction(1, 2)), scale)
        for i, scale in zip(axes, scales, strict=True)
    ]


def _check_count(name: str, given: int, needed: int) -> None:
    if given != needed:
        raise KernelError(f"{name} has {given} values, but this input needs {needed}")


def _sources(axis: _Axis, mode: Coordinates, roi: Sequence[float], nearest: bool) -> Tensor:
    """Return where each output element lies in the input."""
    _, size, resized, scale = axis
    steps = np.arange(resized, dtype=FLOAT64)
    if mode == "tf_crop_and_resize":
        start, end = roi[0] * (size - 1), roi[1] * (size - 1)
        return np.linspace(start, end, resized) if resized > 1 else steps + (start + end) / 2
    if resized == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return steps
    if mode == "align_corners":
        return steps * (size - 1) / (resized - 1)
    if mode == "asymmetric":
        return _unscaled(steps, scale, nearest)
    if mode == "half_pixel_symmetric":  # measured from the middle, which then stays exact
        return _unscaled(steps - (resized - 1) / 2, scale, nearest=False) + (size - 1) / 2
    centres = _unscaled(steps + 0.5, scale, nearest)
    return centres if mode == "tf_half_pixel_for_nn" else centres - 0.5


def _unscaled(points: Tensor, scale: Fraction | float, nearest: bool) -> Tensor:
    if isinstance(scale, Fraction):
        return points * float(scale.denominator) / float(scale.numerator)
    # A float32 1.2 is a little more than 1.2. At the scale's own precision 6 / 1.2 is still 5,
    # and doesn't fall to the element before.
    exact: Tensor = points / scale
    return exact.astype(FLOAT32) if nearest and exact[-1] < 2**22 else exact


def _rounded(points: Tensor, rounding: Rounding) -> Tensor:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    whole = np.floor if rounding in ("floor", "round_prefer_ceil") else np.ceil
    return as_indices(whole(points.astype(FLOAT64) + shift))


def _taps(axis: _Axis, points: Tensor, shape: Filter, antialias: int, exclude: int) -> Taps:
    indices, weights = taps_around(points, shape, max(1 / float(axis.scale), 1) if antialias else 1)
    if exclude:
        weights[(indices < 0) | (indices >= axis.size)] = 0
    return Taps(indices, weights / weights.sum(0) if antialias or exclude else weights)


def _in_cheapest_order(x: Tensor, axes: list[_Axis]) -> list[_Axis]:
    """Shrink first, and gather along the last axis, which is slowest, while there is least."""
    shape = list(x.shape)
    for each in axes:
        shape[each.axis] = each.resized
    memory.check_fits(shape, x.dtype)
    return sorted(axes, key=lambda a: a.axis - x.ndim if a.resized < a.size else x.ndim - a.axis)


def _regions(roi: Tensor | None, axes: Sequence[int]) -> dict[int, Sequence[float]]:
    _check_count("roi", 0 if roi is None else roi.size, 2 * len(axes))
    assert roi is not None
    return dict(zip(axes, roi.reshape(2, -1).T.tolist(), strict=True))


@op("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    /,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    axes = axis_indices(axes or range(x.ndim), x.ndim)
    targets = _in_cheapest_order(x, _targets(x, axes, scales, sizes, keep_aspect_ratio_policy))
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = _regions(roi, axes) if crops else {}
    shape = cubic(cubic_coeff_a) if mode == "cubic" else LINEAR
    y, outside = x, {}
    for each in targets:
        region = regions.get(each.axis, (0, 1))
        if each.scale == 1 and tuple(region) == (0, 1):
            continue
        if not each.resized:
            y = pick(y, each.axis, np.arange(0))
            continue
        points = _sources(each, coordinate_transformation_mode, region, mode == "nearest")
        if mode == "nearest":
            y = pick(y, each.axis, _rounded(points, nearest_mode))
        else:
            y = blend(
                as_float(y), each.axis, _taps(each, points, shape, antialias, exclude_outside)
            )
        if crops:
            outside[each.axis] = (points < 0) | (points > each.size - 1)
    for axis, beyond in outside.items():
        y.swapaxes(0, axis)[beyond] = extrapolation_value
    return y if y.dtype == x.dtype else convert(saturated(np.rint(y), x.dtype), x.dtype)


def _targets(
    x: Tensor, axes: Sequence[int], scales: Tensor | None, sizes: Tensor | None, policy: Policy
) -> list[_Axis]:
    factors, lengths = ([] if each is None else each.ravel().tolist() for each in (scales, sizes))
    if bool(factors) == bool(lengths):
        raise KernelError("it needs either scales or sizes, and not both")
    return _by_scales(x, axes, factors) if factors else _by_sizes(x, axes, lengths, policy)


@op("Resize", since=10)
@op("Upsample", since=7, moved={"scales": "scales"})
def resize_asymmetric(
    x: Tensor, scales: Tensor, /, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    """The text doesn't say which neighbour is nearest. These versions' own test cases take the
    one before when enlarging, and the one after when shrinking."""
    if mode == "linear":
        return resize(x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric")
    up, down = np.maximum(scales, 1), np.minimum(scales, 1)
    y = resize(x, None, down, coordinate_transformation_mode="asymmetric", nearest_mode="ceil")
    return resize(y, None, up, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@op("Upsample")
def upsample_image(
    x: Tensor, /, *, height_scale: float, width_scale: float, mode: Literal["nearest", "bilinear"]
) -> Tensor:
    scales = np.array([1, 1, height_scale, width_scale], FLOAT32)
    return resize_asymmetric(x, scales, mode="nearest" if mode == "nearest" else "linear")
