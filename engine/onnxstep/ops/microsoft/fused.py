"""Convolutions and matrix products fused with a transposition, a sum or an activation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops import activations
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.conv import conv
from onnxstep.ops.linear import gemm, matmul
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.activations import fast_gelu
from onnxstep.ops.pooling import max_pool, pooling_slides
from onnxstep.ops.registry import op, passes_on
from onnxstep.ops.sliding import channels_first, channels_to_end
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.values import Tensor

# Each takes a tensor that it may overwrite. Its parameters follow, in the order that FusedConv
# lists them, with the defaults of the operator that it stands for.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "": (lambda y: y, {}),
    "Relu": (lambda y: y.clip(0, np.inf, out=y), {}),
    "Clip": (lambda y, low, high: y.clip(low, high, out=y), {"low": -np.inf, "high": np.inf}),
    "Tanh": (lambda y: np.tanh(y, out=y), {}),
    "Sigmoid": (activations.sigmoid, {}),
    "Softplus": (activations.softplus, {}),
    "Softsign": (activations.softsign, {}),
    "HardSwish": (activations.hard_swish, {}),
    "HardSigmoid": (activations.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "LeakyRelu": (activations.leaky_relu, {"alpha": 0.01}),
    "ThresholdedRelu": (activations.thresholded_relu, {"alpha": 1.0}),
    "Elu": (activations.elu, {"alpha": 1.0}),
    "Celu": (activations.celu, {"alpha": 1.0}),
    "Selu": (activations.selu, {"alpha": 1.6732632, "gamma": 1.050701}),
    "ScaledTanh": (lambda y, alpha, beta: alpha * np.tanh(beta * y), {"alpha": 1.0, "beta": 1.0}),
    "ParametricSoftplus": (
        lambda y, alpha, beta: alpha * activations.softplus(beta * y),
        {"alpha": 1.0, "beta": 1.0},
    ),
}


def _activate(y: Tensor, name: str, *listed: float, **named: float) -> Tensor:
    if name not in _ACTIVATIONS:
        known = ", ".join(filter(None, _ACTIVATIONS))
        raise KernelError(f"the activation '{name}' is not supported; it can be {known}")
    function, defaults = _ACTIVATIONS[name]
    if len(listed) not in (0, len(defaults)) or named.keys() - defaults.keys():
        wanted = " and ".join(defaults) or "no parameters"
        raise KernelError(f"the activation '{name}' takes {wanted}")
    return function(y, **{**defaults, **dict(zip(defaults, listed, strict=False)), **named})


def _with_residual(y: Tensor, residual: Tensor | None) -> Tensor:
    if residual is not None:
        check_shape(residual, "the tensor that it adds", y.shape)
        y += residual
    return y


@op("FusedConv", domain=DOMAIN)
@passes_on(conv)
def fused_conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    residual: Tensor | None = None,
    /,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **geometry: Any,
) -> Tensor:
    y = conv(x, w, b, **geometry)
    return _activate(_with_residual(y, residual), activation, *activation_params)


@op("NhwcFusedConv", domain=DOMAIN)
@passes_on(conv)
def nhwc_fused_conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    residual: Tensor | None = None,
    /,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **geometry: Any,
) -> Tensor:
    """The data has its channels last, but the weights are laid out as Conv's."""
    y = conv(channels_first(x), w, b, **geometry)
    return _activate(_with_residual(channels_to_end(y), residual), activation, *activation_params)


@op("NhwcConv", domain=DOMAIN)
@passes_on(conv)
def nhwc_conv(x: Tensor, w: Tensor, b: Tensor | None = None, /, **geometry: Any) -> Tensor:
    """The weights have their channels last too."""
    x, w = channels_first(x), prepared(channels_first, w)
    return channels_to_end(conv(x, w, b, **geometry))


@op("NhwcMaxPool", domain=DOMAIN)
@passes_on(pooling_slides)
def nhwc_max_pool(x: Tensor, /, **window: Any) -> Tensor:
    return channels_to_end(np.asarray(max_pool(channels_first(x), **window)))


@op("FusedGemm", domain=DOMAIN)
@passes_on(gemm)
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    /,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Tensor:
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    y = gemm(a, b, c, **attributes)
    return _activate(y, activation, **{k: v for k, v in given.items() if v is not None})


def _transposed(x: Tensor, last_two: int, batch: int) -> Tensor:
    """With `batch`, the first axis holds the rows, and the batch axes follow it."""
    if batch:
        if x.ndim < 3:
            raise KernelError("transBatchA and transBatchB need inputs of 3 axes or more")
        x = np.moveaxis(x, 0, -2)
    return x.mT if last_two and x.ndim > 1 else x


@op("FusedMatMul", domain=DOMAIN)
@op("TransposeMatMul", domain=DOMAIN)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    /,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    y = matmul(_transposed(a, transA, transBatchA), _transposed(b, transB, transBatchB))
    if alpha != 1:
        y *= alpha
    return y


@op("GemmFastGelu", domain=DOMAIN)
def gemm_fast_gelu(x: Tensor, w: Tensor, bias: Tensor | None = None, /) -> Tensor:
    return fast_gelu(matmul(x, w), bias)
