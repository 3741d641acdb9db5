"""Large channels can't hide small ones, ids count by the share that changed, padding not at all."""

import json

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep_app.cli import main
from tests.builders import f32, i64, normal, parse
from tests.comparison.peers import Given, blamed, edited


def detector(axis):
    text = f"""g (float[1,200,4] b, float[1,200,20] s) => (y) {{
        u = Sigmoid(b)  [boxes] p = Mul(u, pixels)  l = Sub(s, nine)  [scores] q = Sigmoid(l)
        c = Concat<axis=2>(p, q)  y = Transpose<perm=[0, {3 - axis}, {axis}]>(c) }}"""
    inputs = {"b": normal(1, 200, 4), "s": normal(1, 200, 20, seed=1)}
    inputs["s"][0, :5, 6] = 11
    return parse(text, pixels=f32(640), nine=f32(9)), inputs


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_boxes_cannot_hide_scores_in_the_tolerance(axis, precision):
    model, inputs = detector(axis)
    y = onnxstep.run(model, inputs, precision=precision)["y"]
    assert onnxstep.compare(model, Given(y=y), inputs).verdict == "match"
    np.moveaxis(y, axis, 0)[4:] = 0
    [culprit] = onnxstep.compare(model, Given(y=y), inputs).culprits
    assert "own scale" in culprit.reason
    assert culprit.nearer is None


@pytest.mark.parametrize("axis", [1, 2])
def test_boxes_cannot_hide_scores_in_the_ranking(axis):
    model, inputs = detector(axis)
    found = onnxstep.compare(model, edited(model, inputs, p="x * 1.01", q="x * 0"), inputs)
    assert blamed(found) == [["scores"], ["boxes"]]
    assert found.culprits[0].impact_db > found.culprits[1].impact_db == pytest.approx(40, abs=0.1)
    assert any("own scale" in note for note in found.notes)


def test_one_row_of_very_different_quantities():
    model, x = parse("g (float[1,3] x) => (y) { y = Abs(x) }"), f32([[2e4, 0.3, 0.2]])
    assert onnxstep.compare(model, Given(y=x * f32([1, 0, 0])), {"x": x}).verdict == "mismatch"


