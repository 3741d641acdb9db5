"""Weights of a few bits each, with a scale for every block of them."""

import math
from functools import partial
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.linear import matmul, matmul_in_blocks
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.checks import add_bias
from onnxstep.ops.quantize import dequantize
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import FLOAT32, convert, is_float, widen
from onnxstep.tensors.values import Shape, Tensor, dtype_name, shape_text

Bits = Literal[2, 4, 8]


def unpacked(x: Tensor, bits: int) -> Tensor:
    """Split the bytes along the last axis into codes, lowest bits first."""
    if x.dtype != np.uint8:
        raise KernelError(f"packed codes must be uint8, not {dtype_name(x.dtype)}")
    if bits == 8:
        return x
    count = 8 // bits
    codes = memory.empty((*x.shape[:-1], x.shape[-1] * count), np.uint8)
    for i in range(count):
        np.bitwise_and(x >> (i * bits), (1 << bits) - 1, out=codes[..., i::count])
    return codes


def _shaped(x: Tensor, name: str, shape: Shape) -> Tensor:
    """Give a weight its shape. Older quantisers wrote some of them flat."""
    if x.size != math.prod(shape):
        raise KernelError(
            f"{name} has shape {shape_text(x.shape)}, but K, N, bits and block_size "
            f"make it {shape_text(shape)}"
        )
    return x.reshape(shape)


