"""The formats whose codes each pick four or eight values from a codebook."""

import json
from functools import cache
from importlib import resources

import numpy as np

from onnxstep.ops.gguf.fields import codes, half, numbers, scaled, split
from onnxstep.tensors.values import Tensor


@cache
def _codebook(name: str) -> Tensor:
    """Read a table. The file has a word for each row, whose digits index the table's levels."""
    text = resources.files("onnxstep.ops.gguf").joinpath("codebooks.json").read_text()
    book = json.loads(text)[name]
    digits = [list(map(int, word)) for line in book["rows"] for word in line.split()]
    return np.asarray(np.take(book["levels"], digits), np.float32)


def _signed(book: str, rows: Tensor, sign_bytes: Tensor) -> Tensor:
    magnitudes = _codebook(book)[rows].reshape(len(rows), -1)
    return np.where(codes(sign_bytes, 1), -magnitudes, magnitudes)


def _with_parity(seven_bits: Tensor) -> Tensor:
    """Add the eighth sign, which makes the count of negative values even."""
    return np.asarray(seven_bits + (np.bitwise_count(seven_bits) % 2 << 7), np.uint8)


def _half_steps(blocks: Tensor, steps: Tensor, unit: float) -> Tensor:
    return np.asarray(half(blocks) * (steps.astype(np.float32) + 0.5) * unit)


def iq2_xxs(blocks: Tensor) -> Tensor:
    words = numbers(blocks[:, 2:], "u4")
    rows, extras = split(words[:, ::2], 8, 4), words[:, 1::2]
    values = _signed("iq2xxs", rows, _with_parity(split(extras, 7, 4)))
    return scaled(values, _half_steps(blocks, extras >> 28, 0.25))


def iq2_xs(blocks: Tensor) -> Tensor:
    words = numbers(blocks[:, 2:66], "u2")
    values = _signed("iq2xs", words & 511, _with_parity(words >> 9))
    return scaled(values, _half_steps(blocks, codes(blocks[:, 66:], 4), 0.25))


def iq2_s(blocks: Tensor) -> Tensor:
    rows = blocks[:, 2:34] + 256 * codes(blocks[:, 66:74], 2)
    values = _signed("iq2s", rows, blocks[:, 34:66])
    return scaled(values, _half_steps(blocks, codes(blocks[:, 74:], 4), 0.25))


def iq3_xxs(blocks: Tensor) -> Tensor:
    extras = numbers(blocks[:, 66:], "u4")
    values = _signed("iq3xxs", blocks[:, 2:66], _with_parity(split(extras, 7, 4)))
    return scaled(values, _half_steps(blocks, extras >> 28, 0.5))


def iq3_s(blocks: Tensor) -> Tensor:
    rows = blocks[:, 2:66] + 256 * codes(blocks[:, 66:74], 1)
    values = _signed("iq3s", rows, blocks[:, 74:106])
    return scaled(values, half(blocks) * (2 * codes(blocks[:, 106:], 4) + 1))


def _shifted_ternary(rows: Tensor, is_down: Tensor) -> Tensor:
    return np.asarray(_codebook("iq1s")[rows] + np.where(is_down, -0.125, 0.125)[..., None])


def iq1_s(blocks: Tensor) -> Tensor:
    extras = numbers(blocks[:, 34:], "u2")
    rows = blocks[:, 2:34] + 256 * split(extras, 3, 4)
    values = _shifted_ternary(rows, np.repeat(extras >> 15, 4, axis=1))
    return scaled(values, half(blocks) * (2 * (extras >> 12 & 7) + 1))


def iq1_m(blocks: Tensor) -> Tensor:
    extras, words = codes(blocks[:, 32:48], 4), numbers(blocks[:, 48:], "u2")
    values = _shifted_ternary(blocks[:, :32] + 256 * (extras & 7), extras >> 3)
    nibbles = (words >> 12).astype(np.uint8)  # of the block's float16 scale
    scale = half(nibbles[:, ::2] + 16 * nibbles[:, 1::2])
    return scaled(values, scale * (2 * split(words, 3, 4) + 1))
