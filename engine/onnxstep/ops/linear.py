"""Matrix products and determinants."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.elementwise import SMALL, broadcast_shape, check_stretches
from onnxstep.ops.registry import op, passes_on
from onnxstep.tensors import memory, threads
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64, convert, is_integer, widen
from onnxstep.tensors.values import DType, Tensor, describe, shape_text

ROW_ALONE = threads.LEAST_WORTH * threads.PART_PRODUCTS // threads.READ_COST  # weights
BLOCK_WEIGHTS = 8 << 20  # of a narrow or packed matrix, that are expanded at a time


@op("MatMul", widen=False)
def matmul_as_stored(a: Tensor, b: Tensor, /) -> Tensor:
    return _times(widen(a), b)


def _times(a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    """Return `a @ b` or `a @ b.T`, where `b` may be of a narrower type."""
    if b.dtype != a.dtype and (b.ndim != 2 or b.size <= BLOCK_WEIGHTS):
        b = prepared(convert, b, a.dtype)
    if b.dtype == a.dtype:
        return matmul(a, b.T if transposed else b)
    _check_multipliable(a, b.T if transposed else b)
    width = b.shape[0 if transposed else 1]
    return matmul_in_blocks(a, width, partial(prepared, _columns_as, b, a.dtype, transposed))


def _columns_as(b: Tensor, dtype: DType, transposed: bool, start: int, stop: int) -> Tensor:
    return convert(b[start:stop], dtype).T if transposed else convert(b[:, start:stop], dtype)


def matmul_in_blocks(a: Tensor, width: int, columns: Callable[[int, int], Tensor]) -> Tensor:
    """Multiply by a matrix that `columns(start, stop)` expands, without ever needing it whole.

    The blocks depend only on the sizes, so the bits are the same whichever of them are kept.
    """
    blocks = threads.even_slices(slice(0, width), -(-a.shape[-1] * width // BLOCK_WEIGHTS))
    if len(blocks) == 1:
        return matmul(a, columns(0, width))
    y = memory.empty((*a.shape[:-1], width), a.dtype)
    for block in blocks:
        y[..., block] = matmul(a, columns(block.start, block.stop))
    return y


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Return `a @ b` as a new writable tensor."""
    is_small_float32 = a.dtype == b.dtype == FLOAT32 and b.size < ROW_ALONE
    if b.ndim == 2 and (a.size,) == a.shape[-1:] == b.shape[:1] and is_small_float32:
        # One row, as in each step of a decoder, where the way to BLAS costs a tenth of the time.
        return threads.dot(memory.contiguous(a), _for_blas(b))
    _check_multipliable(a, b)
    if _exact_in_float64(a, b):
        product = matmul(convert(a, FLOAT64), convert(b, FLOAT64))
        return convert(convert(product, np.dtype(np.int64)), a.dtype)
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(a[None], b)[..., 0, :]
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    result = out = memory.empty((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    if b.ndim == 2 and a.ndim > 2:  # one large product is faster than many small ones
        rows = math.prod(a.shape[:-1])
        a, out = memory.contiguous(a).reshape(rows, len(b)), out.reshape(rows, b.shape[1])
    threads.product(_for_blas(a), _for_blas(b), out)
    return result


def _check_multipliable(a: Tensor, b: Tensor) -> None:
    if not a.ndim or not b.ndim:
        raise KernelError("a matrix product can't take a scalar")
    if a.shape[-1] != (rows := b.shape[-2 if b.ndim > 1 else 0]):
        raise KernelError(
            f"{shape_text(a.shape)} can't be multiplied by {shape_text(b.shape)}: "
            f"the inner sizes {a.shape[-1]} and {rows} don't match"
        )


def _exact_in_float64(a: Tensor, b: Tensor) -> bool:
    """Say whether a large integer product can go through BLAS, which is many times faster."""
    if not is_integer(a.dtype) or a.size * b.size < SMALL**2:
        return False
    peak_a, peak_b = (max(int(x.max()), -int(x.min())) for x in (a, b))
    return bool(peak_a * peak_b * a.shape[-1] <= 2**53)


def _for_blas(x: Tensor) -> Tensor:
    """Copy a view that BLAS can't read, for which NumPy would use a slow, less accurate loop."""
    flags = x.flags
    if flags.aligned:
        if flags.c_contiguous:
            return x
        (down, across), (rows, columns), item = x.strides[-2:], x.shape[-2:], x.itemsize
        if (across == item and down >= columns * item) or (down == item and across >= rows * item):
            return x
    return prepared(memory.copy, x)


@op("Gemm", since=29, widen=False)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    /,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if b.ndim != 2:
        raise KernelError(f"its second input must be a matrix, but is {describe(b)}")
    y = _times(widen(a.mT if transA and a.ndim > 1 else a), b, bool(transB))
    if c is not None:
        c = prepared(widen, c)
        check_stretches(c, y.shape, "bias")
    if is_integer(y.dtype) and (alpha % 1 or beta % 1):
        y = convert(y, FLOAT64)
    if alpha != 1:
        y *= _factor(alpha, y)
    if c is not None and beta:
        y += c if beta == 1 else c * _factor(beta, y)
    return y


def _factor(value: float, y: Tensor) -> Tensor:
    """Return a scale in the result's own type, so that integers stay exact."""
    return np.array(int(value) if is_integer(y.dtype) else value).astype(y.dtype)


@op("Gemm", since=7, widen=False)
@passes_on(gemm)
def gemm_of_matrices(a: Tensor, b: Tensor, c: Tensor | None = None, /, **attributes: Any) -> Tensor:
    if a.ndim != 2:
        raise KernelError(f"before opset 29 its first input must be a matrix, not {describe(a)}")
    return gemm(a, b, c, **attributes)


@op("Gemm")
@passes_on(gemm)
def gemm_with_broadcast_flag(
    a: Tensor, b: Tensor, c: Tensor, /, *, broadcast: int, **attributes: Any
) -> Tensor:
    y = gemm_of_matrices(a, b, c, **attributes)
    if not broadcast and c.size != y.size:
        raise KernelError(f"before opset 7 its bias must be {shape_text(y.shape)}, or broadcast=1")
    return y


@op("GroupedMatMul", since=29)
def grouped_matmul(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, /, *, transB: int
) -> Tensor:
    if (x.ndim, weights.ndim, groups.ndim) != (2, 3, 2) or len(x) != len(groups):
        raise KernelError("it needs rows M×K, a stack of matrices, and group indices M×S")
    weights = weights.mT if transB else weights
    _check_multipliable(x, weights)
    count, _, width = weights.shape
    if bias is not None and bias.shape != (count, width):
        raise KernelError(f"its bias must be {count}×{width}, but is {shape_text(bias.shape)}")
    y = memory.empty((*groups.shape, width), x.dtype)
    for group in np.unique(groups).tolist():
        if not 0 <= group < count:
            raise KernelError(f"group index {group} is out of range for {count} groups")
        rows, slots = np.nonzero(groups == group)
        y[rows, slots] = gemm(x[rows], weights[group], None if bias is None else bias[group])
    return y


@op("Det", since=11)
@threads.one_blas_thread
def det(x: Tensor, /) -> Tensor:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise KernelError("its last two axes must hold square matrices")
    return np.asarray(np.linalg.det(x))
