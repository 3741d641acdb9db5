"""Types and shapes before a run, and the model card."""

import dataclasses
import json
import sys

import pytest
from onnx import helper

import onnxstep
from onnxstep.model.bodies import bodies_of
from onnxstep.model.card import model_card
from onnxstep.model.shapes import inferred_types
from tests.builders import i64, normal, parse
from tests.model.samples import dense, external_dense, write

HEAD = '<domain: "local", opset_import: ["": 18]>'


def types_of(source):
    model = onnxstep.load(source)
    return {name: str(each) for name, each in inferred_types(model)[model.graph].items()}


def declare(proto, name, shape, dtype=1):
    proto.graph.value_info.append(helper.make_tensor_value_info(name, dtype, shape))
    return proto


def test_symbols_are_followed_without_the_weights(tmp_path):
    model = onnxstep.load(write(tmp_path / "m.onnx", external_dense("missing.bin")[0]))
    types = types_of(model)
    assert (types["w"], types["p"], types["y"]) == ("float32 40×50", *["float32 N×50"] * 2)
    assert inferred_types(model) is inferred_types(model)


def test_a_size_that_pytorch_made_up_is_unknown_and_a_sum_is_bracketed():
    proto = parse("g (float[N, 2] x) => (y) { a = Mystery(x)  b = Mystery(x)  y = Neg(x) }")
    declare(proto, "a", ["Mysterya_dim_0", "hidden_dim_2"])
    types = types_of(declare(proto, "b", ["past + 1", 64]))
    assert (types["a"], types["b"]) == ("float32 ?×hidden_dim_2", "float32 (past + 1)×64")


@pytest.mark.parametrize(
    ("opset", "unsqueeze"), [(11, "Unsqueeze<axes = [0]>(n)"), (18, "Unsqueeze(n, zeros)")]
)
def test_computed_shapes_reach_reshape(opset, unsqueeze):
    text = f"""g (float[N, 6] x) => (y) {{
        s = Shape(x)  n = Gather(s, zero)  u = {unsqueeze}
        target = Concat<axis = 0>(u, rest)  y = Reshape(x, target)
    }}"""
    proto = parse(text, opset, zero=i64(0), zeros=i64([0]), rest=i64([2, 3]))
    assert types_of(proto)["y"] == "float32 N×2×3"


def test_names_survive_a_slice_of_positions():
    text = """g (float[B, S, 4] x, int64[1] end) => (y) {
        p = Slice(table, zeros, end, ones)  s = Add(x, p)  y = Transpose(s)
    }"""
    types = types_of(parse(text, table=normal(1, 99, 4), zeros=i64([0]), ones=i64([1])))
    assert (types["p"], types["y"]) == ("float32 1×?×4", "float32 4×S×B")


@pytest.mark.parametrize(("shape", "dtype"), [([1, 50], 1), (["N", 99], 1), (["N", 50], 10)])
def test_stale_declarations_are_ignored(shape, dtype):
    types = types_of(declare(dense(), "p", shape, dtype))
    assert types["p"] == types["y"] == "float32 N×50"


def test_declarations_fill_gaps_unless_one_is_stale():
    text = """g (float[N, 4] x) => (y) {
        a = Relu(x)  b = com.microsoft.Mystery(a)  c = Transpose(b)  y = NonZero(c)
    }"""
    proto = declare(declare(parse(text), "b", ["N", 7]), "y", [2, "found"], 7)
    assert [types_of(proto)[name] for name in "cy"] == ["float32 7×N", "int64 2×found"]
    assert types_of(declare(proto, "a", [1, 4]))["c"] == "float32"


def test_a_misdeclared_constant_leaves_the_other_declarations_standing():
    text = """g (float[N, 4] x) => (float y) {
        sizes = Constant<value_ints = [-1, 2]>()  a = Mystery(x)  y = Reshape(a, sizes) }"""
    proto = declare(declare(parse(text), "a", ["N", 4]), "sizes", [], dtype=7)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    assert types_of(proto)["a"] == "float32 N×4"


def test_each_call_and_subgraph_has_its_own_types():
    text = f"""g (float[N, 2] x, int64[3] k, bool go) => (y, z) {{
        y = local.F(x, go)  z = local.F(k, go)
    }}
    {HEAD} F (a, go) => (b) {{
        t = Transpose(a)
        b = If(go) <then_branch = p () => (u) {{ u = Neg(t) }}, else_branch = q () => (t) {{}}>
    }}"""
    model = onnxstep.load(parse(text))
    types = inferred_types(model)
    for call, expected in zip(model.graph.nodes, ["float32 2×N", "int64 3"], strict=True):
        branch = bodies_of(model, call)["F"].nodes[1].subgraphs["then_branch"]
        found = [types[branch]["t"], types[branch]["u"], types[model.graph][call.outputs[0]]]
        assert list(map(str, found)) == [expected] * 3


@pytest.mark.parametrize(
    "broken",
    [
        "y = Add(y, x)",
        "y = Add(x, ghost)",
        "y = Conv(x)",
        'y = Conv("", "")',
        "y = MatMul(x, x)",
        "y = Concat(x, x)",
        "y = Transpose<perm = [7, -9]>(x)",
        "y = If(x)",
        "y = Scan<num_scan_inputs = 9, body = b () => () {}>(x)",
        "u = com.microsoft.Mystery(x)  y = Loop<body = b () => () {}>(u, u, u)",
    ],
)
def test_a_broken_node_costs_only_its_own_types(broken):
    proto = parse(f"g (float[2, 3] x) => (y) {{ {broken}  fine = Transpose(x) }}")
    assert types_of(proto)["fine"] == "float32 3×2"


def test_calls_nested_beyond_what_protobuf_holds_leave_the_declared_types():
    level = """{0} F{1} (a, go) => (b) {{
        b = If(go) <
            then_branch = p () => (u) {{ u = local.F{2}(a, go) }}, else_branch = q () => (a) {{}}
        >
    }}"""
    chain = " ".join(level.format(HEAD, i, i + 1) for i in range(45))
    main = "g (float[2] x, bool go) => (float[2] y) { y = local.F0(x, go) }"
    assert types_of(parse(f"{main} {chain}"))["y"] == "float32 2"


def test_declared_types_remain_if_inference_cannot_run(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    assert set(types_of(dense())) == {"x", "y", "w", "b"}


def test_the_card_counts_subgraphs_and_functions(tmp_path):
    text = f"""g (float[N, 3] x, bool go) => (float[N, 3] y) {{
        a = local.F(x)  b = local.F(a)
        y = If(go) <
            then_branch = p () => (u) {{ k = Constant<value_ints = [1, 2]>()  u = Neg(b) }},
            else_branch = q () => (v) {{ v = Add(b, w) }}
        >
    }}
    {HEAD} F (a) => (b) {{ b = Neg(a) }}"""
    path = write(tmp_path / "m.onnx", parse(text, w=normal(3)))
    card = json.loads(json.dumps(dataclasses.asdict(model_card(onnxstep.load(path)))))
    assert card["operators"] == {"local.F": 2, "Neg": 2, "If": 1, "Constant": 1, "Add": 1}
    assert (card["nodes"], card["steps"], card["subgraphs"]) == (7, 3, 2)
    assert (card["parameters"], card["parameter_bytes"]) == (5, 3 * 4 + 2 * 8)
    assert card["functions"] == [{"name": "local.F", "nodes": 1, "calls": 2}]
    assert [port["type"] for port in card["inputs"]] == ["float32 N×3", "bool scalar"]
    assert (card["opsets"]["ai.onnx"], card["file_bytes"]) == (18, path.stat().st_size)
