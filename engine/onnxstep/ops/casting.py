"""Cast, CastLike and BitCast."""

from typing import Literal

import ml_dtypes
import numpy as np
from onnx import TensorProto

from onnxstep.errors import KernelError
from onnxstep.ops.number_text import from_text, to_text
from onnxstep.ops.registry import op
from onnxstep.tensors.dtypes import (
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
from onnxstep.tensors.values import DType, Tensor, dtype_name

RoundMode = Literal["up", "down", "nearest"]

_E8M0: DType = np.dtype(ml_dtypes.float8_e8m0fnu)
_E8M0_NAN = 255


@op("Cast", widen=False)
def cast(
    x: Tensor, /, *, to: int | str, saturate: int = 1, round_mode: RoundMode = "up", opset: int
) -> Tensor:
    if isinstance(to, str):  # as it was before opset 6
        codes = dict(TensorProto.DataType.items())
        if to.upper() not in codes:
            raise KernelError(f"'{to}' is not an ONNX element type")
        to = codes[to.upper()]
    return _cast(x, from_onnx(to), saturate, round_mode, opset)


@op("CastLike", since=15, widen=False)
def cast_like(
    x: Tensor, like: Tensor, /, *, saturate: int = 1, round_mode: RoundMode = "up", opset: int
) -> Tensor:
    return _cast(x, like.dtype, saturate, round_mode, opset)


@op("BitCast", since=26, widen=False)
def bit_cast(x: Tensor, /, *, to: int) -> Tensor:
    dtype = from_onnx(to)
    if x.dtype.hasobject or dtype.hasobject or bits(x.dtype) != bits(dtype):
        raise KernelError(
            f"the bits of {dtype_name(x.dtype)} can't be read as {dtype_name(dtype)}: "
            "it needs number types of one width"
        )
    if bits(dtype) < 8:  # the rest of the byte may hold anything
        return np.asarray(x.view(np.uint8) & (2 ** bits(dtype) - 1)).view(dtype)
    return x.view(dtype)


def _cast(x: Tensor, dtype: DType, saturate: int, round_mode: RoundMode, opset: int) -> Tensor:
    if x.dtype == dtype:
        return x
    if dtype.hasobject:
        return to_text(widen(x))
    x = from_text(x, dtype) if x.dtype.hasobject else widen(x)
    if dtype == _E8M0:
        return _to_power_of_two(convert(x, FLOAT64), saturate, round_mode)
    if is_float(dtype) and dtype.itemsize < 4 and dtype != FLOAT16:
        return _to_narrow_float(_rounded_to_odd(x), dtype, saturate, opset)
    if is_integer(dtype) and is_float(x.dtype) and (8 <= bits(dtype) < 32 or dtype == np.uint32):
        # ONNX leaves values out of range undefined. This way they wrap, on every processor.
        x = convert(x, np.dtype(np.int64))
    return convert(x, dtype)


def _rounded_to_odd(x: Tensor) -> Tensor:
    """Return float32 values that round to a narrower type just as the originals would.

    Rounding to nearest twice can go wrong: the first may land on a tie. An odd last bit can't.
    """
    near = convert(x, FLOAT32)
    if np.can_cast(x.dtype, FLOAT32):
        return near
    if is_integer(x.dtype) and x.itemsize == 8:
        x = _within_53_bits(x)
    toward_zero = near.view(np.uint32) - (np.abs(near) > np.abs(convert(x, FLOAT64)))
    return np.asarray(toward_zero | (near != x)).view(FLOAT32)


def _within_53_bits(x: Tensor) -> Tensor:
    """Round huge integers to odd as well, since NumPy compares them with floats in float64."""
    low = x & 0x7FF
    huge = np.abs(convert(x, FLOAT64)) >= 2**53
    return np.where(huge & (low != 0), (x - low) | 0x800, x)


def _to_narrow_float(x: Tensor, dtype: DType, saturate: int, opset: int) -> Tensor:
    if bits(dtype) == 8 and saturate:
        clipped = np.asarray(x.clip(*limits(dtype)))
        if opset < 24 and dtype.name.endswith("fnuz"):  # infinity didn't saturate in these
            clipped[np.isinf(x)] = np.nan
        x = clipped
    return convert(x, dtype)


def _to_power_of_two(x: Tensor, saturate: int, round_mode: RoundMode) -> Tensor:
    """Round to float8e8m0, which holds only an exponent: code c means 2**(c - 127)."""
    size, (smallest, largest) = np.abs(x), limits(_E8M0)
    fraction, exponent = np.frexp(np.clip(size, smallest, largest))  # from 0.5 to below 1
    rounds_up = {"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": False}[round_mode]
    valid = ~np.isnan(size) if saturate else (size >= smallest) & (size <= largest)
    return np.where(valid, exponent + 126 + rounds_up, _E8M0_NAN).astype(np.uint8).view(_E8M0)
