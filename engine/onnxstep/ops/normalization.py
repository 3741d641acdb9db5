"""Normalisation by statistics of the input itself: of a layer, a group, an instance or an axis."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, axis_indices, check_float
from onnxstep.ops.pooling import pool_axis
from onnxstep.ops.registry import op
from onnxstep.ops.sliding import Slide
from onnxstep.ops.sums import row_sums
from onnxstep.tensors import memory
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64, convert, from_onnx, widen
from onnxstep.tensors.values import Tensor, shape_text

# The least precision of the statistics: float32, float16, float64 or bfloat16.
StashType = Literal[1, 10, 11, 16]
DEFAULT_EPSILON = float(np.float32(1e-5))
FAR_FROM_ZERO = 64  # a squared mean of this many variances has a rounding error that shows


def _row_means(rows: Tensor, of: Literal["values", "squares"]) -> Tensor:
    """Return a float64 column."""
    means: Tensor = np.divide(row_sums(rows, of)[:, None], rows.shape[1], dtype=FLOAT64)
    return means


def centred(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a matrix less each row's mean, then the means and variances as float64 columns."""
    y, mean, variance = _centred_once(memory.contiguous(rows))
    far = (mean * mean > FAR_FROM_ZERO * variance).nonzero()[0]
    if len(far):
        # What the rounded mean leaves behind would be scaled up as if it were the row's spread.
        y[far], rest, variance[far] = _centred_once(y[far])
        mean[far] = mean[far].astype(y.dtype) + rest
    return y, mean, variance


def _centred_once(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mean = _row_means(rows, "values")
    y = np.subtract(rows, mean.astype(rows.dtype), out=memory.empty(rows.shape, rows.dtype))
    return y, mean, _row_means(y, "squares")


def _rows_from(x: Tensor, axis: int) -> tuple[Tensor, tuple[int, ...]]:
    """Flatten the axes from `axis` on into rows. Also return the shape of a row statistic."""
    check_float(x)
    axis = axis_index(axis, x.ndim)
    rows = memory.contiguous(x).reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return rows, (*x.shape[:axis], *[1] * (x.ndim - axis))


def _fitted(name: str, values: Tensor, x: Tensor, axis: int) -> Tensor:
    """Check that a scale or bias broadcasts to `x`."""
    pairs = zip(values.shape[::-1], x.shape[::-1], strict=False)
    if values.ndim <= x.ndim and all(size in (1, full) for size, full in pairs):
        return values
    if values.size == math.prod(x.shape[axis:]):  # onnxruntime's optimiser writes them flat
        return values.reshape(x.shape[axis:])
    raise KernelError(
        f"its {name} has shape {shape_text(values.shape)}, which doesn't fit the normalised "
        f"shape {shape_text(x.shape[axis:])}"
    )


def layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None, axis: int, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise the axes from `axis` on. Returns the result, the mean and 1 / deviation."""
    rows, kept = _rows_from(x, axis)
    y, mean, variance = centred(rows)
    inverse = (1 / np.sqrt(variance + epsilon)).astype(x.dtype)
    y *= inverse
    y = y.reshape(x.shape)
    y *= _fitted("scale", scale, x, axis)
    if bias is not None:
        y += _fitted("bias", bias, x, axis)
    return y, mean.astype(x.dtype).reshape(kept), inverse.reshape(kept)


def rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> tuple[Tensor, Tensor]:
    """Divide by the root mean square, subtracting no mean. Returns the result and 1 / RMS."""
    if x.dtype == FLOAT32 and axis == -1 and x.ndim and 0 < x.size == x.shape[-1] == scale.size:
        return _rms_norm_of_row(x, scale.reshape(-1), epsilon)
    rows, kept = _rows_from(x, axis)
    inverse = (1 / np.sqrt(_row_means(rows, "squares") + epsilon)).astype(x.dtype)
    y = np.multiply(rows, inverse, out=memory.empty(rows.shape, x.dtype)).reshape(x.shape)
    y *= _fitted("scale", scale, x, axis)
    return y, inverse.reshape(kept)


def _rms_norm_of_row(x: Tensor, scale: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """A decoder's step has one row, and Python's own floats are quicker than NumPy's for that."""
    mean = float(row_sums(x.reshape(1, -1), "squares")[0]) / x.size + epsilon
    inverse = np.array(mean**-0.5 if mean > 0 else math.nan if mean else math.inf, FLOAT32)
    y = x * inverse
    y *= scale
    return y, inverse.reshape([1] * x.ndim)


def widened_weight(weight: Tensor) -> Tensor:
    return weight if weight.itemsize >= 4 else prepared(widen, weight)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    return convert(x, FLOAT64) if from_onnx(stash_type) == FLOAT64 else widen(x)


# These two convert types themselves: the result has the scale's type, the statistics another.
@op("LayerNormalization", widen=False)
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    axis: int = -1,
    epsilon: float = DEFAULT_EPSILON,
    stash_type: StashType = 1,
    output_count: int,
) -> tuple[Tensor, ...]:
    shift = None if bias is None else widened_weight(bias)
    y, *stats = layer_norm(_stashed(x, stash_type), widened_weight(scale), shift, axis, epsilon)
    stashed = [convert(each, from_onnx(stash_type)) for each in stats[: output_count - 1]]
    return convert(y, scale.dtype), *stashed


