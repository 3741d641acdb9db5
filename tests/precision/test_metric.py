"""The study and its search follow the user's metric."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.builders import f32, normal, parse, run_onnxruntime
from tests.cli.running import call


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    """`side` overflows in float16. `logits` loses its digits to a large offset."""
    monkeypatch.chdir(tmp_path)
    text = """g (float[N,8] x) => (float[N,8] logits, float[N,8] side) {
        [up] high = Add(x, offset)  [down] logits = Sub(high, offset)
        [square] big = Mul(high, high)  [root] side = Sqrt(big) }"""
    onnx.save(parse(text, offset=f32(1024)), "model.onnx")
    Path("in").mkdir()
    for seed in range(3):
        np.savez(f"in/{seed}.npz", x=normal(16, 8, seed=seed))
    return lambda *words: call(capsys, "precision", "model.onnx", "--samples", "in", *words)


def test_only_what_the_metric_needs_is_kept(study):
    result = study("--metric", "top1", "--target", 1, "-o", "mixed.onnx", "--json").json
    assert result["verdict"] == "degraded" and 0.3 < result["metric"]["value"] < 1
    assert result["keep_fp32"] == ["up", "down"]
    assert (
        result["reached"] and result["mixed_metric"] == result["written"]["onnxruntime_metric"] == 1
    )
    assert [each["harmless"] for each in result["overflows"]] == [True]
    x = normal(16, 8)
    assert (run_onnxruntime(onnx.load("mixed.onnx"), {"x": x})[0].argmax(1) == x.argmax(1)).all()


def test_a_focus_leaves_the_other_outputs_out(study):
    result = study("--focus", "side", "--target", 40, "--json").json
    assert result["keep_fp32"] == ["square", "root"]
    assert "top1 agreement is" in study("--metric", "top1", "--target", 0.2).out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--metric", "top1"], "needs a target"),
        (["--metric", "top1", "--min-sqnr", "30"], "Give only --target"),
        (["--metric", "iou", "--target", "0.9"], "doesn't fit"),
    ],
)
def test_bad_goals(study, words, message):
    result = study(*words)
    assert result.status == 2 and message in result.err
