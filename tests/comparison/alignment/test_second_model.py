"""A second model is aligned by names, structure and values, and only what is wrong is blamed."""

import json

import numpy as np
import onnx
import pytest

import onnxstep
from benchmarks.planting import Planter, erased
from benchmarks.variants import VARIANTS
from tests.builders import f32, i64, normal, parse
from tests.comparison.alignment.networks import (
    IMAGE,
    TOKENS,
    blamed,
    convolutional,
    copied,
    named,
    node_of,
    renamed,
    transformer,
    with_node,
    with_weight,
)

X = {"x": normal(6, 8)}
WEIGHTS = {"w": normal(8, 8, seed=1), "u": normal(8, 8, seed=2), "b": normal(8, seed=3) / 20}


def small(body, **more):
    text = f"g (float[6,8] x) => (float[6,8] y) {{ {body} }}"
    return named(parse(text, **WEIGHTS | more))


def variant(model, feed, name, folder):
    onnx.save(model, folder / "model.onnx")
    VARIANTS[name](folder / "model.onnx", feed, folder / "variant.onnx")
    return onnx.load(folder / "variant.onnx")


def test_a_disguised_copy_is_checked_throughout():
    report = onnxstep.compare(transformer(), erased(transformer()), TOKENS)
    assert report.counts == {"match": 69, "created": 0, "inherited": 0, "unchecked": 0}
    assert report.differences == []


@pytest.mark.parametrize("build, feed", [(transformer, TOKENS), (convolutional, IMAGE)])
def test_planted_faults_are_blamed_alone(build, feed):
    planter = Planter(build(), feed)
    for seed in range(6):
        plant = planter.plant(seed)
        nameless = {f"blob{index}": x for index, x in enumerate(plant.tensors.values())}
        for other in (plant.model, erased(plant.model, seed), plant.tensors, nameless):
            assert blamed(build(), other, feed) == [(plant.node,)], plant.how


def test_two_faults_in_a_row_are_both_found():
    faulty = with_node(with_weight(transformer(), "b1", lambda b: -b), "ACTIVE1", "Tanh")
    assert sorted(blamed(transformer(), erased(faulty), TOKENS)) == [("ACTIVE1",), ("BIASED1",)]


def test_a_transposition_that_is_left_out_is_not_taken_for_a_layout():
    text = """g (float[2,4,4] x) => (float[2,4,4] y) {
        t = Transpose<perm=[0,2,1]>(x)  r = Tanh(t)  y = MatMul(r, w) }"""
    model = named(parse(text, w=normal(4, 4)))
    faulty = with_node(model, "T", perm=[0, 1, 2])
    assert blamed(model, erased(faulty), {"x": normal(2, 4, 4)}) == [("T",)]


def test_reused_names_mislead_nothing():
    names = [node.output[0] for node in transformer().graph.node][:-1]
    shifted = dict(zip(names, names[1:] + names[:1], strict=True))
    assert blamed(transformer(), renamed(transformer(), shifted), TOKENS) == []
    faulty = renamed(with_node(transformer(), "PROBS1", axis=2), shifted)
    assert blamed(transformer(), faulty, TOKENS) == [("PROBS1",)]


@pytest.mark.parametrize(
    "first, second",
    [
        pytest.param(
            "m = MatMul(x, w)  a = Add(m, b)  y = Tanh(a)",
            "m = Gemm(x, w, b)  y = Tanh(m)",
            id="fused under the earlier name",
        ),
        pytest.param(
            "m = MatMul(x, w)  r = Relu(m)  n = MatMul(r, u)  y = Tanh(n)",
            "m = MatMul(x, w4)  r = Relu(m)  n = MatMul(r, u4)  y = Tanh(n)",
            id="a scale moved between weights",
        ),
        pytest.param(
            "t = Tanh(x)  s = Sigmoid(x)  p = Mul(x, t)  y = Mul(p, s)",
            "t = Tanh(x)  s = Sigmoid(x)  p = Mul(x, s)  y = Mul(p, t)",
            id="products regrouped",
        ),
        pytest.param(
            "s = Concat<axis=0>(six, eight)  r = Reshape(x, s)  y = Tanh(r)",
            "s = Concat<axis=0>(six, rest)  r = Reshape(x, s)  y = Tanh(r)",
            id="a size left to be inferred",
        ),
        pytest.param(
            "k = Mul(pad, lowest)  a = Add(x, k)  y = Softmax(a)",
            "k = Mul(pad, low)  a = Add(x, k)  y = Softmax(a)",
            id="another number for masking",
        ),
    ],
)
def test_rewrites_raise_no_alarm(first, second):
    more = {"w4": WEIGHTS["w"] * 3.7, "u4": WEIGHTS["u"] / 3.7, "pad": f32([0] * 6 + [1] * 2)}
    more |= {"lowest": f32(-3e38), "low": f32(-1e4)}
    more |= {"six": i64([6]), "eight": i64([8]), "rest": i64([-1])}
    one, other = small(first, **more), small(second, **more)
    assert blamed(one, other, X) == blamed(other, one, X) == blamed(one, erased(other), X) == []


