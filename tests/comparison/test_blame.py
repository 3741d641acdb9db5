"""Which nodes are blamed, in what order, and what is said about them."""

import json

import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse
from tests.comparison.peers import Given, X, blamed, chain, edited, seen


def statuses(comparison):
    return {each.name: each.status for each in comparison.tensors}


def notes(comparison):
    return " ".join(comparison.notes)


def test_an_error_is_created_once_and_then_inherited():
    other = edited(chain(), X, b="x * 1.01")
    found = onnxstep.compare(chain(), other, X)
    assert statuses(found) == {"a": "match", "b": "created", "c": "inherited", "y": "inherited"}
    [culprit] = found.culprits
    assert (culprit.nodes, culprit.tensors, culprit.nearer) == (("squash",), ("b",), None)
    assert culprit.local_db == pytest.approx(40, abs=0.01)
    assert culprit.impact_db == pytest.approx(found.output_db, abs=0.01)
    assert "'squash' (Tanh)" in found.summary
    assert found.nodes_to_exclude == ["squash"]
    np.testing.assert_array_equal(found.theirs("c"), other.tensor("c"))
    np.testing.assert_array_equal(found.local("c"), other.tensor("c"))
    assert found.metrics("c").max_abs > 0 == found.metrics("c", local=True).max_abs
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["verdict"] == "mismatch"


def test_culprits_rank_by_impact_and_not_by_local_error():
    text = """g (float[16,32] x) => (float[16,32] y) {
        [faint] a = Neg(x)  b = Mul(a, tiny)  [loud] c = Abs(x)  y = Add(b, c) }"""
    model = parse(text, tiny=f32(1e-4))
    found = onnxstep.compare(model, edited(model, X, a="x * 1.5", c="x * 1.01"), X)
    assert blamed(found) == [["loud"], ["faint"]]
    assert found.culprits[0].local_db > found.culprits[1].local_db


def test_the_worst_of_hundreds_is_found_without_measuring_each():
    lines = [f"[n{i}] t{i + 1} = Neg(t{i})" for i in range(150)]
    model = parse(f"g (float[4] t0) => (float[4] t150) {{ {' '.join(lines)} }}")
    value, theirs = f32([1, 2, 3, 4]), {}
    for i in range(150):
        theirs[f"t{i + 1}"] = value = -value * f32(1.2 if i == 141 else 1.001)
    found = onnxstep.compare(model, Given(**theirs), {"t0": f32([1, 2, 3, 4])})
    assert (len(found.culprits), blamed(found)[0]) == (150, ["n141"])
    assert sum(each.impact_db is None for each in found.culprits) > 20
    assert "only in groups" in notes(found)


def test_a_region_spans_the_tensors_that_they_lack():
    found = onnxstep.compare(chain(), seen(edited(chain(), X, b="x * 1.01"), "a", "c"), X)
    assert blamed(found) == [["squash", "second"]]
    assert found.counts == {"match": 1, "created": 1, "inherited": 0, "unchecked": 2}
    assert [each.nodes for each in found.regions] == [("first",), ("squash", "second")]


@pytest.mark.parametrize(("op", "nodes"), [("Neg", ["right"]), ("Shape", ["shared", "right"])])
def test_a_shared_node_is_cleared_only_by_a_region_that_reads_its_values(op, nodes):
    text = f"""g (float[16,32] x) => (a, b) {{
        [shared] s = Exp(x)  [left] a = {op}(s)  [right] b = Sqrt(s) }}"""
    other = seen(edited(parse(text), X, b="x * 1.01"), "a", "b")
    assert blamed(onnxstep.compare(parse(text), other, X)) == [nodes]


def test_a_hidden_fault_comes_before_the_regions_that_only_read_it():
    text = """g (float[16,32] x) => (b) {
        [shared] s = Exp(x)  [left] a = Neg(s)  [right] b = Sqrt(s) }"""
    found = onnxstep.compare(parse(text), seen(edited(parse(text), X, s="x * 1.1"), "a", "b"), X)
    assert blamed(found) == [["shared", "left"], ["right"]]
    assert "may only inherit" in found.culprits[1].reason


def test_values_that_we_cannot_run_on_are_a_result():
    ours = edited(chain(), X)
    other = Given(a=ours.tensor("a")[:, :5], c=ours.tensor("c"))
    found = onnxstep.compare(chain(), other, X)
    assert (blamed(found), found.culprits[0].impact_db) == ([["first"]], -300)
    assert "differs in shape" in found.culprits[0].reason
    assert "'second' can't run" in found.by_name["c"].reason


