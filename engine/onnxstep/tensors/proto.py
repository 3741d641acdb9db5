"""Tensors to and from ONNX's TensorProto, and the byte layout that it shares with weight files."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper

from onnxstep.errors import KernelError, ModelError
from onnxstep.tensors import dtypes, memory
from onnxstep.tensors.values import DType, Shape, Tensor, dtype_name, shape_text

MAX_RANK = 64  # NumPy's limit
_FIELD_DTYPES = {
    "float_data": np.float32,
    "double_data": np.float64,
    "int32_data": np.int32,
    "int64_data": np.int64,
    "uint64_data": np.uint64,
}


def to_array(proto: TensorProto) -> Tensor:
    """Return the values that a message holds. The array may be read-only.

    Raises ModelError with a clause that can follow the tensor's or the file's name and a colon.
    """
    dtype, shape = element_type(proto.data_type), checked_shape(proto.dims)
    check(proto, dtype, shape)
    if dtype == dtypes.STRING:
        return np.array([decode_text(each) for each in proto.string_data], object).reshape(shape)
    if raw := proto.raw_data:
        return from_bytes(np.frombuffer(raw, np.uint8), dtype, shape)
    return _from_numbers(proto, dtype, shape)


def from_array(array: Tensor, name: str = "") -> TensorProto:
    fill(proto := TensorProto(name=name or None), np.asarray(array))
    return proto


def fill(proto: TensorProto, array: Tensor) -> None:
    """Write an array's type, shape and values into a message."""
    proto.dims.extend(array.shape)
    if array.dtype.kind in "OUST":
        proto.data_type = TensorProto.STRING
        proto.string_data.extend(map(encode_text, array.reshape(-1).tolist()))
    else:
        proto.data_type = dtypes.to_onnx(array.dtype.newbyteorder("="))
        proto.raw_data = to_bytes(array).tobytes()


def check(proto: TensorProto, dtype: DType, shape: Shape) -> None:
    """Refuse a message that doesn't hold the values for its type and shape."""
    if proto.data_location == TensorProto.EXTERNAL:
        raise ModelError("its values are in another file")
    if dtype != dtypes.STRING and (raw := proto.raw_data):
        check_size(len(raw), dtype, shape)
        return
    count = len(getattr(proto, helper.tensor_dtype_to_field(proto.data_type)))
    if _is_packed_in_numbers(dtype):
        check_size(count, dtype, shape)
    elif count != math.prod(shape) * (2 if dtype.kind == "c" else 1):
        raise ModelError(
            f"it holds {count:,} values, which does not match "
            f"{dtype_name(dtype)} {shape_text(shape)}"
        )


def element_type(code: int) -> DType:
    try:
        return dtypes.from_onnx(code)
    except KernelError:
        raise ModelError(f"its element type, number {code}, is unknown") from None


def checked_shape(dims: Sequence[int]) -> Shape:
    shape = tuple(dims[:])  # protobuf is slow to iterate
    if len(shape) > MAX_RANK:
        raise ModelError(f"it has {len(shape)} dimensions, and the limit is {MAX_RANK}")
    # NumPy refuses huge sizes even beside a zero.
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 1 << 58:
        raise ModelError(f"its shape, {shape_text(shape)}, is impossible")
    return shape


def stored_size(dtype: DType, shape: Shape) -> int:
    """Return the bytes that a tensor takes in a file."""
    return -(-math.prod(shape) * dtypes.bits(dtype) // 8)


def check_size(size: int, dtype: DType, shape: Shape) -> None:
    if size != (needed := stored_size(dtype, shape)):
        raise ModelError(
            f"it holds {size:,} bytes, but {dtype_name(dtype)} {shape_text(shape)} takes {needed:,}"
        )


def from_bytes(data: Tensor, dtype: DType, shape: Shape) -> Tensor:
    """Return stored bytes as a tensor: a view, unless its elements are narrower than a byte."""
    check_size(data.size, dtype, shape)
    if (bits := dtypes.bits(dtype)) < 8:
        data = _unpack(data, bits)[: math.prod(shape)]
    return data.view(dtype).reshape(shape)


def to_bytes(array: Tensor) -> Tensor:
    """Return a tensor's bytes as they are stored."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if (bits := dtypes.bits(array.dtype)) >= 8:
        return data
    digits = np.unpackbits(data[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(digits, bitorder="little")


def decode_text(text: bytes) -> str:
    """Decode a stored string so that bytes which aren't UTF-8 survive being saved again."""
    return text.decode(errors="surrogateescape")


def encode_text(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else str(text).encode(errors="surrogateescape")


def sparse_places(indices: Tensor, count: int, shape: Shape) -> Tensor:
    """Return flat indices for `count` sparse values, given flat ones or a row for each value."""
    if indices.dtype.kind not in "iu" or indices.shape not in [(count,), (count, len(shape))]:
        raise ModelError(f"its indices do not match its {count:,} sparse values")
    sizes = shape if indices.ndim == 2 else (math.prod(shape),)
    rows = indices.astype(np.int64).reshape(count, len(sizes))
    if (rows < 0).any() or (rows >= sizes).any():
        raise ModelError(f"it has a sparse index outside its shape, {shape_text(shape)}")
    return rows @ np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)


def densify(values: Tensor, places: Tensor, shape: Shape) -> Tensor:
    dense = memory.full(shape, "" if values.dtype == dtypes.STRING else 0, values.dtype)
    dense.reshape(-1)[places] = values.reshape(-1)
    return dense


def sparse_to_array(proto: SparseTensorProto) -> Tensor:
    values, shape = to_array(proto.values), checked_shape(proto.dims)
    return densify(values, sparse_places(to_array(proto.indices), values.size, shape), shape)


def _from_numbers(proto: TensorProto, dtype: DType, shape: Shape) -> Tensor:
    """Read the typed fields, where narrow types are kept as bit patterns in wider integers."""
    field = helper.tensor_dtype_to_field(proto.data_type)
    numbers = np.array(getattr(proto, field), _FIELD_DTYPES[field])
    if _is_packed_in_numbers(dtype):
        return from_bytes(numbers.astype(np.uint8), dtype, shape)
    if dtype == np.bool_:
        return numbers.astype(dtype).reshape(shape)
    if numbers.itemsize > dtype.itemsize:
        numbers = numbers.astype(f"u{dtype.itemsize}")
    return numbers.view(dtype).reshape(shape)


def _is_packed_in_numbers(dtype: DType) -> bool:
    """Each number of the typed field is then one byte of the packed form."""
    return dtypes.bits(dtype) in (2, 4)


def _unpack(data: Tensor, bits: int) -> Tensor:
    """Give each element a byte of its own. The first one is in the lowest bits."""
    if 8 % bits:
        digits = np.unpackbits(data, count=data.size * 8 // bits * bits, bitorder="little")
        return np.packbits(digits.reshape(-1, bits), axis=1, bitorder="little").reshape(-1)
    result = memory.empty((data.size, 8 // bits), np.uint8)
    for place in range(8 // bits):
        np.right_shift(data, place * bits, out=result[:, place])
    result &= (1 << bits) - 1
    return result.reshape(-1)
