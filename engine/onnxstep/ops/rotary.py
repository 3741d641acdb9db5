"""Rotary position embeddings: pairs of features turn by an angle that depends on position."""

from onnxstep.errors import KernelError
from onnxstep.ops.attention import merge_heads, split_heads
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, shape_text


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """Turn the first features of `x` (batch, head, position, feature), and keep the others.

    `cos` and `sin` are (batch or 1, position, pair).
    """
    pairs = cos.shape[-1]
    if 2 * pairs > x.shape[3]:
        raise KernelError(f"it rotates {2 * pairs} features, but each head has only {x.shape[3]}")
    first, second = slice(0, pairs), slice(pairs, 2 * pairs)
    if interleaved:
        first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    if x.shape[2] == 1:  # a decoder's step, where each call to NumPy costs more than its sums
        a, b, cos, sin, y = x[..., first], x[..., second], cos[:, None], sin[:, None], x.copy()
        y[..., first], y[..., second] = a * cos - b * sin, b * cos + a * sin
        return y
    # With whole-width tables, the arithmetic runs over long rows and not over half heads.
    cosines, sines = memory.empty((2, len(cos), 1, cos.shape[1], 2 * pairs), x.dtype)
    cosines[..., first] = cosines[..., second] = cos[:, None]
    sines[..., first], sines[..., second] = -sin[:, None], sin[:, None]
    partners = memory.empty((*x.shape[:3], 2 * pairs), x.dtype)
    partners[..., first], partners[..., second] = x[..., second], x[..., first]
    partners *= sines
    y = memory.copy(x)
    turned = y[..., : 2 * pairs]
    turned *= cosines
    turned += partners
    return y


def rows_at(cache: Tensor, positions: Tensor) -> Tensor:
    """Look up each position's row in a table of cosines or sines."""
    if positions.size == 1 and 0 <= positions.item() < len(cache):
        return cache.take(positions, 0)
    outside = positions[(positions < 0) | (positions >= len(cache))]
    if outside.size:
        raise KernelError(f"position {outside[0]} is outside its cache of {len(cache)} positions")
    return cache.take(positions, 0)


@op("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    /,
    *,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int | None = None,
) -> Tensor:
    heads = split_heads(x, num_heads)
    batch, _, length, features = heads.shape
    width = rotary_embedding_dim or features
    if width % 2:
        raise KernelError(f"it rotates pairs of features, but {width} is odd")
    if positions is not None:
        cos, sin = rows_at(cos, positions), rows_at(sin, positions)
    fits = cos.ndim == 3 and len(cos) in (1, batch) and cos.shape[1] in (1, length)
    if not fits or cos.shape[2] != width // 2 or sin.shape != cos.shape:
        raise KernelError(
            f"it needs cosines and sines of shape {shape_text((batch, length, width // 2))}, "
            f"but its caches give {shape_text(cos.shape)} and {shape_text(sin.shape)}"
        )
    y = rotate(heads, cos, sin, interleaved)
    return merge_heads(y) if x.ndim == 3 else y
