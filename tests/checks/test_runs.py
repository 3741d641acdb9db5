"""The checks that compare runs, and the command."""

import shlex

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep_app.examples import find_example
from tests.builders import f32, i64, normal, parse
from tests.checks.models import attention, rows_model
from tests.checks.running import checked, faults
from tests.cli.running import call
from tests.programs import decoders

SHAPED = "float[batch, 3, 4] y"
CENTRED = "[mix] m = ReduceMean(h, first)  y = Sub(h, m)"
QUANTISED = "[quantise] q, s, z = DynamicQuantizeLinear(h)  d = DequantizeLinear(q, s, z)"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Softmax(h)", {}),
        (CENTRED, {"batch": ("failed", "mix")}),
        (f"{QUANTISED}  y = Relu(d)", {"batch": ("warning", "quantise")}),
        (f"{QUANTISED}  [mix] y = Softmax<axis=0>(d)", {"batch": ("failed", "mix")}),
    ],
)
def test_batch(body, expected):
    assert faults(checked(rows_model(body, output=SHAPED, first=i64([0])))) == expected


@pytest.mark.parametrize(
    ("shape", "status"),
    [("points, 4", "warning"), ("s0, s1, 4", "warning"), ("?, 4", "failed"), ("N, ?, 4", "failed")],
)
def test_an_axis_that_may_be_no_batch_may_be_mixed(shape, status):
    model = rows_model(CENTRED, shape, f"float[{shape}] y", first=i64([0]))
    assert faults(checked(model)) == {"batch": (status, "mix")}


def test_outputs_that_are_random_or_all_nan_prove_nothing():
    for body in ("n = RandomNormalLike(h)  y = Add(h, n)", "z = Sub(h, h)  y = Div(z, z)"):
        assert checked(rows_model(body, output=SHAPED))["batch"].status == "skipped"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (attention(), {}),
        (attention("unmasked"), {"padding": ("failed", "softmax")}),
        (attention("mean"), {"padding": ("failed", "pool")}),
        (attention("inverted"), {"padding": ("failed", "softmax")}),
        (attention(length=6), {}),
        (attention("unmasked", length=6), {"padding": ("failed", "softmax")}),
        (attention("mean", length=6), {"padding": ("failed", "pool")}),
        (attention("inverted", mask="mask"), {}),  # as PyTorch's masks are
    ],
)
def test_padding(model, expected):
    found = checked(model)
    assert faults(found) == expected
    assert expected or found["padding"].status == "passed"


@pytest.mark.parametrize("export", [decoders.decoder, decoders.merged])
def test_a_decoder_whose_cache_is_right_passes(export):
    found = checked(export())
    assert (faults(found), found["cache"].status) == ({}, "passed")


def test_a_decoder_that_forgets_its_place_fails_in_one_file_or_two():
    forgetful = decoders.decoder(padding=False, forgets=True)
    assert checked(forgetful)["cache"].status == "failed"
    first = decoders.decoder(reads=False, padding=False)
    assert "--with-past" in checked(first)["cache"].message
    assert checked(first, with_past=forgetful)["cache"].status == "failed"
    assert checked(first, with_past=decoders.decoder(padding=False))["cache"].status == "passed"


def test_a_fault_of_onnxruntimes_optimiser_fails_runtime():
    text = "g (int64[4] x, int64[4] z) => (int64[4] y) { r = Div(one, x)  [n] y = Mul(r, z) }"
    inputs = {"x": i64([2, 3, 4, 5]), "z": i64([8, 9, 10, 11])}
    found = onnxstep.check(parse(text, one=i64(1)), inputs)["runtime"]
    assert found.status == "failed"
    assert "n" in found.nodes


def test_an_operator_that_nothing_can_run_fails():
    found = onnxstep.check(parse("g (float[2] x) => (float[2] y) { [odd] y = local.Odd(x) }"))
    assert faults(found) == {"valid": ("warning", "odd"), "runtime": ("failed", "odd")}


def test_float16_is_only_a_warning():
    example = find_example("overflow")
    found = onnxstep.check(example.model, example.inputs)
    assert (found.verdict, found["float16"].status) == ("ok", "warning")
    assert found["float16"].nodes[0].endswith("Pow")


def test_an_id_beyond_its_table_is_the_inputs_fault():
    with pytest.raises(onnxstep.Error, match="'embed'"):
        checked(attention(), {"input_ids": i64([[1, 99]])}, fill=True)


def test_a_generated_value_that_does_not_fit_is_no_fault_of_the_model():
    text = """g (float[3] x, int64[1] where) => (float[1] y) {
        i = Neg(where)  j = Mul(i, far)  [n] y = Gather(x, j)
    }"""
    found = checked(parse(text, far=i64(9)))
    assert faults(found) == {"valid": ("warning", "n")}


def test_branches_that_never_ran_are_listed():
    text = """g (float[2] x, int64 rate) => (float[2] y) {
        is_low = Equal(rate, low)
        [choose] y = If(is_low) <
            then_branch = a () => (float[2] a) { a = Neg(x) },
            else_branch = b () => (float[2] b) { b = Abs(x) }>
    }"""
    found = checked(parse(text, low=i64(8000)), {"x": f32([1, 2]), "rate": i64(16000)})
    assert [each.message for each in found.unreached] == [
        "These inputs never reach 'choose/then_branch'. Check again with 'rate' set to 8000."
    ]


def test_the_command_fails_and_its_further_command_shows_the_same_node(capsys, tmp_path):
    onnx.save(rows_model(CENTRED, output=SHAPED, first=i64([0])), model := tmp_path / "a b.onnx")
    np.save(inputs := tmp_path / "x.npy", normal(1, 3, 4))
    result = call(capsys, "check", model, "-i", inputs, "--json")
    checks = {each["name"]: each for each in result.json["checks"]}
    assert (result.status, result.json["verdict"]) == (1, "failed")
    assert {name: each["status"] for name, each in checks.items()} == {
        **dict.fromkeys(["valid", "training_mode", "weights", "open_sizes"], "passed"),
        "batch": "failed",
        "padding": "skipped",
        "cache": "skipped",
        **dict.fromkeys(["runtime", "float16"], "passed"),
    }
    more = call(capsys, *shlex.split(checks["batch"]["command"])[1:], "--json")
    assert more.json["culprits"][0]["nodes"][0] == checks["batch"]["nodes"][0] == "mix"


def test_info_lists_what_needs_no_run(capsys, tmp_path):
    text = "g (float[2] x) => (float[2] y) { [drop] y = Dropout(x, ratio, on) }"
    onnx.save(parse(text, ratio=f32(0.1), on=True), tmp_path / "m.onnx")
    result = call(capsys, "info", tmp_path / "m.onnx")
    assert result.status == 0
    assert "error: Node 'drop' (Dropout) is in training mode" in result.out