def test_other_inputs_are_blamed_on_no_node():
    found = onnxstep.compare(chain(), onnxstep.Session(chain(), {"x": X["x"] + 1}), X)
    assert [(each.nodes, each.tensors) for each in found.culprits] == [((), ("x",))]


def test_a_loops_node_is_named_by_its_address():
    text = """g (float[16,32] x) => (y) { [outer] a = Neg(x)
        [loop] y = Loop(n, "", x) <body = b (int64 i, bool c, float[16,32] s) => (c, t) {
            [add] t = Add(s, a) }> }"""
    model = parse(text, n=i64(3))
    assert blamed(onnxstep.compare(model, edited(model, X, a="x * 2"), X)) == [["outer"]]
    assert blamed(onnxstep.compare(model, edited(model, X, t="x * 2"), X)) == [["loop[2]/body/add"]]


def test_a_precision_is_held_to_its_own_rounding():
    assert onnxstep.compare(chain(), "fp16", X).verdict == "match"
    model = parse("g (float[16,32] x) => (y) { a = Abs(x) [square] y = Mul(a, a) }")
    found = onnxstep.compare(model, "fp16", {"x": X["x"] * 200})
    assert (blamed(found), found.culprits[0].local_db) == ([["square"]], -300)


RANDOM = """g (float[16,32] x) => (y, z) {
    [draw] r = RandomNormalLike(x)  [add] y = Add(x, r)  [apart] z = Neg(x) }"""


def test_their_draws_are_adopted():
    found = onnxstep.compare(parse(RANDOM), onnxstep.Session(parse(RANDOM), X, seed=7), X)
    assert (found.verdict, found.output_db) == ("match", 300)
    assert "adopted" in notes(found)


def test_what_depends_on_missing_draws_is_unchecked():
    other = onnxstep.Session(parse(RANDOM), X, seed=7)
    other.resume()
    found = onnxstep.compare(parse(RANDOM), seen(other, "y", "z"), X)
    assert statuses(found) == {"r": "unchecked", "y": "unchecked", "z": "match"}
    assert found.verdict == "inconclusive"
    assert "'y' couldn't be compared: it depends on random draws at 'draw'" in found.summary


def test_an_idle_dropout_is_not_random():
    model = parse("g (float[16,32] x) => (y) { [drop] y = Dropout(x) }")
    assert blamed(onnxstep.compare(model, Given(y=X["x"] * 2), X)) == [["drop"]]


def test_we_go_on_from_their_result_of_an_unknown_operator():
    model = parse("g (float[16,32] x) => (y) { a = local.Odd(x)  [neg] y = Neg(a) }")
    found = onnxstep.compare(model, Given(a=X["x"] + 1, y=X["x"] + 1), X)
    assert statuses(found) == {"a": "unchecked", "y": "created"}


def test_comparing_nothing_is_an_error():
    with pytest.raises(onnxstep.Error, match="Nothing could be compared"):
        onnxstep.compare(chain(), Given(x=X["x"], unknown=f32([1])), X)


def test_padding_is_left_out_unless_it_is_asked_for():
    model = parse("g (float[2,8,4] x, int64[2,8] pad_mask) => (y) { [neg] y = Neg(x) }")
    inputs = {"x": normal(2, 8, 4), "pad_mask": i64([[1] * 8, [1] * 3 + [0] * 5])}
    other = Given(y=-inputs["x"] * inputs["pad_mask"][..., None].astype(np.float32))
    found = onnxstep.compare(model, other, inputs)
    assert (found.verdict, "--mask none" in notes(found)) == ("match", True)
    assert onnxstep.compare(model, other, inputs, mask="none").verdict == "mismatch"
    assert onnxstep.compare(model, other, inputs, mask="pad_mask").verdict == "match"
    with pytest.raises(onnxstep.Error, match="Did you mean 'pad_mask'"):
        onnxstep.compare(model, other, inputs, mask="pad_msk")


def test_an_error_in_one_channel_is_placed():
    a = edited(chain(), X).tensor("a").copy()
    a[:, 19] += 1
    reason = onnxstep.compare(chain(), Given(a=a), X).culprits[0].reason
    assert "1 of the 32 places along axis 1 (19)" in reason


def test_a_loss_that_is_spread_is_called_so():
    same = dict.fromkeys("abc", "x * 1.01")
    assert "spread" in notes(onnxstep.compare(chain(), edited(chain(), X, **same, y="x*1.005"), X))
    assert "spread" not in notes(onnxstep.compare(chain(), edited(chain(), X, **same, y="x*2"), X))


