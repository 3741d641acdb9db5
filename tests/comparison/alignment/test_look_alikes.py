"""Tensors that resemble a counterpart and are none. The fault is in the first model, as it is when
an export is compared with the module or the file that it came from.
"""

import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse
from tests.comparison.alignment.networks import (
    TOKENS,
    activations,
    blamed,
    named,
    renamed,
    transformer,
    with_node,
    with_weight,
)

ROWS = {"x": normal(8, 8, seed=99)}
WEIGHTS = {f"w{n}": normal(8, 8, seed=n) / 3 for n in range(4)} | {"b": normal(8, seed=7) / 8}


def model(body, **weights):
    used = {name: value for name, value in WEIGHTS.items() if name in body}
    return named(parse(f"g (float[8,8] x) => (float[8,8] y) {{ {body} }}", **used, **weights))


def disguised(model):
    """Keep only the names of the inputs and outputs."""
    outputs = {each.name for each in model.graph.output}
    inner = [node.output[0] for node in model.graph.node if node.output[0] not in outputs]
    return renamed(model, {name: f"t{n}" for n, name in enumerate(inner)})


def test_an_entry_that_hooks_saved_twice_is_no_other_tensor():
    tensors = activations(transformer(), TOKENS)
    layers = ("q", "k", "v", "biased")
    dump = {name: x for name, x in tensors.items() if name[:-1] in (*layers, "h")}
    dump |= {f"{copy}{n}": tensors[f"biased{n}"] for n in range(3) for copy in ("drop", "block")}
    report = onnxstep.compare(with_node(transformer(), "PROBS0", axis=2), dump, TOKENS)
    [culprit] = report.culprits
    assert {"PROBS0", "BIASED0"} <= set(culprit.nodes)
    assert not any("not used" in note for note in report.notes)


def test_a_fused_product_is_not_blamed_for_its_bias():
    ours = model("p = MatMul(x, w0)  s = Add(p, b)  t = Tanh(s)  y = MatMul(t, w1)")
    fused = disguised(model("s = Gemm(x, w0, b)  t = Tanh(s)  y = MatMul(t, w1)"))
    assert blamed(with_node(ours, "S", op="Mul"), fused, ROWS) == [("P", "S")]


def test_a_node_that_does_nothing_is_blamed_if_theirs_does_something():
    ours = model("p = MatMul(x, w0)  r = Identity(p)  q = MatMul(r, w1)  y = Tanh(q)")
    theirs = model("p = Gemm(x, w0)  a = Max(p, zero)  q = Gemm(a, w1)  y = Tanh(q)", zero=f32(0))
    assert blamed(ours, disguised(theirs), ROWS) == [("R",)]


def test_a_cast_that_changes_nothing_does_not_take_the_blame():
    rest = "t = Tanh(c)  q = MatMul(t, w1)  y = Add(q, s)"
    ours = model(f"p = MatMul(x, w0)  s = Mul(p, x)  c = Cast<to=1>(s)  {rest}")
    theirs = model("p = Gemm(x, w0)  s = Add(p, x)  t = Tanh(s)  q = Gemm(t, w1)  y = Add(q, s)")
    nameless = activations(disguised(theirs), ROWS)
    del nameless["t0"]
    assert blamed(ours, nameless, ROWS) == [("P", "S")]


def test_an_activation_alone_confirms_no_tensor_of_another_layer():
    ours = model("""p = MatMul(x, w0)  r = Relu(p)  q = MatMul(r, w1)  s = Relu(q)
                    u = MatMul(s, w2)  v = Relu(u)  y = MatMul(v, w3)""")
    tensors = activations(ours, ROWS)
    dump = {"r": tensors["r"], "blob1": tensors["u"], "blob2": tensors["v"], "y": tensors["y"]}
    [nodes] = blamed(with_weight(ours, "w1", lambda w: w[::-1]), dump, ROWS)
    assert "Q" in nodes


