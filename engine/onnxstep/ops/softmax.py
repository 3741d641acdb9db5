"""Softmax, LogSoftmax and Hardmax. Before opset 13 they work on all axes from `axis` on."""

import math
from collections.abc import Callable

import numpy as np

from onnxstep.ops.arguments import axis_index
from onnxstep.ops.elementwise import unary
from onnxstep.ops.registry import op
from onnxstep.ops.sums import total
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor


def _less_peak(x: Tensor, axis: int) -> Tensor:
    peak = x.max(axis, keepdims=True, initial=-np.inf)
    shifted: Tensor = np.subtract(x, peak, out=memory.empty(x.shape, x.dtype))
    return shifted


@op("Softmax", since=13)
def softmax(x: Tensor, /, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    y = _less_peak(x, axis)
    np.exp(y, out=y)
    y /= total(y, (axis,))
    return y


@op("LogSoftmax", since=13)
def log_softmax(x: Tensor, /, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    y = _less_peak(x, axis)
    # The peak's term is 1, and adding it would round away the tiny log of a near certainty.
    peaks, terms = y == 0, unary(np.exp, y)
    terms -= peaks
    y -= np.log1p(total(terms, (axis,)) + (peaks.sum(axis, y.dtype, keepdims=True) - 1))
    return y


@op("Hardmax", since=13)
def hardmax(x: Tensor, /, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    y = memory.full(x.shape, 0, x.dtype)
    if x.size:
        np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return y


def _flattened(kernel: Callable[..., Tensor], x: Tensor, axis: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return kernel(rows, axis=1).reshape(x.shape)


@op("Softmax")
def softmax_flattened(x: Tensor, /, *, axis: int) -> Tensor:
    return _flattened(softmax, x, axis)


@op("LogSoftmax")
def log_softmax_flattened(x: Tensor, /, *, axis: int) -> Tensor:
    return _flattened(log_softmax, x, axis)


@op("Hardmax")
def hardmax_flattened(x: Tensor, /, *, axis: int) -> Tensor:
    return _flattened(hardmax, x, axis)
