"""Odd graphs are put in order, and broken ones open with their faults marked."""

import gc
import weakref

import numpy as np
import onnx
import pytest
from hypothesis import given, strategies as st
from onnx import helper

import onnxstep
from onnxstep.model.bodies import bodies_of, function_body, has_schema_body, schema_body
from onnxstep.model.graph import ValueType
from tests.builders import NEWEST, f32, one_node, parse
from tests.model.samples import X, assert_dense_runs, dense, only_finding

HEAD = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def graph_of(nodes, functions=""):
    return parse(f"g (float[2] x, bool go) => (float[2] y) {{ {nodes} }} {functions}")


def names(model):
    return [node.name for node in model.graph.nodes]


def faults(model):
    return {node.name: node.fault for g in model.graph.walk() for node in g.nodes if node.fault}


def test_missing_and_repeated_names_become_unique():
    nodes = 'a = Neg(x) [n] b = Neg(a) [n] c = Abs(b) ["Neg#0"] y = Neg(c)'
    model = onnxstep.load(graph_of(nodes))
    assert names(model) == ["Neg#0'", "Neg#1", "Abs#2", "Neg#0"]
    assert [node.stored_name for node in model.graph.nodes] == ["", "n", "n", "Neg#0"]


def test_names_that_are_not_utf8_stay_connected():
    data = graph_of("[QQ] QQ = Neg(x) y = Abs(QQ)").SerializeToString()
    model = onnxstep.load(data.replace(b"QQ", b"\xe9\xff"))
    assert names(model)[0] == r"\xe9\xff"
    assert onnxstep.run(model, {"x": f32([1, -2]), "go": np.True_})["y"].tolist() == [1, 2]


def test_sorting_counts_captured_values_and_otherwise_keeps_the_order():
    model = onnxstep.load(
        graph_of("""
            [choose] y = If(go) <
                then_branch = t () => (float[2] u) { u = Neg(late) },
                else_branch = e () => (float[2] x) {}
            >
            [unrelated] other = Abs(x)
            [needed] late = Relu(x)
            [last] more = Abs(x)
        """)
    )
    assert names(model) == ["unrelated", "needed", "choose", "last"]
    assert [node.index for node in model.graph.nodes] == [1, 2, 0, 3]
    assert model.findings == ()


@given(st.lists(st.lists(st.integers(0, 11), max_size=2), min_size=12, max_size=12))
def test_exactly_the_nodes_that_reach_themselves_are_in_cycles(reads):
    proto = graph_of("y = Neg(x)")
    reach = np.zeros((12, 12), bool)
    for index, sources in enumerate(reads):
        inputs = ["x", *map(str, sources)]
        proto.graph.node.append(helper.make_node("Sum", inputs, [str(index)], str(index)))
        reach[index, sources] = True
    for _ in range(4):
        reach |= reach @ reach
    model = onnxstep.load(proto)
    assert set(faults(model)) == set(map(str, np.flatnonzero(reach.diagonal())))
    place = names(model).index
    for reader, source in np.argwhere(reach & ~reach.T):
        assert place(str(source)) < place(str(reader))


def test_a_long_cycle_needs_no_recursion():
    proto = graph_of("y = Neg(x)")
    ring = [helper.make_node("Neg", [f"t{i}"], [f"t{(i + 1) % 3000}"]) for i in range(3000)]
    proto.graph.node.extend(ring)
    assert "2,996 more" in only_finding(proto).message


