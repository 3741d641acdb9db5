"""Blame goes on into the graph of an If, a Loop, a Scan or a function."""

import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse

X = normal(8, 8)
WEIGHTS = {"w": normal(8, 8, seed=1) / 3, "shift": normal(8, seed=2)}


def layers(source, result, middle="Tanh(b)"):
    return f"""[mm] a = MatMul({source}, w)  [add] b = Add(a, shift)
        [act] c = {middle}  [out] {result} = MatMul(c, w)"""


def branching(middle="Tanh(b)", **weights):
    text = f"""g (float[8,8] x, bool flag) => (float[8,8] y) {{
        h = Relu(x)
        [if] z = If(flag) <
            then_branch = yes () => (float[8,8] t) {{ {layers("h", "t", middle)} }},
            else_branch = no () => (float[8,8] e) {{ e = Neg(h) }}>
        y = Sin(z) }}"""
    return parse(text, opset=14, **WEIGHTS | weights)


def looping(middle="Tanh(b)", carried="v", **weights):
    text = f"""g (float[8,8] x) => (float[8,8] y) {{
        [loop] y = Loop(count, "", x) <
            body = b (int64 i, bool go, float[8,8] {carried}) => (bool on, float[8,8] next) {{
                on = Identity(go)  {layers(carried, "next", middle)} }}> }}"""
    return parse(text, **{"count": i64(7)} | WEIGHTS | weights)


def calling(middle="Tanh(b)", **weights):
    text = f"""g (float[8,8] x) => (float[8,8] y) {{
        h = Relu(x)  [f] y = local.Outer(h, w, shift) }}
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Outer (p, w, shift) => (q) {{ n = Neg(p)  [g] q = local.Inner(n, w, shift) }}
        <domain: "local", opset_import: ["": 18]>
        Inner (r, w, shift) => (s) {{ {layers("r", "s", middle)} }}"""
    return parse(text, **WEIGHTS | weights)


def inside(ours, theirs, inputs=None, **options):
    inputs = {"x": X, "flag": np.array(True)} | (inputs or {})
    inputs = {each.name: inputs[each.name] for each in ours.graph.input}
    with onnxstep.compare(ours, theirs, inputs, **options) as report:
        [culprit] = report.culprits
        return report, [each.nodes for each in culprit.inside]


@pytest.mark.parametrize(
    ("build", "prefix"),
    [(branching, "if/then_branch/"), (looping, "loop[0]/body/"), (calling, "f/Outer/g/Inner/")],
)
@pytest.mark.parametrize(
    ("change", "node"),
    [({"middle": "Sigmoid(b)"}, "act"), ({"shift": WEIGHTS["shift"] + 1}, "add")],
)
def test_a_second_models_change_is_named_by_its_address(build, prefix, change, node):
    report, found = inside(build(), build(**change))
    assert found == [(prefix + node,)]
    assert prefix + node in report.summary
    assert report.nodes_to_exclude[0] == node
    assert report.to_dict()["culprits"][0]["inside"][0]["nodes"] == [prefix + node]


def test_a_fault_that_shows_only_in_a_late_iteration():
    middle = "Tanh(b) late = Greater(i, from) k = Cast<to=1>(late) [bump] d = Add(c, k)"
    ours, theirs = (
        looping(middle, carried, **{"from": i64(start)})
        for carried, start in [("v", 9), ("other", 5)]
    )
    for model in (ours, theirs):
        model.graph.node[0].attribute[0].g.node[-1].input[0] = "d"
    [(address,)] = inside(ours, theirs)[1]
    assert address.startswith("loop[6]/body/Greater")


def test_a_function_that_the_other_side_has_inlined():
    text = f"""g (float[8,8] x) => (float[8,8] y) {{
        h = Relu(x)  n = Neg(h)  {layers("n", "y", "Sigmoid(b)")} }}"""
    assert inside(calling(), parse(text, **WEIGHTS))[1] == [("f/Outer/g/Inner/act",)]


def test_an_optimisers_fault_in_a_branch_keeps_its_cure():
    middle = "Identity(b) [p] u = Transpose<perm=[1,0]>(c) [q] v = MatMul(u, shift) d = Add(c, v)"
    model = branching(middle)
    model.graph.node[1].attribute[0].g.node[-1].input[0] = "d"
    report, found = inside(model, "onnxruntime", mask="x")
    assert found == [("if/then_branch/p", "if/then_branch/q")]
    assert report.culprits[0].inside[0].optimizers == ("MatmulTransposeFusion",)


def test_an_overflow_in_a_lower_precision():
    model = branching("Mul(b, big) [square] d = Mul(c, c) e2 = Div(d, big)", big=f32(1000))
    model.graph.node[1].attribute[0].g.node[-1].input[0] = "e2"
    assert inside(model, "fp16")[1][0] == ("if/then_branch/square",)


def test_a_difference_outside_the_graph_blames_nothing_inside():
    report, found = inside(looping(), looping(count=i64(3)))
    assert found == []
    assert any("Inside 'loop', no node differs" in note for note in report.notes)
