"""Whisper's input: the log-mel spectrogram of 30 seconds of sound."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onnxstep.inputs.sound import resampled
from onnxstep.inputs.uses import Use
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.files.wav import read_wav
from onnxstep.tensors.values import Tensor

RATE, WINDOW, HOP, FRAMES = 16_000, 400, 160, 3000
BANDS = (80, 128)
DECADES = 8  # of power that are kept, below the loudest

# Slaney's mel scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27


def whisper_bands(name: str, known: Sequence[int | None], uses: Sequence[Use]) -> int | None:
    """Return the bands that an input takes, if it is Whisper's. Some exports leave them open."""
    if len(known) != 3:
        return None
    convolved = (use.size_of(1, 1) for use in uses if use.node.op in ("Conv", "ConvInteger"))
    bands = known[1] or next(convolved, None)
    is_whisper = known[2] == FRAMES or (known[2] is None and name == "input_features")
    return bands if is_whisper and bands in BANDS else None


def log_mel_tensor(path: Path, bands: int, subject: str, notes: list[str]) -> Tensor:
    with reading(path):
        samples, rate = read_wav(path)
        seconds, most = len(samples) / rate, FRAMES * HOP // RATE
        samples = samples[: most * rate].mean(axis=1, keepdims=True)
        if rate != RATE:
            samples = resampled(samples, RATE / rate)
    heard = f"the first {most}" if seconds > most else f"{seconds:.2f}"
    notes.append(f"{subject} is Whisper's log-mel spectrogram of {heard} s of '{path.name}'.")
    return log_mel(samples[:, 0], bands)[None].astype(np.float32)


def log_mel(samples: Tensor, bands: int) -> Tensor:
    whole = np.pad(samples.astype(np.float64), (0, FRAMES * HOP - len(samples)))
    centred = np.pad(whole, WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(centred, WINDOW)[::HOP][:FRAMES]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(_filters(bands) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - DECADES) + 4) / 4)


def _filters(bands: int) -> Tensor:
    """Return triangles of equal area, evenly spaced on the mel scale."""
    top = _KNEE_MEL + np.log(RATE / 2 / _KNEE_HZ) / _LOG_STEP
    mels = np.linspace(0, top, bands + 2)[:, None]
    corners = _KNEE_HZ * np.where(
        mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    )
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return np.asarray(triangles.clip(0) * 2 / (high - low))
