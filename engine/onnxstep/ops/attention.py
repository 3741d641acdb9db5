"""Scaled dot-product attention. Tensors here are (batch, head, position, feature)."""

import itertools
import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.ops.softmax import row_peaks
from onnxstep.ops.sums import total
from onnxstep.tensors import memory, threads
from onnxstep.tensors.dtypes import FLOAT64, convert, from_onnx
from onnxstep.tensors.values import DType, Shape, Tensor, shape_text

BLOCK_SCORES = 1 << 17  # scores worked on at once, so that each pass finds them in the cache
LEAST_ROWS = 128  # with fewer, BLAS spends its time repacking the keys


class Band(NamedTuple):
    """The keys that query i sees: those from `left` before to `right` after i + `offset`."""

    offset: int = 0
    left: int | None = None
    right: int | None = None

    def sees_all(self, count: int) -> bool:
        """Say whether the first query sees all of `count` keys."""
        return len(self.keys_for(range(1), count)) == count

    def keys_for(self, queries: range, count: int) -> range:
        """Return the keys, out of `count`, that any of these queries sees."""
        first = 0 if self.left is None else queries[0] + self.offset - self.left
        end = count if self.right is None else queries.stop + self.offset + self.right
        return range(max(first, 0), min(end, count))

    def bias(self, queries: range, keys: range, dtype: DType) -> Tensor:
        """Return 0 where a query sees a key and −Inf elsewhere, as a view of one short line."""
        return _band_bias(self, queries, keys, dtype)


@lru_cache(maxsize=16)  # every layer asks for the same
def _band_bias(band: Band, queries: range, keys: range, dtype: DType) -> Tensor:
    ahead = np.arange(keys.start - queries.stop, keys.stop - queries.start) - band.offset
    line = np.zeros(len(ahead), dtype)
    if band.left is not None:
        line[ahead < -band.left] = -np.inf
    if band.right is not None:
        line[ahead > band.right] = -np.inf
    return np.lib.stride_tricks.sliding_window_view(line, len(keys))[:0:-1]


