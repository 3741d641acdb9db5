"""Reads WAV files. Python's own module refuses the float samples that many tools write."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxstep.tensors.files.failures import FormatError, check_room
from onnxstep.tensors.values import Tensor

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_LENGTH = 0x7FFF0000  # from here up: what a writer to a pipe puts in


class Sound(NamedTuple):
    samples: Tensor  # float32, frames × channels, from -1 to 1
    rate: int


def read_wav(path: Path) -> Sound:
    check_room(8 * path.stat().st_size)
    chunks = _chunks(memoryview(path.read_bytes()))
    about, data = chunks.get(b"fmt ", b""), chunks.get(b"data")
    if len(about) < 16 or data is None:
        raise FormatError("its WAV header is damaged or truncated. Copy it again")
    encoding, channels, rate, _, frame_size, _ = struct.unpack_from("<HHIIHH", about)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(about[24:26], "little")
    if not channels or not rate or not frame_size or frame_size % channels:
        raise FormatError("its WAV header is damaged. Copy it again")
    if len(data) < frame_size:
        raise FormatError("it holds no sound")
    stored = np.frombuffer(data, np.uint8, len(data) // frame_size * frame_size)
    return Sound(_decode(stored, encoding, frame_size // channels).reshape(-1, channels), rate)


def _chunks(file: memoryview) -> dict[bytes, memoryview]:
    chunks, place = {}, 12
    while place + 8 <= len(file) and b"data" not in chunks:
        name, size = struct.unpack_from("<4sI", file, place)
        place += 8
        if name == b"data" and (size == 0 or size >= _UNKNOWN_LENGTH):
            size = len(file) - place
        if place + size > len(file):
            raise FormatError("it is truncated. Copy it again")
        chunks[name] = file[place : place + size]
        place += size + size % 2
    return chunks


def _decode(stored: Tensor, encoding: int, width: int) -> Tensor:
    if encoding == _FLOAT and width in (4, 8):
        with np.errstate(all="ignore"):
            return stored.view(f"<f{width}").astype(np.float32)
    if encoding != _PCM or width > 4:
        raise FormatError("its sound is compressed. Save it as 16-bit PCM or as float")
    if width == 1:
        return (stored.astype(np.float32) - 128) / 128
    # In the top bytes of an int32, samples of every width have one scale.
    padded = np.zeros((stored.size // width, 4), np.uint8)
    padded[:, 4 - width :] = stored.reshape(-1, width)
    return padded.view("<i4").astype(np.float32) / 2**31
