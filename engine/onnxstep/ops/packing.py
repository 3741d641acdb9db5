"""Pack and Unpack: small codes laid end to end in words, least significant bit first."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.tensors.dtypes import from_onnx
from onnxstep.tensors.values import DType, Tensor, dtype_name


class _Coding(NamedTuple):
    """Each `group_size` codes are the digits of one number in base `radix`."""

    radix: int
    group_size: int

    @property
    def width(self) -> int:
        return int(self.radix**self.group_size - 1).bit_length()

    @property
    def place_values(self) -> Tensor:
        return self.radix ** np.arange(self.group_size, dtype=np.int64)

    def groups(self, count: int) -> int:
        return -(-count // self.group_size)

    def words(self, count: int, storage: DType) -> int:
        return -(-self.groups(count) * self.width // (8 * storage.itemsize))


def _coding(bits: int | None, radix: int | None, group_size: int | None) -> _Coding:
    if bits is not None and radix is None and group_size is None:
        if not 1 <= bits <= 8:
            raise KernelError(f"bits must be from 1 to 8, not {bits}")
        return _Coding(1 << bits, 1)
    if bits is not None or radix is None or group_size is None:
        raise KernelError("it needs either bits, or both radix and group_size")
    if not (2 <= radix <= 256 and 1 <= group_size < 63 and radix**group_size < 1 << 63):
        raise KernelError(
            f"radix {radix} with group_size {group_size} is out of range: radix is from 2 to 256, "
            "and a group must fit in an int64"
        )
    return _Coding(radix, group_size)


def _check_storage(dtype: DType) -> None:
    if dtype not in (np.uint8, np.uint32):
        raise KernelError(f"packed words are uint8 or uint32, not {dtype_name(dtype)}")


def _bits_of(x: Tensor, width: int) -> Tensor:
    """Return the low `width` bits of each element, end to end along the last axis."""
    little = np.ascontiguousarray(x, x.dtype.newbyteorder("<"))
    as_bytes = little.view(np.uint8).reshape(*x.shape, x.itemsize)
    bits = np.unpackbits(as_bytes, axis=-1, count=width, bitorder="little")
    return bits.reshape(*x.shape[:-1], x.shape[-1] * width)


def _numbers_of(bits: Tensor, count: int, width: int, dtype: DType) -> Tensor:
    """Read `count` numbers of `width` bits along the last axis."""
    fields = _resized(bits, count * width).reshape(*bits.shape[:-1], count, width)
    as_bytes = _resized(np.packbits(fields, axis=-1, bitorder="little"), dtype.itemsize)
    return as_bytes.view(dtype.newbyteorder("<"))[..., 0].astype(dtype)


def _resized(x: Tensor, length: int) -> Tensor:
    """Cut the last axis to `length`, or fill it up with zeros."""
    y = np.zeros((*x.shape[:-1], length), x.dtype)
    y[..., : x.shape[-1]] = x[..., :length]
    return y


@op("Pack", since=29)
def pack(
    x: Tensor,
    /,
    *,
    axis: int,
    output_type: int = TensorProto.UINT8,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    coding, storage = _coding(bits, radix, group_size), from_onnx(output_type)
    _check_storage(storage)
    if x.dtype != np.uint8:
        raise KernelError(f"it packs uint8 codes, not {dtype_name(x.dtype)}")
    if (highest := int(x.max(initial=0))) >= coding.radix:
        raise KernelError(f"the code {highest} doesn't fit: codes must be below {coding.radix}")
    x = np.moveaxis(x, axis, -1)
    groups = coding.groups(x.shape[-1])
    digits = _resized(x, groups * coding.group_size)
    numbers = digits.reshape(*x.shape[:-1], groups, coding.group_size) @ coding.place_values
    words = coding.words(x.shape[-1], storage)
    y = _numbers_of(_bits_of(numbers, coding.width), words, 8 * storage.itemsize, storage)
    return np.moveaxis(y, -1, axis)


@op("Unpack", since=29)
def unpack(
    x: Tensor,
    count: Tensor,
    /,
    *,
    axis: int,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    coding = _coding(bits, radix, group_size)
    _check_storage(x.dtype)
    if count.size != 1 or (length := int(count.item())) < 0:
        raise KernelError("count must be one number, and not negative")
    x = np.moveaxis(x, axis, -1)
    if x.shape[-1] != (words := coding.words(length, x.dtype)):
        raise KernelError(f"{length} codes take {words} words, but axis {axis} has {x.shape[-1]}")
    groups = coding.groups(length)
    numbers = _numbers_of(_bits_of(x, 8 * x.itemsize), groups, coding.width, np.dtype(np.int64))
    if (highest := int(numbers.max(initial=0))) >= coding.radix**coding.group_size:
        raise KernelError(
            f"the packed value {highest} is no group of {coding.group_size} codes "
            f"below {coding.radix}"
        )
    digits = (numbers[..., None] // coding.place_values % coding.radix).astype(np.uint8)
    y: Tensor = digits.reshape(*x.shape[:-1], groups * coding.group_size)[..., :length]
    return np.moveaxis(y, -1, axis)