@pytest.mark.parametrize(
    ("nodes", "tensor", "words"),
    [
        ("[bad] a = Add(x, y) [z] y = Neg(a) [fine] f = Abs(x)", "y", r"cycle \('bad', 'z'\)"),
        ("[fine] f = Abs(x) [bad] y = Add(x, y)", "y", "cycle"),
        ("[fine] f = Abs(x) [bad] y = Add(f, ghost)", "ghost", "no node produces"),
        ("[fine] f = Abs(x) [bad] f = Neg(x) y = Neg(f)", "f", "twice, since node 'fine'"),
        ("[fine] f = Abs(x) [bad] x = Neg(f) y = Neg(f)", "x", "twice, since the graph"),
        ("[fine] f = Abs(x) [bad] y = Elu<alpha: float = @a>(f)", None, "not in a function"),
    ],
)
def test_a_run_gets_as_far_as_the_fault(nodes, tensor, words):
    finding = only_finding(graph_of(nodes))
    assert (finding.severity, finding.node, finding.tensor) == ("error", "bad", tensor)
    session = onnxstep.Session(graph_of(nodes), {"x": f32([1, -2]), "go": np.True_})
    stop = session.resume()
    assert (stop.reason, stop.node.name) == ("error", "bad")
    assert session.tensor("f").tolist() == [1, 2]
    with pytest.raises(onnxstep.Error, match=words):
        onnxstep.run(graph_of(nodes), {"x": f32([1, -2]), "go": np.True_})


def test_a_fault_in_a_subgraph_has_an_address_and_spares_the_other_branch():
    proto = graph_of("""[choose] y = If(go) <
        then_branch = t () => (float[2] u) { [bad] u = Add(x, ghost) },
        else_branch = e () => (float[2] v) { v = Neg(x) }
    >""")
    assert only_finding(proto).node == "choose/then_branch/bad"
    assert onnxstep.run(proto, {"x": f32([1, 2]), "go": np.False_})["y"].tolist() == [-1, -2]


def test_an_output_that_nothing_produces():
    assert only_finding(graph_of("a = Neg(x)")).tensor == "y"
    with pytest.raises(onnxstep.Error, match="'y'"):
        onnxstep.run(graph_of("a = Neg(x)"), {"x": f32([1, 2]), "go": np.True_})


def test_findings_are_capped_but_faults_are_not():
    model = onnxstep.load(graph_of(" ".join(f"t{i} = Neg(ghost)" for i in range(300))))
    assert len(faults(model)) == 300
    assert model.findings[-1].message == "101 more findings are not listed."


def test_newer_versions_are_warnings():
    proto = dense()
    proto.ir_version, proto.opset_import[0].version = onnx.IR_VERSION + 1, NEWEST + 1
    assert [each.severity for each in onnxstep.load(proto).findings] == ["warning"] * 2
    assert onnxstep.run(proto, {"x": X})["y"].shape == (2, 50)


def test_no_opset_is_a_fault_unless_the_file_predates_opsets():
    proto = dense()
    proto.ClearField("opset_import")
    assert "imports no opset" in only_finding(proto).message
    assert len(faults(onnxstep.load(proto))) == 3
    proto.ir_version = 2
    assert onnxstep.load(proto).opsets == {"": 1}


def test_the_default_domain_may_be_spelled_out():
    proto = dense()
    for each in proto.opset_import[0], *proto.graph.node:
        each.domain = "ai.onnx"
    assert_dense_runs(proto)


def test_an_attribute_without_a_type():
    proto, feed = one_node("LeakyRelu", f32([-2]), alpha=0.5)
    proto.graph.node[0].attribute[0].ClearField("type")
    assert onnxstep.run(proto, feed)["y0"] == -1


@pytest.mark.parametrize(
    ("form", "value", "dtype"),
    [
        ("value_int", 3, np.int64),
        ("value_ints", [1, 2], np.int64),
        ("value_float", 0.5, np.float32),
        ("value_floats", [0.5], np.float32),
        ("value_string", "é", object),
        ("value_strings", ["a", "b"], object),
    ],
)
def test_every_form_of_constant_is_a_weight(form, value, dtype):
    graph = onnxstep.load(one_node("Constant", **{form: value})[0]).graph
    array = graph.weights["y0"].load()
    assert (array.tolist(), array.dtype, graph.steps) == (value, dtype, ())


