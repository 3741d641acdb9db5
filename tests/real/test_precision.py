"""Float16 ruins T5's encoder, which a few nodes rescue, and leaves MiniLM alone."""

import numpy as np
import onnx
import pytest

import onnxstep
from benchmarks import zoo
from tests.builders import run_onnxruntime
from tests.cli.running import call

pytestmark = pytest.mark.real


def study(name, capsys, folder, *options):
    np.savez(folder / "feed.npz", **zoo.inputs(name))
    return call(capsys, "precision", zoo.path(name), "-i", folder / "feed.npz", "--json", *options)


def test_t5_is_ruined_and_rescued(capsys, tmp_path):
    result = study("t5", capsys, tmp_path, "-o", mixed := tmp_path / "mixed.onnx")
    report = result.json
    assert (result.status, report["verdict"]) == (1, "degraded")
    assert report["sqnr_db"] < 3
    first = next(each for each in report["overflows"] if not each["harmless"])
    assert first["node"].endswith("block.0/layer.0/layer_norm/Pow")
    assert first["outputs"] == []
    assert len(report["keep_fp32"]) <= 55
    assert report["mixed_sqnr_db"] >= 40
    assert mixed.stat().st_size < 0.52 * zoo.path("t5").stat().st_size

    onnx.checker.check_model(mixed, full_check=True)
    [exact], [rough] = (
        run_onnxruntime(onnx.load(p), zoo.inputs("t5")) for p in (zoo.path("t5"), mixed)
    )
    assert np.linalg.norm(rough - exact) < 0.01 * np.linalg.norm(exact)


def test_the_printed_call_converts_t5(capsys, tmp_path):
    np.savez(tmp_path / "feed.npz", **zoo.inputs("t5"))
    text = call(capsys, "precision", zoo.path("t5"), "-i", tmp_path / "feed.npz").out
    names = {"model": onnx.load(zoo.path("t5"))}
    [exact] = run_onnxruntime(names["model"], zoo.inputs("t5"))
    exec(text[text.index("from onnxruntime") :], names)
    [rough] = onnxstep.run(names["converted"].model, zoo.inputs("t5")).values()
    assert "was run and checked" in text
    assert np.linalg.norm(rough - exact) < 0.002 * np.linalg.norm(exact)


def test_minilm_is_fine_with_a_near_miss(capsys, tmp_path):
    result = study("minilm", capsys, tmp_path)
    report = result.json
    assert (result.status, report["verdict"], report["keep_fp32"]) == (0, "ok", [])
    assert report["overflows"]
    for each in report["overflows"]:
        assert each["harmless"]
        assert [node.rpartition("/")[2] for node in each["ends_at"]] == ["Softmax"]
    nearest = report["near_misses"][0]
    assert nearest["node"].endswith("LayerNorm/Pow")
    assert 1 < nearest["headroom"] < 2