def test_ids_count_by_the_share_that_changed(tmp_path, capsys):
    text = "g (float[20,16] x) => (y) { m = Add(x, far)  i = ArgMax<axis=1>(m)  y = Add(i, base) }"
    model, inputs = parse(text, far=f32(8000), base=i64(30000)), {"x": normal(20, 16)}
    y = onnxstep.run(model, inputs)["y"]
    y[:2] += 1
    found = onnxstep.compare(model, Given(y=y), inputs)
    assert found.output_db == found.culprits[0].impact_db == pytest.approx(10)
    onnx.save(model, tmp_path / "model.onnx")
    assert main(["precision", str(tmp_path / "model.onnx"), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["verdict"] == "degraded"


def encoder(length, mask="attention_mask", tail="y = Identity(mixed)", **weights):
    """Its width is its length, so only what the axes hold can tell them apart."""
    text = f"""g (int64[2,{length}] ids, int64[2,{length}] {mask}) => (y) {{
        [embed] e = Gather(table, ids)  [project] v = MatMul(e, w)  t = Transpose<perm=[0,2,1]>(e)
        s = MatMul(e, t)  f = Cast<to=1>({mask})  k = Unsqueeze(f, one)  n = Sub(k, unit)
        [bias] b = Mul(n, large)  [masked] a = Add(s, b)  p = Softmax(a)  mixed = MatMul(p, v)
        {tail} }}"""
    usual = {
        "table": normal(50, length) / 2,
        "w": normal(length, length, seed=1),
        "large": f32(1e4),
    }
    return parse(text, one=i64([1]), unit=f32(1), **usual | weights)


def tokens(length, mask="attention_mask"):
    real = np.arange(length) < i64([[length // 2], [3]])
    return {"ids": (np.arange(2 * length).reshape(2, -1) + 1) * real, mask: i64(real)}


@pytest.mark.parametrize(
    "tail",
    [
        "y = Identity(mixed)",
        "y = Transpose<perm=[0,2,1]>(mixed)",
        "y = Transpose<perm=[1,0,2]>(mixed)",
    ],
)
def test_what_differs_only_on_padding_is_no_culprit(tail):
    table = normal(50, 16) / 2
    table[0] += 1
    ours, theirs = encoder(16, tail=tail), encoder(16, tail=tail, table=table)
    assert onnxstep.compare(ours, theirs, tokens(16)).verdict == "match"
    assert blamed(onnxstep.compare(ours, theirs, tokens(16), mask="none")) == [["embed"]]


def test_real_tokens_decide_the_ranking():
    table, w = normal(50, 16) / 2, normal(16, 16, seed=1) * 1.05
    table[0], table[1] = table[0] * 3, table[1] * 1.001
    ours, theirs = encoder(16), encoder(16, table=table, w=w)
    assert blamed(onnxstep.compare(ours, theirs, tokens(16))) == [["project"], ["embed"]]
    assert blamed(onnxstep.compare(ours, theirs, tokens(16), mask="none"))[0] == ["embed"]


def test_a_mask_that_is_lost_on_their_side_is_a_fault():
    assert blamed(onnxstep.compare(encoder(16), encoder(16, large=f32(0)), tokens(16))) == [
        ["bias"]
    ]
    ours = encoder(16)
    found = onnxstep.compare(ours, edited(ours, tokens(16), a='t["s"]'), tokens(16))
    assert blamed(found) == [["masked"]]


def test_another_number_for_never_is_no_fault():
    model = encoder(16, large=f32(3e38))
    assert onnxstep.compare(model, "fp16", tokens(16)).verdict == "match"
    assert onnxstep.compare(model, "fp16", tokens(16), mask="none").verdict == "mismatch"


def test_a_few_dead_channels_decide_nothing():
    gains = f32([1] * 62 + [1e-5] * 2)
    model = parse("g (float[32,64] x) => (y) { [neg] a = Neg(x)  [gain] y = Mul(a, k) }", k=gains)
    inputs = {"x": normal(32, 64)}
    found = onnxstep.compare(
        model, edited(model, inputs, a="x * 1.1", y="x * (abs(x) > 1e-3)"), inputs
    )
    assert blamed(found)[0] == ["neg"]


def test_padding_is_followed_past_a_node_that_zeroes_it():
    text = """g (float[2,8,16] x, float[2,8] attention_mask) => (y) {
        m = Unsqueeze(attention_mask, last)  z = Mul(x, m)  y = Cos(z) }"""
    inputs = {"x": normal(2, 8, 16), "attention_mask": f32(tokens(8)["attention_mask"])}
    theirs = Given(y=np.cos(inputs["x"]))
    assert onnxstep.compare(parse(text, last=i64([2])), theirs, inputs).verdict == "match"


def test_a_decoders_mask_covers_its_cache_too():
    text = "g (int64[2,4] ids, int64[2,10] attention_mask) => (y) { y = Gather(table, ids) }"
    mask = i64([[1] * 10, [1] * 8 + [0] * 2])
    inputs = {"ids": i64([[1, 2, 3, 4], [5, 6, 0, 0]]), "attention_mask": mask}
    for row, verdict in [(0, "match"), (6, "mismatch")]:
        ours, theirs = (
            parse(text, table=normal(8, 16) + k * f32(np.arange(8) == row)[:, None]) for k in (0, 1)
        )
        assert onnxstep.compare(ours, theirs, inputs).verdict == verdict


def test_a_mask_never_lands_on_channels_of_its_length():
    tail = "pooled = ReduceMean<keepdims=0>(mixed, one)  [shift] y = Add(pooled, offset)"
    ours, theirs = (encoder(16, tail=tail, offset=f32([0] * 8 + [k] * 8)) for k in (0, 9))
    for mask in (None, "attention_mask"):
        assert blamed(onnxstep.compare(ours, theirs, tokens(16), mask=mask)) == [["shift"]]


def test_a_mask_of_what_to_fill_in_is_not_taken_for_padding():
    text = "g (float[1,1,8,8] x, float[1,1,8,8] mask) => (y) { y = Add(x, mask) }"
    inputs = {"x": normal(1, 1, 8, 8), "mask": f32(normal(1, 1, 8, 8, seed=1) > 0)}
    theirs = Given(y=(inputs["x"] + 1) * inputs["mask"])
    assert onnxstep.compare(parse(text), theirs, inputs).verdict == "mismatch"
