"""Real models open with little memory, and are read as onnx reads them."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxstep
from benchmarks import zoo
from onnxstep.model.shapes import inferred_types

pytestmark = pytest.mark.real


@pytest.mark.parametrize("name", ["minilm-int8", "piper", "kokoro"])
def test_nodes_and_weights_match_onnx(name):
    model, proto = onnxstep.load(zoo.path(name)), onnx.load(zoo.path(name))
    assert model.findings == ()
    assert [node.op for node in model.graph.nodes] == [node.op_type for node in proto.graph.node]
    for tensor in proto.graph.initializer:
        ours = model.graph.weights[tensor.name].load()
        np.testing.assert_array_equal(ours, numpy_helper.to_array(tensor), strict=True)


def test_opening_takes_a_fraction_of_the_file_in_memory():
    path = zoo.path("kokoro")
    tracemalloc.start()
    onnxstep.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10


def test_a_transformer_keeps_its_symbolic_sizes_to_the_end():
    model = onnxstep.load(zoo.path("minilm"))
    last = [node for node in model.graph.steps if node.op == "Softmax"][-1]
    shape = inferred_types(model)[model.graph][last.outputs[0]].shape
    assert shape == ("batch_size", 12, "sequence_length", "sequence_length")
