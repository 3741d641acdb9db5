"""The outputs have the last word, and what wasn't seen is never called a match."""

import json
import os

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep_app.cli import main
from tests.builders import f32, i64, normal, parse
from tests.comparison.peers import Given, blamed, edited

X = {"x": normal(4, 16)}
LAYERS = "[first] h = MatMul(x, w)  [act] a = Relu(h)  [last] y = MatMul(a, v)"
WEIGHTS = {"w": normal(16, 16, seed=1) / 4, "v": normal(16, 16, seed=2) / 4}


def net(outputs="y", more="", layers=LAYERS, **weights):
    return parse(f"g (float[4,16] x) => ({outputs}) {{ {layers} {more} }}", **WEIGHTS | weights)


TRUE = onnxstep.run(net("h, a, y"), X)
INNER = {"h": TRUE["h"], "a": TRUE["a"]}


@pytest.mark.parametrize(
    ("theirs", "cause"),
    [
        (net("out", "out = Neg(y)"), "an extra step after node 'last'"),
        (net("out", "out = Mul(y, k)", k=f32(np.nan)), "an extra step after node 'last'"),
        (net("out", "out = Reshape(y, s)", s=i64([8, 8])), "an extra step after node 'last'"),
        (net("a"), "the tensor returned in place of 'y'"),
        (net("a", layers=LAYERS.partition("[last]")[0]), "the tensor returned in place of 'y'"),
    ],
)
def test_what_a_second_model_really_returns_is_compared(theirs, cause):
    found = onnxstep.compare(net(), theirs, X)
    assert (found.verdict, found.culprits[0].cause, blamed(found)) == ("mismatch", cause, [[]])
    assert found.output_db < 3
    assert found.outputs[0].their_name == theirs.graph.output[0].name


def test_a_renamed_output_matches_and_shows_its_counterpart():
    found = onnxstep.compare(net(), net("out", layers=LAYERS.replace("y =", "out =")), X).to_dict()
    assert (found["verdict"], found["ours"]) == ("match", "g")
    assert found["outputs"] == [
        {"name": "y", "their_name": "out", "status": "match", "sqnr_db": 300, "reason": ""}
    ]
    assert [each["their_name"] for each in found["tensors"]] == ["h", "a", "out"]


@pytest.mark.parametrize("against", ["model", "dump", "session"])
def test_an_output_that_no_step_computes_counts(against):
    ours, theirs = (net("y, anchors", anchors=f32(each)) for each in ([1, 2], [9, 9]))
    other = {
        "model": theirs,
        "dump": onnxstep.run(theirs, X),
        "session": onnxstep.Session(theirs, X),
    }
    assert "constant output 'anchors'" in onnxstep.compare(ours, other[against], X).summary
    assert onnxstep.compare(theirs, other[against], X).verdict == "match"


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("Transpose<perm=[0,2,3,1]>(r)", "match"),
        ("Squeeze(r, zero)", "match"),
        ("Transpose<perm=[0,1,3,2]>(r)", "mismatch"),
        ("Flatten(r)", "mismatch"),
        ("Unsqueeze(r, last)", "mismatch"),
    ],
)
def test_only_nhwc_and_a_batch_axis_may_change_an_outputs_shape(change, verdict):
    ours = parse("g (float[1,3,4,5] x) => (y) { y = Relu(x) }")
    text = f"g (float[1,3,4,5] x) => (y) {{ r = Relu(x)  y = {change} }}"
    found = onnxstep.compare(
        ours, parse(text, zero=i64([0]), last=i64([4])), {"x": normal(1, 3, 4, 5)}
    )
    assert found.verdict == verdict
    assert any("was compared as 1×3×4×5" in note for note in found.notes) == (verdict == "match")


def test_a_mapping_excuses_no_other_shape():
    theirs = net("out", "out = Reshape(y, s)", s=i64([8, 8]))
    for other in (theirs, onnxstep.run(theirs, X)):
        assert onnxstep.compare(net(), other, X, mapping={"y": "out"}).verdict == "mismatch"


def test_a_transposed_square_is_no_change_of_layout():
    ours = parse("g (float[2,5,5] x) => (y) { y = Relu(x) }")
    inputs = {"x": normal(2, 5, 5)}
    theirs = {"y": np.maximum(inputs["x"], 0).transpose(0, 2, 1)}
    assert onnxstep.compare(ours, theirs, inputs).verdict == "mismatch"


@pytest.mark.parametrize(
    ("ours", "theirs", "why"),
    [
        (net("y, z", "z = Sigmoid(h)"), net(), "returns nothing like it"),
        (net(), INNER | {"logits": -TRUE["y"]}, "'logits' in the given tensors has its shape"),
        (net(), INNER | {"y": np.zeros((4, 16), np.int8)}, "integers where the model has floats"),
        (net("z", "z = local.Odd(y)"), INNER | {"z": TRUE["y"]}, "can't run its operator"),
    ],
)
def test_an_owed_output_that_cannot_be_compared_is_inconclusive(ours, theirs, why):
    found = onnxstep.compare(ours, theirs, X)
    assert (found.verdict, found.outputs[-1].status) == ("inconclusive", "unchecked")
    assert why in found.summary
    with pytest.raises(AssertionError, match="Inconclusive"):
        onnxstep.testing.assert_close(ours, theirs, X)


