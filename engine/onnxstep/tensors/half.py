"""Rounds float32 to float16, bit for bit as NumPy does, in a few passes of whole vectors.

NumPy goes an element at a time, and is many times slower again where results are subnormal.
"""

import numpy as np

from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor

CHUNK = 1 << 16
_MAGNITUDE, _EXPONENT, _SIGN = 0x7FFFFFFF, 0x7F800000, 0x8000
_OVERFLOWS = (127 + 16) << 23  # 65,536, whose exponent is that of float16's infinity
_DROPPED = 13  # bits of the fraction
# Raises an exponent by the dropped bits. The low bits go on to cancel float32's larger bias.
_RAISE = (_DROPPED << 23) + (-((127 - 14 + _DROPPED) << 10) & 0xFFFF)
_SMALLEST_NORMAL = np.full(CHUNK, (127 - 14) << 23, np.uint32)  # `maximum` is slow with a scalar


def to_float16(x: Tensor) -> Tensor:
    flat, result = memory.contiguous(x).reshape(-1), memory.empty((x.size,), np.float16)
    scratch = memory.empty((2, min(x.size, CHUNK)), np.uint32)
    for start in range(0, x.size, CHUNK):
        part = flat[start : start + CHUNK]
        _round(part, result[start : start + CHUNK], *scratch[:, : part.size])
    return result.reshape(x.shape)


def _round(x: Tensor, out: Tensor, bits: Tensor, power: Tensor) -> None:
    """Adding a large power of two has the processor round, and leaves the fraction in low bits."""
    np.bitwise_and(x.view(np.uint32), _MAGNITUDE, out=bits)
    if (largest := bits.max()) > _EXPONENT:  # a NaN, whose payload NumPy keeps
        np.copyto(out, x, casting="unsafe")
        return
    if largest > _OVERFLOWS:
        np.minimum(bits, _OVERFLOWS, out=bits)
    np.bitwise_and(bits, _EXPONENT, out=power)
    np.maximum(power, _SMALLEST_NORMAL[: x.size], out=power)
    power += _RAISE
    np.add(bits.view(np.float32), power.view(np.float32), out=bits.view(np.float32))
    power >>= _DROPPED
    bits += power
    np.right_shift(x.view(np.uint32), 16, out=power)
    power &= _SIGN
    bits += power
    np.copyto(out.view(np.uint16), bits, casting="unsafe")
