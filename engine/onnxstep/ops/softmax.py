"""Softmax, LogSoftmax and Hardmax. Before opset 13 they work on all axes from `axis` on."""

import math
from collections.abc import Callable

import numpy as np

from onnxstep.ops.arguments import axis_index
from onnxstep.ops.elementwise import SMALL, unary
from onnxstep.ops.registry import op
from onnxstep.ops.sums import row_sums, total
from onnxstep.tensors import memory, threads
from onnxstep.tensors.values import Tensor

SHORT_ROW = 64  # NumPy spends longer starting on such a row than reading it
# Of a row's exponentials. Within these, none overflows, and only shares below 1e-35 lose digits.
LEAST_SUM, MOST_SUM = 1e-3, 1e38


def _less_peak(x: Tensor, axis: int) -> Tensor:
    peak = x.max(axis, keepdims=True, initial=-np.inf)
    shifted: Tensor = np.subtract(x, peak, out=memory.empty(x.shape, x.dtype))
    return shifted


def row_peaks(x: Tensor) -> Tensor:
    """Return the largest value along the last axis."""
    if x.shape[-1] > SHORT_ROW or not x.size:
        return np.asarray(x.max(-1, initial=-np.inf))
    return np.asarray(memory.copy(x.reshape(-1, x.shape[-1]).T).max(0).reshape(x.shape[:-1]))


def _softmax_of_rows(x: Tensor, out: Tensor) -> None:
    """Few rows need their peak taken off, which costs as much as all the rest."""
    sums = row_sums(np.exp(x, out=out))
    if (far := np.flatnonzero(~((sums >= LEAST_SUM) & (sums <= MOST_SUM)))).size:
        rows = x[far]
        rows -= row_peaks(rows)[:, None]
        out[far] = np.exp(rows, out=rows)
        sums[far] = row_sums(rows)
    out /= sums.astype(x.dtype, copy=False)[:, None]


@op("Softmax", since=13)
def softmax(x: Tensor, /, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    if axis == x.ndim - 1 and x.size >= SMALL:
        y, rows = memory.empty(x.shape, x.dtype), (-1, x.shape[-1])
        threads.in_blocks(_softmax_of_rows, memory.contiguous(x).reshape(rows), y.reshape(rows))
        return y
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
