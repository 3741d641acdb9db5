"""Whatever holds a model opens, and whatever doesn't is explained."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep.model import parsing
from tests.builders import f32
from tests.model.samples import W, assert_dense_runs, dense, nested_ifs, write

WHOLE = dense().SerializeToString()


def zipped(name):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, b"contents")
    return stream.getvalue()


def test_a_path_bytes_and_a_proto_all_open(tmp_path):
    path = write(tmp_path / "mes modèles" / "RÉSEAU (2).txt", WHOLE)
    for source in path, str(path), WHOLE, bytearray(WHOLE), dense(), onnxstep.load(path):
        assert_dense_runs(source)


def test_later_edits_of_a_proto_do_not_reach_the_model():
    proto = dense()
    model = onnxstep.load(proto)
    for tensor in proto.graph.initializer:
        tensor.raw_data = bytes(len(tensor.raw_data))
    assert_dense_runs(model)


def test_a_proto_too_large_to_encode_at_once_is_encoded_in_parts():
    assert onnx.load_from_string(parsing._encode_in_parts(dense())) == dense()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
def test_text_formats_are_told_by_content(tmp_path, form, encoding):
    text = onnx.serialization.registry.get(form).serialize_proto(dense()).decode()
    comment = "\n" if form == "json" else "# edited (by a script\n"
    data = (comment + text).replace("\n", "\r\n").encode(encoding)
    assert_dense_runs(write(tmp_path / "model.onnx", data))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (WHOLE[:3], "truncated"),
        (WHOLE[:2], "holds no graph"),
        (WHOLE[:4000], "truncated: it has 4,000 bytes"),
        (WHOLE + bytes(100), f"damaged near byte {len(WHOLE):,}"),
        (bytes(5000), "all zeros"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "web page"),
        (b'<?xml version="1.0"?><net name="m"></net>', "OpenVINO"),
        (b'{"architectures": ["BertModel"]}', "is JSON"),
        (b"Entry not found", "is text"),
        (b"print(1)\n", "is text"),
        (zipped("m/data.pkl"), "torch.onnx.export"),
        (zipped("x.npy"), ".npz"),
        (zipped("model.onnx"), "Unpack"),
        (gzip.compress(WHOLE, mtime=0), "compressed"),
        (pickle.dumps({"a": 1}), "pickle"),
        (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite"),
        (b"\x14\0\0\0ORTM\0\0", r"\.ort format"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (b'\x08\0\0\0\0\0\0\0{"a": 1}', "safetensors"),
        (onnx.numpy_helper.from_array(W, "x").SerializeToString(), "is a tensor"),
        (dense().graph.SerializeToString(), "bare graph"),
        (W.tobytes(), "not an ONNX model"),
        (b"<ir_version: 8> g (float[2] x) => (", "ONNX text, but doesn't parse"),
        (b"ir_version: 8 graph { node {", "protobuf text, but doesn't parse"),
        (b'{"irVersion": "8", "graph": {', "JSON, but doesn't parse"),
        (b"<ir_version: 8> g (" + b"seq(" * 100_000, "nested"),
        (nested_ifs(31), "nested more than 30 deep"),
        (nested_ifs(35), "nested more than 30 deep"),
        (nested_ifs(1500), "nested more than 30 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_model_is_named_on_one_line(tmp_path, content, words):
    with pytest.raises(onnxstep.Error, match=words) as caught:
        onnxstep.load(write(tmp_path / "m.onnx", content))
    assert "m.onnx" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_the_deepest_nesting_runs():
    assert onnxstep.run(nested_ifs(30), {"x": f32([2])})["y30"] == -2


def test_paths_that_lead_to_no_file(tmp_path):
    write(tmp_path / "model.onnx", WHOLE)
    for source, words in [
        (tmp_path / "modle.onnx", "Did you mean 'model.onnx'"),
        (tmp_path, "is a folder.*model.onnx"),
        (tmp_path / ("x" * 5000), "Check the path"),
        ("a\0b", "Check the path"),
        ("https://example.com/model.onnx", "web address"),
        (np.zeros(2), "not ndarray"),
    ]:
        with pytest.raises(onnxstep.Error, match=words):
            onnxstep.load(source)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(onnxstep.Error, match="pipe or a device"):
        onnxstep.load(tmp_path / "pipe")
