"""Normalisations fused with the additions or embedding look-ups that come before them."""

from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.activations import sigmoid
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.checks import add_bias, look_up
from onnxstep.ops.microsoft.qlinear import real_values
from onnxstep.ops.normalization import group_normalization, layer_norm, rms_norm, widened_weight
from onnxstep.ops.registry import op
from onnxstep.ops.sliding import channels_first, channels_to_end
from onnxstep.tensors import memory
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import convert, widen
from onnxstep.tensors.values import Tensor, shape_text

EPSILON = float(np.float32(1e-12))


def _skip_sum(x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    if not x.ndim or skip.shape not in (x.shape, (1, *x.shape[1:]), x.shape[1:]):
        raise KernelError(
            f"skip has shape {shape_text(skip.shape)}, but the input has {shape_text(x.shape)}; "
            "only the batch axis is broadcast"
        )
    x = widen(x)
    total = np.add(x, widen(skip), out=memory.empty(x.shape, x.dtype))
    return add_bias(total, _wide(bias))


def _wide(weight: Tensor | None) -> Tensor | None:
    return None if weight is None else widened_weight(weight)


# These two convert types themselves, because their statistics stay float32.
@op("SkipLayerNormalization", domain=DOMAIN, widen=False)
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    /,
    *,
    epsilon: float = EPSILON,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    total = _skip_sum(x, skip, bias)
    y, mean, inverse = layer_norm(total, prepared(widen, gamma), _wide(beta), -1, epsilon)
    return convert(y, x.dtype), mean, inverse, convert(total, x.dtype)


@op("SkipSimplifiedLayerNormalization", domain=DOMAIN, widen=False)
def skip_simplified_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    epsilon: float = EPSILON,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean that it returns is the one that it subtracts: zero."""
    total = _skip_sum(x, skip, bias)
    y, inverse = rms_norm(total, widened_weight(gamma), -1, epsilon)
    mean = np.zeros(inverse.shape, inverse.dtype)
    return convert(y, x.dtype), mean, inverse, convert(total, x.dtype)


def _embeddings(
    ids: Tensor,
    position_ids: Tensor | None,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
) -> list[Tensor]:
    """Return the rows that each token picks from the two or three tables."""
    if ids.ndim != 2:
        raise KernelError(f"its token ids must be batch×sequence, not {shape_text(ids.shape)}")
    if (segment_ids is None) != (segments is None):
        raise KernelError("it needs both segment ids and a segment embedding, or neither")
    if position_ids is None:
        position_ids = np.arange(ids.shape[1])[None]
    check_shape(position_ids, "position_ids", ids.shape, (1, ids.shape[1]))
    rows = [look_up(words, ids, "token id"), look_up(positions, position_ids, "position")]
    if segment_ids is not None and segments is not None:
        check_shape(segment_ids, "segment_ids", ids.shape)
        rows.append(look_up(segments, segment_ids, "segment id"))
    return rows


def _unmasked_lengths(ids: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return np.zeros(len(ids), np.int32)
    if mask.shape != ids.shape:
        raise KernelError("its mask must have the same shape as its token ids")
    return np.asarray((mask == 1).sum(1), np.int32)


# Widening whole tables would cost far more than the rows that are used.
@op("EmbedLayerNormalization", domain=DOMAIN, ignores=["mask_index_type"], widen=False)
def embed_layer_normalization(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    /,
    *,
    epsilon: float = EPSILON,
) -> tuple[Tensor, Tensor, Tensor]:
    total, *rest = map(
        widen, _embeddings(ids, position_ids, segment_ids, words, positions, segments)
    )
    for rows in rest:
        total += rows
    y, _, _ = layer_norm(total, prepared(widen, gamma), _wide(beta), -1, epsilon)
    return convert(y, words.dtype), _unmasked_lengths(ids, mask), convert(total, words.dtype)


@op("QEmbedLayerNormalization", domain=DOMAIN)
def quantised_embed_layer_normalization(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None,
    word_scale: Tensor,
    position_scale: Tensor,
    segment_scale: Tensor | None,
    gamma_scale: Tensor,
    beta_scale: Tensor,
    word_zero: Tensor,
    position_zero: Tensor,
    segment_zero: Tensor | None,
    gamma_zero: Tensor,
    beta_zero: Tensor,
    /,
    *,
    epsilon: float = EPSILON,
) -> tuple[Tensor, Tensor]:
    rows = _embeddings(ids, None, segment_ids, words, positions, segments)
    total = real_values(rows[0], word_scale, word_zero)
    total += real_values(rows[1], position_scale, position_zero)
    if segments is not None:
        if segment_scale is None:
            raise KernelError("its segment embedding has no scale")
        total += real_values(rows[2], segment_scale, segment_zero)
    gamma = real_values(gamma, gamma_scale, gamma_zero)
    y, _, _ = layer_norm(total, gamma, real_values(beta, beta_scale, beta_zero), -1, epsilon)
    return y, _unmasked_lengths(ids, mask)


@op("GroupNorm", domain=DOMAIN)
def group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    /,
    *,
    activation: Literal[0, 1],
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    """Activation 1 is SiLU."""
    x = channels_first(x) if channels_last else x
    y = group_normalization(x, gamma, beta, epsilon=epsilon, num_groups=groups, opset=21)
    if activation:
        y = y * sigmoid(y)
    return channels_to_end(y) if channels_last else y


@op("SkipGroupNorm", domain=DOMAIN)
def skip_group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    activation: Literal[0, 1],
    groups: int,
    channels_last: Literal[1] = 1,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    if skip.ndim == 2:
        skip = np.expand_dims(skip, tuple(range(1, x.ndim - 1)))
    total = add_bias(np.add(x, skip, out=memory.empty(x.shape, x.dtype)), bias)
    y = group_norm(total, gamma, beta, activation=activation, groups=groups, epsilon=epsilon)
    return y, total
