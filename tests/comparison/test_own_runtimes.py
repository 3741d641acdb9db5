"""A runtime that a user registers."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import onnx
import onnx.reference
import pytest

import onnxstep
from onnxstep.runtimes import RUNTIMES, child
from tests.builders import normal, parse
from tests.comparison.peers import X, blamed, chain

PLUGIN = """
import onnx.reference
import onnxstep

SWAPS = {"Tanh": "Softsign"}

@onnxstep.runtime("rough")
def rough(path, options):
    model = onnx.load(path)
    for node in model.graph.node:
        if options.get("exact") != "1":
            node.op_type = SWAPS.get(node.op_type, node.op_type)
    session = onnx.reference.ReferenceEvaluator(model)
    return lambda inputs: dict(zip(session.output_names, session.run(None, inputs)))
"""
SCRIPT = """
print("the script runs")
found = onnxstep.compare("m.onnx", "rough")
print(found.culprits[0].nodes, found.save_reproducer("case"))
"""


@pytest.fixture(autouse=True)
def _forget_them():
    known = dict(RUNTIMES)
    yield
    RUNTIMES.clear()
    RUNTIMES.update(known)


def evaluated(model):
    session = onnx.reference.ReferenceEvaluator(model)
    return lambda inputs: dict(zip(session.output_names, session.run(None, inputs), strict=True))


def python(folder, *words):
    return subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)


def long_chain():
    """Only the third of its products is followed by a Relu."""
    layers = (
        f"[mm{i}] a{i} = MatMul(x{i}, w)  [act{i}] x{i + 1} = {'Relu' if i == 2 else 'Tanh'}(a{i})"
        for i in range(6)
    )
    text = f"g (float[16,32] x0) => (float[16,32] x6) {{ {' '.join(layers)} }}"
    return parse(text, w=normal(32, 32, seed=1) / 5), {"x0": X["x"]}


def test_a_script_needs_no_guard_and_its_reproducer_runs_the_runtime(tmp_path):
    onnx.save(chain(), tmp_path / "m.onnx")
    (tmp_path / "mine.py").write_text(PLUGIN + SCRIPT)
    said = python(tmp_path, "mine.py").stdout
    assert said.count("the script runs") == 1
    assert "('squash',)" in said
    assert "shows the fault" in said
    (tmp_path / "mine.py").unlink()
    assert python(tmp_path, "case/reproduce.py").returncode == 1
    runtime = tmp_path / "case/runtime.py"
    runtime.write_text(runtime.read_text().replace("Softsign", "Tanh"))
    assert python(tmp_path, "case/reproduce.py").stdout == "rough: 'b': as expected\n"


def test_a_plugin_serves_the_command_with_its_options_and_sweeps(tmp_path):
    onnx.save(chain(), tmp_path / "m.onnx")
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "samples").mkdir()
    for seed in range(2):
        np.savez(tmp_path / f"samples/{seed}.npz", x=normal(16, 32, seed=seed))
    words = ["-m", "onnxstep_app", "compare", "m.onnx", "--plugin=mine.py", "--against=rough"]
    assert python(tmp_path, *words, "--runtime-option", "exact=1").returncode == 0
    found = json.loads(python(tmp_path, *words, "--samples=samples", "--jobs=2", "--json").stdout)
    assert [each["nodes"] for each in found["samples"]] == [["squash"]] * 2


def test_a_fault_that_exposing_hides_is_narrowed_as_deployed(tmp_path):
    @onnxstep.runtime("fusing")
    def fusing(path, options):
        model = onnx.load(path)
        shown = {each.name for each in model.graph.output}
        products = {node.output[0] for node in model.graph.node if node.op_type == "MatMul"}
        for node in model.graph.node:
            if node.op_type == "Relu" and node.input[0] in products - shown:
                node.op_type = "Abs"
        return evaluated(model)

    found = onnxstep.compare(*long_chain()[:1], "fusing", long_chain()[1])
    assert blamed(found) == [["mm2", "act2"]]
    assert "reproduce.py shows the fault" in found.save_reproducer(tmp_path)


def test_a_fault_that_only_exposing_makes_is_no_culprit():
    @onnxstep.runtime("shy")
    def shy(path, options):
        model = onnx.load(path)
        for node in model.graph.node:
            if node.op_type == "Relu" and len(model.graph.output) > 1:
                node.op_type = "Abs"
        return evaluated(model)

    found = onnxstep.compare(*long_chain()[:1], "shy", long_chain()[1])
    assert found.verdict == "match"
    assert "goes wrong at 'act2'. It doesn't as deployed" in " ".join(found.notes)


@pytest.mark.parametrize("failure", ["crashed", "hung", "refused"])
def test_a_failure_is_a_result_with_its_node(failure):
    @onnxstep.runtime("frail")
    def frail(path, options):
        model = onnx.load(path)

        def run(inputs):
            if any(node.op_type == "Tanh" for node in model.graph.node):
                {"crashed": lambda: os._exit(3), "hung": lambda: time.sleep(60)}[failure]()
            return evaluated(model)(inputs)

        return run

    model = parse("g (float[16,32] x) => (y) { a = Neg(x)  [squash] y = Tanh(a) }")
    found = onnxstep.compare(model, "frail", X, timeout=0.5 if failure == "hung" else None)
    assert [(each.nodes, each.failure) for each in found.culprits] == [(("squash",), failure)]


def test_outputs_that_only_an_exposed_run_gives_are_not_called_a_match():
    @onnxstep.runtime("fusing")
    def fusing(path, options):
        model = onnx.load(path)
        if len(model.graph.node) > len(model.graph.output):
            raise RuntimeError("the fusion is broken")
        return evaluated(model)

    model = parse("g (float[16,32] x) => (y) { a = Neg(x)  [squash] y = Tanh(a) }")
    for against, on in (("fusing", None), (model, "fusing")):
        found = onnxstep.compare(model, against, X, on=on)
        assert (found.verdict, found.culprits[0].failure) == ("mismatch", "refused")
        assert (found.output_db, found.outputs[0].status) == (None, "unchecked")


def test_building_an_engine_is_no_hang(monkeypatch):
    monkeypatch.setattr(child, "BUILD_FACTOR", 200)

    @onnxstep.runtime("slow")
    def slow(path, options):
        time.sleep(1)
        return evaluated(onnx.load(path))

    assert onnxstep.compare(chain(), "slow", X, timeout=0.5).verdict == "match"


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("fp16", lambda path, options: None, "already means something"),
        ("onnxruntime", lambda path, options: None, "already means something"),
        ("two words", lambda path, options: None, "one word"),
        ("mine", lambda path: None, "must take a model's path and options"),
    ],
)
def test_what_cannot_be_a_runtime_is_refused_at_once(name, function, message):
    with pytest.raises(onnxstep.Error, match=message):
        onnxstep.runtime(name)(function)


def test_a_runtime_that_leaves_out_an_output_is_no_match():
    onnxstep.runtime("mute")(lambda path, options: lambda inputs: {})
    with pytest.raises(onnxstep.Error, match="it returned no output"):
        onnxstep.compare(chain(), "mute", X)
