"""Makes a WAV file fit an input: its channels, its rate and its length."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.media import Media
from onnxstep.tensors import dtypes
from onnxstep.tensors.files.failures import check_room, reading
from onnxstep.tensors.files.wav import read_wav
from onnxstep.tensors.values import DType, Tensor, shape_text

MAX_CHANNELS = 8


def sound_tensor(
    path: Path,
    dtype: DType,
    known: Sequence[int | None],
    media: Media,
    subject: str,
    notes: list[str],
) -> Tensor:
    """Return samples from -1 to 1, or over an integer type's whole range."""
    time, channel = _axes(known, subject)
    with reading(path):
        samples, rate = read_wav(path)
        said = [f"{len(samples) / rate:.2f} s of '{path.name}' at {rate:,} Hz"]
        if samples.shape[1] > 1 and (channel is None or known[channel] != samples.shape[1]):
            samples = samples.mean(axis=1, keepdims=True)
            said.append("mixed to one channel")
        if media.sample_rate not in (None, rate):
            samples = resampled(samples, (media.sample_rate or rate) / rate)
            said.append(f"resampled to {media.sample_rate:,} Hz")
        if (length := known[time] or len(samples)) != len(samples):
            said.append(f"{'cut' if length < len(samples) else 'padded'} to {length:,} samples")
            check_room(8 * length * samples.shape[1])
            samples = np.pad(samples[:length], [(0, max(length - len(samples), 0)), (0, 0)])
    notes.append(f"{subject} is {', '.join(said)}.")
    shape = [1] * len(known)
    shape[time] = length
    if channel is not None:
        shape[channel] = samples.shape[1]
    x = (samples if channel is None or channel > time else samples.T).reshape(shape)
    x = np.broadcast_to(x, [wanted or size for wanted, size in zip(known, shape, strict=True)])
    if not dtypes.is_integer(dtype):
        return x
    low, high = dtypes.limits(dtype)
    return np.rint((x.astype(np.float64) + 1) * (high - low + 1) / 2 + low).clip(low, high)


def _axes(known: Sequence[int | None], subject: str) -> tuple[int, int | None]:
    """Return the axis of time, and that of channels if the input has several."""
    long = [axis for axis, size in enumerate(known) if size and size > MAX_CHANNELS]
    free = [axis for axis, size in enumerate(known) if size is None]
    if len(long) > 1 or not (long or free) or (long and any(free) and len(known) > 2):
        raise InputError(
            f"{subject} has the shape {shape_text(known)}, which suggests features such as a "
            "spectrogram, not samples. Compute them first, and save them with numpy.save."
        )
    time = (long or free)[-1]
    few = [axis for axis, size in enumerate(known) if axis != time and (size or 1) > 1]
    return time, few[-1] if few else None


def resampled(samples: Tensor, ratio: float) -> Tensor:
    """Resample by cutting or padding the spectrum, which lets nothing alias."""
    count = max(round(len(samples) * ratio), 1)
    check_room(32 * count * samples.shape[1])
    with np.errstate(all="ignore"):
        spectrum = np.fft.rfft(samples, axis=0)
        return np.asarray(np.fft.irfft(spectrum, count, axis=0) * (count / len(samples)))
