"""GroupQueryAttention: shared key heads, rotary positions and a cache, all in one node."""

from typing import Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.attention import Band, attend, attend_in_stages, merge_heads, split_heads
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.kv_cache import QuantType, Span, advance, coding_for, first_resident
from onnxstep.ops.normalization import rms_norm
from onnxstep.ops.quantize import per_tensor
from onnxstep.ops.registry import op
from onnxstep.ops.rotary import rotate, rows_at
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import convert, widen
from onnxstep.tensors.values import Tensor


def _projections(
    query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, kv_heads: int
) -> list[Tensor]:
    if query.ndim != 3 or (key is None) != (value is None):
        raise KernelError("it needs a query of 3 axes, and both a key and a value or neither")
    if key is None or value is None:
        packed = split_heads(widen(query), heads + 2 * kv_heads, "packed input")
        return [packed[:, :heads], packed[:, heads:-kv_heads], packed[:, -kv_heads:]]
    check_shape(key, "its key", *[(len(query), n, *key.shape[2:3]) for n in (query.shape[1], 0)])
    check_shape(value, "its value", key.shape)
    named = [(query, heads, "query"), (key, kv_heads, "key"), (value, kv_heads, "value")]
    return [split_heads(widen(x), count, name) for x, count, name in named]


def _lengths(
    last_keys: Tensor, real_queries: Tensor | None, total: int, batch: int, length: int
) -> tuple[list[int], list[int]]:
    """Return each sample's position of its first query, and its length after this step."""
    ends = [int(last) + 1 for last in last_keys.flat]
    if len(ends) != batch or not all(1 <= end <= total for end in ends):
        raise KernelError(
            f"seqlens_k must hold, for each of {batch} samples, the index of its last token, "
            f"from 0 to total_sequence_length - 1 = {total - 1}"
        )
    if real_queries is None:
        return [max(end - length, 0) for end in ends], ends
    check_shape(real_queries, "query_seqlens", (batch,))
    pairs = list(zip(ends, real_queries.tolist(), strict=True))
    if not all(0 <= count <= min(end, length) for end, count in pairs):
        raise KernelError("query_seqlens must be within both the query's length and seqlens_k + 1")
    return [end - count for end, count in pairs], ends


def _span(start: int, end: int, new: int, capacity: int, window: int | None) -> Span:
    """`window` is given for a cache that holds only the latest positions."""
    cached = start if new or start == end else end  # with no new keys, another node cached them
    if window is None:
        return Span(0, cached, new, 0, end)
    before, after = (first_resident(count, capacity, window) for count in (cached, end))
    return Span(before, cached, min(new, end - start), after, end)


