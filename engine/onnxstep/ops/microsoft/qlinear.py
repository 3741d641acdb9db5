"""The QLinear family: a float operator between a dequantisation and a quantisation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.activations import leaky_relu, sigmoid
from onnxstep.ops.elementwise import broadcast_shape
from onnxstep.ops.integer_matmul import check_eight_bits
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.pooling import average_pool
from onnxstep.ops.quantize import centred, dequantize, per_tensor, quantize, to_codes
from onnxstep.ops.registry import op, passes_on
from onnxstep.ops.sliding import channels_first, channels_to_end, spatial_shape
from onnxstep.ops.softmax import softmax, softmax_flattened
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64, convert
from onnxstep.tensors.values import DType, Tensor


def _zero(zero_point: Tensor | None) -> Tensor | None:
    return None if zero_point is None else per_tensor(zero_point, "a zero point")


def _scale(scale: Tensor) -> Tensor:
    return per_tensor(scale, "a scale")


def real_values(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    check_eight_bits(x)
    return dequantize(x, _scale(scale), _zero(zero_point))


def _codes(y: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    return quantize(y, _scale(scale), _zero(zero_point), dtype)


def _shifted_codes(steps: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    """Round, overwriting `steps`, but add the zero point first.

    That is how the operators that use this are defined. With an odd zero point, a tie goes the
    other way than in QuantizeLinear.
    """
    steps += _offset(zero_point)
    return to_codes(steps, None, dtype)


def _offset(zero_point: Tensor | None) -> np.float32:
    return np.float32(0 if zero_point is None else per_tensor(zero_point, "a zero point").item())


def _multiply_add(codes: Tensor, factor: Tensor, addend: Tensor) -> Tensor:
    """Return `codes * factor + addend` in float32, rounded only once."""
    exact = memory.empty(broadcast_shape(codes.shape, addend.shape), FLOAT64)
    np.multiply(codes, factor, out=exact, dtype=FLOAT64)
    exact += addend
    return convert(exact, FLOAT32)


@op("QLinearAdd", domain=DOMAIN)
def qlinear_add(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    /,
) -> Tensor:
    """The steps and their order are onnxruntime's.

    Adding a constant often puts every sum within a rounding error of a tie, where any other order
    would change half the codes.
    """
    check_eight_bits(a, b)
    a_ratio, b_ratio = _scale(a_scale) / _scale(y_scale), _scale(b_scale) / _scale(y_scale)
    fixed = _offset(y_zero) - (a_ratio * _offset(a_zero) + b_ratio * _offset(b_zero))
    steps = _multiply_add(a, a_ratio, _multiply_add(b, b_ratio, np.asarray(fixed)))
    return to_codes(steps, None, a.dtype)


@op("QLinearMul", domain=DOMAIN)
def qlinear_mul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    /,
) -> Tensor:
    check_eight_bits(a, b)
    steps = memory.empty(broadcast_shape(a.shape, b.shape), FLOAT32)
    np.multiply(centred(a, _zero(a_zero)), centred(b, _zero(b_zero)), out=steps)
    steps *= _scale(a_scale) * _scale(b_scale) / _scale(y_scale)
    return _shifted_codes(steps, y_zero, a.dtype)


def _by_table(
    function: Callable[[Tensor], Tensor],
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None,
) -> Tensor:
    """Apply an elementwise function once to each of the 256 codes, and look the results up."""
    check_eight_bits(x)
    every_code = np.arange(256, dtype=np.uint8).view(x.dtype)
    table = _codes(function(real_values(every_code, x_scale, x_zero)), y_scale, y_zero, x.dtype)
    return table.take(x.view(np.uint8), out=memory.empty(x.shape, x.dtype), mode="wrap")


@op("QLinearSigmoid", domain=DOMAIN)
def qlinear_sigmoid(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    /,
) -> Tensor:
    return _by_table(sigmoid, x, x_scale, x_zero, y_scale, y_zero)


@op("QLinearLeakyRelu", domain=DOMAIN)
def qlinear_leaky_relu(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    /,
    *,
    alpha: float = 0.01,
) -> Tensor:
    return _by_table(lambda x: leaky_relu(x, alpha=alpha), x, x_scale, x_zero, y_scale, y_zero)


@op("QLinearSoftmax", domain=DOMAIN)
def qlinear_softmax(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    /,
    *,
    axis: int = -1,
    **attributes: int,
) -> Tensor:
    """Its attribute `opset` says which Softmax it stands for.

    A parameter of that name would be given the node's own opset instead.
    """
    if unknown := attributes.keys() - {"opset"}:
        raise KernelError(f"the attribute '{min(unknown)}' is not supported for QLinearSoftmax")
    if not attributes:
        raise KernelError("the attribute 'opset' is required, but missing")
    kernel = softmax if attributes["opset"] >= 13 else softmax_flattened
    return _codes(kernel(real_values(x, x_scale, x_zero), axis=axis), y_scale, y_zero, x.dtype)


@op("QLinearConcat", domain=DOMAIN)
def qlinear_concat(y_scale: Tensor, y_zero: Tensor, /, *inputs: Tensor, axis: int) -> Tensor:
    if not inputs or len(inputs) % 3:
        raise KernelError("each tensor that it joins must be followed by a scale and a zero point")
    triples = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    parts = [_by_table(lambda x: x, *triple, y_scale, y_zero) for triple in triples]
    return np.concatenate(parts, axis, casting="no")


@op("QLinearWhere", domain=DOMAIN)
def qlinear_where(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    /,
) -> Tensor:
    y = np.where(condition, real_values(a, a_scale, a_zero), real_values(b, b_scale, b_zero))
    return _codes(y, y_scale, y_zero, a.dtype)


@op("QLinearAveragePool", domain=DOMAIN)
@passes_on(average_pool, but=["dilations"])
def qlinear_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    /,
    *,
    channels_last: int = 0,
    **window: Any,
) -> Tensor:
    values = real_values(channels_first(x) if channels_last else x, x_scale, x_zero)
    means = average_pool(values, **window)
    if tuple(window["kernel_shape"]) == values.shape[2:] and not any(window.get("pads") or ()):
        y = _codes(means, y_scale, y_zero, x.dtype)  # it rounds as QLinearGlobalAveragePool does
    else:
        y = _shifted_codes(means / _scale(y_scale), y_zero, x.dtype)
    return channels_to_end(y) if channels_last else y


@op("QLinearReduceMean", domain=DOMAIN)
def qlinear_reduce_mean(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    /,
    *,
    axes: Sequence[int] = (),
    keepdims: int = 1,
) -> Tensor:
    check_eight_bits(x)
    means = centred(x, _zero(x_zero)).mean(tuple(axes) or None, np.float64, keepdims=bool(keepdims))
    steps = np.asarray(means * _scale(x_scale) / _scale(y_scale))
    return to_codes(steps, _zero(y_zero), x.dtype)


@op("QLinearGlobalAveragePool", domain=DOMAIN)
def qlinear_global_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    /,
    *,
    channels_last: int = 0,
) -> Tensor:
    first = 1 if channels_last else 2
    axes = range(first, first + len(spatial_shape(x)))
    return qlinear_reduce_mean(x, x_scale, x_zero, y_scale, y_zero, axes=axes)
