"""Mixtures of experts: each token goes through the few feed-forward networks that it ranks best."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.activations import gelu, relu, swish
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.linear import matmul
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.block_quantized import Bits, unpacked, weight_rows
from onnxstep.ops.registry import op
from onnxstep.ops.softmax import softmax
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import convert, widen
from onnxstep.tensors.values import Tensor, describe

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": relu,
    "relu2": lambda x: np.square(relu(x)),
    "silu": lambda x: swish(x, alpha=1.0),
    "gelu": lambda x: gelu(x, approximate="tanh"),
    "geglu": lambda x: gelu(x, approximate="tanh"),
}


class _Layer(NamedTuple):
    """One projection of all the experts. Only the weights of those that are picked are decoded."""

    name: str
    shape: tuple[int, int, int]  # experts, outputs, inputs
    weights_of: Callable[[int], Tensor]
    bias: Tensor | None

    def check(self, *wanted: int) -> None:
        if self.shape != wanted:
            raise KernelError(
                "{} holds {} experts of {} outputs and {} inputs, but needs {} of {} and {}".format(
                    self.name, *self.shape, *wanted
                )
            )
        if self.bias is not None:
            check_shape(self.bias, f"{self.name}'s bias", self.shape[:2])

    def apply(self, expert: int, x: Tensor) -> Tensor:
        y = matmul(x, self.weights_of(expert).T)
        if self.bias is not None:
            y += widen(self.bias[expert])
        return y


def _stack_shape(name: str, weights: Tensor) -> tuple[int, int, int]:
    if weights.ndim != 3:
        raise KernelError(f"{name} must hold a matrix for each expert, but is {describe(weights)}")
    experts, outputs, inputs = weights.shape
    return experts, outputs, inputs


def _float_layer(name: str, weights: Tensor, bias: Tensor | None) -> _Layer:
    return _Layer(name, _stack_shape(name, weights), lambda expert: widen(weights[expert]), bias)


@dataclass(kw_only=True)
class _Mixture:
    k: int = 1
    normalize_routing_weights: int = 0
    activation_type: Literal["identity", "relu", "relu2", "silu", "gelu", "swiglu", "geglu"] = (
        "relu"
    )
    activation_alpha: float = 1.0
    activation_beta: float = 0.0
    swiglu_fusion: Literal[0, 1, 2] = 0
    swiglu_limit: float = math.inf
    swiglu_limit_after_activation: int = 0
    use_sparse_mixer: Literal[0] = 0

    def mix(self, x: Tensor, logits: Tensor, shares: Tensor | None, layers: list[_Layer]) -> Tensor:
        """`layers` are fc1, fc2 and any fc3. `shares` stand in for the softmax of the logits."""
        self._check(x, logits, layers)
        tokens = widen(x).reshape(len(logits), x.shape[-1])
        picked, shares = self._route(widen(logits), shares)
        y = memory.full(tokens.shape, 0, tokens.dtype)
        for expert in np.unique(picked).tolist():
            rows, ranks = np.nonzero(picked == expert)
            y[rows] += shares[rows, ranks, None] * self._run_expert(expert, tokens[rows], layers)
        return convert(y.reshape(x.shape), x.dtype)

    @property
    def _is_gated(self) -> bool:
        return self.activation_type in ("swiglu", "geglu")

    def _check(self, x: Tensor, logits: Tensor, layers: list[_Layer]) -> None:
        if x.ndim not in (2, 3):
            raise KernelError(f"its input must have 2 or 3 axes, but is {describe(x)}")
        first, second, *third = layers
        (experts, _, inner), features = second.shape, x.shape[-1]
        if self._is_gated and bool(self.swiglu_fusion) == bool(third):
            raise KernelError(f"{self.activation_type} needs either swiglu_fusion or fc3")
        first.check(experts, 2 * inner if self._is_gated and not third else inner, features)
        second.check(experts, features, inner)
        for layer in third:
            layer.check(experts, inner, features)
        check_shape(logits, "router_probs", (math.prod(x.shape[:-1]), experts))
        if not 1 <= self.k <= experts:
            raise KernelError(f"k must be from 1 to its {experts} experts, not {self.k}")

    def _route(self, logits: Tensor, shares: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return each token's experts, and their shares. A tie goes to the earlier expert."""
        if shares is None:
            shares = softmax(logits, axis=-1)
        check_shape(shares, "router_weights", logits.shape)
        picked = np.argsort(-logits, axis=1, kind="stable")[:, : self.k]
        shares = np.take_along_axis(widen(shares), picked, axis=1)
        if self.normalize_routing_weights:
            totals = shares.sum(axis=1, keepdims=True)
            shares /= np.where(totals == 0, 1, totals)
        return picked, shares

    def _run_expert(self, expert: int, x: Tensor, layers: list[_Layer]) -> Tensor:
        first, second, *third = layers
        y = first.apply(expert, x)
        if third:
            y = self._gated(y, third[0].apply(expert, x))
        elif not self._is_gated:
            y = _ACTIVATIONS[self.activation_type](y)
        elif self.swiglu_fusion == 1:
            y = self._gated(y[:, ::2], y[:, 1::2])
        else:
            y = self._gated(*np.hsplit(y, 2))
        return second.apply(expert, y)

    def _gated(self, gate: Tensor, value: Tensor) -> Tensor:
        if self.activation_type != "swiglu":
            return np.asarray(_ACTIVATIONS[self.activation_type](gate) * value)
        alpha, limit = self.activation_alpha, self.swiglu_limit
        if self.swiglu_limit_after_activation:
            gate = np.minimum(swish(gate, alpha=alpha), limit)
        else:
            gate = swish(np.minimum(gate, limit), alpha=alpha)
        return np.asarray(gate * (value.clip(-limit, limit) + self.activation_beta))


