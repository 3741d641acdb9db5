"""Reductions over axes, and ArgMax and ArgMin."""

import math
from collections.abc import Callable

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, integers
from onnxstep.ops.elementwise import binary, unary
from onnxstep.ops.registry import op
from onnxstep.ops.sums import kept_shape, total
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, convert, is_float, is_integer, limits
from onnxstep.tensors.values import DType, Tensor

Axes = tuple[int, ...]
Reducer = Callable[[Tensor, Axes], Tensor]  # its result keeps the axes, with size 1


def _reduction(name: str) -> Callable[[Reducer], Reducer]:
    def register(reducer: Reducer) -> Reducer:
        @op(name, moved={"axes": "axes"})
        def kernel(
            x: Tensor,
            axes: Tensor | None = None,
            /,
            *,
            keepdims: int,
            noop_with_empty_axes: int = 0,
        ) -> Tensor:
            listed = [] if axes is None else integers(axes, "axes")
            chosen = tuple(sorted({axis_index(axis, x.ndim) for axis in listed}))
            if not chosen and not noop_with_empty_axes:
                chosen = tuple(range(x.ndim))
            y = reducer(x, chosen)
            return y if keepdims else y.squeeze(chosen)

        return reducer

    return register


def _reduce(ufunc: np.ufunc, x: Tensor, axes: Axes, initial: float) -> Tensor:
    y = memory.empty(kept_shape(x.shape, axes), x.dtype)
    ufunc.reduce(x, axes, x.dtype, y, keepdims=True, initial=initial)
    return y


def _extremes(dtype: DType) -> tuple[float, float]:
    if is_integer(dtype):
        return limits(dtype)
    return (-np.inf, np.inf) if is_float(dtype) else (False, True)


def _as_float(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) else convert(x, FLOAT64)


_reduction("ReduceSum")(total)


@_reduction("ReduceMax")
def _largest(x: Tensor, axes: Axes) -> Tensor:
    return _reduce(np.maximum, x, axes, _extremes(x.dtype)[0])


@_reduction("ReduceMin")
def _smallest(x: Tensor, axes: Axes) -> Tensor:
    return _reduce(np.minimum, x, axes, _extremes(x.dtype)[1])


@_reduction("ReduceProd")
def _product(x: Tensor, axes: Axes) -> Tensor:
    return _reduce(np.multiply, x, axes, 1)


@_reduction("ReduceMean")
def _mean(x: Tensor, axes: Axes) -> Tensor:
    count = math.prod([x.shape[axis] for axis in axes])
    if is_integer(x.dtype):
        return _integer_mean(x, axes, max(count, 1))
    y = total(x, axes)
    y /= count
    return y


def _integer_mean(x: Tensor, axes: Axes, count: int) -> Tensor:
    """Round toward zero. Quotients and remainders are summed apart, so that nothing overflows."""
    wide = convert(x, np.dtype(f"{x.dtype.kind}8"))
    quotients, remainders = (total(np.asarray(part), axes) for part in np.divmod(wide, count))
    carry, left = np.divmod(remainders, count)
    floor = quotients + carry
    return np.asarray(floor + ((floor < 0) & (left > 0)))


@_reduction("ReduceL1")
def _l1(x: Tensor, axes: Axes) -> Tensor:
    return total(unary(np.absolute, x), axes)


@_reduction("ReduceSumSquare")
def _sum_square(x: Tensor, axes: Axes) -> Tensor:
    return total(unary(np.square, x), axes)


@_reduction("ReduceL2")
def _l2(x: Tensor, axes: Axes) -> Tensor:
    return unary(np.sqrt, _sum_square(_as_float(x), axes))


@_reduction("ReduceLogSum")
def _log_sum(x: Tensor, axes: Axes) -> Tensor:
    return unary(np.log, total(_as_float(x), axes))


@_reduction("ReduceLogSumExp")
def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    x = _as_float(x)
    peak = _largest(x, axes)
    peak[~np.isfinite(peak)] = 0  # inf - inf would turn an infinite answer into NaN
    shifted = binary(np.subtract, x, peak)
    return binary(np.add, _log_sum(np.exp(shifted, out=shifted), axes), peak)


def _position(find: Callable[..., Tensor], x: Tensor, axis: int, keep: int, last: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    if not x.shape[axis]:
        raise KernelError(f"axis {axis} is empty, so it has no largest or smallest value")
    found = find(np.flip(x, axis) if last else x, axis, keepdims=bool(keep))
    return np.asarray(x.shape[axis] - 1 - found if last else found, np.int64)


@op("ArgMax")
def arg_max(x: Tensor, /, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
    return _position(np.argmax, x, axis, keepdims, select_last_index)


@op("ArgMin")
def arg_min(x: Tensor, /, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
    return _position(np.argmin, x, axis, keepdims, select_last_index)
