"""Reading fields from blocks. Every function takes and gives one row for each block."""

import numpy as np

from onnxstep.tensors.values import Tensor


def numbers(field: Tensor, dtype: str) -> Tensor:
    """Read bytes as little-endian numbers of a type such as "u2"."""
    return np.ascontiguousarray(field).view(f"<{dtype}")


def half(blocks: Tensor, offset: int = 0) -> Tensor:
    """Read one float16 from each block, as a float32 column."""
    return numbers(blocks[:, offset : offset + 2], "f2").astype(np.float32)


def split(words: Tensor, bits: int, count: int, run: int = 1) -> Tensor:
    """Split each word into its `count` lowest fields of `bits` bits, lowest first.

    Each `run` of words gives all its first fields, then all its second ones, and so on.
    """
    shifts = (bits * np.arange(count)).astype(words.dtype)[:, None]
    fields = (words.reshape(len(words), -1, 1, run) >> shifts) & ((1 << bits) - 1)
    return np.asarray(fields.reshape(len(words), -1), np.int16)


def codes(field: Tensor, bits: int, run: int = 1) -> Tensor:
    """Split whole bytes into codes of `bits` bits."""
    return split(field, bits, 8 // bits, run)


def scaled(values: Tensor, scales: Tensor, minima: Tensor | None = None) -> Tensor:
    """Share each block's values evenly among its scales, multiply, and subtract the minima."""
    y = values.reshape(*scales.shape, -1).astype(np.float32) * scales[..., None]
    if minima is not None:
        y -= minima[..., None]
    return np.asarray(y.reshape(len(values), -1))
