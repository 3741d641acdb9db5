"""Quantised copies are paired layer by layer, whatever was folded, left in float or renamed."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType

import onnxstep
from benchmarks.planting import erased
from benchmarks.splicing import Splicer
from tests.builders import f32, normal, parse, run_onnxruntime
from tests.comparison.alignment.networks import blamed, named, node_of, with_node, with_weight
from tests.comparison.alignment.quantising import PICTURE, SEQUENCE, converted, encoder, residual

UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
SYMMETRIC = {"extra_options": {"ActivationSymmetric": True}}  # which keeps the Relus
DEDICATED = {"extra_options": {"DedicatedQDQPair": True, "AddQDQPairToWeight": True}}
SOME_FLOAT = {"nodes_to_exclude": ["SIDE", "CONV1A", "SUM2", "CONV3B", "K0", "PROBS1", "DOWN0"]}
COPIES = [
    (residual, PICTURE, "qdq", {}),
    (residual, PICTURE, "qdq", DEDICATED),
    (residual, PICTURE, "prepared-qdq", UNSIGNED),
    (residual, PICTURE, "prepared-qdq_channels", SOME_FLOAT),
    (residual, PICTURE, "prepared-qdq_channels", SYMMETRIC),
    (residual, PICTURE, "prepared-qoperator", {}),
    (residual, PICTURE, "qoperator", SOME_FLOAT),
    (residual, PICTURE, "prepared-dynamic", {}),
    (encoder, SEQUENCE, "qdq", SOME_FLOAT),
    (encoder, SEQUENCE, "prepared-qdq_channels", {}),
    (encoder, SEQUENCE, "prepared-qdq_products", {}),
    (encoder, SEQUENCE, "qoperator", {}),
    (encoder, SEQUENCE, "prepared-dynamic", {}),
]
ROUNDING_DB = 30  # a tensor that is paired with another's counterpart is far below this


def local_errors(report):
    return [each.local_db for each in report.tensors if each.local_db is not None]


def their_values(model, feed, names):
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    del exposed.graph.output[:]
    exposed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return run_onnxruntime(exposed, feed)


@pytest.mark.parametrize("build, feed, steps, options", COPIES)
def test_each_layer_is_a_region_of_its_own(build, feed, steps, options, tmp_path):
    copy = erased(converted(build(), feed, steps, tmp_path, **options))
    for one, other in ((build(), copy), (copy, build())):
        report = onnxstep.compare(one, other, feed)
        assert len(report.culprits) >= 10
        for culprit in report.culprits:
            assert sum("Conv" in op or "MatMul" in op or "Gemm" in op for op in culprit.ops) <= 1
            # Before a Relu that is kept, the quantiser clips the negative values.
            assert (culprit.impact_db if options is SYMMETRIC else culprit.local_db) > ROUNDING_DB
        assert sum("QuantizeLinear" in each.message for each in report.differences) == 1


def feed_forward(fused):
    """As the transformer optimiser fuses it, which moves each bias into the next node."""
    spelt = """biased{n} = Add(up{n}, bu)  scaled{n} = Div(biased{n}, root)  erf{n} = Erf(scaled{n})
        gate{n} = Add(erf{n}, one)  twice{n} = Mul(biased{n}, gate{n})  act{n} = Mul(twice{n}, half)
        down{n} = MatMul(act{n}, wd{n})  moved{n} = Add(down{n}, bd)  sum{n} = Add(moved{n}, h{n})
        h{m} = LayerNormalization<epsilon=1e-5>(sum{n}, gain, bd)"""
    short = """act{n} = com.microsoft.BiasGelu(up{n}, bu)  down{n} = MatMul(act{n}, wd{n})
        h{m} = com.microsoft.SkipLayerNormalization<epsilon=1e-5>(down{n}, h{n}, gain, bd, bd)"""
    layer = "up{n} = MatMul(h{n}, wu{n}) " + (short if fused else spelt)
    body = " ".join(layer.format(n=n, m=n + 1) for n in range(3))
    weights = {f"w{'ud'[i % 2]}{i // 2}": normal(32, 32, seed=i) / 8 for i in range(6)}
    weights |= {"bu": normal(32) / 8, "bd": normal(32, seed=1) / 16, "gain": 1 + normal(32) / 8}
    text = f"g (float[2,6,32] h0) => (float[2,6,32] h3) {{ {body} }}"
    return named(parse(text, root=f32(2**0.5), one=f32(1), half=f32(0.5), **weights))


@pytest.mark.parametrize("steps", ["dynamic", "qdq_products"])
def test_a_model_may_be_fused_before_it_is_quantised(steps, tmp_path):
    model = feed_forward(fused=False)
    copy = erased(converted(feed_forward(fused=True), SEQUENCE, steps, tmp_path))
    report = onnxstep.compare(model, copy, SEQUENCE)
    checked = {each.name for each in report.tensors if each.status != "unchecked"}
    assert checked == {
        name for n in range(3) for name in (f"up{n}", f"act{n}", f"down{n}", f"h{n + 1}")
    }
    assert min(local_errors(report)) > ROUNDING_DB
    assert min(local_errors(onnxstep.compare(copy, model, SEQUENCE))) > ROUNDING_DB


def test_the_pairs_are_those_that_the_quantiser_named(tmp_path):
    model = residual()
    copy = converted(model, PICTURE, "prepared-qdq_channels", tmp_path)
    splicer, report = Splicer(model, copy), onnxstep.compare(model, erased(copy), PICTURE)
    expected = {each.name: splicer.counterpart(each.name) for each in report.tensors}
    expected = {name: theirs for name, theirs in expected.items() if theirs}
    assert {t.name for t in report.tensors if t.status != "unchecked"} == set(expected)
    for name, theirs in zip(expected, their_values(copy, PICTURE, expected.values()), strict=True):
        assert np.mean(np.isclose(report.theirs(name), theirs, atol=1e-6)) > 0.95, name


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(
            "a = Conv(x, w)  r = Relu(a)  n = BatchNormalization(r, g, g, g, g)  b = Conv(n, u)",
            id="a Relu folded in front of a BatchNormalization",
        ),
        pytest.param(
            "s = Sigmoid(x)  t = Sigmoid(x)  a = Conv(s, w)  c = Conv(t, u)  b = Add(a, c)",
            id="one tensor made twice",
        ),
        pytest.param(
            "a = Conv(x, w)  r = Relu(a)  s = Relu(a)  c = Conv(r, u)  b = Add(c, s)",
            id="two Relus of one tensor",
        ),
    ],
)
@pytest.mark.parametrize("steps", ["qdq", "prepared-qdq"])
def test_look_alike_layers_mislead_nothing(body, steps, tmp_path):
    model, feed = pointwise(body), {"x": normal(1, 8, 6, 6)}
    copy = converted(model, feed, steps, tmp_path)
    for seed in range(3):
        for culprit in onnxstep.compare(model, erased(copy, seed), feed).culprits:
            assert culprit.local_db > ROUNDING_DB and culprit.ops.count("Conv") <= 1


def test_a_relu_that_the_quantiser_drops_is_blamed(tmp_path):
    """In its QOperator format, onnxruntime drops even a Relu whose input has other readers."""
    model = pointwise("a = Conv(x, w)  r = Relu(a)  c = Conv(r, u)  b = Add(a, c)")
    feed = {"x": normal(1, 8, 6, 6)}
    copy = converted(model, feed, "qoperator", tmp_path)
    assert "Relu" not in [node.op_type for node in copy.graph.node]
    report = onnxstep.compare(model, erased(copy), feed)
    assert [each.nodes for each in report.culprits if each.local_db < ROUNDING_DB] == [("R", "C")]
    assert report.culprits[0].nodes == ("R", "C")


def pointwise(body):
    text = f"g (float[1,8,6,6] x) => (float[1,8,6,6] y) {{ {body}  y = Conv(b, v) }}"
    weights = {name: normal(8, 8, 1, 1, seed=seed) / 3 for seed, name in enumerate("wuv")}
    return named(parse(text, g=1 + normal(8) ** 2, **weights))


def coarse(tensor, step=1e3):
    """Options that round every value of a tensor to zero."""
    grid = {"scale": f32(step), "zero_point": np.array(0, np.uint8)}
    return {"extra_options": {"TensorQuantOverrides": {tensor: [grid]}}, **UNSIGNED}


@pytest.mark.parametrize("steps", ["qdq", "qoperator"])
@pytest.mark.parametrize(
    "build, feed, tensor, node",
    [
        (residual, PICTURE, "side", "SIDE"),
        (residual, PICTURE, "conv2c", "CONV2C"),
        (encoder, SEQUENCE, "v1", "V1"),
        (encoder, SEQUENCE, "mixed0", "MIXED0"),
        (encoder, SEQUENCE, "q0", "Q0"),
    ],
)
def test_a_ruined_tensor_is_still_paired(build, feed, tensor, node, steps, tmp_path):
    copy = converted(build(), feed, steps, tmp_path, **coarse(tensor))
    report = onnxstep.compare(build(), erased(copy), feed)
    assert not report.theirs(tensor).any()
    assert [each.nodes for each in report.culprits if each.local_db < 10] == [(node,)]


@pytest.mark.parametrize("steps", ["qdq", "qoperator"])
def test_one_scale_for_boxes_and_scores_is_the_error_of_their_concat(steps, tmp_path):
    text = """g (float[1,8,16] x) => (float[1,16,16] y) {
        b = MatMul(x, w)  boxes = Mul(b, size)  c = MatMul(x, u)  scores = Sigmoid(c)
        y = Concat<axis=1>(boxes, scores) }"""
    model = named(parse(text, w=normal(16, 16), u=normal(16, 16, seed=1), size=f32(640)))
    feed = {"x": normal(1, 8, 16, seed=2)}
    report = onnxstep.compare(model, erased(converted(model, feed, steps, tmp_path)), feed)
    assert report.local("y")[:, 8:].max() > 0.9 and not report.theirs("y")[:, 8:].any()
    assert report.culprits[0].nodes == ("Y",)


@pytest.mark.parametrize(
    "first, second", [("qdq", "qdq"), ("qdq", "qoperator"), ("qoperator", "qdq")]
)
def test_two_quantised_models_differ_only_where_they_were_made_to(first, second, tmp_path):
    options = UNSIGNED | {"per_channel": False}
    one = converted(residual(), PICTURE, f"prepared-{first}", tmp_path, **options)
    same = converted(residual(), PICTURE, f"prepared-{second}", tmp_path, **options)
    assert blamed(one, erased(same), PICTURE) == []
    changed = with_weight(residual(), "w2a", lambda w: w * (1 + normal(*w.shape) / 2))
    other = converted(changed, PICTURE, f"prepared-{second}", tmp_path, **options)
    report = onnxstep.compare(one, erased(other), PICTURE)
    worst = min(report.culprits, key=lambda each: each.local_db)
    assert any(name.startswith("CONV2A") for name in worst.nodes)


def test_signed_and_unsigned_copies_are_compared_by_real_values(tmp_path):
    signed = converted(residual(), PICTURE, "prepared-qdq_channels", tmp_path)
    unsigned = converted(residual(), PICTURE, "prepared-qoperator", tmp_path)
    assert blamed(signed, unsigned, PICTURE) == blamed(unsigned, signed, PICTURE) == []


def test_a_copy_of_a_quantised_model_is_checked_throughout(tmp_path):
    copy = converted(residual(), PICTURE, "qdq", tmp_path)
    report = onnxstep.compare(copy, erased(copy), PICTURE)
    assert (report.counts["match"], report.differences) == (len(report.tensors), [])


@pytest.mark.parametrize("steps", ["qdq", "prepared-qoperator", "prepared-dynamic", "fp16"])
def test_a_change_of_precision_is_one_difference(steps, tmp_path):
    options = {"op_block_list": ["Relu", "Clip"]} if steps == "fp16" else {}
    copy = converted(residual(), PICTURE, steps, tmp_path, **options)
    for one, other in ((residual(), erased(copy)), (copy, residual())):
        [difference] = onnxstep.compare(one, other, PICTURE).differences
        assert ("Cast" if steps == "fp16" else "QuantizeLinear") in difference.message


def test_casts_that_a_converter_retypes_are_one_difference(tmp_path):
    text = """g (int32[4,8] i, int32[4,8] j) => (float[4,8] y) {
        a = Cast<to=1>(i)  b = Cast<to=1>(j)  c = Add(a, b)  y = MatMul(c, w) }"""
    model = named(parse(text, w=normal(8, 8)))
    feed = dict.fromkeys("ij", np.arange(32, dtype=np.int32).reshape(4, 8))
    report = onnxstep.compare(model, converted(model, feed, "fp16", tmp_path), feed)
    assert (report.verdict, len(report.differences)) == ("match", 1)


@pytest.mark.parametrize("steps", ["qdq", "qoperator"])
def test_other_changes_are_listed_beside_the_quantisation(steps, tmp_path):
    faulty = with_node(residual(), "CONV1B", pads=[2, 2, 0, 0])
    node_of(faulty, "CONV2B").input[0] = "norm2a"
    faulty.graph.node.remove(node_of(faulty, "ACT2A"))
    copy = erased(converted(faulty, PICTURE, steps, tmp_path))
    report = onnxstep.compare(residual(), copy, PICTURE)
    assert [each.message for each in report.differences if "quantis" not in each.message] == [
        "In 'CONV1B', pads is [2, 2, 0, 0], not [1, 1, 1, 1].",
        "Only the first model has 'ACT2A' (Relu).",
    ]
    wrong = {each.nodes[-1] for each in report.culprits if each.local_db < ROUNDING_DB}
    assert wrong == {"CONV1B", "ACT2A"}
