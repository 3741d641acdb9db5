"""Products of quantised matrices.

NumPy has no fast integer product, so these go through float32 BLAS. That is exact in any order of
summation for as long as every partial sum stays within 2**24.
"""

import math

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.elementwise import broadcast_shape
from onnxstep.ops.quantize import centred, per_tensor, to_codes
from onnxstep.ops.registry import op
from onnxstep.tensors import memory, threads
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import FLOAT32, convert, is_float
from onnxstep.tensors.values import Tensor, dtype_name, shape_text

INT32 = np.dtype(np.int32)
_EXACT_UP_TO = 1 << 24
_ALWAYS_EXACT_TERMS = _EXACT_UP_TO // (255 * 255)


def check_eight_bits(*operands: Tensor) -> None:
    for x in operands:
        if x.dtype not in (np.int8, np.uint8):
            raise KernelError(
                f"its quantised inputs must be int8 or uint8, not {dtype_name(x.dtype)}"
            )


def check_zero_type(x: Tensor, zero_point: Tensor | None) -> None:
    if zero_point is not None and zero_point.dtype != x.dtype:
        raise KernelError(
            f"a {dtype_name(x.dtype)} input has a zero point of type {dtype_name(zero_point.dtype)}"
        )


def sums_stay_exact(weights: Tensor, axis: int) -> bool:
    """Say whether float32 holds every partial sum of these weights times centred 8-bit values.

    Those values lie in a range of 255 that includes zero. So no sum can pass 255 times the larger
    of the positive weights' total and the negative weights' total.
    """
    if weights.shape[axis] <= _ALWAYS_EXACT_TERMS or _has_small_norms(weights, axis):
        return True
    positive = np.maximum(weights, 0).sum(axis, np.float64)
    negative = positive - weights.sum(axis, np.float64)
    return bool(255 * np.maximum(positive, negative).max(initial=0) <= _EXACT_UP_TO)


def _has_small_norms(weights: Tensor, axis: int) -> bool:
    """A quicker test that most weights pass: by Cauchy and Schwarz, Σ|w| ≤ √(n Σw²)."""
    count, rows = weights.shape[axis], np.moveaxis(weights, axis, -1)
    magnitude = np.sqrt(count * np.einsum("...k,...k->...", rows, rows))
    larger_side = (magnitude + np.abs(rows.sum(-1))) / 2
    rounding = 1 + 4 * count / _EXACT_UP_TO  # of these float32 sums
    return bool(255 * rounding * larger_side.max(initial=0) <= _EXACT_UP_TO)


def per_row(parameter: Tensor | None, a: Tensor, name: str) -> Tensor | None:
    """Shape a scale or zero point of the left operand so that it broadcasts along each row."""
    if parameter is not None and parameter.ndim == 1 and parameter.size > 1:
        parameter = parameter[:, None]
    return _fitted(parameter, a, name, -1)


def per_column(parameter: Tensor | None, b: Tensor, name: str) -> Tensor | None:
    """Shape a scale or zero point of the right operand so that it broadcasts down each column."""
    return _fitted(parameter, b, name, -2)


def _fitted(parameter: Tensor | None, x: Tensor, name: str, summed: int) -> Tensor | None:
    if parameter is None or parameter.size == 1:
        return parameter if parameter is None else per_tensor(parameter, name)
    room = list(x.shape)
    if x.ndim >= max(2, parameter.ndim):
        room[summed] = 1
        if all(p in (1, size) for p, size in zip(parameter.shape[::-1], room[::-1], strict=False)):
            return parameter
    raise KernelError(
        f"{name} has shape {shape_text(parameter.shape)}, which is neither one number nor one "
        f"for each {'row' if summed == -1 else 'column'} of {shape_text(x.shape)}"
    )


def _right_operand(b: Tensor, zero_point: Tensor | None, transposed: bool) -> tuple[Tensor, bool]:
    b = b.T if transposed else b
    weights = centred(b, per_column(zero_point, b, "B's zero point"))
    return weights, is_float(b.dtype) or sums_stay_exact(weights, -2 if b.ndim > 1 else 0)


def _product(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim == 1 or b.ndim == 1:
        return threads.dot(a, b)
    if b.ndim == 2:  # one large product is faster than a batch of small ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        y = threads.product(rows, b, memory.empty((len(rows), b.shape[1]), FLOAT32))
        return y.reshape(*a.shape[:-1], b.shape[1])
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return threads.product(a, b, memory.empty(shape, FLOAT32))


def _product_in_parts(a: Tensor, b: Tensor) -> Tensor:
    parts = (slice(k, k + _ALWAYS_EXACT_TERMS) for k in range(0, a.shape[-1], _ALWAYS_EXACT_TERMS))
    products = (_product(a[..., k], b[..., k, :] if b.ndim > 1 else b[k]) for k in parts)
    total = memory.copy(next(products), np.int32)
    for product in products:
        total += memory.copy(product, np.int32)
    return total


def exact_product(
    a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None, transposed: bool = False
) -> Tensor:
    """Return `(a - a_zero) @ (b - b_zero)` in new memory, as float32 if that holds it, else int32.

    With `transposed`, `b` is stored with one row for each column of the result.
    """
    check_eight_bits(*[x for x in (a, b) if not (is_float(x.dtype) and x.itemsize == 1)])
    check_zero_type(a, a_zero)
    check_zero_type(b, b_zero)
    if not a.ndim or not b.ndim:
        raise KernelError("it multiplies vectors or matrices, not scalars")
    weights, is_exact = prepared(_right_operand, b, b_zero, transposed)
    inner = weights.shape[-2 if b.ndim > 1 else 0]
    if a.shape[-1] != inner:
        raise KernelError(f"A's rows have {a.shape[-1]} elements, but B's columns have {inner}")
    values = centred(a, per_row(a_zero, a, "A's zero point"))
    if is_exact or is_float(a.dtype):
        return _product(values, weights)
    return _product_in_parts(values, weights)


def rescaled(sums: Tensor, factor: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `(sums + bias) * factor` as float32, with the integer bias added exactly.

    May overwrite `sums`.
    """
    # A float32 addition rounds the exact total once, provided that it holds both terms.
    if bias is not None and (sums.dtype != FLOAT32 or (np.abs(bias) > _EXACT_UP_TO).any()):
        sums = convert(sums, INT32)
    if bias is not None:
        sums += convert(bias, sums.dtype)
    y = convert(sums, FLOAT32)
    y *= factor
    return y


def product_scale(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    """Return the scale of `a @ b`, in a shape that broadcasts to it."""
    rows = per_row(convert(a_scale, FLOAT32), a, "A's scale")
    columns = per_column(convert(b_scale, FLOAT32), b, "B's scale")
    assert rows is not None and columns is not None
    scale = np.asarray(rows * columns)
    if b.ndim == 1 and scale.ndim:
        return scale[..., 0]
    return scale[..., 0, :] if a.ndim == 1 and scale.ndim > 1 else scale


@op("MatMulInteger", since=10)
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None, /
) -> Tensor:
    check_eight_bits(a, b)
    return convert(exact_product(a, b, a_zero, b_zero), INT32)


@op("QLinearMatMul", since=10, widen=False)
def qlinear_matmul(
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
    sums = exact_product(a, b, a_zero, b_zero)
    factor = product_scale(a, b, a_scale, b_scale) / convert(
        per_tensor(y_scale, "the output's scale"), FLOAT32
    )
    y_zero = per_tensor(y_zero, "the output's zero point")
    return to_codes(rescaled(sums, factor), y_zero, y_zero.dtype)
