"""onnxruntime's RotaryEmbedding, which came before the standard one, and its multimodal form."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops import rotary
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.registry import op
from onnxstep.tensors.dtypes import convert, widen
from onnxstep.tensors.values import Tensor

# It only lets a sequence be longer than the caches, which we never mind.
_HINTS = ["is_packed_batching"]


def _check(x: Tensor, cos: Tensor, sin: Tensor, scale: float) -> None:
    if scale != 1:
        raise KernelError(f"scale={scale} is not supported; scale the cosines and sines instead")
    if x.ndim not in (3, 4) or cos.ndim != 2 or not cos.shape[1] or sin.shape != cos.shape:
        raise KernelError("it needs an input of 3 or 4 axes, and two caches of positions×pairs")


def _turned(
    x: Tensor, cos: Tensor, sin: Tensor, interleaved: int, heads: int, width: int
) -> Tensor:
    """`cos` and `sin` hold a row for each token."""
    if not heads and not width:
        heads = x.shape[-1] // (2 * cos.shape[-1])
    y = rotary.rotary_embedding(
        *map(widen, (x, cos, sin)),
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=width,
    )
    return convert(y, x.dtype)


# These two convert types themselves, because few rows of the caches are used.
@op("RotaryEmbedding", domain=DOMAIN, ignores=_HINTS, widen=False)
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    /,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A lone position is that of the first token, and the others count on from it."""
    _check(x, cos, sin, scale)
    length = x.shape[-2]
    if positions.size == 1 and positions.ndim < 2:
        positions = positions.reshape(1, 1) + np.arange(length)
    check_shape(positions, "position_ids", (len(x), length), (1, length))
    cos, sin = rotary.rows_at(cos, positions), rotary.rows_at(sin, positions)
    return _turned(x, cos, sin, interleaved, num_heads, rotary_embedding_dim)


def _streams(sections: Sequence[int], layout: int, pairs: int) -> Tensor:
    """Return which of time, height and width turns each pair."""
    if len(sections) != 3 or min(sections) < 0 or sum(sections) != pairs:
        raise KernelError(f"mrope_section must be 3 counts that add up to its {pairs} pairs")
    if layout == 0:
        return np.repeat(np.arange(3), sections)
    streams = np.zeros(pairs, np.int64)
    for stream in (1, 2):
        streams[stream : 3 * sections[stream] : 3] = stream
    return streams


@op("MRotaryEmbedding", domain=DOMAIN, ignores=_HINTS, widen=False)
def multimodal_rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    /,
    *,
    mrope_section: Sequence[int],
    interleaved: int = 0,
    mrope_layout: Literal[0, 1] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    _check(x, cos, sin, scale)
    check_shape(positions, "position_ids", (3, len(x), x.shape[-2]))
    streams = _streams(mrope_section, mrope_layout, cos.shape[1]).reshape(1, 1, 1, -1)
    cos, sin = (
        np.take_along_axis(rotary.rows_at(cache, positions), streams, axis=0)[0]
        for cache in (cos, sin)
    )
    return _turned(x, cos, sin, interleaved, num_heads, rotary_embedding_dim)
