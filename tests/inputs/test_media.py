"""Pictures, sound and text as inputs."""

import json
import struct
import sys
import wave
import zlib
from functools import partial

import numpy as np
import png
import pytest
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

import onnxstep
from onnxstep.errors import InputError
from onnxstep.inputs.media import Media
from onnxstep.inputs.resolve import resolve_inputs
from onnxstep.tensors.files import read_tensors
from tests.builders import parse
from tests.inputs.models import passing

ORANGE = (255, 102, 0)


def fed(declaration, path, **media):
    return onnxstep.read_inputs(passing(f"{declaration} x"), path, **media)["x"]


@pytest.fixture
def picture(tmp_path):
    Image.new("RGB", (20, 10), ORANGE).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.mark.parametrize(
    ("declaration", "media", "shape", "pixel"),
    [
        ("float[N, 3, 4, 6]", {}, (1, 3, 4, 6), [1, 0.4, 0]),
        ("float[N, 3, H, W]", {"bgr": True}, (1, 3, 10, 20), [0, 0.4, 1]),
        ("float[2, 3, 5, W]", {"normalise": "symmetric"}, (2, 3, 5, 10), [1, -0.2, -1]),
        ("float[1, 3, 4, 4]", {"normalise": "imagenet"}, (1, 3, 4, 4), [2.2489, -0.25, -1.8044]),
        ("float[1, 3, 4, 4]", {"normalise": "none"}, (1, 3, 4, 4), ORANGE),
        ("float[1, 1, 4, 4]", {}, (1, 1, 4, 4), [136 / 255]),
    ],
)
def test_pictures_with_channels_first(picture, declaration, media, shape, pixel):
    x = fed(declaration, picture, **media)
    assert x.shape == shape
    np.testing.assert_allclose(x[-1, :, 0, 0], pixel, atol=1e-4)


def test_pictures_with_channels_last(picture):
    assert fed("uint8[N, H, W, 3]", picture).tolist() == [[[list(ORANGE)] * 20] * 10]
    assert fed("float[N, A, B, C]", picture, layout="nhwc").shape == (1, 10, 20, 3)


def test_cropping_keeps_the_middle(tmp_path):
    pixels = np.zeros((4, 12), np.uint8)
    pixels[:, 3:9] = 255
    Image.fromarray(pixels).save(tmp_path / "a.bmp")
    assert fed("float[4, 4]", tmp_path / "a.bmp", crop=True).min() == 1
    assert fed("float[4, 4]", tmp_path / "a.bmp").min() < 0.5


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # taken with the camera on its side
    Image.new("RGB", (20, 10)).save(tmp_path / "side.jpg", exif=exif)
    Image.new("RGBA", (1, 1), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    Image.fromarray(np.full((1, 1), 257 * 51, np.uint16)).save(tmp_path / "deep.png")
    assert fed("float[1, 3, H, W]", tmp_path / "side.jpg").shape == (1, 3, 20, 10)
    assert fed("float[1, 3, H, W]", tmp_path / "clear.png").min() == 1
    assert fed("float[1, 1, H, W]", tmp_path / "deep.png").item() == pytest.approx(0.2)


def write_png(path, pixels):
    height, width, channels = pixels.shape
    writer = png.Writer(width, height, greyscale=channels < 3, alpha=channels % 2 == 0, bitdepth=16)
    with path.open("wb") as stream:
        writer.write(stream, pixels.reshape(height, -1))


def write_netpbm(path, pixels, white, plain=False):
    height, width, channels = pixels.shape
    header = f"P{(5 if channels == 1 else 6) - 3 * plain} {width} {height} {white}\n"
    data = " ".join(map(str, pixels.flat)).encode() if plain else pixels.astype(">u2").tobytes()
    path.write_bytes(header.encode() + data)


def write_tiff(path, pixels, order="<", bits=16, deflate=False):
    height, width, channels = pixels.shape
    data = pixels.astype(f"{order}u2").tobytes()
    if bits == 12:
        data = bytes.fromhex("".join(f"{value:03x}" for value in pixels.flat))
    data = zlib.compress(data) if deflate else data
    data += bytes(len(data) % 2)
    tags = {256: width, 257: height, 258: bits, 259: 8 if deflate else 1, 262: min(channels, 2)}
    tags |= {273: 8, 277: channels, 278: height, 279: len(data)}
    table = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, x) for tag, x in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(data))
    path.write_bytes(start + data + struct.pack(f"{order}H", len(tags)) + table + bytes(4))


