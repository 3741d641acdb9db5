"""Second models and dumps of real models: the right node is named, and no alarm is false."""

import onnx
import pytest

import onnxstep
from benchmarks import blame, zoo
from benchmarks.planting import Planter, erased

pytestmark = pytest.mark.real


def test_the_quantised_layer_that_costs_most_is_named_first():
    report = onnxstep.compare(zoo.path("minilm"), zoo.path("minilm-int8"), zoo.inputs("minilm"))
    assert report.culprits[0].nodes == ("/encoder/layer.0/output/dense/MatMul",)
    assert {each.ops for each in report.culprits} == {("MatMul",), ("Gather",)}
    assert report.counts["unchecked"] == 0


@pytest.mark.parametrize("name", ["minilm-fused", "minilm-optimised", "resnet50-optimised"])
def test_rewritten_copies_raise_no_alarm(name):
    original = zoo.path(name.rpartition("-")[0])
    for other in (zoo.path(name), erased(onnx.load(zoo.path(name)))):
        with onnxstep.compare(original, other, zoo.inputs(name)) as report:
            assert report.verdict == "match"
            assert report.counts["match"] > 40


@pytest.mark.parametrize("name", blame.SEEDS)
def test_planted_faults_are_named_first(name):
    results = list(blame.trials(name, range(3)))
    assert [miss for _, miss in results] == [None] * 3 * len(blame.FORMS)


@pytest.mark.parametrize(("name", "seed"), [("minilm", 203), ("ppocr", 206), ("ppocr", 221)])
def test_outputs_alone_show_a_fault_that_is_no_larger_than_some_rounding(name, seed):
    model, feed = onnx.load(zoo.path(name)), zoo.inputs(name)
    tensors, output = Planter(model, feed).plant(seed).tensors, model.graph.output[0].name
    assert onnxstep.compare(model, {output: tensors[output]}, feed).verdict == "mismatch"