def test_a_scale_that_is_undone_far_away_raises_no_alarm():
    chain = " ".join(f"n{i + 1} = Neg(n{i})" for i in range(100))
    body = "n0 = MatMul(x, {}) " + chain + " y = MatMul(n100, {})"
    more = {"w4": WEIGHTS["w"] * 4, "u4": WEIGHTS["u"] / 4}
    assert blamed(small(body.format("w", "u")), small(body.format("w4", "u4"), **more), X) == []


def test_a_faulty_fusion_is_blamed_as_a_region():
    model = small("t = Tanh(x)  m = MatMul(t, w)  a = Add(m, b)  s = Sigmoid(a)  y = MatMul(s, u)")
    fused = small("t = Tanh(x)  g = Gemm<transB=1>(t, w, b)  s = Sigmoid(g)  y = MatMul(s, u)")
    assert blamed(model, erased(fused), X) == [("M", "A")]
    assert blamed(fused, erased(model), X) == [("G",)]


def test_a_fusion_is_one_difference():
    model = small("t = Tanh(x)  m = MatMul(t, w)  a = Add(m, b)  y = Sigmoid(a)")
    fused = small("t = Tanh(x)  g = Gemm(t, w, b)  y = Sigmoid(g)")
    [difference] = onnxstep.compare(model, fused, X).differences
    assert (difference.nodes, difference.their_nodes) == (("M", "A"), ("G",))
    assert difference.message.endswith("the second model has Gemm.")


def test_a_missing_node_and_an_extra_one_are_found_and_listed():
    longer = small("m = MatMul(x, w)  r = Relu(m)  n = MatMul(r, u)  t = Tanh(n)  y = Neg(t)")
    shorter = small("m = MatMul(x, w)  n = MatMul(m, u)  t = Tanh(n)  y = Neg(t)")
    report = onnxstep.compare(longer, erased(shorter), X)
    assert [each.nodes for each in report.culprits] == [("R",)]
    assert [(each.kind, each.nodes) for each in report.differences] == [("removed", ("R",))]
    report = onnxstep.compare(shorter, longer, X)
    assert [(x.nodes, x.cause) for x in report.culprits] == [((), "an extra step after node 'M'")]
    assert [(each.kind, each.their_nodes) for each in report.differences] == [("added", ("R",))]


def test_changes_are_described():
    other = with_node(with_node(transformer(), "PROBS0", axis=2), "ACTIVE1", "Abs")
    other = with_weight(other, "b2", lambda b: np.where(np.arange(16) == 3, b + 1, b))
    node_of(other, "SCORES2").input.reverse()
    messages = [
        d.message for d in onnxstep.compare(transformer(), erased(other), TOKENS).differences
    ]
    assert messages[:3] == [
        "In 'PROBS0', axis is 2, not 3.",
        "'ACTIVE1' is Relu in the first model and Abs in the second.",
        "In 'SCORES2', its inputs are in another order.",
    ]
    assert messages[3].startswith("The weight 'b2' of 'BIASED2' differs in 1 of 16 elements")
    assert len(messages) == 4


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
@pytest.mark.parametrize("disguise", [copied, erased])
def test_quantised_models_are_compared_by_real_values(form, disguise, tmp_path):
    quantised = variant(convolutional(), IMAGE, form, tmp_path)
    report = onnxstep.compare(convolutional(), disguise(quantised), IMAGE)
    for name in ("relu1", "relu2", "pool", "conv3", "sum", "logits"):
        assert report.theirs(name).dtype == np.float32
        assert report.by_name[name].local_db > 25
    assert ("CONV3",) in [each.nodes for each in report.culprits]


def test_dynamic_quantisation_is_blamed_on_the_products_with_weights(tmp_path):
    quantised = erased(variant(transformer(), TOKENS, "dynamic", tmp_path))
    expected = [(f"{part}{n}",) for part in ("Q", "K", "V", "DENSE") for n in range(3)]
    assert sorted(blamed(transformer(), quantised, TOKENS)) == sorted(expected)


