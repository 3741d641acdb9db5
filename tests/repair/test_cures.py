"""Copies from real tools are repaired, and the cheap cures come first."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType

import onnxstep
from benchmarks.planting import erased
from tests.builders import f32, i64, normal, parse
from tests.comparison.alignment.networks import named, with_node, with_weight
from tests.comparison.alignment.quantising import PICTURE, SEQUENCE, converted, encoder, residual
from tests.repair.repairing import ops, repaired, size, sqnr

UNSIGNED = {"weight_type": QuantType.QUInt8}  # so that no sum of onnxruntime's saturates
STATIC = UNSIGNED | {"activation_type": QuantType.QUInt8}
X = {"x": normal(32, 128, seed=9)}


@pytest.mark.parametrize(
    ("make", "feed", "steps", "options"),
    [
        (residual, PICTURE, "qdq", {}),
        (residual, PICTURE, "prepared-qdq_channels", {}),
        (residual, PICTURE, "prepared-qoperator", STATIC | {"per_channel": False}),
        (residual, PICTURE, "dynamic", UNSIGNED),
        (encoder, SEQUENCE, "dynamic", UNSIGNED),
        (encoder, SEQUENCE, "prepared-qdq", {}),
        (encoder, SEQUENCE, "qoperator", STATIC | {"per_channel": False}),
        (encoder, SEQUENCE, "4bit", {}),
    ],
)
def test_every_kind_of_quantised_copy_is_repaired(make, feed, steps, options, tmp_path):
    model = make()
    copy = erased(converted(model, feed, steps, tmp_path, **options))
    before = sqnr(model, copy, feed)
    found, written = repaired(model, copy, feed, tmp_path, target=before + 5)
    assert found.reached and found.metric.before == pytest.approx(before, abs=1)
    assert sqnr(model, written, feed) == pytest.approx(found.metric.value, abs=1)
    assert found.metric.value < 100 and 0 < sum(map(len, found.restored)) < len(model.graph.node)
    other = {name: x[::-1] * np.float32(0.9) for name, x in feed.items()}
    assert sqnr(model, written, other) > sqnr(model, copy, other)


def layers(scale=1, bias=0):
    """The second of three layers can have a few large columns, or be given an outlier."""
    text = """g (float[32,128] x) => (float[32,128] y) {
        a = MatMul(x, u)  b = MatMul(a, v)  c = Mul(b, back)  y = MatMul(c, w) }"""
    u, v, w = (normal(128, 128, seed=seed) / 11 for seed in range(3))
    u[:, 0], v[0] = u[:, 0] * (1 + bias), v[0] / (1 + bias)
    columns = np.where(np.arange(128) < 2, f32(scale), f32(1))
    return named(parse(text, u=u, v=v * columns, w=w, back=1 / columns))


def test_a_scale_for_each_channel_keeps_the_product_in_integers(tmp_path):
    model = layers(scale=200)
    copy = converted(model, X, "dynamic", tmp_path, **UNSIGNED)
    found, written = repaired(model, copy, X, tmp_path, target=30)
    assert found.metric.before < 10 and sqnr(model, written, X) >= 30
    assert found.restored == [["B"]] and found["cures"][0]["quantised"]
    assert ops(written).count("MatMulInteger") == 3 and size(written) < 1.03 * size(copy)


@pytest.mark.parametrize("reduce_range", [False, True])
def test_new_weights_of_a_dynamic_product_cannot_saturate(reduce_range, tmp_path):
    model = layers(scale=200)
    copy = converted(model, X, "dynamic", tmp_path, reduce_range=reduce_range)
    found, written = repaired(model, copy, X, tmp_path, target=25)
    assert found.restored == [["B"]] and ops(written).count("MatMulInteger") == 3
    (new,) = (each for each in written.graph.initializer if each.name.startswith("v_int8"))
    codes = onnx.numpy_helper.to_array(new)
    assert codes.dtype == (np.int8 if reduce_range else np.uint8)
    assert not reduce_range or np.abs(codes).max() == 64


@pytest.mark.parametrize("steps", ["qdq_channels", "qoperator"])
def test_an_outlier_only_leaves_its_activation_in_float(steps, tmp_path):
    model = layers(bias=30)
    copy = converted(model, X, steps, tmp_path, reduce_range=True)
    found, written = repaired(model, copy, X, tmp_path, target=sqnr(model, copy, X) + 3)
    assert found.reached and not found["cures"][found.restored.index(["A"])]["quantised"]
    assert {each["weights"] for each in found["cures"]} <= {"int8", None}
    assert size(written) < 1.03 * size(copy) and "QuantizeLinear" in ops(written)


def test_four_bits_become_eight_before_they_become_floats(tmp_path):
    model = layers()
    copy = converted(model, X, "4bit", tmp_path)
    found, written = repaired(model, copy, X, tmp_path, target=35)
    assert ops(written).count("MatMulNBits") == 3 and sqnr(model, written, X) >= 35
    exact, whole = repaired(model, copy, X, tmp_path, target=120)
    assert found.file_bytes < 0.3 * exact.file_bytes and "MatMulNBits" not in ops(whole)


def test_one_scale_for_boxes_and_scores_is_undone(tmp_path):
    text = """g (float[1,8,64] x) => (float[1,7,64] pred) {
        b = MatMul(wb, x)  unit = Sigmoid(b)  boxes = Mul(unit, pixels)
        c = MatMul(wc, x)  scores = Sigmoid(c)  pred = Concat<axis=1>(boxes, scores) }"""
    model = named(parse(text, wb=normal(4, 8) / 3, wc=normal(3, 8, seed=1) / 3, pixels=f32(640)))
    feed = {"x": normal(1, 8, 64, seed=2)}
    copy = converted(model, feed, "qdq", tmp_path)
    found, written = repaired(model, copy, feed, tmp_path, metric="detections", target=0.8)
    assert (found.metric.before, found.restored) == (0, [["PRED"]])
    assert found.metric.onnxruntime >= 0.8 and size(written) < size(copy)


def test_an_overflow_in_float16_is_cured_without_wider_weights(tmp_path):
    text = """g (float[32,128] x) => (float[32,128] y) {
        a = MatMul(x, u)  square = Mul(a, a)  mean = ReduceMean(square, last)  root = Sqrt(mean)
        b = Div(a, root)  y = MatMul(b, w) }"""
    model = named(parse(text, u=normal(128, 128) * 30, w=normal(128, 128), last=i64([-1])))
    copy = converted(model, X, "fp16", tmp_path)
    found, written = repaired(model, copy, X, tmp_path)
    assert found.metric.before < 5 and found.metric.onnxruntime > 40
    assert sorted(map(tuple, found.restored)) == [("MEAN",), ("ROOT",), ("SQUARE",)]
    assert size(written) < 1.02 * size(copy) and ops(written).count("Cast") == 4


def test_a_bad_fusion_is_taken_out_and_a_good_one_stays(tmp_path):
    spelt = "m{n} = ReduceMean({x}, last)  d{n} = Sub({x}, m{n})  s{n} = Mul(d{n}, d{n})"
    spelt += "  v{n} = ReduceMean(s{n}, last)  e{n} = Add(v{n}, tiny)  r{n} = Sqrt(e{n})"
    spelt += "  q{n} = Div(d{n}, r{n})  n{n} = Mul(q{n}, gain)"
    text = "g (float[32,128] x) => (float[32,128] n2) {{ {} a = MatMul(n1, w) {} }}"
    weights = {"gain": 1 + normal(128) / 9, "w": normal(128, 128) / 11}
    steps = spelt.format(n=1, x="x"), spelt.format(n=2, x="a")
    model = named(parse(text.format(*steps), last=i64([-1]), tiny=f32(1e-5), **weights))
    fused = "n1 = LayerNormalization(x, gain)", "n2 = LayerNormalization<epsilon=0.1>(a, gain)"
    copy = parse(text.format(*fused), **weights)
    found, written = repaired(model, copy, X, tmp_path, target=100)
    assert found.restored == [["M2", "D2", "S2", "V2", "E2", "R2", "Q2", "N2"]]
    assert ops(written).count("LayerNormalization") == 1 and size(written) < size(copy) + 600


def test_a_branch_is_repaired_inside(tmp_path):
    text = """g (float[32,128] x, bool go) => (float[32,128] y) {
        [IF] y = If(go) <then_branch = t () => (float[32,128] p) {
            [A] a = MatMul(x, u)  [B] b = MatMul(a, v)  [C] c = Mul(b, back)
            [P] p = MatMul(c, w) },
            else_branch = e () => (float[32,128] q) {
            [D] d = MatMul(x, v)  [Q] q = Mul(d, back) }> }"""
    model = parse(text)
    model.graph.initializer.extend(layers(scale=200).graph.initializer)
    feeds = [X | {"go": np.array(go)} for go in (True, False, True, False)]
    copy = converted(model, feeds[0], "dynamic", tmp_path, **UNSIGNED)
    found, written = repaired(model, copy, None, tmp_path, samples=feeds, target=30)
    assert sorted(found.restored) == [["IF/else_branch/D"], ["IF/then_branch/B"]]
    assert all(sqnr(model, written, feed) >= 30 for feed in feeds[:2])
    assert ops(written).count("MatMulInteger") == 4 and size(written) < 1.05 * size(copy)


def test_onnxruntime_loads_a_branch_whose_activations_went_back_to_float(tmp_path):
    text = """g (float[32,128] x, bool go) => (float[32,128] y) {
        [IF] y = If(go) <then_branch = t () => (float[32,128] p) {
            [A] a = MatMul(x, u)  [B] p = MatMul(a, v) },
            else_branch = e () => (float[32,128] q) { [Q] q = Neg(x) }> }"""
    model, feed = parse(text), X | {"go": np.array(True)}
    model.graph.initializer.extend(x for x in layers(bias=99).graph.initializer if x.name in "uv")
    copy = converted(model, feed, "dynamic", tmp_path, **UNSIGNED, per_channel=True)
    found, _ = repaired(model, copy, feed, tmp_path, target=sqnr(model, copy, feed) + 10)
    assert ("int8", False) in [(each["weights"], each["quantised"]) for each in found["cures"]]
    assert found.reached and found.metric.onnxruntime >= found.metric.target


def test_a_file_that_onnxruntime_refuses_is_no_repair(tmp_path):
    text = """g (float[32,128] x) => (float[32,128] y) {{
        a = Cast<to=11>(x)  [ACT] b = {}(a)  y = Cast<to=1>(b) }}"""
    found, _ = repaired(parse(text.format("Asinh")), parse(text.format("Sin")), X, tmp_path)
    assert found.metric.value > 40 and not found.reached
    assert "onnxruntime runs the copy, but not this file" in found.notes[0]


LOOP = """g (float[32,128] x) => (float[32,128] y) {
    [LOOP] y = Loop(count, , x) <
    body = b (int64 i, bool go, float[32,128] s) => (bool on, float[32,128] t) {
        [ON] on = Identity(go)  [A] a = MatMul(s, w)  [T] t = Tanh(a) }> }"""


def test_a_loop_is_repaired_inside_or_else_whole(tmp_path):
    model = parse(LOOP, count=i64(3), w=normal(128, 128) / 11)
    inside = parse(LOOP.replace("Tanh", "Softsign"), count=i64(3), w=normal(128, 128) / 11)
    found, written = repaired(model, inside, X, tmp_path)
    assert found.restored == [["LOOP/body/T"]] and sqnr(model, written, X) == 300
    found, written = repaired(model, with_weight(model, "count", lambda _: i64(2)), X, tmp_path)
    assert found.restored == [["LOOP"]] and sqnr(model, written, X) == 300


def test_a_function_of_the_same_name_is_not_mixed_up(tmp_path):
    text = """g (float[32,128] x) => (float[32,128] y) { [ONE] a = local.F(x)  [TWO] y = Exp(a) }
        <domain: "local", opset_import: ["": 18]> F (a) => (b) { c = Tanh(a)  b = Neg(c) }"""
    model, copy = parse(text), parse(text.replace("Tanh", "Sigmoid"))
    found, written = repaired(model, copy, X, tmp_path)
    assert found.restored == [["ONE"]] and sqnr(model, written, X) == 300
    assert len(written.functions) == 1


@pytest.mark.parametrize("opsets", [(11, 18), (18, 11)])
def test_models_of_different_opsets_are_spliced_in_one(opsets, tmp_path):
    def at(opset, op):
        axes = "<axes=[1]>(a)" if opset < 18 else "(a, axes)"
        text = f"""g (float[32,128] x) => (float[32,128] y) {{
            a = MatMul(x, w)  m = {op}{axes}  y = Sub(a, m) }}"""
        return named(
            parse(text, opset, w=normal(128, 128), **{"axes": i64([1])} if opset == 18 else {})
        )

    model, copy = at(opsets[0], "ReduceMean"), at(opsets[1], "ReduceMax")
    found, written = repaired(model, copy, X, tmp_path)
    assert found.restored == [["M"]] and sqnr(model, written, X) > 120
    onnx.checker.check_model(written, full_check=True)


def test_the_repair_keeps_the_copy_s_inputs_and_outputs(tmp_path):
    text = "g (float[1,3,4,5] x) => (float[1,3,4,5] y) { a = Relu(x)  b = Mul(a, a)  y = Tanh(b) }"
    other = """g (float16[1,4,5,3] image) => (float16[1,4,5,3] out) {
        p = Abs(image)  q = Mul(p, p)  out = Tanh(q) }"""
    x = normal(1, 3, 4, 5)
    found, written = repaired(named(parse(text)), parse(other), {"x": x}, tmp_path)
    result = onnxstep.run(written, {"image": x.transpose(0, 2, 3, 1).astype(np.float16)})["out"]
    assert found.restored == [["A"]] and result.dtype == np.float16
    assert np.allclose(result.transpose(0, 3, 1, 2), np.tanh(np.maximum(x, 0) ** 2), atol=3e-3)


def test_an_input_that_the_copy_lost_comes_back(tmp_path):
    text = "g (float[32,128] x, float[32,128] z) => (float[32,128] y) { a = Exp(x)  y = Add(a, z) }"
    copy = parse("g (float[32,128] x) => (float[32,128] y) { a = Exp(x)  y = Identity(a) }")
    feed = X | {"z": normal(32, 128)}
    _, written = repaired(parse(text), copy, feed, tmp_path)
    assert sqnr(parse(text), written, feed) == 300


def test_tensors_that_are_equal_by_chance_are_no_seams(tmp_path):
    """With nothing masked, the scores are the same before and after the mask is added."""
    text = """g (float[32,128] x, float[32,128] mask) => (float[32,128] y) {
        scores = Tanh(x)  masked = Add(scores, mask)  y = Softmax<axis=1>(masked) }"""
    model = named(parse(text))
    feed = X | {"mask": np.zeros((32, 128), np.float32)}
    _, written = repaired(model, erased(with_node(model, "Y", axis=0)), feed, tmp_path)
    assert sqnr(model, written, X | {"mask": normal(32, 128)}) == 300


def test_a_head_that_is_tied_to_the_embedding_stays_tied(tmp_path):
    table = normal(256, 64)
    start = "g (int64[8] ids) => (float[8,256] logits) {"
    model = named(
        parse(
            start
            + "x = Gather(table, ids)  h = Tanh(x)  w = Transpose(table)  logits = MatMul(h, w) }",
            21,
            table=table,
        )
    )
    scales = np.abs(table.reshape(256, 2, 32)).max(2) / 7
    codes = np.uint8(np.rint(table.reshape(256, 2, 32) / scales[..., None]) + 8)
    text = """flat = Reshape(packed, rows)
        x = com.microsoft.GatherBlockQuantized<bits=4, block_size=32>(flat, ids, scales)
        h = Tanh(x)
        logits = com.microsoft.MatMulNBits<K=64, N=256, bits=4, block_size=32>(h, packed, scales)
    }"""
    packed = codes[..., ::2] | codes[..., 1::2] << 4
    copy = parse(start + text, 21, packed=packed, scales=scales, rows=i64([256, 32]))
    feed = {"ids": np.arange(8)}
    found, written = repaired(model, copy, feed, tmp_path, target=35)
    assert sqnr(model, written, feed) >= 35 and found.file_bytes < 1.15 * table.size
