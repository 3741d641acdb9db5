"""What scikit-learn's converter writes for nearest neighbours and for feature hashing."""

import struct
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_float
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import STRING
from onnxstep.tensors.values import Tensor, describe

_WORD = 0xFFFFFFFF


@op("CDist", domain=DOMAIN)
def distances(
    a: Tensor, b: Tensor, /, *, metric: Literal["sqeuclidean", "euclidean"] = "sqeuclidean"
) -> Tensor:
    check_float(a)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise KernelError("its inputs must be matrices with one number of columns")
    y = memory.empty((len(a), len(b)), a.dtype)
    # One matrix product would be quicker, but it cancels for the nearest points, which matter most.
    for row, point in zip(y, a, strict=True):
        squares = np.square(b - point).sum(axis=1, dtype=np.float64)
        row[:] = np.sqrt(squares) if metric == "euclidean" else squares
    return y


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _WORD


def _scrambled(word: int) -> int:
    return _rotated(word * 0xCC9E2D51 & _WORD, 15) * 0x1B873593 & _WORD


def _murmur(key: bytes, state: int) -> int:
    """Return Austin Appleby's MurmurHash3, in its x86_32 form."""
    whole = len(key) // 4 * 4
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        state = (_rotated(state ^ _scrambled(word), 13) * 5 + 0xE6546B64) & _WORD
    state ^= _scrambled(int.from_bytes(key[whole:], "little")) ^ len(key)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state = (state ^ state >> shift) * factor & _WORD
    return state ^ state >> 16


@op("MurmurHash3", domain=DOMAIN, widen=False)
def murmur_hash(x: Tensor, /, *, positive: Literal[0, 1] = 1, seed: int = 0) -> Tensor:
    if x.dtype == STRING:
        keys = [text.encode(errors="surrogateescape") for text in x.flat]
    elif x.itemsize in (4, 8):
        keys = [number.tobytes() for number in x.flat]
    else:
        raise KernelError(f"it hashes strings and numbers of 32 or 64 bits, not {describe(x)}")
    hashes = np.array([_murmur(key, seed & _WORD) for key in keys], np.uint32).reshape(x.shape)
    return hashes if positive else hashes.view(np.int32)