@pytest.mark.parametrize(
    ("write", "channels", "white"),
    [
        *((write_png, channels, 65535) for channels in (1, 3, 4)),
        *((partial(write_netpbm, white=w), c, w) for c in (1, 3) for w in (4095, 65535)),
        *((partial(write_tiff, order=order), c, 65535) for c in (1, 3) for order in "<>"),
        *((partial(write_tiff, order=order, deflate=True), 3, 65535) for order in "<>"),
        *((partial(write_netpbm, white=4095, plain=True), c, 4095) for c in (1, 3)),
        (partial(write_tiff, bits=12), 1, 4095),
    ],
)
def test_deep_pictures_keep_their_depth(tmp_path, write, channels, white):
    pixels = np.random.default_rng(0).integers(0, white, (5, 6, channels), np.uint16)
    write(path := tmp_path / "deep", pixels)
    shape = f"[H, W, {channels}]"
    np.testing.assert_array_equal(fed(f"uint16{shape}", path), pixels)
    np.testing.assert_array_equal(fed(f"float{shape}", path, normalise="none"), pixels)
    np.testing.assert_allclose(fed(f"float{shape}", path), pixels / white, rtol=1e-6)
    np.testing.assert_array_equal(fed(f"uint8{shape}", path), np.rint(pixels * (255 / white)))
    np.testing.assert_array_equal(read_tensors(path)["deep"], pixels.squeeze())


@pytest.mark.parametrize(
    ("pixel", "channels", "expected"),
    [
        ([1001], 3, [1001] * 3),
        ([1001], 4, [1001, 1001, 1001, 65535]),
        ([1001, 65535], 1, [1001]),
        ([1001, 13107], 3, [52628] * 3),  # a fifth of it, on white
        ([1000, 2000, 3000], 1, [1815]),
    ],
)
def test_a_deep_picture_is_resized_and_recoloured_at_its_depth(tmp_path, pixel, channels, expected):
    write_png(tmp_path / "a.png", np.full((9, 9, len(pixel)), pixel, np.uint16))
    assert fed(f"int32[2, 2, {channels}]", tmp_path / "a.png").tolist() == [[expected] * 2] * 2


def test_picture_refusals(picture, monkeypatch):
    with pytest.raises(onnxstep.Error, match="can't take a picture"):
        fed("float[1, 64, 7, 7]", picture)
    picture.write_bytes(picture.read_bytes()[:50])
    with pytest.raises(onnxstep.Error, match="truncated"):
        fed("float[1, 3, 4, 4]", picture)
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(onnxstep.Error, match="pip install pillow`"):
        fed("float[1, 3, 4, 4]", picture)


def write_wav(path, samples, rate=8000):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return path


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("float[N, T]", [[0.25, -0.5]]),
        ("float[T]", [0.25, -0.5]),
        ("float[N, 2, T]", [[[0.5, -1], [0, 0]]]),
        ("float[N, T, 2]", [[[0.5, 0], [-1, 0]]]),
        ("int16[1, 1, T]", [[[8192, -16384]]]),
        ("float[1, 10]", [[0.25, -0.5, *[0] * 8]]),
    ],
)
def test_sound(tmp_path, declaration, expected):
    path = write_wav(tmp_path / "a.wav", np.array([[16384, 0], [-32768, 0]]))
    assert fed(declaration, path).tolist() == expected