def test_a_transpose_that_mimics_another_layout_is_blamed():
    text = """g (float[2,3,4,5] x) => (float[8,8] y) {
        t = Tanh(x)  moved = Transpose<perm=[0,2,1,3]>(t)  flat = Reshape(moved, rows)
        p = MatMul(flat, w)  y = Tanh(p) }"""
    healthy = named(parse(text, rows=i64([8, 15]), w=normal(15, 8) / 4))
    tensors = activations(healthy, feed := {"x": normal(2, 3, 4, 5)})
    dump = {f"blob{n}": tensors[name] for n, name in enumerate(("p", "moved", "flat", "y"))}
    [nodes] = blamed(with_node(healthy, "MOVED", perm=[0, 3, 2, 1]), dump, feed)
    assert nodes == ("T", "MOVED")


def masked_attention(never, scale=0.5, diagonal=0):
    body = """m = Where(keep, zero, never)  q = MatMul(x, w0)  s = Mul(q, scale)  a = Add(s, m)
              p = Softmax(a)  y = MatMul(p, w1)"""
    keep = np.tri(8, k=diagonal, dtype=bool)
    return model(body, keep=keep, zero=f32(0), never=f32(never), scale=f32(scale))


def test_another_number_for_a_mask_is_no_second_fault():
    ours = with_node(masked_attention(-np.inf), "P", axis=0)
    nameless = activations(disguised(masked_attention(-1e4)), ROWS)
    nameless = {name: nameless[name] for name in ("t2", "t0", "t4", "t3", "y")}
    [nodes] = blamed(ours, nameless, ROWS)
    assert "P" in nodes


def test_a_fully_masked_row_excuses_no_fault():
    healthy, faulty = (masked_attention(np.finfo("f4").min, s, diagonal=-1) for s in (0.5, 0.6))
    outputs = onnxstep.run(healthy, ROWS)
    assert onnxstep.compare(healthy, outputs, ROWS).verdict == "match"
    assert onnxstep.compare(faulty, outputs, ROWS).verdict == "mismatch"


def test_a_module_with_another_modules_tensor_name_is_no_fault():
    """The dynamo exporter calls its results linear and linear_1, whatever the modules are."""
    ours = model("linear = MatMul(x, w0)  linear_1 = MatMul(linear, w1)  y = Tanh(linear_1)")
    modules = {"linear_1": "linear", "linear_2": "linear_1", "act": "y"}
    for node, module in zip(ours.graph.node, modules, strict=True):
        node.name = f"/{module}/{node.op_type}"
    tensors = activations(ours, ROWS)
    report = onnxstep.compare(ours, {key: tensors[name] for key, name in modules.items()}, ROWS)
    assert (report.verdict, report.counts["unchecked"]) == ("match", 0)


@pytest.mark.parametrize("output, verdict", [("shorter", "mismatch"), ("q", "match")])
def test_an_output_of_another_size_is_a_mismatch_unless_it_is_an_inner_tensor(output, verdict):
    text = "g (float[8,8] x) => (float[8,1] y) { p = Relu(x)  q = Tanh(p)  y = MatMul(q, w) }"
    ours = named(parse(text, w=normal(8, 1)))
    tensors = activations(ours, ROWS)
    tensors["shorter"] = tensors["y"][:4]
    dump = {"p": tensors["p"], "output/0": tensors[output]}
    assert onnxstep.compare(ours, dump, ROWS).verdict == verdict


def test_faults_in_nodes_that_do_nothing_are_each_blamed():
    text = "g (float[4,8] x) => (float[4,8] y) { a = Mul(x, gain)  b = Add(a, bias)  y = Relu(b) }"
    model = named(parse(text, gain=f32(1), bias=f32(0)))
    other = with_weight(with_weight(model, "gain", lambda x: x + 2), "bias", lambda x: x + f32(0.1))
    assert blamed(model, other, {"x": np.abs(normal(4, 8))}) == [("A",), ("B",)]
