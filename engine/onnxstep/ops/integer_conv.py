"""Convolutions of quantised tensors: exact, by the same argument as in integer_matmul.py."""

import math
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.conv import conv
from onnxstep.ops.integer_matmul import (
    INT32,
    check_eight_bits,
    check_zero_type,
    rescaled,
    sums_stay_exact,
)
from onnxstep.ops.quantize import centred, per_tensor, to_codes
from onnxstep.ops.registry import op, passes_on
from onnxstep.ops.sliding import channels_first, channels_to_end, spatial_shape
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import FLOAT64, convert
from onnxstep.tensors.values import Tensor, shape_text


def _per_filter(parameter: Tensor, name: str, w: Tensor, trailing_axes: int) -> Tensor:
    if parameter.size == 1:
        return parameter.reshape(())
    if parameter.shape != w.shape[:1]:
        raise KernelError(
            f"{name} has shape {shape_text(parameter.shape)}, but there are {len(w)} filters"
        )
    return parameter.reshape(len(w), *[1] * trailing_axes)


def _filters(w: Tensor, zero_point: Tensor | None) -> Tensor:
    """Return the centred weights, in a float type that holds their sums exactly."""
    if zero_point is not None:
        zero_point = _per_filter(zero_point, "the weights' zero point", w, w.ndim - 1)
    filters = centred(w, zero_point)
    is_exact = sums_stay_exact(filters.reshape(len(w), math.prod(w.shape[1:])), axis=1)
    return filters if is_exact else convert(filters, FLOAT64)


def _exact_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None, w_zero: Tensor | None, **geometry: Any
) -> Tensor:
    """Return the sums as float32 if that holds them, and as int32 if not."""
    check_eight_bits(x, w)
    check_zero_type(x, x_zero)
    check_zero_type(w, w_zero)
    spatial_shape(w)
    if x_zero is not None:
        x_zero = per_tensor(x_zero, "the input's zero point")
    filters = prepared(_filters, w, w_zero)
    # Centring comes first, so that the padding stands for a real zero.
    sums = conv(convert(centred(x, x_zero), filters.dtype), filters, **geometry)
    return convert(sums.astype(np.int64), INT32) if sums.dtype == FLOAT64 else sums


@op("ConvInteger", since=10)
@passes_on(conv)
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    /,
    **geometry: Any,
) -> Tensor:
    return convert(_exact_conv(x, w, x_zero, w_zero, **geometry), INT32)


@op("QLinearConv", since=10)
@op("QLinearConv", domain="com.microsoft")
@passes_on(conv)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    channels_last: int = 0,
    **geometry: Any,
) -> Tensor:
    x = channels_first(x) if channels_last else x
    sums = _exact_conv(x, w, x_zero, w_zero, **geometry)
    w_scale = _per_filter(w_scale, "the weights' scale", w, x.ndim - 2)
    x_scale = per_tensor(x_scale, "the input's scale")
    factor = x_scale * w_scale / per_tensor(y_scale, "the output's scale")
    if bias is not None:
        bias = _per_filter(bias, "the bias", w, x.ndim - 2)
    y_zero = per_tensor(y_zero, "the output's zero point")
    y = to_codes(rescaled(sums, factor, bias), y_zero, y_zero.dtype)
    return channels_to_end(y) if channels_last else y
