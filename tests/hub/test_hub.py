import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from tokenizers import Tokenizer, models, pre_tokenizers

import onnxstep
from tests.builders import parse
from tests.cli.running import call
from tests.debug.models import X, mlp
from tests.hub.mock_hub import ADDRESS, mock_hub, with_external_data
from tests.model.samples import external_dense, write

NEGATION = "g (float[N, 4] x) => (float[N, 4] y) { y = Neg(x) }"


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path) as served:
        yield served


def output(model):
    return onnxstep.run(model, {"x": X})["y"]


def test_a_model_comes_with_its_external_data_and_only_once(hub):
    for address in (ADDRESS, Path(ADDRESS)):
        np.testing.assert_array_equal(output(address), output(mlp()))
    assert hub.downloads == ["onnx/model.onnx", "onnx/data/weights.bin"]


@pytest.mark.parametrize("in_xet", [("model.onnx", ".bin"), ".bin", "model.onnx"])
def test_external_data_is_found_in_the_store_that_repositories_share(hub, tmp_path, in_xet):
    hub.uses_xet = lambda name: name.endswith(in_xet)
    model = onnxstep.load(ADDRESS)
    assert any(
        x.path.resolve().is_relative_to(tmp_path / "cache/blobs") for x in model.storage.files
    )
    (tmp_path / "link.onnx").symlink_to(model.path)
    for source in (model, model.path, tmp_path / "link.onnx"):
        np.testing.assert_array_equal(output(source), output(mlp()))


@pytest.mark.parametrize("way", ["name", "path", "link", "blob", "other repository"])
def test_a_model_in_the_cache_reads_no_other_file(hub, tmp_path, way):
    hub.uses_xet = lambda name: True
    model, data = external_dense("0" * 64)
    if way == "path":
        model, _ = external_dense(f"../../../../blobs/00/{'0' * 64}")
    hub.commit({"onnx/model.onnx": model.SerializeToString()})
    path = onnxstep.load(ADDRESS).path
    beside = path.parent / ("0" * 64)
    secret = write(tmp_path / "cache/blobs/00" / beside.name, data)
    if way == "name":
        write(path.resolve().with_name(beside.name), data)
    elif way == "link":
        (elsewhere := tmp_path / "upload").mkdir()
        (elsewhere / beside.name).symlink_to(secret)
        path = write(elsewhere / "model.onnx", model)
    elif way != "path":
        blobs = tmp_path / "cache" / f"models--acme--{'tiny' if way == 'blob' else 'other'}/blobs"
        blobs.mkdir(parents=True, exist_ok=True)
        (blobs / "tag").symlink_to(write(tmp_path / "secret", data) if way == "blob" else secret)
        beside.symlink_to(blobs / "tag")
    with pytest.raises(onnxstep.Error, match="is missing" if way == "name" else "is outside"):
        onnxstep.run(path)


def test_a_revision_picks_the_commit(hub):
    first = hub.main
    hub.commit({"onnx/model.onnx": parse(NEGATION).SerializeToString()})
    np.testing.assert_array_equal(output(ADDRESS), -X)
    np.testing.assert_array_equal(output(ADDRESS.replace("tiny", f"tiny@{first}")), output(mlp()))


def test_missing_external_data_is_a_finding(hub):
    del hub.commits[hub.main]["onnx/data/weights.bin"]
    assert "data/weights.bin" in onnxstep.load(ADDRESS).findings[0].message


def test_a_saved_session_fetches_the_commit_that_it_was_saved_on(hub, tmp_path):
    session = onnxstep.Session(ADDRESS, {"x": X})
    session.step()
    session.save(tmp_path / "work.onnxstep")
    shutil.rmtree(tmp_path / "cache")
    hub.commit({"onnx/model.onnx": parse(NEGATION).SerializeToString()})
    assert onnxstep.Session.open(tmp_path / "work.onnxstep").step().node.name == "second"


def test_it_can_be_the_other_side(hub, tmp_path):
    changed = mlp()
    changed.graph.node[3].op_type = "Tanh"
    hub.commit(with_external_data(changed, tmp_path / "changed"))
    assert onnxstep.compare(mlp(), ADDRESS, {"x": X}).culprits[0].nodes == ("third",)


@pytest.mark.parametrize(
    "command", ["info", "run", "profile", "precision --to fp16", f"compare --against {ADDRESS}"]
)
def test_commands_take_an_address(hub, capsys, command):
    result = call(capsys, *command.split(), ADDRESS, "--json")
    assert (result.status, bool(result.json)) == (0, True)


@pytest.mark.parametrize("options", [[], ["--tokenizer", "hf://acme/tiny"]])
def test_text_fetches_the_tokenizer_also_offline(hub, capsys, tmp_path, monkeypatch, options):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "red": 1, "fox": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    model = parse("g (int64[B, T] input_ids) => (int64[B, T] y) { y = Neg(input_ids) }")
    files = {"onnx/model.onnx": model.SerializeToString()}
    hub.commit({**files, "tokenizer.json": tokenizer.to_str().encode()})
    onnxstep.load(ADDRESS)
    assert "tokenizer.json" not in hub.downloads
    for is_offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
        saved = tmp_path / f"{is_offline}.npz"
        assert call(capsys, "run", ADDRESS, "--text", "fox red", "-o", saved, *options).status == 0
        assert np.load(saved)["y"].tolist() == [[-2, -1]]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://acme", "hf://OWNER/REPO/PATH"),
        ("hf://acme/tiny/../model.onnx", "not a Hub address"),
        ("hf://acme/tiny", "Its models are onnx/model.onnx"),
        ("hf://acme/tiny/model.onnx", "Did you mean 'onnx/model.onnx'"),
        ("hf://acme/tiny@v9/onnx/model.onnx", "no branch, tag or commit 'v9'"),
        ("hf://acme/absent/model.onnx", "no repository acme/absent"),
        ("hf://acme/gated/model.onnx", "is gated"),
        ("hf://acme/broken/model.onnx", "HTTP 400"),
        ("hf://acme/a--b/model.onnx", "name of a repository"),
        ("hf://acme/tiny/onnx/data/weights.bin", "weights.bin is .*not an ONNX model"),
        ("https://huggingface.co/acme/tiny/blob/main/onnx/model.onnx", f"Open it as {ADDRESS}"),
    ],
)
def test_a_bad_address_is_explained(hub, address, cause):
    with pytest.raises(onnxstep.Error, match=cause):
        onnxstep.load(address)


def test_offline_it_says_what_is_not_cached(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(onnxstep.Error, match="not in the cache"):
        onnxstep.load(ADDRESS)


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(onnxstep.Error, match="pip install huggingface_hub"):
        onnxstep.load(ADDRESS)
