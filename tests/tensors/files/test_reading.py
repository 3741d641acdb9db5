"""Reading tensor files without a model."""

import contextlib
import io
import json
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

import onnxstep
from onnxstep.tensors.files import read_tensors
from tests.builders import f32, parse
from tests.tensors.files import samples
from tests.tensors.files.samples import npy, npz, pb, safetensors, wav

X = f32([[0.5, -1.25, 2], [-2.5, 1.5, 0.25]])
SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return dict(read_tensors(tmp_path / name))

    return write_and_read


def zipped(name, content=b"", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        archive.writestr(name, content)
    return stream.getvalue()


@given(arrays.arrays(arrays.scalar_dtypes().filter(lambda d: d.kind not in "mM"), SHAPES))
def test_numpy_files_read_as_numpy_wrote_them(read, x):
    for content in (npy(x), npy(np.asarray(x, order="F")), npz(a=x)):
        np.testing.assert_array_equal(read("a", content)["a"], x, strict=True)


@given(arrays.arrays(st.sampled_from([np.float32, np.int64]), SHAPES))
def test_other_typed_formats(read, x):
    for name, content in [
        ("a.pb", pb(x)),
        ("b.safetensors", safetensors(a=x)),
        ("c.json", samples.polygraphy(a=x)),
        ("d.json", samples.polygraphy_results(a=x)),
    ]:
        np.testing.assert_array_equal(read(name, content)["a"], x, strict=True)


@given(
    arrays.arrays(st.sampled_from([np.float64, np.int64, bool]), arrays.array_shapes(min_dims=0))
)
def test_nested_lists(read, x):
    np.testing.assert_array_equal(read("a.json", json.dumps(x.tolist()))["a"], x, strict=True)
    np.testing.assert_array_equal(read("a.json", repr(x.tolist()))["a"], x, strict=True)


@given(st.lists(st.text(max_size=8), min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_text_survives(read, texts, encoding):
    content = json.dumps(texts, ensure_ascii=False).encode(encoding)
    assert read("a.json", content)["a"].tolist() == texts


def test_safetensors_holds_narrow_types(read):
    x = X.astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(read("a", safetensors(x=x))["x"], x, strict=True)


@pytest.mark.parametrize(
    "document",
    [
        {"inputs": [{"name": "x", "shape": [2, 3], "datatype": "FP32", "data": X.tolist()}]},
        {"inputs": {"x": X.tolist()}},
        {"instances": [{"x": row} for row in X.tolist()]},
        {"x": {"dims": [2, 3], "type": "float32", "data": X.ravel().tolist()}},
    ],
)
def test_requests_to_model_servers(read, document):
    np.testing.assert_array_equal(read("a.json", json.dumps(document))["x"], X)


@pytest.mark.parametrize(
    ("data", "encoding", "width"),
    [
        (bytes([0, 192]), 1, 1),
        (np.array([-(2**15), 2**14], "<i2").tobytes(), 1, 2),
        (bytes([0, 0, 128, 0, 0, 64]), 1, 3),
        (f32([-1, 0.5]).tobytes(), 3, 4),
    ],
)
def test_wav_encodings(read, data, encoding, width):
    assert read("a.wav", wav(data, encoding, width))["a"].tolist() == [[-1], [0.5]]


@pytest.mark.parametrize("length", [0, 0x7FFF0000, 0xFFFFFFFF])
def test_a_wav_file_from_a_pipe_has_no_true_length(read, length):
    whole = wav(np.int16([-32768, 16384]).tobytes(), 1, 2)
    piped = whole[:-8] + length.to_bytes(4, "little") + whole[-4:]
    assert read("a.wav", piped)["a"].tolist() == [[-1], [0.5]]


def test_a_folder_is_listed_without_being_read(tmp_path):
    (tmp_path / "block").mkdir()
    for name, content in {
        "t10.npy": npy(X)[:-1],
        "t2.raw": X.tobytes(),
        "block/out.npy": npy(X),
        "output_0.pb": pb(X, "/fc/out"),
        "page.html": b"<html>",
        ".DS_Store": b"x",
    }.items():
        (tmp_path / name).write_bytes(content)
    tensors = read_tensors(tmp_path)
    assert list(tensors) == ["block/out", "/fc/out", "page", "t2", "t10"]
    assert "t10" in tensors
    np.testing.assert_array_equal(tensors["block/out"], X)
    np.testing.assert_array_equal(tensors.entries["t2"].read_like(X.dtype, X.shape), X)
    with pytest.raises(onnxstep.Error, match="truncated"):
        tensors["t10"]


class Explodes:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


HUGE_HEADER = npy(X).replace(b"(2, 3), }" + b" " * 13, b"(99999999999999, 3), }")

REFUSED = [
    ("a.npy", b"", "empty"),
    ("a.npy", npy(X)[:-4], "truncated"),
    ("a.npy", npy(X)[:20], "truncated"),
    ("a.npy", HUGE_HEADER, "truncated"),
    ("a.npy", X.tobytes(), "rename it to .bin"),
    ("a.npy", npy(np.array([Explodes()])), "pickle"),
    ("a.npy", npy(np.zeros(1, "f4,i4")), "records"),
    ("a.npy", "version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ("a.npz", "\n<!DOCTYPE html>", "web page"),
    ("a.npz", npz(x=X)[:-30], "truncated"),
    ("a.npz", zipped("x.npy", npy(X), zipfile.ZIP_BZIP2), "not compressed as NumPy"),
    ("a.pkl", pickle.dumps(Explodes()), "pickle"),
    ("a.pt", zipped("archive/data.pkl"), "PyTorch"),
    ("a.xlsx", zipped("[Content_Types].xml"), "as CSV"),
    ("a.pb", pb(X)[:-3], "truncated"),
    ("a.onnx", parse("g () => () {}").SerializeToString(), "ONNX model"),
    ("a.safetensors", safetensors(x=X)[:-1], "truncated"),
    ("a.safetensors", b"\xff" * 4 + bytes(4) + b'{"', "too long"),
    ("a.json", '{"x": [1, 2', "truncated"),
    ("a.json", '{"x": 1, "x": 2}', "two entries named 'x'"),
    ("a.json", "[1, null]", "null"),
    ("a.json", '[1, "2"]', "mixes numbers with text"),
    ("a.json", "[" * 100_000, "nested"),
    ("a.json", '[{"x": {"tensor": "", "polygraphy_class": "torch.Tensor"}}]', "PyTorch pickle"),
    ("a.wav", wav(bytes(8), 1, 2)[:-2], "truncated"),
    ("a.wav", wav(bytes(8), 2, 2), "compressed"),
]


@pytest.mark.parametrize(("name", "content", "words"), REFUSED, ids=[each[2] for each in REFUSED])
def test_refusals_name_the_file_and_the_cause(read, name, content, words):
    with pytest.raises(onnxstep.Error, match=f"{name}': .*{words}"):
        read(name, content)


def test_unpacking_is_bounded_and_adjustable(read, monkeypatch):
    content = npz(x=np.zeros(1_000_000, np.uint8))
    monkeypatch.setenv("ONNXSTEP_MAX_UNPACKED", "500KB")
    with pytest.raises(onnxstep.Error, match=r"unpacks to 1\.0 MB.*ONNXSTEP_MAX_UNPACKED"):
        read("a.npz", content)
    monkeypatch.setenv("ONNXSTEP_MAX_UNPACKED", "2MB")
    assert read("a.npz", content)["x"].size == 1_000_000


@pytest.mark.parametrize(
    ("name", "content"), samples.one_of_each().items(), ids=samples.one_of_each()
)
@settings(max_examples=25)
@given(data=st.data())
def test_a_damaged_file_gives_values_or_our_error(read, name, content, data):
    assert read(name, content)
    start = data.draw(st.integers(0, len(content)))
    end = data.draw(st.sampled_from([start, start + 1, start + 4, len(content)]))
    with contextlib.suppress(onnxstep.Error):
        assert read(name, content[:start] + data.draw(st.binary(max_size=4)) + content[end:])
