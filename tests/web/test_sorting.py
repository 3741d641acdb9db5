"""What dropped files are taken for."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from onnxstep import Session, load
from onnxstep.errors import ModelError
from onnxstep.inputs import Media
from onnxstep.model import parts_of
from onnxstep_app.web.drops.generating import generation_of
from onnxstep_app.web.drops.sorting import sort_files, sort_tensors
from tests.builders import normal, parse
from tests.debug.models import X, mlp
from tests.programs.decoders import decoder, encoder, merged, plain

PAIR = "g (float[N, 4] a, float[N, 4] b) => (float[N, 4] y) { inner = Add(a, b) y = Neg(inner) }"


def test_files_are_sorted_by_content_whatever_their_names(tmp_path):
    external = {"save_as_external_data": True, "location": "blob.bin", "size_threshold": 0}
    onnx.save(mlp(), tmp_path / "net", **external)
    Session(mlp()).save(tmp_path / "work.zip")
    documents = {
        "a.json": {"version": "1.0", "added_tokens": [], "model": {}},
        "b.json": [{"cat": "Session", "ph": "X", "name": "model_run"}],
        "c.json": {"x": X.tolist()},
        "d.json": {"product": "layer_0"},
        "config.json": {"hidden_size": 3},
    }
    for name, document in documents.items():
        (tmp_path / name).write_text(json.dumps(document, indent=1))
    (tmp_path / "other.onnx_data").write_bytes(X.tobytes())
    (tmp_path / "scan.npy").write_bytes(b"%PDF-1.4")
    found = sort_files(tmp_path.iterdir(), load(mlp()))
    assert [each.name for each in vars(found).pop("models")] == ["net"]
    assert {kind: sorted(x.name for x in paths) for kind, paths in vars(found).items()} == {
        "sessions": ["work.zip"],
        "weights": ["blob.bin", "other.onnx_data"],
        "tokenizers": ["a.json"],
        "profiles": ["b.json"],
        "tensors": ["c.json"],
        "mappings": ["d.json"],
        "unused": ["config.json", "scan.npy"],
    }


def test_a_broken_model_is_refused(tmp_path):
    (tmp_path / "net.onnx").write_bytes(mlp().SerializeToString()[:50])
    with pytest.raises(ModelError, match="truncated"):
        sort_files([tmp_path / "net.onnx"], load(mlp()))


@pytest.mark.parametrize(
    ("files", "kinds"),
    [
        ({"one": "a b"}, {"inputs": ["one"]}),
        ({"one": "a", "two": "b"}, {"inputs": ["one", "two"]}),
        ({"a": "", "b": "", "y": ""}, {"inputs": ["a", "b"], "activations": ["y"]}),
        ({"first": "", "second": ""}, {"inputs": ["first", "second"]}),
        ({"one": "a b inner y"}, {"activations": ["one"]}),
        ({"one": "a b", "two": "a b"}, {"samples": ["one", "two"]}),
        ({"one": "a b y", "two": "a b y"}, {"samples": ["one", "two"]}),
        ({"one": "conv1 conv2 conv3"}, {"unclear": ["one"]}),
    ],
)
def test_tensors_are_sorted_by_their_names_and_what_they_fit(tmp_path, files, kinds):
    for stem, names in files.items():
        if names:
            np.savez(tmp_path / stem, **dict.fromkeys(names.split(), X))
        else:
            np.save(tmp_path / stem, X)
    found = sort_tensors(sorted(tmp_path.iterdir()), load(parse(PAIR)), Media())
    assert {kind: [each.stem for each in paths] for kind, paths in found.items()} == kinds


def test_several_pictures_or_a_folder_of_them_are_samples(tmp_path):
    model = load(parse("g (float[1, 3, 4, 4] x) => (y) { y = Relu(x) }"))
    for name in ("cat.png", "y.png"):
        Image.fromarray((normal(4, 4, 3) > 0).astype(np.uint8)).save(tmp_path / name)
    for paths in (sorted(tmp_path.iterdir()), [tmp_path]):
        assert sort_tensors(paths, model, Media()) == {"samples": paths}


@pytest.mark.parametrize(
    ("models", "parts"),
    [
        ([decoder(), decoder(reads=False)], {"model": 1, "with_past": 0}),
        ([encoder(), merged(cross=True)], {"model": 1, "encoder": 0}),
        ([decoder(), decoder()], None),
        ([decoder(padding=False), merged()], None),
        ([plain(), decoder()], None),
        ([plain(), encoder()], None),
        ([plain(cross=True), plain(cross=True)], None),
        ([mlp(), decoder()], None),
    ],
)
def test_models_make_a_generation_only_if_each_is_needed(models, parts):
    models = [load(each) for each in models]
    found = generation_of(models, models[0])
    assert (found and {name: models.index(x) for name, x in parts_of(found).items()}) == parts