@op("MoE", domain=DOMAIN, widen=False)
@dataclass(kw_only=True)
class MoE(_Mixture):
    def __call__(
        self,
        x: Tensor,
        logits: Tensor,
        w1: Tensor,
        bias1: Tensor | None,
        w2: Tensor,
        bias2: Tensor | None = None,
        w3: Tensor | None = None,
        bias3: Tensor | None = None,
        /,
    ) -> Tensor:
        layers = [_float_layer("fc1", w1, bias1), _float_layer("fc2", w2, bias2)]
        if w3 is not None:
            layers.append(_float_layer("fc3", w3, bias3))
        return self.mix(x, logits, None, layers)


# As in MatMulNBits, accuracy_level only lets a runtime round.
@op("QMoE", domain=DOMAIN, ignores=["accuracy_level"], widen=False)
@dataclass(kw_only=True)
class QMoE(_Mixture):
    block_size: int = 0
    expert_weight_bits: Bits = 4
    fc1_expert_weight_bits: Literal[2, 4, 8, None] = None
    fc2_expert_weight_bits: Literal[2, 4, 8, None] = None
    fc3_expert_weight_bits: Literal[2, 4, 8, None] = None
    quant_type: Literal["int"] = "int"
    # -1 is the runtime's own layout, which on a CPU is the plain one.
    weights_prepacked: Literal[-1, 0] = -1

    def __call__(
        self,
        x: Tensor,
        logits: Tensor,
        w1: Tensor,
        scales1: Tensor | None,
        bias1: Tensor | None,
        w2: Tensor,
        scales2: Tensor | None,
        bias2: Tensor | None = None,
        w3: Tensor | None = None,
        scales3: Tensor | None = None,
        bias3: Tensor | None = None,
        zeros1: Tensor | None = None,
        zeros2: Tensor | None = None,
        zeros3: Tensor | None = None,
        shares: Tensor | None = None,
        /,
        *float_scales: Tensor | None,
    ) -> Tensor:
        if any(each is not None for each in float_scales):
            raise KernelError("integer weights take no global scales or activation scales")
        layers = [
            self._layer("fc1", w1, scales1, zeros1, bias1, self.fc1_expert_weight_bits),
            self._layer("fc2", w2, scales2, zeros2, bias2, self.fc2_expert_weight_bits),
        ]
        if w3 is not None:
            layers.append(
                self._layer("fc3", w3, scales3, zeros3, bias3, self.fc3_expert_weight_bits)
            )
        return self.mix(x, logits, shares, layers)

    def _layer(
        self,
        name: str,
        codes: Tensor,
        scales: Tensor | None,
        zeros: Tensor | None,
        bias: Tensor | None,
        own_bits: int | None,
    ) -> _Layer:
        if scales is None:
            raise KernelError(f"{name} has no scales")
        bits = own_bits or self.expert_weight_bits
        experts, outputs, size = _stack_shape(name, codes)
        inputs = size * 8 // bits
        if scales.ndim > 1 and outputs != scales.shape[1] == inputs:
            raise KernelError(
                f"{name}'s weights, {describe(codes)}, have their outputs last: they are packed "
                "for CUDA, and only that provider can read them. Export the model for the CPU, or "
                "with weights_prepacked=0"
            )
        block_size = self.block_size or inputs
        if block_size < 1 or inputs % block_size:
            raise KernelError(f"{name}'s {inputs} inputs don't make blocks of {block_size}")
        blocks = [inputs // block_size] if self.block_size else []
        check_shape(scales, f"{name}'s scales", (experts, outputs, *blocks))
        if zeros is not None:  # packed along the scales' last axis
            packed = (*scales.shape[:-1], -(-scales.shape[-1] * bits // 8))
            check_shape(zeros, f"{name}'s zero points", packed)

        def weights_of(expert: int) -> Tensor:
            zero = None
            if zeros is not None:
                zero = unpacked(zeros[expert], bits)[..., : scales.shape[-1]].astype(np.float32)
            shape = outputs, inputs
            return weight_rows(codes[expert], scales[expert], zero, None, shape, bits, block_size)

        return _Layer(name, (experts, outputs, inputs), weights_of, bias)
