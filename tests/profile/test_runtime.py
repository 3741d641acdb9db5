"""onnxruntime's times beside ours: from running it, and from the files that it writes."""

import json

import onnxruntime
import pytest

from tests.builders import normal, parse
from tests.profile.models import layers, looping, named


def recorded(model, feed, folder, runs=3):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "theirs")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for _ in range(runs):
        session.run(None, feed)
    return session.end_profiling()


def event(name, start, length, op=None):
    if op is None:
        return {"cat": "Session", "name": name, "ts": start, "dur": length}
    details = {"op_name": op, "node_index": name}
    return {
        "cat": "Node",
        "name": f"{name}_kernel_time",
        "ts": start,
        "dur": length,
        "args": details,
    }


def written(folder, events):
    (path := folder / "theirs.json").write_text(json.dumps(events))
    return path


@pytest.mark.parametrize("from_file", [False, True])
def test_a_fused_kernel_names_its_nodes_and_counts_once(profiled, tmp_path, from_file):
    source = recorded(layers(), {"x": normal(8, 64)}, tmp_path) if from_file else "onnxruntime"
    report = profiled(layers(), "--runtime", source)
    runtime = report["runtime"]
    [fused] = [each for each in runtime["kernels"] if each["op"] == "LayerNormalization"]
    assert set(fused["nodes"]) == {name for name in report["by_name"] if "/norm/" in name}
    [norm] = [each for each in report["scopes"] if each["scope"] == "second/norm"]
    assert norm["runtime_seconds"] == fused["own_seconds"]
    charged = sum(node["runtime_seconds"] or 0 for node in report["nodes"])
    assert charged == pytest.approx(runtime["seconds"])


def test_branches_with_one_name_are_told_apart(profiled):
    kernels = profiled(looping(), "--runtime", "onnxruntime")["runtime"]["kernels"]
    assert {each["nodes"][0]: each["calls"] for each in kernels if each["op"] == "Mul"} == {
        "loop/body/choose/then_branch/Mul#0": 2,
        "loop/body/choose/else_branch/Mul#0": 3,
    }


def test_convolutions_in_another_layout_are_found_without_names(profiled, tmp_path):
    model = parse(
        """g (float[1, 16, 8, 8] x) => (float[1, 16, 8, 8] y) {
            a = Conv(x, w) b = Relu(a) c = Conv(b, v) y = Relu(c)
        }""",
        w=normal(16, 16, 1, 1),
        v=normal(16, 16, 1, 1, seed=1),
    )
    report = profiled(model, "--runtime", recorded(model, {"x": normal(1, 16, 8, 8)}, tmp_path))
    groups = [sorted(each["nodes"]) for each in report["runtime"]["kernels"] if each["nodes"]]
    assert groups == [["Conv#0", "Relu#1"], ["Conv#2", "Relu#3"]]


def kernels_nodes(profiled, folder, model, **ops):
    events = [event(name, start, 1, op) for start, (name, op) in enumerate(ops.items())]
    kernels = profiled(model, "--runtime", written(folder, events))["runtime"]["kernels"]
    return {each["name"]: sorted(each["nodes"]) for each in kernels}


def test_a_nameless_kernel_keeps_its_nodes_from_the_one_before(profiled, tmp_path):
    text = """g (float[1, 2, 8] x) => (float[1, 2, 8] y) {
        [conv] c = Conv(x, w)  [a] d = Div(c, k)  [b] e = Erf(d)  [c] s = Add(e, k)
        [d] m = Mul(c, s)  [e] y = Mul(m, k) }"""
    model = parse(text, w=normal(2, 2, 1), k=normal(1))
    found = kernels_nodes(profiled, tmp_path, model, conv="Conv", Gelu="Gelu")
    assert found == {"conv": ["conv"], "Gelu": list("abcde")}