@pytest.mark.parametrize("build, feed", [(transformer, TOKENS), (convolutional, IMAGE)])
def test_optimised_and_float16_copies_match(build, feed, tmp_path):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    half = convert_float_to_float16(build(), keep_io_types=False)
    for other in (variant(build(), feed, "optimised", tmp_path), half):
        report = onnxstep.compare(build(), erased(other), feed)
        assert report.verdict == "match"
        assert report.counts["unchecked"] < len(report.tensors) / 3


def test_inputs_and_outputs_may_be_renamed_reordered_and_retyped():
    first = """g (int64[5] ids, int64[5] kinds) => (float[5,8] y, float[5,8] z) {
        e = Gather(words, ids)  k = Gather(types, kinds)  y = Add(e, k)  z = Mul(e, k) }"""
    second = """g (int32[5] p, int32[5] q) => (float[5,8] r, float[5,8] s) {
        c = Gather(words, q)  d = Gather(types, p)  s = Add(c, d)  r = Mul(c, d) }"""
    tables = {"words": normal(9, 8), "types": normal(7, 8, seed=1)}
    feed = {"ids": np.array([1, 2, 3, 4, 5]), "kinds": np.array([0, 0, 1, 1, 0])}
    report = onnxstep.compare(parse(first, **tables), parse(second, **tables), feed)
    assert report.counts["match"] == 4
    assert any("'ids' as 'q'" in note for note in report.notes)


def test_a_node_added_at_the_end_is_not_overlooked():
    model, longer = (
        small("m = MatMul(x, w)  y = Tanh(m)"),
        "m = MatMul(x, w) t = Tanh(m) y = Neg(t)",
    )
    [culprit] = onnxstep.compare(model, renamed(small(longer), {"y": "out"}), X).culprits
    assert (culprit.nodes, culprit.cause) == ((), "an extra step after node 'Y'")
    assert "(Neg)" in culprit.reason


def test_an_input_that_only_the_second_model_has_is_named():
    other = parse("g (float[6,8] x, float[1] gain) => (float[6,8] y) { y = Mul(x, gain) }")
    with pytest.raises(onnxstep.Error, match="no input to match 'gain'"):
        onnxstep.compare(small("y = Relu(x)"), other, X)


def test_a_second_model_that_breaks_shows_where_it_went_wrong():
    broken = with_weight(convolutional(), "w2", lambda w: w[:7])
    report = onnxstep.compare(convolutional(), erased(broken), IMAGE)
    assert report.culprits[0].nodes == ("CONV2",)
    assert any("can't be run to its end" in note for note in report.notes)
    with pytest.raises(onnxstep.Error, match=r"can't be run to its end.*Unheard"):
        onnxstep.compare(convolutional(), with_node(convolutional(), "SUM", "Unheard"), IMAGE)


def test_a_mapping_pairs_what_nothing_else_could(tmp_path):
    model = small("m = MatMul(x, w)  y = Tanh(m)")
    other = small("p = MatMul(x, u)  q = Abs(p)  y = Sigmoid(q)")
    assert blamed(model, other, X) == [("M", "Y")]
    (tmp_path / "names.json").write_text(json.dumps({"M": "q"}))
    assert sorted(blamed(model, other, X, mapping=tmp_path / "names.json")) == [("M",), ("Y",)]
    report = onnxstep.compare(model, model, X, mapping={"m": None})
    assert report.by_name["m"].status == "unchecked"


@pytest.mark.parametrize(
    "text, message",
    [
        ('{"mm": "m"}', "'mm', which no node of the model computes. Did you mean 'm'"),
        ('{"m": "nowhere"}', "'nowhere', which the second model doesn't have"),
        ('{"m": 3}', "a JSON object from our names to theirs"),
        ("m = q", "a JSON object from our names to theirs"),
        ('{"m": ', "truncated"),
    ],
)
def test_a_bad_mapping_is_explained(text, message, tmp_path):
    model = small("m = MatMul(x, w)  y = Tanh(m)")
    (tmp_path / "names.json").write_text(text)
    with pytest.raises(onnxstep.Error, match=message):
        onnxstep.compare(model, model, X, mapping=tmp_path / "names.json")


def test_a_tiny_budget_gives_the_same_answer():
    faulty = erased(with_weight(convolutional(), "w2", lambda w: w * 1.01))
    assert blamed(convolutional(), faulty, IMAGE, memory=1000) == [("CONV2",)]


def test_other_random_draws_are_adopted():
    model = small("n = RandomNormalLike(x)  a = Add(x, n)  y = MatMul(a, w)")
    report = onnxstep.compare(model, erased(model), X)
    assert (report.verdict, report.by_name["y"].status) == ("match", "match")
