"""Operators that draw random numbers. The executor seeds `rng`, so that a replay draws the same."""

from collections.abc import Sequence

import numpy as np
from numpy.random import RandomState

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import single
from onnxstep.ops.registry import op
from onnxstep.ops.softmax import softmax
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, convert, from_onnx, is_float, to_onnx
from onnxstep.tensors.values import DType, Tensor, describe, dtype_name


def _uniform(rng: RandomState, shape: Sequence[int]) -> Tensor:
    memory.check_fits(shape, FLOAT64)
    return np.asarray(rng.random_sample(tuple(shape)))


def _float_type(code: int) -> DType:
    if not is_float(dtype := from_onnx(code)):
        raise KernelError(f"it makes floats, not {dtype_name(dtype)}; set its attribute 'dtype'")
    return dtype


@op("RandomUniform")
def random_uniform(
    *, shape: Sequence[int], low: float, high: float, dtype: int, rng: RandomState
) -> Tensor:
    return convert(np.asarray(low + (high - low) * _uniform(rng, shape)), _float_type(dtype))


@op("RandomNormal")
def random_normal(
    *, shape: Sequence[int], mean: float, scale: float, dtype: int, rng: RandomState
) -> Tensor:
    memory.check_fits(shape, FLOAT64)
    return convert(np.asarray(mean + scale * rng.standard_normal(tuple(shape))), _float_type(dtype))


@op("RandomUniformLike", widen=False)
def random_uniform_like(
    x: Tensor, /, *, low: float, high: float, dtype: int = 0, rng: RandomState
) -> Tensor:
    dtype = dtype or to_onnx(x.dtype)
    return random_uniform(shape=x.shape, low=low, high=high, dtype=dtype, rng=rng)


@op("RandomNormalLike", widen=False)
def random_normal_like(
    x: Tensor, /, *, mean: float, scale: float, dtype: int = 0, rng: RandomState
) -> Tensor:
    dtype = dtype or to_onnx(x.dtype)
    return random_normal(shape=x.shape, mean=mean, scale=scale, dtype=dtype, rng=rng)


@op("Bernoulli", since=15, widen=False)
def bernoulli(p: Tensor, /, *, dtype: int = 0, rng: RandomState) -> Tensor:
    chances = convert(p, FLOAT64)
    if (outside := chances[~((chances >= 0) & (chances <= 1))]).size:
        raise KernelError(f"its probabilities must be from 0 to 1, but one is {outside[0]:g}")
    return np.asarray(_uniform(rng, p.shape) < chances, from_onnx(dtype) if dtype else p.dtype)


@op("Multinomial", since=7)
def multinomial(logits: Tensor, /, *, sample_size: int, dtype: int, rng: RandomState) -> Tensor:
    if logits.ndim != 2 or not logits.shape[1]:
        raise KernelError(f"its input must be samples by classes, but is {describe(logits)}")
    if from_onnx(dtype) not in (np.int32, np.int64):
        raise KernelError(f"it makes int32 or int64, not {dtype_name(from_onnx(dtype))}")
    totals = softmax(convert(logits, FLOAT64), axis=1).cumsum(axis=1)
    if np.isnan(totals).any():
        raise KernelError("a row of its log-probabilities has NaN or +Inf, or only −Inf")
    draws = _uniform(rng, (len(logits), sample_size))
    y = memory.empty(draws.shape, from_onnx(dtype))
    for row, bounds in enumerate(totals):
        y[row] = bounds.searchsorted(draws[row] * bounds[-1], side="right")
    return y


def _kept_whole(x: Tensor) -> tuple[Tensor, Tensor]:
    return x, np.broadcast_to(True, x.shape)


def _dropped(x: Tensor, ratio: float, rng: RandomState) -> tuple[Tensor, Tensor]:
    if not 0 <= ratio < 1:
        raise KernelError(f"its ratio must be at least 0 and below 1, but is {ratio:g}")
    mask = _uniform(rng, x.shape) >= ratio
    return x * mask * (1 / (1 - ratio)), mask


@op("Dropout")
def dropout_unless_testing(
    x: Tensor, /, *, ratio: float, is_test: int, rng: RandomState
) -> tuple[Tensor, Tensor]:
    return _kept_whole(x) if is_test else _dropped(x, ratio, rng)


@op("Dropout", since=7, ignores=["ratio"], widen=False)
def dropout_in_inference(x: Tensor, /) -> tuple[Tensor, Tensor]:
    """From opset 7 to 11 nothing in a model can turn training on."""
    return _kept_whole(x)


@op("Dropout", since=12)
def dropout(
    x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None, /, *, rng: RandomState
) -> tuple[Tensor, Tensor]:
    if training is None or not single(training, "training mode"):
        return _kept_whole(x)
    return _dropped(x, 0.5 if ratio is None else single(ratio, "ratio"), rng)
