"""Running in another precision."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies as st

import onnxstep
from onnxstep.execution.precision import Override, Policy, as_policy
from tests.builders import f32, i64, normal, one_node, parse

BF16 = ml_dtypes.bfloat16


def only(model, feed, precision):
    [result] = onnxstep.run(model, feed, precision=precision).values()
    return result


def finished(model, feed, precision):
    session = onnxstep.Session(model, feed, precision=precision)
    assert session.resume().reason == "end"
    return session


@pytest.mark.parametrize(
    ("precision", "value", "expected"),
    [
        ("fp16", 1024.001, 1024),
        ("fp16", 0.1, 0.0999755859375),
        ("fp16", 2049, 2048),  # ties go to the even neighbour, down
        ("fp16", 2051, 2052),  # and up
        ("fp16", 65519, 65504),
        ("fp16", 65520, np.inf),
        ("fp16", -1e5, -np.inf),
        ("fp16", 1.4 * 2**-24, 2**-24),  # the least subnormal
        ("fp16", 1.5 * 2**-24, 2**-23),
        ("fp16", 2**-25, 0),
        ("bf16", 257, 256),
        ("bf16", 259, 260),
        ("bf16", 1e5, 99840),
        ("bf16", 3.4e38, np.inf),
    ],
)
def test_rounding(precision, value, expected):
    assert float(only(*one_node("Identity", f32(value)), precision)) == expected


def test_float64_is_rounded_once_on_its_way_to_bfloat16():
    assert float(only(*one_node("Identity", np.float64(257 + 1e-9)), "bf16")) == 258


def test_every_result_is_rounded_but_not_the_inside_of_a_node():
    model = parse("g (float x) => (float y) <float one = {1}> { a = Add(x, one) y = Sub(a, x) }")
    assert only(model, {"x": f32(2048)}, "fp16") == 0
    ones = np.ones(4096, np.float32)
    assert float(only(*one_node("ReduceSum", ones, keepdims=0), "bf16")) == 4096


@pytest.mark.parametrize(("precision", "limit"), [("fp16", 65504), ("bf16", 2.0**128 - 2.0**120)])
def test_constants_are_clamped_but_infinities_stay(precision, limit):
    weights = f32([-3.4028e38, 3.4028e38, -np.inf, 2])
    model = parse("g (float[4] x) => (float[4] y) { y = Mul(x, w) }", w=weights)
    result = only(model, {"x": np.ones(4, np.float32)}, precision)
    assert result.astype(float).tolist() == [-limit, limit, -np.inf, 2]


def test_a_constant_is_clamped_through_a_capture_a_function_and_constant_of_shape():
    model = parse(
        """g (bool c, int64[1] n) => (float a, float b, float[1] d) <float w = {1e9}> {
            a = If(c) <then_branch = t () => (float p) { p = Neg(w) },
                       else_branch = e () => (float q) { q = Abs(w) }>
            b = local.Twice(w)
            d = ConstantOfShape <value = float[1] {-1e9}> (n)
        }
        <domain: "local", opset_import: ["": 18]> Twice (x) => (y) { z = Neg(x) y = Neg(z) }"""
    )
    outputs = onnxstep.run(model, {"c": np.array(True), "n": i64([1])}, precision="fp16")
    assert [x.item() for x in outputs.values()] == [-65504, 65504, -65504]


MIXED = """g (float[2,2] x) => (float[2,2] y) {
    ["a/product"] p = MatMul(x, x)
    ["a/relu"] r = Relu(p)
    ["b/exp"] e = Exp(r)
    ["b/log"] l = Log(e)
    ["b/neg"] n = Neg(e)
    ["b/sum"] y = Add(l, n)
}"""


def types_under(precision):
    session = finished(parse(MIXED), {"x": normal(2, 2)}, precision)
    return " ".join(str(session.tensor(name).itemsize * 8) for name in "prelny")


@pytest.mark.parametrize(
    ("precision", "bits"),
    [
        ("mixed", "16 16 32 16 16 16"),  # only Exp has a float32 reader
        ("mixed,op:Relu=fp32", "32 32 32 16 16 16"),
        ("fp16,scope:b=fp32", "16 16 32 32 32 32"),
        ("fp16,scope:b=fp32,node:b/neg=fp16", "16 16 32 32 16 32"),
        ("fp16,node:b/neg=fp16,scope:b=fp32", "16 16 32 32 32 32"),
        ("fp32,op:Add=fp64", "32 32 32 32 32 64"),
    ],
)
def test_which_results_are_rounded(precision, bits):
    assert types_under(precision) == bits


@pytest.mark.parametrize(
    ("precision", "message"),
    [
        ("fp8", "'fp8' is not a precision"),
        ("fp16,Pow", "'Pow' is not an override"),
        ("fp16,op:Exp=int8", "can't run in 'int8'"),
        ("fp16,op:Relus=fp32", "no 'Relus' node.*Relu"),
        ("fp16,scope:c=fp32", "no scope 'c'"),
        ("fp16,node:b/sun=fp32", "no node 'b/sun'.*b/sum"),
    ],
)
def test_a_bad_policy_is_refused_at_once(precision, message):
    with pytest.raises(onnxstep.Error, match=message):
        onnxstep.Session(parse(MIXED), precision=precision)


@given(
    st.lists(
        st.tuples(st.sampled_from(["op", "scope", "node"]), st.text(",%2C5=: a\n", min_size=1))
    )
)
def test_a_policy_survives_as_text(targets):
    policy = Policy("bf16", tuple(Override(*each) for each in targets))
    assert {as_policy(str(policy))} == {policy}


def test_a_saved_session_keeps_its_overrides(tmp_path):
    (tmp_path / "m.onnx").write_bytes(parse(MIXED).SerializeToString())
    finished(tmp_path / "m.onnx", None, "fp16,scope:b=fp32").save(tmp_path / "s.onnxstep")
    session = onnxstep.Session.open(tmp_path / "s.onnxstep")
    assert (session.tensor("r").dtype, session.tensor("e").dtype) == (np.float16, np.float32)


@pytest.mark.parametrize("precision", ["fp16", "bf16", "mixed", "fp64"])
def test_resize_keeps_its_float32_scales(precision):
    scales = f32([1.001])  # 1.00098 in float16, which would give 1,000 elements
    model = parse('g (float[N] x) => (float[M] y) { y = Resize(x, "", s) }', s=scales)
    assert only(model, {"x": normal(1000)}, precision).shape == (1001,)


def test_quantisation_scales_are_not_rounded():
    model = parse(
        "g (float[1] x) => (uint8[1] y) <float s = {1e-8}, uint8 z = {0}> "
        "{ y = QuantizeLinear(x, s, z) }",
        opset=21,
    )
    assert only(model, {"x": f32([1e-6])}, "fp16").tolist() == [100]


def test_nothing_passes_through_float32_under_fp64():
    model = parse(
        """g (int64 n) => (float a, float[3] b, float[N] c)
        <float start = {16777216}, float end = {16777220}, float one = {1}> {
            a = Cast <to = 1> (n)
            b = RandomUniform <shape = [3], seed = 1.0> ()
            c = Range(start, end, one)
        }"""
    )
    a, b, c = onnxstep.run(model, {"n": i64(2**24 + 1)}, precision="fp64").values()
    assert a.item() == c[1] == 2**24 + 1
    np.testing.assert_array_equal(b, np.random.RandomState(1).random_sample(3), strict=True)


def test_a_model_stored_in_float16_is_the_same_in_fp16_and_better_in_fp64():
    model = parse("g (float16[8] x) => (float16[8] y) { e = Exp(x) y = Mul(e, x) }")
    x = normal(8).astype(np.float16)
    np.testing.assert_array_equal(only(model, {"x": x}, "fp16"), only(model, {"x": x}, None))
    np.testing.assert_allclose(only(model, {"x": x}, "fp64"), np.exp(x.astype(float)) * x, 1e-14)


COUNTING = """g (float x) => (float y) <int64 n = {10}, float one = {1}> {
    [loop] y = Loop(n, "", x) <body = b (int64 i, bool go, float a) => (bool go, float c) {
        [add] c = Add(a, one)
    }>
}"""


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("", 2048),
        (",node:loop/body/add=fp32", 2058),
        (",node:add=fp32", 2058),
        (",op:Loop=fp32", 2058),
    ],
)
def test_a_sum_carried_by_a_loop(override, expected):
    assert only(parse(COUNTING), {"x": f32(2048)}, f"fp16{override}") == expected


def test_each_call_of_a_function_has_its_own_overrides():
    model = parse(
        """g (float x) => (float a, float b) { [one] a = local.Square(x) [two] b = local.Square(x) }
        <domain: "local", opset_import: ["": 18]> Square (x) => (y) { [mul] y = Mul(x, x) }"""
    )
    outputs = onnxstep.run(model, {"x": f32(300)}, precision="fp16,node:two/Square/mul=fp32")
    assert [x.item() for x in outputs.values()] == [np.inf, 90000]


def test_sequences_are_rounded():
    model = parse(
        "g (seq(float[1]) s, float[1] x) => (seq(float[1]) y) { y = SequenceInsert(s, x) }"
    )
    result = only(model, {"s": [f32([257])], "x": f32([259])}, "bf16")
    assert [(x.dtype, x.item()) for x in result] == [(BF16, 256), (BF16, 260)]


def test_a_weight_is_converted_once_for_all_policies():
    model = onnxstep.load(parse("g () => (float[9] y) { y = Identity(w) }", w=normal(9)))
    first, second = (finished(model, None, each).tensor("y") for each in ("fp16", "mixed"))
    assert first.dtype == np.float16
    assert np.shares_memory(first, second)