def _zero_points(given: Tensor | None, bits: int, rows: int, blocks: int, some: slice) -> Tensor:
    if given is None:
        return np.broadcast_to(np.uint8(1 << (bits - 1)), (rows, blocks))[some]
    if is_float(given.dtype):
        return _shaped(given, "zero_points", (rows, blocks))[some]
    # Each row of packed zero points starts on a new byte.
    packed = _shaped(given, "zero_points", (rows, -(-blocks * bits // 8)))
    return unpacked(packed[some], bits)[:, :blocks]


def weight_rows(
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    block_of: Tensor | None,
    shape: tuple[int, int],
    bits: int,
    block_size: int,
) -> Tensor:
    """Return MatMulNBits's weights as float32, with a row for each output."""
    return _weight_columns(b, scales, zero_points, block_of, shape, bits, block_size, 0, shape[0]).T


def _weight_columns(
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    block_of: Tensor | None,
    shape: tuple[int, int],
    bits: int,
    block_size: int,
    start: int,
    stop: int,
) -> Tensor:
    """Return a column for each of some outputs, which BLAS multiplies a third faster than rows."""
    (rows, length), some = shape, slice(start, stop)
    blocks = -(-length // block_size)
    codes = _code_columns(_shaped(b, "B", (rows, blocks, block_size * bits // 8))[some], bits)
    scale = memory.copy(_shaped(scales, "scales", (rows, blocks))[some].T)
    zero_point = memory.copy(_zero_points(zero_points, bits, rows, blocks, some).T)
    flat = blocks * block_size, stop - start
    if block_of is None:
        return dequantize(codes, scale[:, None], zero_point[:, None]).reshape(flat)[:length]
    check_shape(block_of, "g_idx", (length,), (blocks * block_size,))
    block_of = block_of[:length]
    if block_of.min() < 0 or block_of.max() >= blocks:
        raise KernelError(f"g_idx names a block outside the {blocks} that there are")
    return dequantize(codes.reshape(flat)[:length], scale[block_of], zero_point[block_of])


def _code_columns(b: Tensor, bits: int) -> Tensor:
    """Return (block, code, output). They are turned while packed, when there are few bytes."""
    if b.dtype != np.uint8:
        raise KernelError(f"packed codes must be uint8, not {dtype_name(b.dtype)}")
    packed, count = _turned(b), 8 // bits
    codes = memory.empty((len(packed), b.shape[2] * count, len(b)), np.uint8)
    for i in range(count):
        np.bitwise_and(packed >> (i * bits), (1 << bits) - 1, out=codes[:, i::count])
    return codes


def _turned(b: Tensor) -> Tensor:
    """Move the first axis last. Words go first, since single bytes thrash the cache."""
    rows, blocks, size = b.shape
    words = memory.contiguous(b).view(f"u{math.gcd(size, 8)}").transpose(1, 2, 0)
    parts = memory.copy(words)[..., None].view(np.uint8)
    return memory.copy(parts.swapaxes(2, 3)).reshape(blocks, size, rows)


def _check_block_size(block_size: int) -> None:
    if block_size < 16 or block_size.bit_count() != 1:
        raise KernelError(f"block_size must be a power of two from 16 up, not {block_size}")


# accuracy_level lets a runtime round A, and obliges none to. We multiply in float32.
@op("MatMulNBits", domain=DOMAIN, ignores=["accuracy_level"], widen=False)
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    /,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Bits = 4,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    _check_block_size(block_size)
    check_shape(a, "A", (*a.shape[:-1], K))
    if b.size:
        stored = b, scales, zero_points, g_idx, (N, K), bits, block_size
        y = matmul_in_blocks(widen(a), N, partial(prepared, _weight_columns, *stored))
    else:  # it stands for an optional projection that is left out
        y = memory.full((*a.shape[:-1], N), 0, FLOAT32)
    return convert(add_bias(y, bias if bias is None else prepared(widen, bias)), a.dtype)


def _check_blocks(data_shape: Shape, scales: Tensor, axis: int, block_size: int) -> Shape:
    """Return the shape that has one element for each block."""
    shape = (*data_shape[:axis], -(-data_shape[axis] // block_size), *data_shape[axis + 1 :])
    shared = [
        1 if i != axis and scales.shape[i : i + 1] == (1,) else n for i, n in enumerate(shape)
    ]
    check_shape(scales, "scales", shape, tuple(shared))
    return shape


@op("GatherBlockQuantized", domain=DOMAIN, widen=False)
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    /,
    *,
    bits: Bits = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Gather first, so that only what is picked is dequantised. A stray index gives zeros."""
    gathered = normalize_axis_index(gather_axis, data.ndim)
    blocked = normalize_axis_index(quantize_axis, data.ndim)
    is_packed = data.dtype == np.uint8 and bits < 8
    if is_packed and (gathered == data.ndim - 1 or blocked != data.ndim - 1):
        raise KernelError("packed data must be quantised along its last axis, and not gathered")
    shape = (*data.shape[:-1], data.shape[-1] * 8 // bits) if is_packed else data.shape
    if block_size or not is_float(data.dtype):
        _check_block_size(block_size)
    block_size = block_size or max(shape[blocked], 1)
    blocks = _check_blocks(shape, scales, blocked, block_size)

    flat = indices.reshape(-1).astype(np.int64)
    is_stray = (flat < -shape[gathered]) | (flat >= shape[gathered])
    flat = np.where(is_stray, 0, flat % max(shape[gathered], 1))

    def spread(per_block: Tensor) -> Tensor:
        if gathered == blocked:
            return per_block.take(flat // block_size, gathered)
        if per_block.shape[gathered] > 1:
            per_block = per_block.take(flat, gathered)
        return per_block.take(np.arange(shape[blocked]) // block_size, blocked)

    codes = data.take(flat, gathered)
    if zero_points is not None:
        zero_points = spread(_gather_zero_points(zero_points, blocks, bits if is_packed else 8))
    elif data.dtype == np.uint8:
        zero_points = np.array(1 << (bits - 1))
    y = dequantize(unpacked(codes, bits) if is_packed else codes, spread(scales), zero_points)
    np.moveaxis(y, gathered, 0)[is_stray] = 0
    y = y.reshape((*shape[:gathered], *indices.shape, *shape[gathered + 1 :]))
    return convert(y, scales.dtype)


def _gather_zero_points(given: Tensor, blocks: Shape, bits: int) -> Tensor:
    check_shape(given, "zero_points", (*blocks[:-1], -(-blocks[-1] * bits // 8)))
    return given if bits == 8 else unpacked(given, bits)[..., : blocks[-1]]


# bitsandbytes's two sets of 16 levels, by `quant_type`: FP4, and NF4's normal quantiles.
_FP4 = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
_BNB_LEVELS = np.array([
    [*_FP4, *-_FP4],
    [
        -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
        -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0,
        0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
        0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
    ],
], np.float32)  # fmt: skip


def _bnb_weight_rows(
    b: Tensor, peaks: Tensor, shape: tuple[int, int], block_size: int, quant_type: int
) -> Tensor:
    """Here blocks run on across rows, and a byte's high half comes first."""
    count = math.prod(shape)
    pairs = unpacked(_shaped(b, "B", (-(-count // 2), 1)), 4)
    weights = _BNB_LEVELS[quant_type][pairs[:, ::-1]].reshape(-1)[:count]
    weights *= np.repeat(_shaped(peaks, "absmax", (-(-count // block_size),)), block_size)[:count]
    return np.asarray(weights.reshape(shape))


@op("MatMulBnb4", domain=DOMAIN, ignores=["training_mode"])
def matmul_bnb4(
    a: Tensor,
    b: Tensor,
    absmax: Tensor,
    /,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    transB: int = 1,
) -> Tensor:
    _check_block_size(block_size)
    weights = prepared(_bnb_weight_rows, b, absmax, (N, K), block_size, quant_type)
    return matmul(a, weights.T if transB else weights)
