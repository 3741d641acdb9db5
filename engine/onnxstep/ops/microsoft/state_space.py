"""onnxruntime's linear attention and causal convolution, and the gates that go with them."""

import math
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops import state_space
from onnxstep.ops.activations import sigmoid, softplus, swish
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.attention import merge_heads, split_heads
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.normalization import DEFAULT_EPSILON, rms_norm
from onnxstep.ops.registry import op
from onnxstep.tensors.dtypes import convert, widen
from onnxstep.tensors.values import Tensor, describe


def _channels_first(x: Tensor) -> Tensor:
    """Turn (batch, position, *channels) into (batch, channel, position)."""
    if x.ndim < 3:
        raise KernelError(f"channels_last needs 3 axes or more, but it was given {describe(x)}")
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:])).mT


@op("CausalConvWithState", domain=DOMAIN)
def causal_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    /,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    channels_last: int = 0,
    dilation: int = 1,
    input_channel_offset: Literal[0] = 0,
    input_channels: Literal[0] = 0,
    ndim: Literal[1] = 1,
    state_channels_last: Literal[-1] = -1,
    state_length: Literal[0] = 0,
    state_update_capacity: Literal[0] = 0,
    state_window: Literal[0] = 0,
) -> tuple[Tensor, ...]:
    if not channels_last:
        return state_space.causal_conv(x, w, bias, past, activation=activation, dilation=dilation)
    past = None if past is None else _channels_first(past)
    results = state_space.causal_conv(
        _channels_first(x), w, bias, past, activation=activation, dilation=dilation
    )
    return tuple(y.mT.reshape(len(x), y.shape[2], *x.shape[2:]) for y in results)


def _shared(x: Tensor, name: str, depth: int, heads: int) -> Tensor:
    """Repeat each head of `depth` features for the neighbours that share it, to make `heads`."""
    own = split_heads(x, x.shape[-1] // depth, name)
    if own.shape[3] != depth or heads % own.shape[1]:
        raise KernelError(f"its {name} can't be shared among {heads} heads of {depth} features")
    return merge_heads(own.repeat(heads // own.shape[1], axis=1))


@op("LinearAttention", domain=DOMAIN, ignores=["chunk_size"], widen=False)
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    /,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    scale: float = 0,
    state_window: Literal[0] = 0,
    update_rule: state_space.Rule = "gated_delta",
) -> tuple[Tensor, Tensor]:
    """Unlike in the standard operator, the queries and the keys may have fewer heads."""
    depth, heads = split_heads(query, q_num_heads, "query").shape[3], max(q_num_heads, kv_num_heads)
    y, state, _ = state_space.linear_attention(
        _shared(query, "query", depth, heads),
        _shared(key, "key", depth, kv_num_heads),
        value,
        past,
        decay,
        beta,
        kv_num_heads=kv_num_heads,
        q_num_heads=heads,
        scale=scale,
        update_rule=update_rule,
        output_count=2,
    )
    return convert(y, query.dtype), state


@op("LinearAttentionGate", domain=DOMAIN)
def linear_attention_gate(
    a: Tensor, bias: Tensor, scale: Tensor, b: Tensor | None = None, /
) -> tuple[Tensor, ...]:
    check_shape(bias, "dt_bias", a.shape[-1:])
    check_shape(scale, "decay_scale", a.shape[-1:])
    decay = scale * softplus(a + bias)
    return (decay,) if b is None else (decay, sigmoid(b))


@op("GatedRMSNorm", domain=DOMAIN)
def gated_rms_norm(
    x: Tensor,
    scale: Tensor,
    gate: Tensor,
    /,
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = DEFAULT_EPSILON,
) -> Tensor:
    """The last axis may hold several heads, each as long as the scale and normalised alone."""
    check_shape(gate, "its gate", x.shape)
    if scale.ndim != 1 or not scale.size or not x.ndim or x.shape[-1] % scale.size:
        raise KernelError("its scale must be a vector whose length divides its input's last axis")
    y = rms_norm(x.reshape(-1, scale.size), scale, -1, epsilon)[0].reshape(x.shape)
    y *= sigmoid(gate) if activation == "sigmoid" else swish(gate, alpha=1.0)
    return y


@op("GatedAdd", domain=DOMAIN, widen=False)
def gated_add(x: Tensor, y: Tensor, gate: Tensor, weight: Tensor | None = None, /) -> Tensor:
    """It is defined to round the product, as a Mul before an Add would."""
    if weight is not None:
        raise KernelError("the input gate_weight is not supported")
    check_shape(y, "Y", x.shape)
    check_shape(gate, "its gate", (*x.shape[:-1], 1))
    product = convert(np.asarray(widen(y) * widen(gate)), x.dtype)
    return convert(np.asarray(widen(x) + widen(product)), x.dtype)