def split_heads(x: Tensor, heads: int | None, name: str = "input") -> Tensor:
    """View (batch, position, heads · features) with an axis of heads. 4 axes stay as they are."""
    if x.ndim == 4:
        return x
    if x.ndim != 3:
        raise KernelError(f"its {name} has {x.ndim} axes, but needs 3 or 4")
    if not heads:
        raise KernelError(f"its {name} has 3 axes, so an attribute must give the number of heads")
    if heads < 0 or x.shape[2] % heads:
        raise KernelError(f"its {name}'s {x.shape[2]} features can't be split into {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, features = x.shape
    return memory.contiguous(x.swapaxes(1, 2)).reshape(batch, length, heads * features)


def append_to_cache(past: Tensor, new: Tensor) -> Tensor:
    if past.ndim != 4 or (past.shape[:2], past.shape[3]) != (new.shape[:2], new.shape[3]):
        raise KernelError(
            f"its cache has shape {shape_text(past.shape)}, which can't be extended by "
            f"{shape_text(new.shape)}"
        )
    shape = (*new.shape[:2], past.shape[2] + new.shape[2], new.shape[3])
    return np.concatenate((past, new), 2, out=memory.empty(shape, new.dtype))


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    bias: Tensor | None = None,
    softcap: float = 0,
    band: Band | None = None,
) -> Tensor:
    """Return softmax(cap(scale · q kᵀ) + bias) v, without ever holding all the scores.

    Neighbouring query heads share a key head. A query that may see no key gives zeros.
    """
    shape = score_shape(q, k, v)
    fitted = None if bias is None else _fitted(bias, shape)
    (batch, heads, length, count), shared = shape, q.shape[1] // k.shape[1]
    if length == 1 and count and bias is None and (not band or band.sees_all(count)):
        return _attend_once(q, k, v, scale, softcap)
    y = memory.full((batch, heads, length, v.shape[3]), 0, q.dtype)
    if not math.prod(shape):
        return y
    rows = max(BLOCK_SCORES // count, LEAST_ROWS)
    query_step = max(rows // shared, 1)
    head_step = max(rows // (shared * length), 1)
    batch_step = max(rows // (heads * length), 1)
    skips = length > query_step and band and _hidden_keys_are_harmless(q, k, v, bias)
    for image, head, start in itertools.product(
        range(0, batch, batch_step), range(0, k.shape[1], head_step), range(0, length, query_step)
    ):
        queries = range(length)[start : start + query_step]
        keys = band.keys_for(queries, count) if band and skips else range(count)
        if not keys:
            continue
        images, seen = slice(image, image + batch_step), slice(keys.start, keys.stop)
        own = images, slice(head * shared, (head + head_step) * shared), slice(start, queries.stop)
        theirs = images, slice(head, head + head_step), seen
        biases = [] if fitted is None else [fitted[(*own, seen)]]
        biases += [band.bias(queries, keys, q.dtype)] if band else []
        scores = _capped(scaled_scores(q[own], k[theirs], scale), softcap)
        for each in biases:
            scores += each
        totals, blind = _exponentiate(scores, biases)
        np.divide(mix_heads(scores, v[theirs]), totals, out=y[own], where=blind is None or ~blind)
    return y


@threads.one_blas_thread
def _attend_once(q: Tensor, k: Tensor, v: Tensor, scale: float | None, softcap: float) -> Tensor:
    """One query that sees every key, as in a decoder's step, needs no blocks and no mask."""
    factor = 1 / math.sqrt(max(q.shape[3], 1)) if scale is None else scale
    stacked = (q * factor).reshape(*k.shape[:2], q.shape[1] // k.shape[1], q.shape[3])
    scores = _capped(stacked @ k.mT, softcap)
    scores -= np.maximum.reduce(scores, 3, keepdims=True)
    np.exp(scores, out=scores)
    y = scores @ v
    y /= np.add.reduce(scores, 3, keepdims=True)
    return np.asarray(y.reshape(*q.shape[:3], v.shape[3]))


def _hidden_keys_are_harmless(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> bool:
    """NaN and Inf spoil the result even from behind a mask. Finite norms bound every product."""
    if bias is not None and not bias.max() < np.inf:
        return False
    return all(np.isfinite(np.vecdot(x, x).max(initial=0)) for x in (q, k, v))


def attend_in_stages(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    bias: Tensor | None = None,
    softcap: float = 0,
    band: Band | None = None,
    softmax_dtype: DType | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """Like `attend`, but also return the scores: raw, capped, biased and as probabilities."""
    shape = score_shape(q, k, v)
    biases = [] if bias is None else [_fitted(bias, shape)]
    biases += [band.bias(range(shape[2]), range(shape[3]), q.dtype)] if band else []
    raw = scaled_scores(q, k, scale)
    capped = _capped(memory.copy(raw), softcap) if softcap else raw
    biased = sum(biases, capped)
    narrow = softmax_dtype or q.dtype
    weights = memory.copy(convert(biased, narrow), q.dtype)
    totals, blind = _exponentiate(weights, biases)
    weights /= totals
    if blind is not None:
        np.copyto(weights, 0, where=blind)
    weights = convert(convert(weights, narrow), q.dtype)
    return mix_heads(weights, v), [raw, capped, biased, weights]


def score_shape(q: Tensor, k: Tensor, v: Tensor) -> Shape:
    """Check that the three fit together, and return the shape of their scores."""
    if k.shape[:3] != v.shape[:3] or len(q) != len(k):
        raise KernelError("its query, key and value differ in batch size, key heads or key length")
    if q.shape[3] != k.shape[3]:
        raise KernelError(f"its query heads have {q.shape[3]} features, but its keys {k.shape[3]}")
    if not k.shape[1] or q.shape[1] % k.shape[1]:
        raise KernelError(f"its {q.shape[1]} query heads can't share {k.shape[1]} key heads evenly")
    return (*q.shape[:3], k.shape[2])


def _fitted(bias: Tensor, shape: Shape) -> Tensor:
    try:
        return np.broadcast_to(bias, shape)
    except ValueError:
        raise KernelError(
            f"its mask has shape {shape_text(bias.shape)}, which doesn't broadcast to the "
            f"scores' {shape_text(shape)}"
        ) from None


def mix_heads(x: Tensor, matrices: Tensor) -> Tensor:
    """Multiply each head by its key head's matrix, stacking the heads that share one."""
    batch, heads, length, features = x.shape
    stacked = x.reshape(batch, matrices.shape[1], heads // matrices.shape[1] * length, features)
    y = memory.empty((*stacked.shape[:3], matrices.shape[3]), x.dtype)
    threads.product(stacked, matrices, y)
    return y.reshape(batch, heads, length, matrices.shape[3])


def scaled_scores(q: Tensor, k: Tensor, scale: float | None) -> Tensor:
    factor = 1 / math.sqrt(max(q.shape[3], 1)) if scale is None else scale
    return mix_heads(np.multiply(q, factor, out=memory.empty(q.shape, q.dtype)), k.swapaxes(2, 3))


def _capped(scores: Tensor, softcap: float) -> Tensor:
    if softcap:
        scores /= softcap
        np.tanh(scores, out=scores)
        scores *= softcap
    return scores


def _exponentiate(scores: Tensor, biases: list[Tensor]) -> tuple[Tensor, Tensor | None]:
    """Make softmax's numerators in place. Returns their sums, and any rows that are all masked."""
    peaks = row_peaks(scores)[..., None]
    blind: Tensor | None = None
    if biases and not np.isfinite(peaks).all():
        blind = np.asarray(np.isneginf(sum(biases[1:], biases[0])).all(-1, keepdims=True))
    scores -= peaks
    np.exp(scores, out=scores)
    return total(scores, (3,)), blind


def _mask_bias(mask: Tensor, count: int, dtype: DType, opset: int) -> Tensor:
    """Turn a mask into a bias. From opset 24, keys beyond a short mask are hidden."""
    bias = np.where(mask, dtype.type(0), -np.inf) if mask.dtype == bool else convert(mask, dtype)
    if not bias.ndim or bias.shape[-1] >= count or (opset < 24 and bias.shape[-1] == 1):
        return bias
    longer = memory.full((*bias.shape[:-1], count), -np.inf, dtype)
    longer[..., : bias.shape[-1]] = bias
    return longer


def _padding_bias(lengths: Tensor, band: Band | None, shape: Shape, dtype: DType) -> Tensor:
    """Hide each sample's padding. Its queries are the last of its real positions."""
    batch, _, length, count = shape
    if lengths.shape != (batch,):
        raise KernelError(f"nonpad_kv_seqlen needs one length for each of {batch} samples")
    bias = memory.full((batch, 1, length if band else 1, count), 0, dtype)
    for sample, real in zip(bias, lengths.tolist(), strict=True):
        if band:
            sample += band._replace(offset=real - length).bias(range(length), range(count), dtype)
        sample[..., max(real, 0) :] = -np.inf
    return bias


def _band(offset: int, is_causal: int, left: int, right: int) -> Band | None:
    if min(left, right) < -1:
        raise KernelError(
            f"a window size is {min(left, right)}, but the lowest is -1, for no bound"
        )
    band = Band(
        offset, None if left < 0 else left, 0 if is_causal else None if right < 0 else right
    )
    return None if band.left is None and band.right is None else band


@op("Attention", since=23)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    /,
    *,
    is_causal: int,
    qk_matmul_output_mode: Literal[0, 1, 2, 3],
    softcap: float,
    opset: int,
    output_count: int,
    kv_num_heads: int | None = None,
    q_num_heads: int | None = None,
    scale: float | None = None,
    softmax_precision: Literal[1, 10, 11, 16, None] = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor, ...]:
    q = split_heads(query, q_num_heads, "query")
    k, v = split_heads(key, kv_num_heads, "key"), split_heads(value, kv_num_heads, "value")
    if (past_key is None) != (past_value is None):
        raise KernelError("past_key and past_value must be given together")
    past = 0
    if past_key is not None and past_value is not None:
        if lengths is not None:
            raise KernelError("nonpad_kv_seqlen can't be used together with past_key")
        k, v, past = append_to_cache(past_key, k), append_to_cache(past_value, v), past_key.shape[2]
    precision = from_onnx(softmax_precision) if softmax_precision else q.dtype
    dtype = FLOAT64 if precision == FLOAT64 else q.dtype
    band = _band(past, is_causal, left_window_size, right_window_size)
    bias = None if mask is None else _mask_bias(mask, k.shape[2], dtype, opset)
    if lengths is not None:
        padding = _padding_bias(lengths, band, score_shape(q, k, v), dtype)
        band, bias = None, padding if bias is None else bias + padding
    wide = convert(q, dtype), convert(k, dtype), convert(v, dtype)
    if output_count < 4 and precision == dtype:
        y, scores = attend(*wide, scale=scale, bias=bias, softcap=softcap, band=band), []
    else:
        y, stages = attend_in_stages(
            *wide, scale=scale, bias=bias, softcap=softcap, band=band, softmax_dtype=precision
        )
        scores = [stages[qk_matmul_output_mode]]
    return merge_heads(y) if query.ndim == 3 else y, k, v, *scores