@op("RMSNormalization", since=23, widen=False)
@op("SimplifiedLayerNormalization", widen=False)
@op("SimplifiedLayerNormalization", domain="com.microsoft", widen=False)
def rms_normalization(
    x: Tensor,
    scale: Tensor,
    /,
    *,
    axis: int = -1,
    epsilon: float = DEFAULT_EPSILON,
    stash_type: StashType = 1,
) -> tuple[Tensor, Tensor]:
    y, inverse = rms_norm(_stashed(x, stash_type), widened_weight(scale), axis, epsilon)
    return convert(y, scale.dtype), convert(inverse, from_onnx(stash_type))


def _channel_count(x: Tensor) -> int:
    check_float(x)
    if x.ndim < 2:
        raise KernelError("its input needs a batch axis and a channel axis")
    return int(x.shape[1])


def _normalise_groups(
    x: Tensor, scale: Tensor, bias: Tensor, groups: int, epsilon: float, per_channel: bool
) -> Tensor:
    channels, plane = _channel_count(x), math.prod(x.shape[2:])
    count, unit = (channels, "channels") if per_channel else (groups, "groups")
    for name, values in (("scale", scale), ("bias", bias)):
        if values.size != count:
            raise KernelError(f"its {name} has {values.size} values, but there are {count} {unit}")
    if not x.size:
        return x
    if groups < 1 or channels % groups:
        raise KernelError(f"its {channels} channels can't be split into {groups} groups")
    y, _, variance = centred(x.reshape(len(x) * groups, -1))
    y = y.reshape(len(x), groups, -1, plane)
    deviation = np.sqrt(variance + epsilon).reshape(len(x), groups, 1, 1)
    y *= (scale.reshape(groups, -1, 1) / deviation).astype(y.dtype)
    y += bias.reshape(groups, -1, 1)
    return y.reshape(x.shape)


@op("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, /, *, epsilon: float) -> Tensor:
    return _normalise_groups(x, scale, bias, _channel_count(x), epsilon, per_channel=True)


@op("GroupNormalization", since=18)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    /,
    *,
    epsilon: float,
    num_groups: int,
    opset: int,
    stash_type: StashType = 1,
) -> Tensor:
    """Before opset 21 there is a scale and a bias for each group, and not for each channel."""
    return _normalise_groups(_stashed(x, stash_type), scale, bias, num_groups, epsilon, opset >= 21)


@op("MeanVarianceNormalization", since=9)
def mean_variance_normalization(
    x: Tensor, /, *, axes: Sequence[int], epsilon: float = 1e-9
) -> Tensor:
    reduced = axis_indices(axes or range(x.ndim), x.ndim)
    last = tuple(range(x.ndim - len(reduced), x.ndim))
    moved = np.moveaxis(x, reduced, last)
    y, _, variance = centred(_rows_from(moved, last[0])[0] if last else x.reshape(1, 1))
    y /= (np.sqrt(variance) + epsilon).astype(y.dtype)
    return memory.contiguous(np.moveaxis(y.reshape(moved.shape), last, reduced))


@op("LpNormalization")
def lp_normalization(x: Tensor, /, *, axis: int, p: Literal[1, 2]) -> Tensor:
    terms = memory.copy(x, FLOAT64)
    (np.abs if p == 1 else np.square)(terms, out=terms)
    norm = terms.sum(axis_index(axis, x.ndim), keepdims=True) ** (1 / p)
    y: Tensor = np.divide(x, np.where(norm == 0, 1, norm), out=memory.empty(x.shape, x.dtype))
    return y


@op("LRN")
def lrn(x: Tensor, /, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    if size < 1:
        raise KernelError(f"size is {size}, but it must be at least 1")
    channels = _channel_count(x)
    slide = Slide(channels, size, 1, 1, (size - 1) // 2, size // 2, channels)
    y = pool_axis(np.square(x, out=memory.empty(x.shape, x.dtype)), 1, slide, np.add, 0)
    y *= alpha / size
    y += bias
    y **= beta
    np.divide(x, y, out=y)
    return y