def test_resampling_keeps_the_pitch(tmp_path):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate) / 2

    path = write_wav(tmp_path / "a.wav", tone(44100)[:, None] * 32768, 44100)
    np.testing.assert_allclose(fed("float[T]", path, sample_rate=16000), tone(16000), atol=1e-3)


def test_sound_is_not_a_spectrogram(tmp_path):
    with pytest.raises(onnxstep.Error, match="spectrogram"):
        fed("float[N, 80, T]", write_wav(tmp_path / "a.wav", np.zeros((160, 1))))


@pytest.fixture
def text_model(tmp_path):
    words = ["?", "[PAD]", "red", "fox", "runs"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    def make(length):
        inputs = f"int32[N, {length}] input_ids, int64[N, {length}] attention_mask"
        path = tmp_path / "model.onnx"
        path.write_bytes(parse(f"g ({inputs}) => ({inputs}) {{}}").SerializeToString())
        return onnxstep.load(path)

    return make


def test_a_text_file_is_tokenised(text_model, tmp_path):
    (tmp_path / "a.txt").write_text("red fox runs\nfox\n")
    feed = resolve_inputs(text_model("S"), tmp_path / "a.txt")
    assert feed.values["input_ids"].tolist() == [[2, 3, 4], [3, 1, 1]]
    assert feed.values["attention_mask"].tolist() == [[1, 1, 1], [1, 0, 0]]
    assert feed.tokens == (("red", "fox", "runs"), ("fox", "[PAD]", "[PAD]"))


def test_python_takes_one_text_or_a_batch(text_model):
    model = text_model("S")
    assert onnxstep.read_inputs(model, text="red fox")["input_ids"].tolist() == [[2, 3]]
    batch = onnxstep.read_inputs(model, text=["red fox", "runs"])
    assert onnxstep.run(model, batch)["attention_mask"].tolist() == [[1, 1], [1, 0]]
    with pytest.raises(onnxstep.Error, match="must be a string"):
        onnxstep.read_inputs(model, text=[1])
    with pytest.raises(onnxstep.Error, match="sample rate"):
        onnxstep.read_inputs(model, sample_rate=0)


def test_words_in_a_file_of_tensors_are_not_tokenised(text_model, tmp_path):
    (tmp_path / "a.npz").write_text("not found")
    with pytest.raises(InputError, match=r"a\.npz"):
        resolve_inputs(text_model("S"), tmp_path / "a.npz")


def test_text_is_cut_or_padded_to_a_fixed_length(text_model):
    feed = resolve_inputs(text_model(2), media=Media(texts=("red fox runs", "fox")))
    assert feed.values["input_ids"].tolist() == [[2, 3], [3, 1]]
    assert "cut off" in feed.notes[-1]


def test_a_tokenizer_keeps_its_own_side_of_padding_and_its_own_limit(text_model, tmp_path):
    path = tmp_path / "tokenizer.json"
    padding = {"direction": "Left", "pad_id": 0, "pad_type_id": 0, "pad_token": "?"}
    settings = {
        "padding": {"strategy": {"Fixed": 128}, **padding},
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    feed = resolve_inputs(text_model("S"), media=Media(texts=("red fox runs", "fox")))
    assert feed.values["input_ids"].tolist() == [[2, 3], [0, 3]]
    assert "cut off" in feed.notes[-1]


def test_the_other_generation_of_tokenizers_gets_a_hint(text_model, monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(onnxstep.Error, match='pip install "tokenizers<1"'):
        resolve_inputs(text_model(2), media=Media(texts=("a",)))


def test_text_refusals(text_model, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(onnxstep.Error, match=r"not a tokenizer\.json"):
        resolve_inputs(text_model(2), media=Media(texts=("a",), tokenizer=tmp_path / "config.json"))
    with pytest.raises(onnxstep.Error, match="--tokenizer"):
        resolve_inputs(passing("int64[N, S] input_ids"), media=Media(texts=("a",)))
    with pytest.raises(onnxstep.Error, match="no input for token ids"):
        resolve_inputs(passing("float[1] x"), media=Media(texts=("a",)))
