"""Fourier transforms, window functions and mel filters. A last axis of 2 is a complex number."""

from collections.abc import Sequence

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, integer, single
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, convert, from_onnx
from onnxstep.tensors.values import Tensor


def _numbers(x: Tensor) -> Tensor:
    """Fold the last axis into real or complex numbers."""
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise KernelError("its signal needs a last axis of size 1 if real, or 2 if complex")
    return (memory.contiguous(x).view(f"c{2 * x.itemsize}") if x.shape[-1] == 2 else x)[..., 0]


def _parts(z: Tensor) -> Tensor:
    return memory.contiguous(z)[..., None].view(z.real.dtype)


def _transform(z: Tensor, length: int, axis: int, inverse: int, onesided: int) -> Tensor:
    if length < 1:
        raise KernelError(f"the transform's length is {length}, but it must be at least 1")
    memory.check_fits((*z.shape[:axis], length, *z.shape[axis + 1 :], 2), z.real.dtype)
    if not onesided:
        return _parts((np.fft.ifft if inverse else np.fft.fft)(z, length, axis))
    if np.iscomplexobj(z) != bool(inverse):
        kind = "inverse transform needs a complex" if inverse else "transform needs a real"
        raise KernelError(f"a one-sided {kind} input")
    return _parts((np.fft.irfft if inverse else np.fft.rfft)(z, length, axis))


@op("DFT", since=17, moved={"axis": "axis"})
def dft(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | None = None,
    /,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    z = _numbers(x)
    along = axis_index(-2 if axis is None else integer(axis, "axis"), x.ndim)
    if along == z.ndim:
        raise KernelError("it can't transform the last axis, which holds real and imaginary parts")
    usual = 2 * (z.shape[along] - 1) if inverse and onesided else z.shape[along]
    length = usual if dft_length is None else integer(dft_length, "dft_length")
    return _transform(z, length, along, inverse, onesided)


@op("STFT", since=17)
def stft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    /,
    *,
    onesided: int,
) -> Tensor:
    z = x if x.ndim == 2 else _numbers(x)  # PyTorch exports omit the last axis
    if z.ndim != 2:
        raise KernelError("its signal needs the shape batch × length × 1 or 2")
    usual = z.shape[1] if window is None else window.size
    length = usual if frame_length is None else integer(frame_length, "frame_length")
    step = integer(frame_step, "frame_step")
    if window is not None and window.shape != (length,):
        raise KernelError(f"its window has {window.size} values, but frame_length is {length}")
    if step < 1 or not 1 <= length <= z.shape[1]:
        raise KernelError(f"frames of {length} in steps of {step} don't fit {z.shape[1]} samples")
    frames = np.lib.stride_tricks.sliding_window_view(z, length, 1)[:, ::step]
    # In float32 a faint bin can cancel to exactly 0, and a model's phase, imag / real, is then NaN.
    wide = np.promote_types(z.dtype, FLOAT64)
    memory.check_fits(frames.shape, wide)
    weighted = np.multiply(frames, 1 if window is None else window, dtype=wide)
    return convert(_transform(weighted, length, 2, 0, onesided), x.dtype)


def _cosine_window(size: Tensor, terms: Sequence[float], periodic: int, datatype: int) -> Tensor:
    count = integer(size, "size")
    window = memory.full((count,), terms[0], FLOAT64)
    angles = 2 * np.pi * np.arange(count) / (count if periodic else count - 1)
    for multiple, term in enumerate(terms[1:], 1):
        window += term * np.cos(multiple * angles)
    return convert(window, from_onnx(datatype))


@op("HannWindow", since=17)
def hann_window(size: Tensor, /, *, output_datatype: int, periodic: int) -> Tensor:
    return _cosine_window(size, (0.5, -0.5), periodic, output_datatype)


@op("HammingWindow", since=17)
def hamming_window(
    size: Tensor,
    /,
    *,
    output_datatype: int,
    periodic: int,
    alpha: float = 25 / 46,  # opset 29 brings these attributes, with other defaults
    beta: float = 21 / 46,
) -> Tensor:
    return _cosine_window(size, (alpha, -beta), periodic, output_datatype)


@op("BlackmanWindow", since=17)
def blackman_window(size: Tensor, /, *, output_datatype: int, periodic: int) -> Tensor:
    return _cosine_window(size, (0.42, -0.5, 0.08), periodic, output_datatype)


@op("MelWeightMatrix", since=17)
def mel_weight_matrix(
    num_mel_bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge_hertz: Tensor,
    upper_edge_hertz: Tensor,
    /,
    *,
    output_datatype: int,
) -> Tensor:
    bands, length = integer(num_mel_bins, "num_mel_bins"), integer(dft_length, "dft_length")
    rate = integer(sample_rate, "sample_rate")
    low, high = single(lower_edge_hertz, "lower edge"), single(upper_edge_hertz, "upper edge")
    if rate <= 0 or not 0 <= low <= high or (length + 1) * high // rate > length // 2:
        raise KernelError(f"{low} to {high} Hz is not a range of frequencies sampled at {rate} Hz")
    memory.check_fits((length // 2 + 1, bands), FLOAT64)
    # As in ONNX's conformance case, the edges stop a step short of the top and snap to whole bins.
    growth = ((700 + high) / (700 + low)) ** (np.arange(bands + 2) / (bands + 2))
    edges = (length + 1) * ((700 + low) * growth - 700) // rate
    start, peak, end = edges[:-2], edges[1:-1], edges[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    slopes = np.where(bins < peak, (bins - start) / (peak - start), (end - bins) / (end - peak))
    return convert(np.where(bins == peak, 1, np.fmax(slopes, 0)), from_onnx(output_datatype))
