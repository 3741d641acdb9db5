"""The many forms of padding mask that Attention and MultiHeadAttention take."""

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.tensors.values import Shape, Tensor, shape_text


def score_bias(
    mask: Tensor | None, bias: Tensor | None, shape: Shape, filter_value: float
) -> Tensor | None:
    """Return what is added to scores of `shape`: the bias, and `filter_value` on padding."""
    batch, heads, length, count = shape
    if bias is not None:
        allowed = [(b, h, length, count) for b in (batch, 1) for h in (heads, 1)]
        check_shape(bias, "attention_bias", *allowed)
    # A mask of one column treats all keys alike, so softmax cancels it.
    if mask is None or mask.shape in ((batch, 1), (1, 1)):
        return bias
    padding = np.where(_visible(mask, shape), np.float32(0), np.float32(filter_value))[:, None]
    return padding if bias is None else padding + bias


def _visible(mask: Tensor, shape: Shape) -> Tensor:
    """Return which keys may be seen, as (batch, query or 1, key)."""
    batch, _, length, count = shape
    keys = np.arange(count)
    if mask.shape in ((batch,), (3 * batch + 2,)):  # lengths; offsets for GPU kernels may follow
        return np.asarray(keys < mask[:batch, None, None])
    if mask.shape == (2 * batch,):
        ends, starts = mask.reshape(2, batch, 1, 1)
        return np.asarray((starts <= keys) & (keys < ends))
    if mask.shape == (batch, count):
        return mask[:, None] > 0
    if mask.shape == (batch, length, count):
        return mask > 0
    if mask.ndim == 4 and mask.shape[:2] == (batch, 1) and min(mask.shape[2:]) >= count >= length:
        return mask[:, 0, count - length : count, :count] > 0  # made for the longest sequence
    raise KernelError(
        f"its mask has shape {shape_text(mask.shape)}, which doesn't fit a batch of {batch} "
        f"with {length} queries and {count} keys"
    )
