"""A node inside an If, a Loop, a Scan or a function is judged like any other."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxstep
from onnxstep_app.cli import main
from tests.builders import f32, i64, normal, parse
from tests.comparison.peers import blamed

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


def compared(ours, theirs, inputs=None, **options):
    inputs = {"x": X, "flag": np.array(True)} | (inputs or {})
    inputs = {each.name: inputs[each.name] for each in ours.graph.input}
    return onnxstep.compare(ours, theirs, inputs, **options)


def with_last_reading(model, name, place=-1):
    """Feed the last node of a model's inner graph from a node that `middle` has added."""
    caller = next(node for node in model.graph.node if node.op_type in ("If", "Loop"))
    caller.attribute[0].g.node[place].input[0] = name
    return model


def with_gains(gains):
    model = looping("Tanh(b) [pick] g = Gather(gains, i) [scale] d = Mul(c, g)", gains=f32(gains))
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(i64(len(gains)), "count"))
    return with_last_reading(model, "d")


@pytest.mark.parametrize(
    ("build", "prefix"),
    [(branching, "if/then_branch/"), (looping, "loop[0]/body/"), (calling, "f/Outer/g/Inner/")],
)
@pytest.mark.parametrize(
    ("change", "node"),
    [({"middle": "Sigmoid(b)"}, "act"), ({"shift": WEIGHTS["shift"] + 1}, "add")],
)
def test_a_second_models_change_is_named_by_its_address(build, prefix, change, node):
    report = compared(build(), build(**change))
    assert blamed(report) == [[prefix + node]]
    assert prefix + node in report.summary
    assert report.culprits[0].impact_db == pytest.approx(report.output_db, abs=1.5)
    assert len(report.differences) <= 3  # not once for each iteration


def test_a_node_that_is_wrong_in_many_iterations_is_one_culprit():
    [culprit] = compared(with_gains([1] * 7), with_gains([1, 1, 1.1, 1, 1, 3, 1.2])).culprits
    assert (culprit.nodes, culprit.executions) == (("loop[2]/body/pick",), 3)
    assert culprit.worst == "loop[5]/body/pick"


def test_one_wrong_iteration_of_a_very_long_loop():
    gains = np.ones(750)
    gains[748] = 2
    assert blamed(compared(with_gains(np.ones(750)), with_gains(gains))) == [
        ["loop[748]/body/pick"]
    ]


@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("against", ["model", "onnxruntime"])
def test_a_scan(reverse, against):
    def scanning(op):
        return parse(f"""g (float[8,8] x) => (float[8] last, float[8,8] all) {{
            zero = ReduceMax<keepdims=0>(x, axes)
            [scan] last, all = Scan(zero, x) <num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [{reverse}],
                body = b (float[8] s, float[8] row) => (t, u) {{
                    t = Add(s, row)  [act] u = {op}(t) }}> }}""", axes=i64([0]))  # fmt: skip

    report = compared(scanning("Tanh"), scanning("Sin") if against == "model" else against)
    assert blamed(report) == [["scan[0]/body/act"]] * (against == "model")
    assert report.by_name["scan[7]/body/t"].status == "match"
    np.testing.assert_array_equal(report.ours("scan[0]/body/row"), X[:, -reverse])


def test_a_sequence_map():
    def mapping(op):
        return parse(f"""g (float[8,8] x) => (y) {{ rows = SplitToSequence(x)
            [map] y = SequenceMap(rows, x) <body = b (float[1,8] row, float[8,8] w) => (u) {{
                t = MatMul(row, w)  [act] u = {op}(t) }}> }}""")

    assert blamed(compared(mapping("Tanh"), mapping("Sin"))) == [["map[0]/body/act"]]


def test_a_function_that_the_other_side_has_inlined():
    text = f"""g (float[8,8] x) => (float[8,8] y) {{
        h = Relu(x)  n = Neg(h)  {layers("n", "y", "Sigmoid(b)")} }}"""
    assert blamed(compared(calling(), parse(text, **WEIGHTS))) == [["f/Outer/g/Inner/act"]]
    assert blamed(compared(parse(text, **WEIGHTS), calling())) == [["act"]]


@pytest.mark.parametrize(
    ("build", "prefix"), [(branching, "if/then_branch/"), (looping, "loop[0]/body/")]
)
def test_an_optimisers_fault_inside_keeps_its_cure_and_its_reproducer(build, prefix, tmp_path):
    middle = "Identity(b) [p] u = Transpose<perm=[1,0]>(c) [q] r = MatMul(u, shift) d = Add(c, r)"
    report = compared(with_last_reading(build(middle), "d"), "onnxruntime")
    assert blamed(report) == [[f"{prefix}p", f"{prefix}q"]]
    assert report.culprits[0].optimizers == ("MatmulTransposeFusion",)
    assert "shows the fault" in report.save_reproducer(tmp_path / "case")


