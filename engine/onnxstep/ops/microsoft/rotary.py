"""onnxruntime's RotaryEmbedding, which came before the standard one."""

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops import rotary
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.registry import op
from onnxstep.tensors.values import Tensor


# is_packed_batching only lets a sequence be longer than the caches, which we never mind.
@op("RotaryEmbedding", domain=DOMAIN, ignores=["is_packed_batching"])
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
    if scale != 1:
        raise KernelError(f"scale={scale} is not supported; scale the cosines and sines instead")
    if x.ndim not in (3, 4) or cos.ndim != 2 or not cos.shape[1]:
        raise KernelError("it needs an input of 3 or 4 axes, and caches of positions×pairs")
    if positions.size == 1 and positions.ndim < 2:
        positions = positions.reshape(1, 1) + np.arange(x.shape[-2])
    if not num_heads and not rotary_embedding_dim:
        num_heads = x.shape[-1] // (2 * cos.shape[1])
    return rotary.rotary_embedding(
        x,
        cos,
        sin,
        positions,
        interleaved=interleaved,
        num_heads=num_heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )
