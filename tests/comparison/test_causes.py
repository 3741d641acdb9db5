"""Causes that are not a node of ours, and pairings that are not to be believed."""

import numpy as np
import onnx
import pytest

import onnxstep
from tests.builders import f32, normal, parse
from tests.comparison.peers import Given, X, blamed, chain


def tensors(model, inputs, *names):
    (session := onnxstep.Session(model, inputs)).resume()
    return {name: session.tensor(name) for name in names}


@pytest.mark.parametrize("against", ["model", "dump"])
def test_two_inputs_with_each_others_names(against):
    text = """g (float[4,8] a, float[4,8] b, float[4,8] c) => (y) {{
        p = Tanh({})  q = MatMul({}, w)  r = Add(p, q)  y = Mul(r, b) }}"""
    ours, theirs = (parse(text.format(*order), w=normal(8, 8)) for order in ("ac", "ca"))
    inputs = {name: normal(4, 8, seed=seed) for seed, name in enumerate("abc", 1)}
    other = theirs if against == "model" else tensors(theirs, inputs, "p", "q", "y")
    found = onnxstep.compare(ours, other, inputs)
    assert [(x.nodes, set(x.tensors)) for x in found.culprits] == [((), {"a", "c"})]
    assert "swap" in found.summary


@pytest.mark.parametrize("against", ["model", "dump"])
def test_a_step_that_only_they_have_is_one_culprit_however_many_read_it(against):
    text = """g (float[4,8] x) => (y) {{ [first] a = MatMul(x, w)  {}
        p = Tanh({read})  q = MatMul({read}, w)  y = Add(p, q) }}"""
    ours = parse(text.format("", read="a"), w=normal(8, 8))
    theirs = parse(text.format("[clip] extra = Relu(a)", read="extra"), w=normal(8, 8))
    inputs = {"x": normal(4, 8, seed=1)}
    other = theirs if against == "model" else tensors(theirs, inputs, "a", "extra", "p", "q", "y")
    found = onnxstep.compare(ours, other, inputs)
    assert [x.cause for x in found.culprits] == ["an extra step after node 'first'"]
    assert found.culprits[0].impact_db == pytest.approx(found.output_db, abs=0.01)
    assert found.counts["created"] == 0


def test_a_swap_is_not_blamed_for_giving_nan_too():
    text = """g (float[4,8] a, float[4,8] b) => (y) {
        d = Sub(a, b)  r = Sqrt(d)  [shift] s = Add(r, k)  y = Log(s) }"""
    inputs = {"a": normal(4, 8) + 9, "b": normal(4, 8, seed=1)}
    found = onnxstep.compare(parse(text, k=f32(1)), parse(text, k=f32(-99)), inputs)
    assert [x.nodes for x in found.culprits] == [("shift",)]
    found = onnxstep.compare(parse(text, k=f32(1)), {"y": np.full((4, 8), np.nan, "f")}, inputs)
    assert "shift" in found.culprits[0].nodes


def test_a_spare_tensor_of_nan_is_no_extra_step():
    text = "g (float[4,8] x) => (y) { a = Abs(x)  [log] b = Log(a)  y = MatMul(b, w) }"
    x, nan = normal(4, 8), np.full((4, 8), np.nan, np.float32)
    dump = {"a": np.abs(x), "blob": np.zeros_like(x) - 1, "y": nan}
    (culprit,) = onnxstep.compare(parse(text, w=normal(8, 8, seed=1)), dump, x).culprits
    assert "log" in culprit.nodes


def test_categories_that_an_encoder_does_not_know():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>
        g (string[4] grade) => (y) {
            [encode] e = ai.onnx.ml.OneHotEncoder<cats_strings = ["1", "2"]>(grade)
            y = Neg(e) }""")
    theirs = onnxstep.run(model, {"grade": ["1", "2", "1", "2"]})
    [culprit] = onnxstep.compare(model, theirs, {"grade": ["1", "2.0", "1", "2.0"]}).culprits
    assert culprit.cause == "an unknown category in the input 'grade'"
    assert "2 values that 'encode' doesn't know: '2.0'" in culprit.reason


@pytest.mark.parametrize("has_earlier_fault", [False, True])
def test_one_wrong_tensor_in_a_dump_is_one_culprit(has_earlier_fault):
    session = onnxstep.Session(chain(), X)
    session.resume()
    if has_earlier_fault:
        session.edit("a", "x + 0.1")
        session.resume()
    dump = {name: session.tensor(name) for name in "abcy"}
    found = onnxstep.compare(chain(), dump | {"b": dump["b"] * 2}, X)
    assert sorted(blamed(found)) == [["first"]] * has_earlier_fault + [["squash"]]


@pytest.mark.parametrize(("error", "nearer"), [(3e-4, "ours"), (0.1, None)])
def test_float64_is_cited_only_where_rounding_is_the_question(error, nearer):
    a = tensors(chain(), X, "a")["a"]
    [culprit] = onnxstep.compare(chain(), Given(a=a * f32(1 + error)), X).culprits
    assert (culprit.nearer, "float64" in culprit.reason) == (nearer, nearer is not None)


def test_a_pairing_that_contradicts_the_outputs_is_given_up():
    """Equalising moves a scale from one layer to the next, under the same names."""
    text = """g (float[32,16] x) => (y) {
        [first] a = MatMul(x, w)  r = Relu(a)  [second] c = MatMul(r, v)  [last] y = Mul(c, k) }"""
    w, v, scales = normal(16, 16, seed=1), normal(16, 16, seed=2), f32(2.0 ** (np.arange(16) % 4))
    noisy = v * (1 + normal(16, 16, seed=3) / 500)
    ours = parse(text, w=w, v=v, k=f32(1))
    theirs = parse(text, w=w * scales, v=noisy / scales[:, None], k=f32(1.02))
    found = onnxstep.compare(ours, theirs, {"x": normal(32, 16)})
    assert blamed(found)[0] == ["last"]
    assert min(each.impact_db for each in found.culprits) > found.output_db - 1