def test_an_inserted_kernel_leaves_the_node_that_it_is_named_after(profiled, tmp_path):
    text = """g (float[2, 8] x) => (float[2, 8] y) {
        [relu] r = Relu(x)  [add] s = Add(r, x)  [norm] y = LayerNormalization(s, w) }"""
    ops = {"relu": "Relu", "Skip": "SkipLayerNormalization", "norm_q": "QuantizeLinear"}
    found = kernels_nodes(profiled, tmp_path, parse(text, w=normal(8)), **ops)
    assert found == {"relu": ["relu"], "Skip": ["add", "norm"], "norm_q": []}


def test_a_files_first_run_is_the_warm_up_and_a_loop_holds_its_body(profiled, tmp_path):
    events = []
    for run, less in enumerate([900, 10, 30, 20]):
        start = run * 10_000
        events += [event("early", start + 10 + i * 1000, less, "Less") for i in range(5)]
        events += [event("loop", start + 5, 5000, "Loop"), event("model_run", start, 6000)]
    nodes = profiled(looping(), "--runtime", written(tmp_path, events))["by_name"]
    assert nodes["loop/body/early"]["runtime_seconds"] == pytest.approx(100e-6)
    assert nodes["loop"]["runtime_seconds"] == pytest.approx(5000e-6)


def test_doubtful_profiles_come_with_a_warning(command, tmp_path):
    model = parse("g (float[n] x) => (float[n] y) { [relu] y = Relu(x) }")
    path = recorded(model, {"x": normal(50)}, tmp_path, runs=1)
    status, _, complaints = command(model, "--dim", "n=7", "--runtime", path)
    assert status == 0
    assert "include warming up" in complaints
    assert "other shapes" in complaints


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "not an onnxruntime profile"),
        ('[{"cat": "Node"', "not complete JSON"),
        ("[" * 100_000, "not complete JSON"),
        ('{"a": 1}', "not an onnxruntime profile"),
        ("[1, 2]", "not an onnxruntime profile"),
        ("[]", "holds no times"),
        (json.dumps([event("a", 0, float("nan"), "Relu")]), "not an onnxruntime profile"),
        (json.dumps([event("elsewhere", 0, 1, "Conv")]), "is not a profile of model.onnx"),
    ],
    ids=range(8),
)
def test_bad_files_are_refused(command, tmp_path, content, reason):
    (path := tmp_path / "theirs.json").write_text(content)
    status, _, complaints = command(named("a"), "--runtime", path)
    assert status == 2
    assert reason in complaints


def test_a_model_that_onnxruntime_refuses(command):
    model = parse("g (bfloat16[4] x) => (bfloat16[4] y) { y = Softsign(x) }", opset=22)
    status, _, complaints = command(model, "--runtime", "onnxruntime")
    assert status == 2
    assert "onnxruntime can't run this model" in complaints


def dense(layers, quantised=False):
    """Exports of one network, whose nodes have the same names."""
    nodes, x = [], "x"
    for each in range(layers):
        if quantised:
            nodes += [f"q{each} = QuantizeLinear({x}, s) d{each} = DequantizeLinear(q{each}, s)"]
            x = f"d{each}"
        nodes += [f'["/fc{each}"] p{each} = MatMul({x}, w) ["/act{each}"] t{each} = Tanh(p{each})']
        x = f"t{each}"
    text = f"g (float[2, 8] x) => (float[2, 8] {x}) {{ {' '.join(nodes)} }}"
    return parse(text, w=normal(8, 8), **({"s": normal(1)[0] ** 2} if quantised else {}))


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        (dense(2), dense(4), "no node for 4 kernels"),
        (dense(4), dense(2), "no kernel for 47% of the model's operations"),
        (dense(2), dense(2, quantised=True), "only one of the two is quantised"),
        (dense(2, quantised=True), dense(2), "only one of the two is quantised"),
    ],
    ids=["deeper", "shallower", "quantised", "float"],
)
def test_the_profile_of_another_export_is_refused(command, tmp_path, ours, theirs, reason):
    status, _, complaints = command(
        ours, "--runtime", recorded(theirs, {"x": normal(2, 8)}, tmp_path)
    )
    assert (status, reason in complaints) == (2, True), complaints
    assert command(ours, "--runtime", recorded(ours, {"x": normal(2, 8)}, tmp_path))[0] == 0
