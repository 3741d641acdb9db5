"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op


def plain_dft(z, length):
    """Transform the last axis, cut or padded to `length`, into real and imaginary parts."""
    z = z[..., :length]
    y = z @ np.exp(-2j * np.pi * np.outer(range(z.shape[-1]), range(length)) / length)
    return np.stack([y.real, y.imag], -1)


@pytest.mark.parametrize("length", [3, 5, 8])
def test_dft_cuts_or_pads_and_keeps_float64(length):
    x = normal(2, 5, 2).astype(np.float64)
    expected = plain_dft(x[..., 0] + 1j * x[..., 1], length)
    assert_allclose(run_op("DFT", x, i64(length)), expected, atol=1e-13, strict=True)


def test_the_default_axis_is_the_first_signal_axis_at_17_and_the_last_from_20():
    x = normal(1, 4, 6, 1)
    assert run_op("DFT", x, onesided=1, opset=17).shape == (1, 3, 6, 2)
    assert run_op("DFT", x, onesided=1, opset=20).shape == (1, 4, 4, 2)


@pytest.mark.parametrize("length", [6, 7])
def test_a_one_sided_inverse_restores_the_signal(length):
    x = normal(2, length, 1)
    spectrum = run_op("DFT", x, onesided=1)
    y = run_op("DFT", spectrum, i64(length), onesided=1, inverse=1)
    assert_allclose(y, x, atol=1e-6, strict=True)


def test_stft_transforms_each_windowed_frame():
    x, window = normal(2, 11, 1), normal(4)
    frames = np.stack([x[:, start : start + 4, 0] * window for start in (0, 3, 6)], 1)
    assert_allclose(run_op("STFT", x, i64(3), window), plain_dft(frames, 4)[:, :, :3], atol=1e-5)


def test_transforms_say_what_does_not_fit():
    with pytest.raises(onnxstep.Error, match="a one-sided transform needs a real input"):
        run_op("DFT", normal(1, 4, 2), onesided=1)
    with pytest.raises(onnxstep.Error, match="frames of 8 in steps of 2 don't fit 4 samples"):
        run_op("STFT", normal(1, 4, 1), i64(2), None, i64(8))


def test_hamming_coefficients_change_at_opset_29():
    assert_allclose(run_op("HammingWindow", i64(2), opset=17), [4 / 46, 1], rtol=1e-6)
    assert_allclose(run_op("HammingWindow", i64(2), opset=29), [0.08, 1], rtol=1e-6)


def test_symmetric_windows_in_float64():
    options = {"periodic": 0, "output_datatype": 11}
    assert_allclose(run_op("HannWindow", i64(9), **options), np.hanning(9), atol=1e-15)
    assert_allclose(run_op("BlackmanWindow", i64(9), **options), np.blackman(9), atol=1e-15)


@pytest.mark.parametrize("settings", [(80, 400, 16000, 0, 8000), (20, 512, 22050, 125, 7600)])
def test_mel_filters_match_onnxruntime(settings):
    model, feed = one_node("MelWeightMatrix", *i64(settings[:3]), *f32(settings[3:]), opset=17)
    assert_allclose(onnxstep.run(model, feed)["y0"], run_onnxruntime(model, feed)[0], atol=1e-6)
