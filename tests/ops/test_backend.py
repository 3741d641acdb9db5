"""The onnx.backend interface, and the whole-model cases that ship with onnx."""

from pathlib import Path

import onnx
import pytest
from onnx import helper
from onnx.backend.test.loader import load_model_tests

import onnxstep
from onnxstep import backend
from tests.builders import f32, parse
from tests.ops.node_cases import assert_same

MODEL = "g (float[1] w, float[1] x) => (float[1] s, float[1] d) { s = Add(x, w) d = Sub(x, w) }"
SIMPLE = sorted(load_model_tests(kind="simple"), key=lambda case: case.name)


@pytest.mark.parametrize("inputs", [f32([5]), [f32([5])], {"x": f32([5])}, [f32([2]), f32([5])]])
def test_inputs_and_outputs_go_by_position_or_name(inputs):
    outputs = backend.prepare(parse(MODEL, w=f32([2]))).run(inputs)
    assert (outputs[0].tolist(), outputs["d"].tolist()) == ([7], [3])


def test_the_wrong_number_of_inputs_is_refused():
    with pytest.raises(onnxstep.Error, match=r"1 inputs were given for \['w', 'x'\]"):
        backend.run_model(parse(MODEL), [f32([1])])


def test_run_node_takes_an_opset():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), f32([[[0, 0], [0, 0]]])
    assert (backend.run_node(node, [x])[0] == 1 / 2).all()
    assert (backend.run_node(node, [x], opset_version=11)[0] == 1 / 4).all()


def test_run_node_skips_omitted_inputs():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert backend.run_node(node, [f32([-9, 9]), f32(1)])["y"].tolist() == [-9, 1]


def test_only_the_cpu_is_supported():
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:0")
    with pytest.raises(onnxstep.Error, match="can't run on the device 'CUDA'"):
        backend.prepare(parse(MODEL), "CUDA")


@pytest.mark.parametrize(
    "case", [c for c in SIMPLE if "gradient" not in c.name], ids=lambda c: c.name
)
def test_simple_model(case):
    folder = Path(case.model_dir)
    inputs, expected = (
        [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(folder.glob(files))]
        for files in ("test_data_set_0/input_*.pb", "test_data_set_0/output_*.pb")
    )
    outputs = backend.run_model(onnx.load(folder / "model.onnx"), inputs)
    assert_same(list(outputs), expected, case.rtol, case.atol)