def _normalised(x: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    return x if weight is None else rms_norm(x, widen(weight), -1, epsilon)[0]


def _positions(given: Tensor | None, starts: list[int], length: int, is_prompt: bool) -> Tensor:
    if given is None:
        return np.array([range(start, start + length) for start in starts], np.int64)
    if is_prompt:
        return np.asarray(given.reshape(1, -1)[:, :1] + np.arange(length))
    if given.ndim != 2 or len(given) != len(starts) or given.shape[1] < length:
        raise KernelError(f"position_ids must be {len(starts)}×{length}")
    return given[:, :length]


def _rotated(
    q: Tensor, k: Tensor, cos: Tensor | None, sin: Tensor | None, positions: Tensor, pairing: int
) -> tuple[Tensor, Tensor]:
    if cos is None or sin is None or cos.ndim != 2 or sin.shape != cos.shape:
        raise KernelError("do_rotary needs cos_cache and sin_cache, both positions×pairs")
    if not q.shape[2]:
        return q, k
    angles = widen(rows_at(cos, positions)), widen(rows_at(sin, positions))
    if k.shape[2:] != q.shape[2:]:
        return rotate(q, *angles, pairing), rotate(k, *angles, pairing) if k.shape[2] else k
    both = rotate(np.concatenate((q, k), axis=1), *angles, pairing)
    return both[:, : q.shape[1]], both[:, q.shape[1] :]


def _sinks(head_sink: Tensor | None, smooth: bool, heads: int) -> Tensor | None:
    if head_sink is None:
        return np.zeros(heads, np.float32) if smooth else None
    check_shape(head_sink, "head_sink", (heads,))
    return widen(head_sink)


def _bias_for(bias: Tensor | None, sample: int, span: Span, length: int) -> Tensor | None:
    if bias is None:
        return None
    if bias.ndim != 4 or bias.shape[2] != length or bias.shape[3] < span.end:
        raise KernelError(f"attention_bias must be batch×heads×{length}×{span.end}")
    return widen(bias[sample if len(bias) > 1 else 0, None, ..., span.past_first : span.end])


class _Scoring(NamedTuple):
    """How queries weigh keys. A head's sink is one more score in its softmax, with no value."""

    causal: int
    window: int
    scale: float | None
    softcap: float
    sinks: Tensor | None
    shown: int  # the scores to return: none, those before softmax, or those after

    def apply(
        self, q: Tensor, k: Tensor, v: Tensor, offset: int, bias: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        left = self.window - 1 if self.window >= 0 else None  # the window includes the query
        band = Band(offset, left, 0) if self.causal else None
        count = k.shape[2]
        if self.sinks is not None:
            bias, band = _bias_with_sinks(bias, band, self.sinks, q.shape[2], count), None
            k, v = (np.pad(each, [(0, 0), (0, 0), (0, 1), (0, 0)]) for each in (k, v))
        if not self.shown:
            return attend(
                q, k, v, scale=self.scale, bias=bias, softcap=self.softcap, band=band
            ), None
        y, (_, _, scores, weights) = attend_in_stages(
            q, k, v, scale=self.scale, bias=bias, softcap=self.softcap, band=band
        )
        if self.shown == 2:
            return y, weights[..., :count]
        if self.causal:  # keys out of sight show as zero
            hidden = Band(offset, left, 0).bias(range(q.shape[2]), range(count), q.dtype) < 0
            return y, np.where(hidden, 0, scores[..., :count])
        return y, scores[..., :count]


def _bias_with_sinks(
    bias: Tensor | None, band: Band | None, sinks: Tensor, length: int, count: int
) -> Tensor:
    whole = memory.empty((1, len(sinks), length, count + 1), sinks.dtype)
    whole[..., count] = sinks[:, None]
    whole[..., :count] = 0 if bias is None else bias
    if band:
        whole[..., :count] += band.bias(range(length), range(count), whole.dtype)
    return whole


# It converts types itself: the cache has its own type, and few rows of the rotary tables are used.
@op("GroupQueryAttention", domain=DOMAIN, widen=False)
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Tensor | None = None,
    /,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[0, 1] = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: QuantType = "NONE",
    kv_cache_bit_width: Literal[0, 4, 8] = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0, 1, 2] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: float = 0,
    v_quant_type: QuantType = "NONE",
) -> tuple[Tensor, ...]:
    """Each sample has its own length, and its queries are the last of its tokens."""
    q, k, v = _projections(query, key, value, num_heads, kv_num_heads)
    batch, _, length, _ = q.shape
    total = int(per_tensor(total_sequence_length, "total_sequence_length"))
    starts, ends = _lengths(seqlens_k, query_seqlens, total, batch, length)

    q = _normalised(q, q_norm_weight, q_norm_epsilon or qk_norm_epsilon)
    k = _normalised(k, k_norm_weight, k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        positions = _positions(
            position_ids, starts, length, total == length and query_seqlens is None
        )
        q, k = _rotated(q, k, cos, sin, positions, rotary_interleaved)

    window = local_window_size if sliding_window_cache else None
    capacity = _capacity(past_key, past_value, total, window)
    spans = [
        _span(start, end, k.shape[2] if query_seqlens is None else end - start, capacity, window)
        for start, end in zip(starts, ends, strict=True)
    ]
    stored = query.dtype if past_key is None else past_key.dtype
    k_coding = coding_for(k, stored, k_quant_type, k_scale, kv_cache_bit_width)
    v_coding = coding_for(v, stored, v_quant_type, v_scale, kv_cache_bit_width)
    keys, present_key = advance(past_key, k, spans, capacity, k_coding)
    values, present_value = advance(past_value, v, spans, capacity, v_coding)

    if local_window_size >= 0 and not causal:
        raise KernelError("local_window_size needs causal=1")
    sinks = _sinks(head_sink, smooth_softmax == 1, num_heads)
    scoring = _Scoring(causal, local_window_size, scale or None, softcap, sinks, qk_output)
    y = memory.empty(q.shape, q.dtype)
    scores = memory.full((*q.shape[:3], total), 0, q.dtype) if qk_output else y
    for i, span in enumerate(spans):
        offset, bias = starts[i] - span.past_first, _bias_for(attention_bias, i, span, length)
        y[i], shown = scoring.apply(q[i, None], keys[i], values[i], offset, bias)
        if shown is not None:
            scores[i, ..., span.past_first : span.end] = shown
    outputs = convert(merge_heads(y), query.dtype), present_key, present_value
    return (*outputs, convert(scores, query.dtype)) if qk_output else outputs


def _capacity(keys: Tensor | None, values: Tensor | None, total: int, window: int | None) -> int:
    """Return the positions in the cache that is handed on. A preallocated one keeps its size."""
    if (keys is None) != (values is None):
        raise KernelError("past_key and past_value must be given together")
    if keys is not None and keys.ndim != 4:
        raise KernelError("its cache must be batch×heads×positions×features")
    held = 0 if keys is None else int(keys.shape[2])
    if window is None:
        return max(held, total)
    if not 0 < window <= held:
        raise KernelError(
            f"sliding_window_cache needs a local_window_size from 1 to its cache's {held} positions"
        )
    return held