def test_inconclusive_exits_with_2_and_prints_the_report(tmp_path, capsys):
    onnx.save(net(), tmp_path / "model.onnx")
    (dump := tmp_path / "dump").mkdir()
    for name, value in (TRUE | X).items():
        np.save(dump / f"{name}.npy", value)
    os.truncate(dump / "y.npy", 200)
    assert main(["compare", str(tmp_path / "model.onnx"), "--against", str(dump), "--json"]) == 2
    report = json.loads(capsys.readouterr().out)
    assert (report["verdict"], "truncated" in report["summary"]) == ("inconclusive", True)


def test_a_dump_owes_only_the_outputs_that_it_holds():
    partial = onnxstep.compare(net(), {"h": TRUE["h"]}, X)
    assert (partial.verdict, partial.output_db) == ("match", None)
    assert "outputs of g were not compared" in partial.summary
    assert onnxstep.compare(net(), TRUE | {"scratch": normal(4, 16, seed=9)}, X).verdict == "match"


@pytest.mark.parametrize(
    ("sign", "count", "verdict"), [(1, 4, "match"), (-1, 4, "mismatch"), (1, 3, "mismatch")]
)
def test_a_sequence_saved_item_by_item(sign, count, verdict):
    items = {f"s/{index}": sign * TRUE["y"][index : index + 1] for index in range(count)}
    assert onnxstep.compare(net("s", "s = SplitToSequence(y)"), INNER | items, X).verdict == verdict


def classifier(bias, outputs="label, maps"):
    text = f"""<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>
        g (float[4,16] x) => ({outputs}) {{
        [linear] label, p = ai.onnx.ml.LinearClassifier<classlabels_ints = [3, 7],
            coefficients = {normal(32).tolist()}, intercepts = [{bias}, 0.0],
            post_transform = "SOFTMAX">(x)
        [zip] maps = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(p) }}"""
    return onnx.parser.parse_model(text)


@pytest.mark.parametrize(("bias", "nodes"), [(0.0, []), (0.05, ["linear"])])
def test_a_matrix_stands_for_a_zipmap(bias, nodes):
    plain = classifier(bias, "label, p")
    label, matrix = onnxstep.run(plain, X).values()
    items = {
        f"maps/{i}/{key}": row[j] for i, row in enumerate(matrix) for j, key in enumerate((3, 7))
    }
    for other in (plain, {"label": label, "maps": matrix}, {"label": label} | items):
        found = onnxstep.compare(classifier(0.0), other, X)
        assert [each[0] for each in blamed(found)] == nodes
        assert found.verdict == ("mismatch" if nodes else "match")


def branching(untaken, condition="flag = Identity(use)", inputs="bool use", read="h"):
    return parse(f"""g (float[4,16] x, {inputs}) => (y) {{ h = Relu(x)  {condition}
        [if] y = If(flag) <then_branch = a () => (float[4,16] t) {{ t = {untaken}({read}) }},
                           else_branch = b () => (float[4,16] e) {{ e = Tanh(h) }}> }}""",
        rate=i64(8000))  # fmt: skip


@pytest.mark.parametrize(
    ("how", "inputs", "advice"),
    [
        ({}, {"use": np.array(False)}, {"use": True}),
        (
            {"condition": "flag = Equal(sr, rate)", "inputs": "int64 sr"},
            {"sr": i64(1)},
            {"sr": 8000},
        ),
    ],
)
def test_a_changed_branch_that_never_ran_and_the_input_that_reaches_it(how, inputs, advice):
    ours, theirs = branching("Abs", **how), branching("Neg", **how)
    found = onnxstep.compare(ours, theirs, X | inputs)
    [(name, value)] = advice.items()
    assert found.verdict == "inconclusive"
    assert "'if/then_branch'" in found.summary
    assert f"'{name}' set to {str(value).lower()}" in found.summary
    assert onnxstep.compare(ours, theirs, X | {name: np.array(value)}).verdict == "mismatch"
    assert onnxstep.compare(ours, branching("Abs", **how), X | inputs).verdict == "match"
    rewired = branching("Abs", read="x", **how)
    assert onnxstep.compare(ours, rewired, X | inputs).verdict == "inconclusive"


def test_a_branch_that_no_input_reaches_is_no_doubt():
    ours, theirs = (branching(op, "flag = Less(rate, rate)") for op in ("Abs", "Neg"))
    assert onnxstep.compare(ours, theirs, X | {"use": np.array(True)}).verdict == "match"


def test_a_changed_body_of_a_loop_that_makes_no_trip():
    def looping(op):
        return parse(f"""g (float[4,16] x, int64 n) => (y) {{ h = Relu(x) [loop] y = Loop(n, "", h)
            <body = b (int64 i, bool c, float[4,16] s) => (c, t) {{ t = {op}(s) }}> }}""")

    found = onnxstep.compare(looping("Abs"), looping("Neg"), X | {"n": i64(0)})
    assert found.verdict == "inconclusive"
    assert "'loop/body'" in found.summary
    assert "depends on 'n'" in found.summary


def test_the_verdict_names_an_edit_or_a_precision_of_our_side():
    broken = edited(net(), X, a="x * 2")
    found = onnxstep.compare(broken, Given(a=broken.tensor("a"), y=broken.tensor("y")))
    assert found.summary.startswith("Match with the other side, for g with 1 edit:")
    found = onnxstep.compare(net(), "fp32", X, precision="fp16")
    assert found.to_dict()["ours"] == "g in fp16"
    assert "the outputs of g in fp16 are at 6" in found.summary
