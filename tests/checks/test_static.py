"""The checks that need no run. What `valid` says is held against what onnxruntime does."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import onnxstep
from onnxstep.checks import model_findings
from tests.builders import f32, i64, normal, parse, run_onnxruntime
from tests.checks.running import checked

X = normal(2, 4)
CODES = {"q": np.ones((2, 4), np.int8), "s": f32([1, 2, 3, 4]), "z": np.zeros(4, np.int8)}
OTHER_BRANCH = "else_branch = e () => (float[2, 4] b) { b = Neg(x) }"


def small(body, opset=18, outputs="float[2, 4] y", **weights):
    return parse(f"g (float[2, 4] x) => ({outputs}) {{ {body} }}", opset, **weights)


def branching(result, body):
    branch = f"then_branch = t () => ({result}) {{ {body} }}"
    return small(f"t = Relu(x)  [n] y = If(c) <{branch}, {OTHER_BRANCH}>", c=True)


def edited(model, change):
    change(model)
    return model


def declaring(*declaration):
    info = helper.make_tensor_value_info("t", *declaration)
    return edited(small("[n] t = Relu(x)  y = Neg(t)"), lambda m: m.graph.value_info.append(info))


REFUSED = {
    "no attribute 'axis' at opset 11, only from opset 13 on": small(
        "[n] d = DequantizeLinear<axis=1>(q, s, z)  y = Add(x, d)", 11, **CODES
    ),
    "has 2 inputs, and takes at most 1": small("[n] y = Squeeze(x, a)", 11, a=i64([0])),
    "'alpha' must be FLOAT, not INT": small("[n] y = LeakyRelu<alpha=1>(x)"),
    "'axis' is required": small("[n] y = Concat(x)"),
    "'mode' can't be 'mirror'": small('[n] y = Pad<mode="mirror">(x, p)', p=i64([0] * 4)),
    "'roi' is required": small('[n] y = Resize(x, "", s)', 11, s=f32([1, 1])),
    "are float32 and float16": small("t = Relu(x)  [n] y = Add(t, w)", w=np.float16(1)),
    "'shape' can't be int32": small("[n] y = Reshape(x, s)", s=np.int32([2, 4])),
    "'t' is declared as float16": declaring(onnx.TensorProto.FLOAT16, [2, 4]),
    "Upsample was withdrawn": small("[n] y = Upsample(x, s)", 13, s=f32([1, 1])),
    "Affine was withdrawn": small("[n] y = Affine(x)", 13),
    "added in opset 20": small("[n] y = Gelu(x)", 17),
    "'num_outputs'": small("[n] a, b = Split<axis=1>(x)  y = Concat<axis=1>(a, b)"),
    "2 nodes are named 'n'": small("[n] t = Relu(x)  [n] y = Neg(t)"),
    "branches return": branching("double[2, 4] a", "a = Cast<to=11>(x)"),
    "returns the outer 't'": branching("float[2, 4] t", ""),
    "writes 't'": branching("float[2, 4] a", "t = Neg(x)  a = Abs(t)"),
    "no IR version": edited(small("y = Relu(x)"), lambda m: m.ClearField("ir_version")),
}
TAKEN = {
    "listed before its input": small("y = Neg(t)  t = Relu(x)"),
    "a scale for each channel": small("d = DequantizeLinear(q, s, z)  y = Add(x, d)", 11, **CODES),
    "no operator of opset 11": small("y = LayerNormalization(x, s, s)", 11, s=CODES["s"]),
    "No shape is declared for 'y'": small("y = Relu(x)", outputs="float[] y"),
    "has no name": edited(small("y = Relu(x)"), lambda m: m.graph.ClearField("name")),
    "'t' is declared as float32 5×4": declaring(onnx.TensorProto.FLOAT, [5, 4]),
}


def errors(model):
    return [each for each in model_findings(onnxstep.load(model)) if each.severity == "error"]


@pytest.mark.parametrize("said", REFUSED)
def test_what_onnxruntime_refuses_fails_and_is_a_finding(said):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        onnxruntime.InferenceSession(REFUSED[said].SerializeToString())
    valid = checked(REFUSED[said])["valid"]
    assert valid.status == "failed"
    assert said in valid.message
    assert [each.message for each in errors(REFUSED[said])] == [valid.message]


@pytest.mark.parametrize("said", TAKEN)
def test_what_it_takes_all_the_same_is_only_a_warning(said):
    run_onnxruntime(TAKEN[said], {"x": X})
    found = checked(TAKEN[said])
    assert (found.verdict, found["valid"].status) == ("ok", "warning")
    assert said in found["valid"].message


def test_a_model_of_fixed_sizes_that_does_not_run_is_not_valid():
    valid = checked(small("[n] y = MatMul(x, w)", w=normal(3, 4)))["valid"]
    assert (valid.status, valid.nodes) == ("failed", ("n",))


DROP = """<domain: "local", opset_import: ["": 18]>
Drop (x, ratio, mode) => (y) { [drop] y = Dropout(x, ratio, mode) }"""


@pytest.mark.parametrize(
    ("body", "node"),
    [
        ("[n] y = Dropout(x, half, on)", "n"),
        ('flag = Identity(on)  [n] y = Dropout(x, "", flag)', "n"),
        ("[n] y = local.Drop(x, half, on)", "n/Drop/drop"),
        ("[n] y, m, v = BatchNormalization<training_mode=1>(x, s, s, s, s)", "n"),
        ("y = Dropout(x, half, off)", None),
        ("y = Dropout(x, zero, on)", None),
        ("y = BatchNormalization(x, s, s, s, s)", None),
    ],
)
def test_training_mode(body, node):
    settings = {"half": f32(0.5), "zero": f32(0), "on": True, "off": False, "s": CODES["s"]}
    model = parse(f"g (float[2, 4] x) => (float[2, 4] y) {{ {body} }} {DROP}", **settings)
    found = checked(model)["training_mode"]
    assert (found.status, found.nodes) == (("failed", (node,)) if node else ("passed", ()))
    assert [each.node for each in errors(model)] == [node] * bool(node)


def holding(value, shape=(4, 4), usual=None):
    weight = normal(*shape) if usual is None else np.full(shape, usual, np.float32)
    weight.flat[1] = value
    return weight


@pytest.mark.parametrize(
    ("body", "weight", "said"),
    [
        ("[n] y = MatMul(x, w)", holding(np.nan), "1 NaN, the first at [0, 1]"),
        ("t = Transpose(w)  [n] y = MatMul(x, t)", holding(-np.inf, usual=0), "1 Inf"),
        ("[n] y = Add(x, w)", holding(np.inf, [4], 0), "1 Inf"),
        ("[n] y = Add(x, w)", holding(-np.inf, [4]), "1 Inf"),
        ("c = Cast<to=1>(w)  [n] y = Mul(x, c)", np.float16(np.nan), "1 NaN"),
        ("y = Add(x, w)", holding(-np.inf, [4], 0), None),
        ("t = Add(x, w)  y = Softmax(t)", holding(-np.inf, [4]), None),
        ("y = Min(x, w)", f32(np.inf), None),
        ("c = Less(x, x)  y = Where(c, w, x)", f32(np.nan), None),
    ],
)
def test_nan_and_inf_in_weights_are_told_from_masks_and_bounds(body, weight, said):
    found = checked(small(body, w=weight))["weights"]
    assert (found.status, found.nodes) == (("failed", ("n",)) if said else ("passed", ()))
    assert said is None or said in found.message


@pytest.mark.parametrize(("code", "status"), [(1, "failed"), (0, "passed")])
def test_a_scale_of_zero_fails_unless_its_channel_is_empty(code, status):
    weights = CODES | {"s": f32([1, 0, 1, 1]), "q": np.int8([[1, code, 1, 1]] * 2)}
    model = small("d = DequantizeLinear<axis=1>(q, s, z)  y = Add(x, d)", **weights)
    assert checked(model)["weights"].status == status


def test_quantising_by_a_scale_of_zero_fails():
    model = small("[n] q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s)", s=f32(0))
    assert checked(model)["weights"].nodes[0] == "n"


def test_large_weights_are_read_by_the_check_and_not_on_opening(monkeypatch):
    monkeypatch.setattr("onnxstep.checks.findings.READ_ON_OPENING", 16)
    model = small("y = MatMul(x, w)", w=holding(np.nan))
    assert [each.severity for each in model_findings(onnxstep.load(model))] == ["note"]
    assert checked(model)["weights"].status == "failed"
