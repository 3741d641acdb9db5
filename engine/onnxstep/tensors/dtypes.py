"""Element types. Narrow ones are for storage: kernels compute in the type that they widen to."""

from functools import cache

import ml_dtypes
import numpy as np
from onnx import helper

from onnxstep.errors import KernelError
from onnxstep.tensors import memory, threads
from onnxstep.tensors.half import to_float16
from onnxstep.tensors.values import DType, Tensor

FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
STRING = np.dtype(object)  # each element is a str


@cache
def from_onnx(code: int) -> DType:
    """Return the dtype for a TensorProto.DataType number."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise KernelError(f"{code} is not an ONNX element type") from None


def to_onnx(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


@cache
def is_float(dtype: DType) -> bool:
    return dtype.name.startswith(("float", "bfloat"))


@cache
def is_integer(dtype: DType) -> bool:
    return dtype.name.startswith(("int", "uint"))


@cache
def bits(dtype: DType) -> int:
    """Return the bits that an element takes in a file, where narrow types are packed."""
    if is_integer(dtype):
        return int(ml_dtypes.iinfo(dtype).bits)
    return int(ml_dtypes.finfo(dtype).bits) if is_float(dtype) else dtype.itemsize * 8


@cache
def limits(dtype: DType) -> tuple[float, float]:
    """Return the lowest and highest finite values of a number type."""
    if is_integer(dtype):
        return int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
    return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)


@cache
def compute_dtype(dtype: DType) -> DType:
    """Return the NumPy type that holds every value of `dtype` and that arithmetic is done in."""
    if is_float(dtype) and dtype.itemsize < 4:
        return FLOAT32
    if is_integer(dtype) and bits(dtype) < 8:
        return np.dtype(np.uint8 if dtype.name.startswith("u") else np.int8)
    return dtype


def widen(x: Tensor) -> Tensor:
    """Return a narrow tensor in its compute type, and any other as it is. Nothing is lost."""
    wide = compute_dtype(x.dtype)
    if wide == x.dtype:
        return x
    if x.size < 1024:
        return x.astype(wide, "C")
    if x.dtype == BFLOAT16:
        return memory.copy(x, wide)
    # A table is several times faster than NumPy's conversion of float16 and float8.
    codes, table = memory.contiguous(x.view(f"u{x.itemsize}")).reshape(-1), _table(x.dtype)
    result = memory.empty(codes.shape, wide)
    threads.in_blocks(lambda some, out: table.take(some, out=out, mode="wrap"), codes, result)
    return result.reshape(x.shape)


def convert(x: Tensor, dtype: DType) -> Tensor:
    """Return a tensor in another number type. Floats round to nearest even and may overflow."""
    if x.dtype == dtype:
        return x
    x = widen(x)
    with np.errstate(all="ignore"):
        if x.size >= 4096 and dtype == FLOAT16 and x.dtype == FLOAT32:
            return to_float16(x)
        return x if x.dtype == dtype else memory.copy(x, dtype)


@cache
def _table(dtype: DType) -> Tensor:
    codes = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}")
    with np.errstate(all="ignore"):
        return codes.view(dtype).astype(compute_dtype(dtype))
