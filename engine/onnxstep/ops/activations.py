"""Activation functions, in forms that neither overflow nor cancel for large inputs."""

import math
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.elementwise import binary, blockwise, check_stretches, select
from onnxstep.ops.erf import times_normal_cdf
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import is_integer, limits
from onnxstep.tensors.values import Tensor


@op("Relu")
def relu(x: Tensor, /) -> Tensor:
    # With a scalar, NumPy's clip is vectorised and its maximum is not.
    top = limits(x.dtype)[1] if is_integer(x.dtype) else np.inf
    return x.clip(x.dtype.type(0), x.dtype.type(top), out=memory.empty(x.shape, x.dtype))


@op("LeakyRelu")
def leaky_relu(x: Tensor, /, *, alpha: float) -> Tensor:
    if 0 < alpha <= 1:
        return blockwise(lambda x, y: np.maximum(x, np.multiply(x, alpha, out=y), out=y), x)
    return prelu(x, np.array(alpha, x.dtype))


@op("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor, /) -> Tensor:
    check_stretches(slope, x.shape, "slope")
    negative = binary(np.less, x, np.zeros((), x.dtype), bool)
    return select(negative, binary(np.multiply, x, slope), x)


@op("PRelu")
def prelu_per_channel(x: Tensor, slope: Tensor, /) -> Tensor:
    """Before broadcasting came in, a vector of slopes held one for each channel."""
    if slope.size == 1:
        slope = slope.reshape(())
    elif slope.shape == x.shape[1:2]:
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    return prelu(x, slope)


@op("ThresholdedRelu", since=10)
def thresholded_relu(x: Tensor, /, *, alpha: float) -> Tensor:
    return select(np.asarray(x > alpha), x, np.zeros((), x.dtype))


@op("Shrink", since=9)
def shrink(x: Tensor, /, *, bias: float, lambd: float) -> Tensor:
    # A whole bias is applied in the integers' own type, where large values stay exact.
    exact = is_integer(x.dtype) and bias.is_integer()
    shift = np.array(int(bias)).astype(x.dtype) if exact else bias
    return np.where(x < -lambd, x + shift, np.where(x > lambd, x - shift, 0))


@op("Elu")
def elu(x: Tensor, /, *, alpha: float) -> Tensor:
    return selu(x, alpha=alpha, gamma=1.0)


@op("Selu")
def selu(x: Tensor, /, *, alpha: float, gamma: float) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        np.multiply(x.clip(0, np.inf) + alpha * np.expm1(x.clip(-np.inf, 0)), gamma, out=y)

    return blockwise(formula, x)


@op("Celu", since=12)
def celu(x: Tensor, /, *, alpha: float) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        np.add(x.clip(0, np.inf), alpha * np.expm1(x.clip(-np.inf, 0) / alpha), out=y)

    return blockwise(formula, x)


def _over_one_plus_exp(numerator: Tensor | int, y: Tensor) -> None:
    """Replace y by numerator / (1 + e**y). An overflow to infinity rightly gives 0."""
    np.exp(y, out=y)
    y += 1
    np.divide(numerator, y, out=y)


@op("Sigmoid")
def sigmoid(x: Tensor, /) -> Tensor:
    return blockwise(lambda x, y: _over_one_plus_exp(1, np.negative(x, out=y)), x)


@op("Swish", since=24)
def swish(x: Tensor, /, *, alpha: float) -> Tensor:
    return blockwise(lambda x, y: _over_one_plus_exp(x, np.multiply(x, -alpha, out=y)), x)


@op("HardSigmoid")
def hard_sigmoid(x: Tensor, /, *, alpha: float, beta: float) -> Tensor:
    return blockwise(lambda x, y: (x * alpha + beta).clip(0, 1, out=y), x)


@op("HardSwish", since=14)
def hard_swish(x: Tensor, /) -> Tensor:
    return blockwise(lambda x, y: np.multiply(x, ((x + 3) / 6).clip(0, 1), out=y), x)


def _softplus(x: Tensor, y: Tensor) -> Tensor:
    np.log1p(np.exp(-np.abs(x)), out=y)
    y += x.clip(0, np.inf)
    return y


@op("Softplus")
def softplus(x: Tensor, /) -> Tensor:
    return blockwise(_softplus, x)


@op("Softsign")
def softsign(x: Tensor, /) -> Tensor:
    return blockwise(lambda x, y: np.divide(x, np.abs(x) + 1, out=y), x)


@op("Mish", since=18)
def mish(x: Tensor, /) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        # tanh(log(1 + e)) is n / (n + 2) with n = e(e + 2), and rounds to 1 from x = 20.
        e = np.exp(x.clip(-np.inf, 20))
        n = e * (e + 2)
        np.multiply(x, n / (n + 2), out=y)

    return blockwise(formula, x)


def _gelu_tanh(x: Tensor, y: Tensor) -> None:
    # (1 + tanh(u)) / 2 is 1 / (1 + e**-2u), which doesn't cancel for negative u.
    scale = -2 * math.sqrt(2 / math.pi)
    np.multiply(x, x, out=y)
    y *= scale * 0.044715
    y += scale
    y *= x
    _over_one_plus_exp(x, y)


@op("Gelu", since=20)
def gelu(x: Tensor, /, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return blockwise(_gelu_tanh if approximate == "tanh" else times_normal_cdf, x)


def _gated(gate: Tensor, value: Tensor) -> Tensor:
    if gate.shape != value.shape:
        raise KernelError("its gate and its value must have one shape")
    gate *= value
    return gate


@op("SwiGLU", since=28)
def swiglu(gate: Tensor, value: Tensor, /, *, alpha: float) -> Tensor:
    return _gated(swish(gate, alpha=alpha), value)


@op("GeGLU", since=29)
def geglu(gate: Tensor, value: Tensor, /, *, approximate: Literal["none", "tanh"]) -> Tensor:
    return _gated(gelu(gate, approximate=approximate), value)
