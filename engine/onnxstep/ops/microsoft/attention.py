"""Attention and QAttention, which project their own input, and MultiHeadAttention."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.attention import (
    Band,
    append_to_cache,
    attend,
    attend_in_stages,
    merge_heads,
    split_heads,
)
from onnxstep.ops.linear import matmul
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.checks import add_bias
from onnxstep.ops.microsoft.integer_matmul import matmul_integer_to_float
from onnxstep.ops.microsoft.masks import score_bias
from onnxstep.ops.quantize import per_tensor
from onnxstep.ops.registry import op, passes_on
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, shape_text

FILTER_VALUE = -10000.0


def _extended(past: Tensor | None, new: Tensor, used: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return all the keys (or values) so far, and the cache to hand on.

    With `used`, the cache is a buffer of fixed size, and that many of its positions are filled.
    """
    if past is None or used is None:
        whole = new if past is None else append_to_cache(past, new)
        return whole, whole
    start = int(per_tensor(used, "past_sequence_length"))
    end = start + new.shape[2]
    if past.ndim != 4 or start < 0 or end > past.shape[2]:
        raise KernelError(
            f"its cache of shape {shape_text(past.shape)} has no positions {start} to {end - 1}"
        )
    check_shape(past, "its cache", (*new.shape[:2], past.shape[2], new.shape[3]))
    buffer = memory.copy(past)
    buffer[:, :, start:end] = new
    return buffer[:, :, :end], buffer


def _causal_band(q: Tensor, k: Tensor, unidirectional: int) -> Band | None:
    return Band(k.shape[2] - q.shape[2], right=0) if unidirectional else None


