"""Reads WAV files, through libsndfile."""

import io
import re
from pathlib import Path
from typing import NamedTuple

from onnxstep.tensors.files.failures import FormatError, check_room
from onnxstep.tensors.values import Tensor

_UNKNOWN_LENGTH = 0x7FFF0000  # from here up: what a writer to a pipe puts in


class Sound(NamedTuple):
    samples: Tensor  # float32, frames × channels, from -1 to 1
    rate: int


def read_wav(path: Path) -> Sound:
    check_room(path.stat().st_size)
    sound, log = _decode(data := path.read_bytes())
    if not sound.samples.size:  # other writers to a pipe leave the length at 0
        sound, log = _decode(data.replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1))
    # libsndfile reads what is there of a short file, and tells only its log.
    if (short := re.search(r"data : (\d+) \(should be", log)) and int(short[1]) < _UNKNOWN_LENGTH:
        raise FormatError("it is truncated. Copy it again")
    if not sound.samples.size:
        raise FormatError("it holds no sound")
    return sound


def _decode(data: bytes) -> tuple[Sound, str]:
    import soundfile  # few runs need it

    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            check_room(8 * file.frames * file.channels)
            samples = file.read(file.frames, "float32", always_2d=True)
            return Sound(samples, file.samplerate), file.extra_info
    except soundfile.LibsndfileError as error:
        raise FormatError(
            f"it is damaged, truncated or compressed in an unknown way ({error.error_string}). "
            "Save it again as 16-bit PCM"
        ) from None
