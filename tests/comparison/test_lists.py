"""Outputs whose rows a node picks are matched as a set. No other output is."""

import numpy as np
import onnx
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse
from tests.cli.running import call
from tests.comparison.alignment.networks import with_weight

PICKING = {
    "NMS": """chosen = NonMaxSuppression(boxes, scaled, most, overlap, threshold)
        index = Gather<axis=1>(chosen, two)""",
    "TopK": "best, index = TopK(flat, count)",
    "NonZero": "over = Greater(flat, threshold)  at = NonZero(over)  index = Squeeze(at, first)",
}
RNG = np.random.default_rng(0)
STARTS = np.stack(np.divmod(np.arange(60), 8), 1) * 50 + 10
FEED = {
    "boxes": f32(np.c_[STARTS, STARTS + 30])[None],
    "scores": f32([*RNG.permutation(np.linspace(0.6, 0.6005, 57)), 0.501, 0.1, 0.1])[None, None],
}


def detector(kind):
    text = f"""g (float[1,60,4] boxes, float[1,1,60] scores)
        => (float[M,4] found, float[M] sure, int64[M] labels) {{
        [scale] scaled = Mul(scores, gain)
        flat = Reshape(scaled, all)  rows = Squeeze(boxes, first)
        {PICKING[kind]}
        found = Gather(rows, index)  sure = Gather(flat, index)
        labels = Gather(classes, index) }}"""
    sizes = {
        "most": i64([100]),
        "two": i64(2),
        "count": i64([58]),
        "all": i64([-1]),
        "first": i64([0]),
    }
    floats = {"overlap": f32([0.5]), "threshold": f32([0.5]), "gain": np.ones(60, np.float32)}
    return parse(text, classes=np.arange(60) % 3, **sizes, **floats)


@pytest.mark.parametrize("kind", ["NMS", "NonZero"])
def test_one_box_fewer_is_an_error_of_one_box(kind):
    model = detector(kind)
    other = with_weight(model, "gain", lambda x: np.where(np.arange(60) == 57, x * 0.99, x))
    report = onnxstep.compare(model, other, FEED)
    assert report.verdict == "mismatch" and report.culprits[0].nodes == ("scale",)
    assert 14 < report.output_db < 18 and 14 < report.culprits[0].impact_db < 18
    assert any("We have 58, and they have 57" in note for note in report.notes)
    assert any("--metric detections" in note for note in report.notes)
    assert onnxstep.compare(model, other, FEED, metric="detections").metric.value == 114 / 115


@pytest.mark.parametrize("kind", ["NMS", "TopK"])
def test_the_same_boxes_in_another_order_match_only_if_each_keeps_its_label(kind):
    model, order = detector(kind), RNG.permutation(58)
    outputs = onnxstep.run(model, FEED)
    shuffled = {name: x[order] for name, x in outputs.items()}
    report = onnxstep.compare(model, shuffled, FEED)
    assert (report.verdict, report.output_db) == ("match", 300)
    mixed = onnxstep.compare(model, shuffled | {"labels": outputs["labels"]}, FEED)
    assert mixed.verdict == "mismatch" and mixed.output_db < 10


@pytest.mark.parametrize("kind", ["NMS", "TopK"])
def test_another_order_keeps_no_node_in_float32(kind, tmp_path, capsys):
    onnx.save(detector(kind), tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **FEED)
    narrow = onnxstep.run(detector(kind), FEED, precision="fp16")
    assert not np.array_equal(narrow["found"], onnxstep.run(detector(kind), FEED)["found"])
    result = call(capsys, "precision", tmp_path / "model.onnx", "-i", tmp_path / "in.npz", "--json")
    assert (result.json["verdict"], result.json["keep_fp32"]) == ("ok", [])


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("best, index = TopK<axis=0>(x, k)  y = Cast<to=1>(index)", id="a ranking"),
        pytest.param("y, index = TopK<axis=0>(x, k)", id="the best values"),
        pytest.param("g, i = TopK(x, k)  s = ReduceSum(g, last)  y = Mul(x, s)", id="a router"),
        pytest.param(
            "m = ReduceMax(x, last)  on = Greater(m, low)  y = Compress<axis=0>(x, on)",
            id="a filter",
        ),
    ],
)
def test_an_order_that_means_something_is_still_judged(body):
    text = f"g (float[8,8] x) => (float[M,8] y) {{ {body.replace('Max(', 'Max<keepdims=0>(')} }}"
    model, feed = parse(text, k=i64([4]), last=i64([-1]), low=f32(0)), {"x": normal(8, 8)}
    turned = {"y": onnxstep.run(model, feed)["y"][::-1]}
    assert onnxstep.compare(model, turned, feed).verdict == "mismatch"
