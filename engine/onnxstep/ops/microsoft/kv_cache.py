"""GroupQueryAttention's cache: which positions it holds, and in what number format."""

from typing import Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.microsoft.block_quantized import unpacked
from onnxstep.ops.quantize import dequantize, per_tensor, quantize
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import convert, widen
from onnxstep.tensors.values import DType, Tensor, dtype_name

QuantType = Literal["NONE", "PER_TENSOR", "PER_CHANNEL"]
_INT8 = np.dtype(np.int8)


class Span(NamedTuple):
    """One sample's step, in absolute positions. Each cache starts at its first position."""

    past_first: int
    past_end: int
    written: int  # new rows that go into the cache, which may include padding
    present_first: int
    end: int


def first_resident(count: int, capacity: int, window: int) -> int:
    """Return the oldest position in a windowed cache. When full, it drops all its slack at once."""
    slack = capacity - window + 1
    return slack * max(-((capacity - count) // slack), 0)


class Coding(NamedTuple):
    """How a cache stores values: as they are, as 8-bit codes, or as two 4-bit codes a byte."""

    dtype: DType
    scale: Tensor | None = None

    def encode(self, x: Tensor) -> Tensor:
        if self.scale is None:
            return convert(x, self.dtype)
        if self.dtype != np.uint8:
            return quantize(x, self.scale, None, self.dtype)
        nibbles = (quantize(x, self.scale, None, _INT8).clip(-8, 7) + 8).view(np.uint8)
        return np.asarray(nibbles[..., ::2] + 16 * nibbles[..., 1::2])

    def decode(self, x: Tensor) -> Tensor:
        if self.scale is None:
            return widen(x)
        if self.dtype != np.uint8:
            return dequantize(x, self.scale, None)
        return dequantize(unpacked(x, 4), self.scale, np.array(8))


def coding_for(
    new: Tensor, dtype: DType, kind: QuantType, scale: Tensor | None, bit_width: int
) -> Coding:
    """Check a cache's type against the attributes. `new` is (batch, head, position, feature)."""
    if kind == "NONE":
        if dtype.itemsize == 1:
            raise KernelError(f"its cache is {dtype_name(dtype)}, but its quant_type is NONE")
        return Coding(dtype)
    if scale is None:
        raise KernelError("a quantised cache needs k_scale and v_scale")
    if dtype.itemsize != 1 or (dtype == np.uint8) != (bit_width == 4):
        raise KernelError(
            "a quantised cache is int8 or float8 at 8 bits and uint8 at 4 bits, "
            f"but this is {dtype_name(dtype)} at {bit_width or 8}"
        )
    if kind == "PER_TENSOR":
        return Coding(dtype, per_tensor(scale, "a cache's scale"))
    _, heads, _, features = new.shape
    if scale.size != heads * features:
        raise KernelError(f"a cache's scale needs {heads}×{features} values, not {scale.size}")
    return Coding(dtype, scale.reshape(heads, 1, features))


def advance(
    past: Tensor | None, new: Tensor, spans: list[Span], capacity: int, coding: Coding
) -> tuple[list[Tensor], Tensor]:
    """Return the keys (or values) that each sample attends to, and the cache to hand on."""
    new = coding.encode(new)
    batch, heads, _, width = new.shape
    past = new[:, :, :0] if past is None else past
    check_shape(past, "its cache", (batch, heads, *past.shape[2:3], width))
    present = memory.empty((batch, heads, capacity, width), coding.dtype)
    # The usual cache holds just the earlier positions, and gains just the new ones.
    plain = Span(0, past.shape[2], new.shape[2], 0, capacity)
    if past.shape[2] + new.shape[2] == capacity and spans == [plain] * batch:
        whole = coding.decode(np.concatenate((past, new), axis=2, out=present))
        return [whole[sample, None] for sample in range(batch)], present
    visible = []
    for sample, span in enumerate(spans):
        held = span.past_end - span.past_first
        if held > past.shape[2]:
            raise KernelError(
                f"seqlens_k implies {held} cached positions, but its cache has {past.shape[2]}"
            )
        rows = np.concatenate([past[sample, :, :held], new[sample, :, : span.written]], axis=1)
        kept = rows[:, span.present_first - span.past_first :][:, :capacity]
        present[sample, :, : kept.shape[1]] = kept
        present[sample, :, kept.shape[1] :] = 0
        visible.append(coding.decode(rows[None, :, : span.end - span.past_first]))
    return visible, present