FUNCTIONS = f"""
    {HEAD} Outer <scale, slope> (a, go) => (b) {{
        s = Constant<value_float: float = @scale>()
        b = If(go) <
            then_branch = t () => (float[2] u) {{ u = local.Inner<alpha: float = @slope>(a) }},
            else_branch = e () => (float[2] v) {{ v = Mul(a, s) }}
        >
    }}
    {HEAD} Inner <alpha: float = 0.25> (a) => (b) {{ b = LeakyRelu<alpha: float = @alpha>(a) }}
"""


@pytest.mark.parametrize(
    ("attributes", "go", "expected"),
    [("", False, [-12, 3]), (", slope = 0.5", True, [-2, 1]), ("", True, [-1, 1])],
)
def test_attributes_reach_subgraphs_and_nested_calls(attributes, go, expected):
    proto = graph_of(f"y = local.Outer<scale = 3.0{attributes}>(x, go)", FUNCTIONS)
    assert onnxstep.run(proto, {"x": f32([-4, 1]), "go": np.bool_(go)})["y"].tolist() == expected


def test_each_call_has_one_body_which_dies_with_the_model():
    calls = "a = local.Inner(x) y = local.Inner(a)"
    model = onnxstep.load(graph_of(calls, FUNCTIONS))
    first, second = (function_body(model, node) for node in model.graph.nodes)
    assert first is not second
    assert bodies_of(model, model.graph.nodes[0]) == {"Inner": first}
    reference = weakref.ref(first)
    del model, first, second
    gc.collect()
    assert reference() is None


def test_mutual_recursion_is_cut_where_it_would_recur():
    functions = f"""{HEAD} A (a) => (b) {{ [again] b = local.B(a) }}
                    {HEAD} B (a) => (b) {{ b = local.A(a) }}"""
    model = onnxstep.load(graph_of("[call] y = local.A(x)", functions))
    assert only_finding(model).node == "call/A/again"
    [inner] = function_body(model, model.graph.nodes[0]).nodes
    assert "recursive" in inner.fault
    assert bodies_of(model, inner) == {}


@pytest.mark.parametrize(
    ("count", "body", "words"),
    [
        (1200, "b = local.{0}(a)", "nested more than 100 deep"),
        (60, "h = local.{0}(a) b = local.{0}(h)", "more than 1,000,000 nodes"),
    ],
)
def test_calls_that_would_not_finish_expanding(count, body, words):
    chain = [f"{HEAD} F{i + 1} (a) => (b) {{ {body.format(f'F{i}')} }}" for i in range(count)]
    last = f"{HEAD} F0 (a) => (b) {{ b = Neg(a) }}"
    model = onnxstep.load(graph_of(f"y = local.F{count}(x)", " ".join([*chain, last])))
    assert words in only_finding(model).message
    assert bodies_of(model, model.graph.nodes[0]) == {}


def test_schema_bodies_take_defaults_and_are_kept():
    [node] = onnxstep.load(one_node("Elu", f32([1]))[0]).graph.nodes
    body = schema_body(node, [f32([1])])
    assert has_schema_body(node)
    assert body.weights["Alpha"].load() == 1
    assert schema_body(node, [f32([2, 3])]) is body


def test_schema_bodies_can_depend_on_types():
    [node] = onnxstep.load(one_node("CastLike", f32([1]), f32([1]))[0]).graph.nodes
    for like, code in [(np.int8([1]), 3), (ValueType("tensor", np.dtype(np.float64)), 11)]:
        assert schema_body(node, [f32([1]), like]).nodes[0].attributes["to"] == code
    assert schema_body(node, [None, None]) is None


def test_schema_bodies_in_other_domains_can_run():
    inputs = [np.ones((1, 2, 3, 4), np.float32)] * 3
    proto, _ = one_node("FlexAttention", *inputs, domain="ai.onnx.preview")
    body = schema_body(onnxstep.load(proto).graph.nodes[0], inputs)
    assert {node.fault for node in body.nodes} == {None}


def test_most_operators_have_no_schema_body():
    [node] = onnxstep.load(one_node("Neg", f32([1]))[0]).graph.nodes
    assert not has_schema_body(node)
    assert schema_body(node, [f32([1])]) is None
