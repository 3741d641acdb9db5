"""ImageDecoder, beyond the formats that the node suite covers."""

import io
import sys

import numpy as np
import pytest
from PIL import Image

import onnxstep
from tests.builders import run_op


def png(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return np.frombuffer(stream.getvalue(), np.uint8)


@pytest.mark.parametrize(
    ("pixels", "pixel_format", "expected"),
    [
        (np.uint8([[[1, 2, 3, 255]]]), "BGR", [3, 2, 1]),
        (np.uint8([[9]]), "RGB", [9, 9, 9]),
        (np.uint8([[[100, 0, 0]]]), "Grayscale", [30]),  # 0.299 × 100
        (np.uint16([[0x8000]]), "Grayscale", [0x80]),
    ],
)
def test_any_image_comes_out_in_the_pixel_format(pixels, pixel_format, expected):
    assert run_op("ImageDecoder", png(pixels), pixel_format=pixel_format).tolist() == [[expected]]


@pytest.mark.parametrize("length", [0, 5, 45])
def test_a_broken_stream_gives_an_empty_image(length):
    stream = png(np.arange(256, dtype=np.uint8).reshape(16, 16))
    assert run_op("ImageDecoder", stream[:length]).shape == (0, 0, 3)


def test_without_pillow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(onnxstep.Error, match="pip install pillow`"):
        run_op("ImageDecoder", np.uint8([1]))
