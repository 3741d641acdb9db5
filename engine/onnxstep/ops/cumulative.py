"""Running sums and products along an axis."""

import numpy as np

from onnxstep.ops.arguments import axis_index, integer
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, is_float
from onnxstep.tensors.values import Tensor


def _running(ufunc: np.ufunc, x: Tensor, axis: int, exclusive: int, reverse: int) -> Tensor:
    # Each term meets an ever larger total, so in float32 the error would grow with the length.
    result = memory.empty(x.shape, FLOAT64 if is_float(x.dtype) else x.dtype)
    axis, step = axis_index(axis, x.ndim), -1 if reverse else 1
    source, target = x.swapaxes(axis, 0)[::step], result.swapaxes(axis, 0)[::step]
    if exclusive:
        target[:1] = ufunc.identity
        source, target = source[:-1], target[1:]
    ufunc.accumulate(source, 0, result.dtype, target)
    return result


@op("CumSum", since=11)
def cum_sum(x: Tensor, axis: Tensor, /, *, exclusive: int, reverse: int) -> Tensor:
    return _running(np.add, x, integer(axis, "axis"), exclusive, reverse)


@op("CumProd", since=26)
def cum_prod(x: Tensor, axis: Tensor, /, *, exclusive: int, reverse: int) -> Tensor:
    return _running(np.multiply, x, integer(axis, "axis"), exclusive, reverse)


@op("LogCumSumExp", since=29)
def log_cum_sum_exp(x: Tensor, /, *, axis: int) -> Tensor:
    return _running(np.logaddexp, x, axis, exclusive=0, reverse=0)
