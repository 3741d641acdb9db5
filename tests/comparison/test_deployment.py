"""A second model, run on a runtime."""

import numpy as np
import onnx
import onnx.reference
import pytest

import onnxstep
from onnxstep.runtimes import RUNTIMES
from onnxstep_app.examples import find_example
from tests.builders import normal, parse
from tests.comparison.peers import X, blamed, chain


@pytest.fixture
def swapping():
    """A runtime that takes one operator for another."""

    @onnxstep.runtime("swapping")
    def load(path, options):
        model = onnx.load(path)
        for node in model.graph.node:
            node.op_type = options.get(node.op_type, node.op_type)
        session = onnx.reference.ReferenceEvaluator(model)
        return lambda inputs: session.run(None, inputs)

    yield "swapping"
    del RUNTIMES["swapping"]


def copy(scale=1.0):
    text = """g (float[16,32] in) => (float[16,32] out) {
        p = MatMul(in, w)  [their_squash] q = Tanh(p)  r = MatMul(q, v)  out = Add(r, in) }"""
    return parse(text, w=normal(32, 32, seed=1) / 6, v=normal(32, 32, seed=2) / 6 * scale)


def test_the_files_loss_is_told_from_the_runtimes(swapping, tmp_path):
    rough = {"Tanh": "Softsign"}
    found = onnxstep.compare(chain(), copy(1.01), X, on=swapping, runtime_options=rough)
    alone = onnxstep.compare(chain(), copy(1.01), X)
    assert blamed(found) == [["squash"], ["second"]]
    assert "swapping's run of node 'their_squash' (Tanh) is to blame" in found.summary
    assert found.nodes_to_exclude == alone.nodes_to_exclude
    assert found.to_dict()["deployment"]["file_db"] == alone.output_db > found.output_db + 10
    w, v = (normal(32, 32, seed=seed) / 6 for seed in (1, 2))
    p = X["x"] @ w
    np.testing.assert_allclose(found.theirs("y"), p / (1 + abs(p)) @ v * 1.01 + X["x"], atol=1e-5)
    np.testing.assert_allclose(found.theirs("b"), p / (1 + abs(p)), atol=1e-5)
    assert [found.by_name[name].status for name in "abc"] == ["match", "created", "created"]
    assert "shows the fault: swapping: 'q'" in found.save_reproducer(tmp_path)


def test_a_sound_copy_on_a_sound_runtime_matches():
    found = onnxstep.compare(chain(), copy(), X, on="onnxruntime")
    assert (found.verdict, found.against) == ("match", "the second model on onnxruntime")
    assert found.placement == {"CPUExecutionProvider": 4}


def test_a_gate_judges_what_the_runtime_returns(swapping):
    gate = {"samples": [X, {"x": normal(16, 32, seed=5)}], "target": 35, "on": swapping}
    assert onnxstep.compare(chain(), copy(1.01), **gate).verdict == "match"
    rough = {"Tanh": "Softsign"}
    assert (
        onnxstep.compare(chain(), copy(1.01), runtime_options=rough, **gate).verdict == "mismatch"
    )


def test_a_generation_runs_there_too(swapping):
    example = find_example("decoder")
    given = (example.model, example.model, example.inputs)
    options = {**example.calls, "generate": 3, "on": swapping}
    options.pop("with_past")
    assert onnxstep.compare(*given, **options).verdict == "match"
    found = onnxstep.compare(*given, **options, runtime_options={"Softmax": "Sigmoid"})
    assert found.culprits[0].ops == ("Softmax",)
    assert found.calls.rows[0].sqnr_db < 60


@pytest.mark.parametrize("against", ["onnxruntime", "fp16", {"y": X["x"]}])
def test_only_a_model_can_be_run_on_a_runtime(against):
    with pytest.raises(onnxstep.Error, match="the other side is no model"):
        onnxstep.compare(chain(), against, X, on="onnxruntime")