@pytest.mark.parametrize(
    ("build", "against"),
    [
        *((branching, each) for each in ("onnxruntime", "reference", "tract", "fp16")),
        *product((calling, looping), ("onnxruntime", "fp64")),
    ],
)
def test_healthy_graphs_match_with_their_inner_tensors_checked(build, against):
    report = compared(build(), against)
    assert report.verdict == "match"
    assert sum("/" in x.name and x.status != "unchecked" for x in report.tensors) >= 4


def test_a_refusal_names_the_inner_node():
    model = with_last_reading(branching("Tanh(b) [odd] d = Det(c) e2 = Add(c, d)"), "e2")
    assert blamed(compared(model, "tract")) == [["if/then_branch/odd"]]


def test_a_fault_that_ends_a_loop_early_has_that_impact():
    def halving(k):
        return parse("""g (float[8,8] x) => (y) { [loop] y = Loop(n, yes, x) <
            body = b (int64 i, bool go, float[8,8] s) => (bool on, float[8,8] t) {
                [halve] t = Mul(s, k)  top = ReduceMax<keepdims=0>(t)
                on = Greater(top, least) }> }""",
            n=i64(20), yes=np.array(True), least=f32(0.1), k=f32(k))  # fmt: skip

    report = compared(halving(0.5), halving(0.3))
    assert blamed(report) == [["loop[0]/body/halve"]]
    assert report.culprits[0].impact_db == pytest.approx(report.output_db)


def test_an_overflow_in_a_lower_precision():
    model = branching("Mul(b, big) [square] d = Mul(c, c) e2 = Div(d, big)", big=f32(1000))
    assert blamed(compared(with_last_reading(model, "e2"), "fp16"))[0] == ["if/then_branch/square"]


def test_a_reproducer_is_of_the_inner_node(tmp_path):
    report = compared(with_gains([1] * 7), with_gains([1, 1, 1, 1, 2, 1, 1]))
    assert "1 node" in (said := report.save_reproducer(tmp_path / "case"))
    assert "shows the fault" in said


def test_a_fault_that_turns_a_branch_leaves_the_branch_innocent():
    def turning(limit):
        return parse("""g (float[8,8] x) => (y) { top = ReduceMax<keepdims=0>(x)
            [test] flag = Greater(top, limit)
            y = If(flag) <then_branch = a () => (float[8,8] t) { t = Tanh(x) },
                          else_branch = b () => (float[8,8] e) { e = Neg(x) }> }""",
            limit=f32(limit))  # fmt: skip

    report = compared(turning(0), turning(50))
    assert blamed(report) == [["test"]]
    assert report.culprits[0].impact_db == pytest.approx(report.output_db)


def test_another_trip_count_is_the_loops():
    report = compared(looping(), looping(count=i64(3)))
    assert blamed(report) == [["loop"]]
    assert report.by_name["loop[2]/body/next"].status == "match"


def test_a_dump_may_hold_inner_tensors(tmp_path):
    files = [tmp_path / name for name in ("ours.onnx", "theirs.onnx", "x.npz", "dump.npz")]
    onnx.save(with_gains([1] * 7), files[0])
    onnx.save(with_gains([1, 1, 1, 1, 2, 1, 1]), files[1])
    np.savez(files[2], x=X)
    for flags, nodes in [(["--all", "--inside"], ["loop[4]/body/pick"]), (["--all"], ["loop"])]:
        assert main(["run", str(files[1]), "-i", str(files[2]), "-o", str(files[3]), *flags]) == 0
        assert blamed(onnxstep.compare(files[0], files[3], files[2])) == [nodes]


@pytest.mark.parametrize(
    ("middle", "place", "culprit"),
    [
        ("Tanh(b)", "i", None),
        ("Sigmoid(b)", "i", "loop[0]/body/act"),
        ("Tanh(b)", "early", "loop[3]/body/insert"),
        ("Tanh(b)", "late", "loop[31]/body/insert"),
    ],
)
def test_a_loop_that_grows_a_long_sequence(middle, place, culprit):
    def growing(middle, place):
        text = f"""g (float[8,8] x) => (float[?,8] y) {{
            none = SequenceEmpty()
            [loop] last, all = Loop(count, "", x, none) <body = b (
                int64 i, bool go, float[8,8] v, seq(float[8,8]) some
            ) => (bool on, float[8,8] next, seq(float[8,8]) more) {{
                on = Identity(go)  {layers("v", "next", middle)}
                early = Min(i, two)  late = Min(i, thirty)
                number = Cast<to=1>(i)  item = Add(next, number)
                [insert] more = SequenceInsert(some, item, {place}) }}>
            y = ConcatFromSequence<axis = 0>(all) }}"""
        return parse(text, count=i64(40), two=i64(2), thirty=i64(30), **WEIGHTS)

    found = onnxstep.compare(growing("Tanh(b)", "i"), growing(middle, place), {"x": X})
    assert found.verdict == ("mismatch" if culprit else "match")
    if culprit:
        assert found.culprits[0].nodes == (culprit,)