def _self_attention(
    qkv: Tensor,
    sizes: Sequence[int],
    mask: Tensor | None,
    bias: Tensor | None,
    past: Tensor | None,
    used: Tensor | None,
    *,
    num_heads: int,
    output_count: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = FILTER_VALUE,
    scale: float = 0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    """Attend on projections that lie side by side. `past` stacks the keys and the values."""
    if qkv.ndim != 3:
        raise KernelError("its input must be batch×sequence×features, and its weights a matrix")
    sizes = sizes or [qkv.shape[2] // 3] * 3
    if len(sizes) != 3 or sum(sizes) != qkv.shape[2]:
        raise KernelError(f"its weights' {qkv.shape[2]} columns don't split into {list(sizes)}")
    if past is not None and (past.ndim != 5 or len(past) != 2):
        raise KernelError(f"past must stack keys and values, but is {shape_text(past.shape)}")
    q, k, v = (split_heads(x, num_heads) for x in np.split(qkv, np.cumsum(sizes[:2]), axis=2))
    k, keys = _extended(None if past is None else past[0], k, used)
    v, values = _extended(None if past is None else past[1], v, used)
    bias = score_bias(mask, bias, (*q.shape[:3], k.shape[2]), mask_filter_value)
    y = attend(q, k, v, scale=scale or None, bias=bias, band=_causal_band(q, k, unidirectional))
    return (merge_heads(y),) if output_count == 1 else (merge_heads(y), np.stack([keys, values]))


# rotary_embedding_dim matters only with do_rotary.
@op("Attention", domain=DOMAIN, ignores=["rotary_embedding_dim"])
@passes_on(_self_attention)
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    /,
    *,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    **attributes: Any,
) -> tuple[Tensor, ...]:
    if past_present_share_buffer and past is not None and past_length is None:
        raise KernelError("past_present_share_buffer needs the input past_sequence_length")
    qkv = add_bias(matmul(x, weights), bias)
    used = past_length if past_present_share_buffer else None
    return _self_attention(qkv, qkv_hidden_sizes, mask, attention_bias, past, used, **attributes)


@op("QAttention", domain=DOMAIN)
@passes_on(_self_attention)
def quantised_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    /,
    *,
    past_present_share_buffer: Literal[0] = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    qkv = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _self_attention(qkv, (), mask, None, past, None, **attributes)


def _unpacked_heads(packed: Tensor, count: int) -> list[Tensor]:
    """Split (batch, position, head, `count`, feature)."""
    check_shape(packed, "its packed input", (*packed.shape[:3], count, packed.shape[4]))
    return list(packed.transpose(3, 0, 2, 1, 4))


def _projections(
    query: Tensor, key: Tensor | None, value: Tensor | None, bias: Tensor | None, heads: int
) -> list[Tensor]:
    """Return the query, key and value split into heads, each with its part of the bias."""
    if query.ndim == 5 and key is None and value is None:
        parts = _unpacked_heads(query, 3)
    elif query.ndim == 3 and key is not None and key.ndim == 5 and value is None:
        parts = [split_heads(query, heads, "query"), *_unpacked_heads(key, 2)]
    elif query.ndim == 3 and key is not None and value is not None and key.ndim == value.ndim:
        named = {"query": query, "key": key, "value": value}
        parts = [split_heads(x, heads, name) for name, x in named.items()]
    else:
        raise KernelError("its query, key and value are neither separate nor packed in a known way")
    if any(part.shape[1] != heads for part in parts):
        raise KernelError(f"num_heads is {heads}, but its inputs have another number of heads")
    if bias is None:
        return parts
    sizes = [heads * part.shape[3] for part in parts]
    check_shape(bias, "its bias", (sum(sizes),))
    # Keys and values that come split into heads are from a cache, and have their bias already.
    biased = 1 if key is not None and key.ndim == 4 else 3
    for i, shift in enumerate(np.split(bias, np.cumsum(sizes[:2]))[:biased]):
        parts[i] = parts[i] + shift.reshape(heads, 1, -1)
    return parts


def _from_beams(cached: Tensor, origins: Tensor, count: int) -> Tensor:
    """Read each of the first `count` positions from the beam that made it."""
    if origins.ndim != 3 or origins.shape[0] * origins.shape[1] != len(cached):
        raise KernelError(f"cache_indirection must be batch×beams×positions, {len(cached)} beams")
    beams = origins.shape[1]
    origins = origins[..., :count].reshape(len(cached), 1, count, 1)
    if ((origins < 0) | (origins >= beams)).any():
        raise KernelError(f"cache_indirection names a beam outside the {beams} that there are")
    rows = origins + (np.arange(len(cached)) // beams * beams).reshape(-1, 1, 1, 1)
    y = memory.copy(cached)
    y[:, :, :count] = np.take_along_axis(cached[:, :, :count], rows, axis=0)
    return y


@op("MultiHeadAttention", domain=DOMAIN)
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    /,
    *,
    num_heads: int,
    output_count: int,
    mask_filter_value: float = FILTER_VALUE,
    scale: float = 0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    q, k, v = _projections(query, key, value, bias, num_heads)
    new = k.shape[2]
    if unidirectional and q.shape[2] not in (1, new):
        # onnxruntime's CPU and GPU kernels line these up in different ways.
        raise KernelError(f"unidirectional is undefined for {q.shape[2]} queries on {new} new keys")
    if (past_key is None) != (past_value is None):
        raise KernelError("past_key and past_value must be given together")
    (k, keys), (v, values) = (
        _extended(past_key, k, past_length),
        _extended(past_value, v, past_length),
    )
    if cache_indirection is not None and past_key is not None:
        k, v = (_from_beams(each, cache_indirection, each.shape[2] - new) for each in (k, v))
    added = score_bias(mask, attention_bias, (*q.shape[:3], k.shape[2]), mask_filter_value)
    band = _causal_band(q, k, unidirectional)
    if output_count < 4:
        y = attend(q, k, v, scale=scale or None, bias=added, band=band)
        return merge_heads(y), keys, values
    y, (_, _, scores, _) = attend_in_stages(q, k, v, scale=scale or None, bias=added, band=band)
    return merge_heads(y), keys, values, scores.clip(np.finfo(scores.dtype).min, None)
