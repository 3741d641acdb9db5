"""The formats that store one code for each value."""

import numpy as np

from onnxstep.ops.gguf.fields import codes, half, numbers, scaled
from onnxstep.tensors.values import Tensor

_NONLINEAR = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
# Twice the values of float4e2m1. The scales are halved, so that the largest stays finite.
_DOUBLED_FLOAT4 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12])


def q1_0(blocks: Tensor) -> Tensor:
    return scaled(2 * codes(blocks[:, 2:], 1) - 1, half(blocks))


def q2_0(blocks: Tensor) -> Tensor:
    return scaled(codes(blocks[:, 2:], 2) - 1, half(blocks))


def q4_0(blocks: Tensor) -> Tensor:
    return scaled(codes(blocks[:, 2:], 4, run=16) - 8, half(blocks))


def q4_1(blocks: Tensor) -> Tensor:
    return scaled(codes(blocks[:, 4:], 4, run=16), half(blocks), -half(blocks, 2))


def _five_bits(field: Tensor) -> Tensor:
    return np.asarray(codes(field[:, 4:], 4, run=16) + 16 * codes(field[:, :4], 1))


def q5_0(blocks: Tensor) -> Tensor:
    return scaled(_five_bits(blocks[:, 2:]) - 16, half(blocks))


def q5_1(blocks: Tensor) -> Tensor:
    return scaled(_five_bits(blocks[:, 4:]), half(blocks), -half(blocks, 2))


def q8(blocks: Tensor) -> Tensor:
    """Decode Q8_0, or Q8_1, which also caches a sum before its values."""
    return scaled(numbers(blocks[:, -32:], "i1"), half(blocks))


def q2_k(blocks: Tensor) -> Tensor:
    scales, minima = np.hsplit(codes(blocks[:, :16], 4, run=16), 2)
    values = codes(blocks[:, 16:80], 2, run=32)
    return scaled(values, half(blocks, 80) * scales, half(blocks, 82) * minima)


def q3_k(blocks: Tensor) -> Tensor:
    values = codes(blocks[:, 32:96], 2, run=32) + 4 * codes(blocks[:, :32], 1, run=32) - 4
    scales = codes(blocks[:, 96:104], 4, run=8) + 16 * codes(blocks[:, 104:108], 2, run=4) - 32
    return scaled(values, half(blocks, 108) * scales)


def _with_six_bit_scales(values: Tensor, blocks: Tensor) -> Tensor:
    """Apply eight scales and eight minima. The last four of each are spread over two bytes."""
    scales, minima, nibbles = np.hsplit(blocks[:, 4:16], 3)
    scales = np.hstack([scales & 63, (scales >> 6 << 4) + (nibbles & 15)])
    minima = np.hstack([minima & 63, (minima >> 6 << 4) + (nibbles >> 4)])
    return scaled(values, half(blocks) * scales, half(blocks, 2) * minima)


def q4_k(blocks: Tensor) -> Tensor:
    return _with_six_bit_scales(codes(blocks[:, 16:], 4, run=32), blocks)


def q5_k(blocks: Tensor) -> Tensor:
    values = codes(blocks[:, 48:], 4, run=32) + 16 * codes(blocks[:, 16:48], 1, run=32)
    return _with_six_bit_scales(values, blocks)


def q6_k(blocks: Tensor) -> Tensor:
    values = codes(blocks[:, :128], 4, run=64) + 16 * codes(blocks[:, 128:192], 2, run=32) - 32
    return scaled(values, half(blocks, 208) * numbers(blocks[:, 192:208], "i1"))


def q8_k(blocks: Tensor) -> Tensor:
    return scaled(numbers(blocks[:, 4:260], "i1"), numbers(blocks[:, :4], "f4"))


def iq4_nl(blocks: Tensor) -> Tensor:
    return scaled(_NONLINEAR[codes(blocks[:, 2:], 4, run=16)], half(blocks))


def iq4_xs(blocks: Tensor) -> Tensor:
    scales = codes(blocks[:, 4:8], 4) + 16 * codes(blocks[:, 2:4], 2) - 32
    return scaled(_NONLINEAR[codes(blocks[:, 8:], 4, run=16)], half(blocks) * scales)


def _ternary_digits(field: Tensor, count: int) -> Tensor:
    """Read each byte as a fraction of 256, and return its first digits in base 3."""
    return np.hstack([field.astype(np.int32) * 3**place % 256 * 3 >> 8 for place in range(count)])


def tq1_0(blocks: Tensor) -> Tensor:
    runs = [(blocks[:, :32], 5), (blocks[:, 32:48], 5), (blocks[:, 48:52], 4)]
    return scaled(np.hstack([_ternary_digits(*run) for run in runs]) - 1, half(blocks, 52))


def tq2_0(blocks: Tensor) -> Tensor:
    return scaled(codes(blocks[:, :64], 2, run=32) - 1, half(blocks, 64))


def mxfp4(blocks: Tensor) -> Tensor:
    scales = np.ldexp(np.float32(1), blocks[:, :1].astype(np.int32) - 128)
    return scaled(_DOUBLED_FLOAT4[codes(blocks[:, 1:], 4, run=16)], scales)


def nvfp4(blocks: Tensor) -> Tensor:
    field = blocks[:, :4].astype(np.int32)  # float8e4m3 without a sign, and with NaN read as zero
    exponent = field >> 3 & 15
    significand = np.where(field == 0x7F, 0, (field & 7) + 8 * (exponent > 0))
    scales = np.ldexp(significand.astype(np.float32), np.maximum(exponent, 1) - 11)
    return scaled(_DOUBLED_FLOAT4[codes(blocks[:, 4:], 4, run=8)], scales)