def test_amplified_rounding_is_a_match_that_says_where():
    text = "g (float[16,32] x) => (y) { a = Exp(x)  b = Mul(a, k)  [wave] y = Sin(b) }"
    model = parse(text, k=f32(1e5))
    found = onnxstep.compare(model, edited(model, X, a="x * 1.0000002"), X)
    assert found.verdict == "match"
    assert "amplified" in found.summary
    assert "'wave' (Sin)" in found.notes[0]


def test_a_tiny_budget_gives_the_same_answer():
    other = edited(chain(), X, b="x * 1.01")
    roomy, tight = (onnxstep.compare(chain(), other, X, memory=size) for size in ("1GB", 1))
    assert tight.to_dict() == roomy.to_dict()


def test_progress_can_cancel_and_the_source_is_closed():
    class Closing(Given):
        closed = False

        def close(self):
            self.closed = True

    def cancel(stage, done, total):
        raise KeyboardInterrupt

    source = Closing(a=X["x"])
    with pytest.raises(KeyboardInterrupt):
        onnxstep.compare(chain(), source, X, progress=cancel)
    assert source.closed


def test_assert_close_names_the_node():
    onnxstep.testing.assert_close(chain(), edited(chain(), X), X)
    with pytest.raises(AssertionError, match=r"1\. node 'second' \(MatMul\)"):
        onnxstep.testing.assert_close(chain(), edited(chain(), X, c="x + 1"), X)


def test_the_leaders_of_many_are_those_that_measuring_each_would_find():
    rng, count = np.random.default_rng(0), 100
    sizes = 10 ** rng.uniform(-3.5, -1.5, count)
    gains = 10 ** rng.uniform(-1.5, 0, count)
    lines = [f"[n{i}] a{i} = Neg(x)  b{i} = Mul(a{i}, g{i})" for i in range(count)]
    terms = ", ".join(f"b{i}" for i in range(count))
    text = f"g (float[4096] x) => (y) {{ {' '.join(lines)} y = Sum({terms}) }}"
    x = normal(4096)
    theirs = {f"a{i}": -x + f32(size) * normal(4096, seed=i + 1) for i, size in enumerate(sizes)}
    model = parse(text, **{f"g{i}": f32(gain) for i, gain in enumerate(gains)})
    culprits = onnxstep.compare(model, Given(**theirs), {"x": x}).culprits
    noises = [np.linalg.norm(theirs[f"a{i}"] + x) * gains[i] for i in range(count)]
    assert [x.nodes for x in culprits[:10]] == [(f"n{i}",) for i in np.argsort(noises)[::-1][:10]]
    assert None not in [each.impact_db for each in culprits[:10]]
    assert sum(each.impact_db is not None for each in culprits) < count / 2


@pytest.mark.parametrize("target", [None, 90])
def test_a_mismatch_is_said_before_the_ranking_begins(target):
    def stages(other):
        said = []
        onnxstep.compare(chain(), other, X, target=target, progress=lambda *x: said.append(x[0]))
        return said

    weighing = [each for each in stages(edited(chain(), X, v="x * 2")) if "impact" in each]
    assert weighing
    assert all(each.startswith("Mismatch: the ") for each in weighing)
    assert not any("Mismatch" in each for each in stages(chain()))


def test_a_tensor_that_is_right_after_a_wrong_node_clears_no_node_before_it():
    text = """g (float[8,32] x) => (y, z) {
        [fault] a = Add(x, k)  n, y = LayerNormalization(a, gain)  z = Neg(n) }"""
    ours, theirs = (parse(text, k=f32(k), gain=normal(32, seed=1)) for k in (1, 2))
    found = onnxstep.compare(ours, onnxstep.run(theirs, x := normal(8, 32)), x)
    assert "fault" in found.culprits[0].nodes


def test_a_tensor_of_nan_clears_no_node_before_it():
    text = """g (float[8,16] x) => (z) {
        [fault] a = Add(x, k)  y = Sqrt(a)  b = Mul(y, a)  z = Neg(b) }"""
    x, nan = normal(8, 16), np.full((8, 16), np.nan, np.float32)
    found = onnxstep.compare(parse(text, k=f32(9)), {"y": nan, "z": nan}, x)
    assert "fault" in found.culprits[0].nodes


def test_a_right_mean_clears_no_node_before_it():
    text = """g (float[8,32] x) => (m, y) {
        [fault] a = MatMul(x, w)  m = ReduceMean(a, last)  y = Sub(a, m) }"""
    w, x = normal(32, 32, seed=1), normal(8, 32)
    ours, theirs = (parse(text, w=np.roll(w, n, 1), last=np.array([1])) for n in (0, 1))
    assert "fault" in onnxstep.compare(ours, onnxstep.run(theirs, x), x).culprits[0].nodes
