"""Layers that carry a state of fixed size between calls: LinearAttention, CausalConvWithState."""

import math
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.attention import merge_heads, split_heads
from onnxstep.ops.conv import conv
from onnxstep.ops.registry import op
from onnxstep.tensors import memory, threads
from onnxstep.tensors.dtypes import convert, widen
from onnxstep.tensors.values import Tensor

Rule = Literal["linear", "gated", "delta", "gated_delta"]


@op("CausalConvWithState", since=27)
def causal_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    /,
    *,
    activation: Literal["none", "silu", "swish"],
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    if x.ndim != 3 or w.ndim != 3 or dilation < 1:
        raise KernelError("it needs an input and weights of 3 axes, and a dilation of at least 1")
    (batch, channels, length), history = x.shape, (w.shape[2] - 1) * dilation
    check_shape(w, "its weight", (channels, 1, max(w.shape[2], 1)))
    if past is not None:
        check_shape(past, "its past_state", (batch, channels, history))
    samples = memory.empty((batch, channels, history + length), x.dtype)
    samples[..., :history], samples[..., history:] = 0 if past is None else past, x
    y = conv(samples, w, bias, dilations=[dilation], group=channels) if x.size else x.copy()
    if activation != "none":
        y /= 1 + np.exp(-y)
    return y, memory.copy(samples[..., length:])


def _head_counts(queries: int, keys: int, values: int) -> tuple[int, int]:
    """Return the numbers of state heads and of output heads."""
    if keys < 1 or values < 0 or (values or queries) % keys or (values and queries != keys):
        raise KernelError(f"{queries} query, {keys} key and {values} value heads can't be grouped")
    return values or keys, values or queries


def _gate(name: str, gate: Tensor | None, needed: bool, widths: list[int], x: Tensor) -> None:
    if (gate is not None) != needed:
        raise KernelError(f"its update_rule {'needs the' if needed else 'takes no'} input {name}")
    if gate is not None:
        width = gate.shape[-1] if gate.ndim and gate.shape[-1] in widths else widths[0]
        check_shape(gate, f"its {name}", (*x.shape[:2], width))


@op("LinearAttention", since=27, ignores=["chunk_size"], widen=False)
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
    scale: float,
    update_rule: Rule,
    output_count: int,
    v_num_heads: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    heads, outputs = _head_counts(q_num_heads, kv_num_heads, v_num_heads)
    q = split_heads(widen(query), q_num_heads, "query").repeat(outputs // q_num_heads, 1)
    k = split_heads(widen(key), kv_num_heads, "key").repeat(heads // kv_num_heads, 1)
    v = split_heads(widen(value), heads, "value")
    batch, _, length, depth = q.shape
    check_shape(key, "its key", (batch, length, kv_num_heads * depth))
    check_shape(value, "its value", (batch, length, heads * v.shape[3]))
    _gate("decay", decay, "gated" in update_rule, [heads, heads * depth], query)
    _gate("beta", beta, "delta" in update_rule, [heads, 1], query)
    state = memory.full((batch, heads, depth, v.shape[3]), 0, q.dtype)
    if past is not None:
        check_shape(past, "its past_state", state.shape)
        state[...] = widen(past)
    kept = None if decay is None else np.exp(split_heads(widen(decay), heads))
    rates = None if beta is None else split_heads(widen(beta), beta.shape[2])
    q = q.reshape(batch, heads, outputs // heads, length, depth)
    y = memory.empty((*q.shape[:4], v.shape[3]), q.dtype)
    states = memory.empty((batch, length if output_count > 2 else 0, *state.shape[1:]), q.dtype)
    for t in range(length):
        if kept is not None:
            state *= kept[:, :, t, :, None]
        update = v[:, :, t, None]
        if rates is not None:
            update = rates[:, :, t, None] * (update - threads.dot(k[:, :, t, None], state))
        state += k[:, :, t, :, None] * update
        y[:, :, :, t] = threads.dot(q[:, :, :, t], state)
        states[:, t : t + 1] = state[:, None]
    y *= scale or 1 / math.sqrt(depth)
    stored = (query if past is None else past).dtype
    packed = merge_heads(y.reshape(batch, outputs, length, v.shape[3]))
    return packed, convert(state, stored), convert(states, stored)
