"""Between real numbers and quantised ones: per tensor, along an axis, or in blocks."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    bits,
    convert,
    from_onnx,
    is_float,
    is_integer,
    limits,
    widen,
)
from onnxstep.tensors.values import DType, Shape, Tensor, dtype_name, shape_text

UINT8 = np.dtype(np.uint8)
_PRECISIONS = (BFLOAT16, FLOAT16, FLOAT32, FLOAT64)


def per_tensor(parameter: Tensor, name: str) -> Tensor:
    """Return a scale or zero point that must be one number, as a 0-d tensor."""
    if parameter.size != 1:
        raise KernelError(f"{name} must be one number, but has shape {shape_text(parameter.shape)}")
    return parameter.reshape(()) if parameter.ndim else parameter


def centred(x: Tensor, zero_point: Tensor | None) -> Tensor:
    """Return `x - zero_point` as a new float32 tensor."""
    if zero_point is None or not zero_point.any():
        return memory.copy(widen(x), FLOAT32)
    if x.itemsize > 2:  # float32 would round these before the subtraction
        return memory.copy(np.asarray(x.astype(np.int64) - zero_point), FLOAT32)
    y = memory.copy(widen(x), FLOAT32)
    y -= convert(zero_point, FLOAT32)
    return y


def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    """Return the float32 values of `x`. The scale and zero point broadcast to it."""
    y = centred(x, zero_point)
    y *= convert(scale, FLOAT32)
    return y


def to_codes(
    steps: Tensor, zero_point: Tensor | None, dtype: DType, saturate: bool = True
) -> Tensor:
    """Round values that are already divided by their scale to `dtype`. Overwrites `steps`."""
    if is_integer(dtype):
        np.rint(steps, out=steps)  # before the zero point, or an odd one would turn the ties
    if zero_point is not None and zero_point.any():
        steps += convert(zero_point, steps.dtype)
    if saturate or is_integer(dtype):
        if bits(dtype) > 16:  # float32 can't hold the limits
            steps = memory.copy(steps, FLOAT64)
        steps.clip(*limits(dtype), out=steps)
    return convert(steps, dtype)


def _spread(parameter: Tensor, name: str, shape: Shape, axis: int, block_size: int) -> Tensor:
    """Return a scale or zero point in a form that broadcasts to `shape`."""
    if block_size < 0:
        raise KernelError(f"block_size can't be negative, but is {block_size}")
    if parameter.size == 1 and (not block_size or parameter.ndim == 0):
        return parameter.reshape(())
    axis = normalize_axis_index(axis, len(shape))
    length = shape[axis]
    if block_size:
        wanted = (*shape[:axis], -(-length // block_size), *shape[axis + 1 :])
    else:
        wanted = (length,)
    if parameter.shape != wanted:
        unit = f"block of {block_size}" if block_size else "index"
        raise KernelError(
            f"{name} has shape {shape_text(parameter.shape)}, but one for each {unit} "
            f"along axis {axis} makes {shape_text(wanted)}"
        )
    if block_size:
        return parameter.take(np.arange(length) // block_size, axis)
    return parameter.reshape(length, *[1] * (len(shape) - axis - 1))


def _spread_both(
    shape: Shape, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int
) -> tuple[Tensor, Tensor | None]:
    if zero_point is not None:
        zero_point = _spread(zero_point, "the zero point", shape, axis, block_size)
    return _spread(scale, "the scale", shape, axis, block_size), zero_point


def _code_type(zero_point: Tensor | None, output_dtype: int) -> DType:
    if not output_dtype:
        return UINT8 if zero_point is None else zero_point.dtype
    dtype = from_onnx(output_dtype)
    if zero_point is not None and zero_point.dtype != dtype:
        raise KernelError(
            f"output_dtype is {dtype_name(dtype)}, but the zero point is "
            f"{dtype_name(zero_point.dtype)}"
        )
    return dtype


def _division_type(scale: Tensor, precision: int, opset: int) -> DType:
    if precision:
        return float_type("precision", precision)
    if is_integer(scale.dtype):
        return FLOAT64
    # Only from opset 23 does a narrow scale narrow the division too.
    if scale.dtype == FLOAT64 or (opset >= 23 and scale.dtype in _PRECISIONS):
        return scale.dtype
    return FLOAT32


def float_type(attribute: str, code: int) -> DType:
    dtype = from_onnx(code)
    if dtype not in _PRECISIONS:
        raise KernelError(
            f"{attribute} must be a float type of 16 bits or more, not {dtype_name(dtype)}"
        )
    return dtype


def _divide(x: Tensor, scale: Tensor, dtype: DType) -> Tensor:
    """Return `x / scale` as `dtype` computes it, in new memory of a type that NumPy is quick in."""
    x, scale = widen(convert(x, dtype)), widen(convert(scale, dtype))
    steps = np.divide(x, scale, out=memory.empty(x.shape, x.dtype))
    return widen(convert(steps, dtype))


def quantize(x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    """Return float32 values as codes of `dtype`. The scale and zero point broadcast to them."""
    return to_codes(_divide(x, scale, FLOAT32), zero_point, dtype)


@op("QuantizeLinear", since=10, widen=False)
@op("QuantizeLinear", domain="com.microsoft", widen=False)
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
    opset: int,
) -> Tensor:
    dtype = _code_type(zero_point, output_dtype)
    if not (is_integer(dtype) or is_float(dtype)):
        raise KernelError(f"it can't quantise to {dtype_name(dtype)}")
    scale, zero_point = _spread_both(x.shape, scale, zero_point, axis, block_size)
    steps = _divide(x, scale, _division_type(scale, precision, opset))
    return to_codes(steps, zero_point, dtype, bool(saturate))


@op("DequantizeLinear", since=10, widen=False)
@op("DequantizeLinear", domain="com.microsoft", widen=False)
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if output_dtype:
        dtype = float_type("output_dtype", output_dtype)
    else:
        dtype = scale.dtype if scale.dtype in _PRECISIONS else FLOAT32
    scale, zero_point = _spread_both(x.shape, scale, zero_point, axis, block_size)
    if dtype == FLOAT64:
        return np.asarray(convert(centred(x, zero_point), dtype) * convert(scale, dtype))
    return convert(dequantize(x, scale, zero_point), dtype)


@op("DynamicQuantizeLinear", since=11)
def dynamic_quantize_linear(x: Tensor, /) -> tuple[Tensor, Tensor, Tensor]:
    low, high = np.float32(x.min(initial=0)), np.float32(x.max(initial=0))
    scale = np.asarray((high - low) / 255 if high != low else 1, FLOAT32)
    zero_point = to_codes(np.asarray(-low / scale), None, UINT8)
    return quantize(x, scale, zero_point, UINT8), scale, zero_point
