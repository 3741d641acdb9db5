"""An excuse is earned: by rounding that comes as far, by a draw, or by what ONNX leaves open."""

import numpy as np
import onnx
import pytest

import onnxstep
from benchmarks.planting import erased
from tests.builders import f32, i64, normal, one_node, parse, run_op
from tests.comparison.peers import Given, blamed


def notes(comparison):
    return " ".join(comparison.notes)


def against(op, *inputs, theirs, **attributes):
    model, feed = one_node(op, *inputs, **attributes)
    return onnxstep.compare(model, Given(**theirs), feed)


def chain(length, k=1.0):
    lines = " ".join(f"[n{i}] t{i + 1} = Mul(t{i}, k)" for i in range(length))
    return parse(f"g (float[8,16] t0) => (t{length}) {{ {lines} }}", k=f32(k))


@pytest.mark.parametrize("kept", [slice(None), slice(-1, None), slice(0, -5)])
def test_a_steady_bias_is_not_rounding(kept):
    x = normal(8, 16)
    drift = [(f"t{i}", (x * 1.001**i).astype(np.float16)) for i in range(1, 61)]
    assert onnxstep.compare(chain(60), dict(drift[kept]), {"t0": x}).verdict == "mismatch"


def test_the_drift_of_a_rounded_weight_is_rounding():
    model, inputs = chain(60, 1.0004), {"t0": normal(8, 16)}
    session = onnxstep.Session(model, inputs, precision="fp16")
    session.resume()
    found = onnxstep.compare(
        model, {f"t{i}": session.tensor(f"t{i}") for i in range(1, 61)}, inputs
    )
    assert (found.verdict, found.output_db < 35) == ("match", True)


def test_a_small_fault_that_is_amplified_is_blamed():
    text = "g (float[8,16] x) => (y) { [exp] a = Exp(x)  b = Mul(a, k)  y = Sin(b) }"
    model, x = parse(text, k=f32(300)), normal(8, 16)
    a = np.exp(x) * (1 + normal(8, 16, seed=1) * f32(5e-5))
    found = onnxstep.compare(model, Given(a=a, b=a * 300, y=np.sin(a * 300)), {"x": x})
    assert blamed(found) == [["exp"]]


def test_given_tolerances_hold_for_the_outputs_too():
    x = normal(8, 16)
    theirs = Given(**{f"t{i}": x * f32(1.006**i) for i in (1, 2, 3)})
    assert onnxstep.compare(chain(3), theirs, {"t0": x}, rtol=0.01, atol=0).verdict == "mismatch"
    assert onnxstep.compare(chain(3), theirs, {"t0": x}, rtol=0.02, atol=0).verdict == "match"


def test_a_thresholds_jump_is_no_tolerance_for_other_values():
    model = parse("g (float[64] x) => (y) { a = Mul(x, k) b = Floor(a) y = Add(b, x) }", k=f32(3))
    x = normal(64)
    x[:20] = np.arange(20) + 1  # on a threshold
    y = np.floor(x * 3) + x

    def verdict(place, change):
        return onnxstep.compare(
            model, Given(y=y + f32(change) * (np.arange(64) == place)), {"x": x}
        ).verdict

    assert verdict(3, -1) == "match"
    assert {verdict(3, -0.5), verdict(3, 2), verdict(40, -1), verdict(40, 0.2)} == {"mismatch"}


def test_features_on_a_trees_thresholds_excuse_nothing():
    tree = {
        **dict.fromkeys(["nodes_treeids", "nodes_featureids"], (0, 0, 0)),
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [1.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        **dict.fromkeys(["target_treeids", "target_ids"], (0, 0)),
        "target_nodeids": [1, 2],
        "target_weights": [10.0, 20.0],
        "n_targets": 1,
        "domain": "ai.onnx.ml",
    }
    x = f32([[1], [1], [0], [2]])
    for y, verdict in [([10, 10, 10, 20], "match"), ([20, 20, 10, 20], "mismatch")]:
        theirs = {"y0": f32(y)[:, None]}
        assert against("TreeEnsembleRegressor", x, theirs=theirs, **tree).verdict == verdict


@pytest.mark.parametrize("order", [1, -1])
def test_an_overflow_is_a_mismatch_whichever_side_has_it(order):
    text = "g ({0}[4] x) => ({0}[4] y) {{ [square] y = Mul(x, x) }}"
    ours, theirs = [parse(text.format(kind)) for kind in ("float16", "float")][::order]
    found = onnxstep.compare(ours, theirs, {"x": np.float16([1, 2, 3, 1000])})
    assert (blamed(found), found.culprits[0].impact_db) == ([["square"]], -300)


def noisy(draw):
    return parse(f"g (float[8,16] x) => (y) {{ [draw] n = {draw}(x)  a = Add(x, n)  y = Tanh(a) }}")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("RandomNormalLike<scale=1.0>", "RandomNormalLike<scale=1.02>"),
        ("RandomNormalLike", "RandomUniformLike"),
        ("RandomUniformLike", "Sigmoid"),
    ],
)
def test_a_draw_with_other_parameters_is_the_culprit(ours, theirs):
    assert blamed(onnxstep.compare(noisy(ours), noisy(theirs))) == [["draw"]]


def test_draws_match_under_other_names():
    other = erased(noisy("RandomNormalLike"))
    assert onnxstep.compare(noisy("RandomNormalLike"), other).verdict == "match"


def test_draws_that_differ_only_in_their_seed_match():
    found = onnxstep.compare(
        noisy("RandomNormalLike<seed=1.0>"), noisy("RandomNormalLike<seed=2.0>")
    )
    assert (found.verdict, "random draws" in notes(found)) == ("match", True)


@pytest.mark.parametrize(
    ("draw", "values", "verdict"),
    [
        ("RandomNormalLike", normal(8, 16, seed=4), "match"),
        ("RandomNormalLike", normal(8, 16, seed=4) * 3, "mismatch"),
        ("RandomNormalLike", np.zeros((8, 16), np.float32), "mismatch"),
        ("RandomUniformLike", f32(np.random.default_rng(0).random((8, 16))), "match"),
        ("RandomUniformLike", normal(8, 16, seed=4), "mismatch"),
    ],
)
def test_a_saved_draw_must_be_one_that_the_node_can_make(draw, values, verdict):
    x = normal(8, 16)
    dump = {"n": values, "y": np.tanh(x + values)}
    assert onnxstep.compare(noisy(draw), dump, {"x": x}).verdict == verdict


@pytest.mark.parametrize(
    ("gain", "verdict"), [(1, "inconclusive"), (9, "mismatch"), (np.nan, "mismatch")]
)
def test_what_follows_a_hidden_draw_is_still_judged(gain, verdict):
    x = normal(8, 16)
    theirs = Given(y=np.tanh(x + normal(8, 16, seed=4)) * f32(gain))
    assert onnxstep.compare(noisy("RandomNormalLike"), theirs, {"x": x}).verdict == verdict


def test_a_draw_that_is_multiplied_away_leaves_nothing_open():
    text = "g (float[8,16] x) => (y) { n = RandomNormalLike(x)  m = Mul(n, k)  y = Add(x, m) }"
    model, x = parse(text, k=f32(0)), normal(8, 16)
    verdicts = [onnxstep.compare(model, Given(y=x * f32(k)), {"x": x}).verdict for k in (1, 1.01)]
    assert verdicts == ["match", "mismatch"]


def modal(op, training):
    middle = {
        "Dropout": "d = Dropout(a, ratio, mode)",
        "BatchNormalization": f"d{', m, s' * training} = BatchNormalization"
        f"<training_mode={int(training)}>(a, one, zero, zero, one)",
    }[op]
    text = f"g (float[8,16] x) => (y) {{ [act] a = Exp(x)  [modal] {middle}  y = MatMul(d, w) }}"
    constants = {"one": np.ones(16, np.float32), "zero": np.zeros(16, np.float32)}
    return parse(text, ratio=f32(0.25), mode=np.array(training), w=normal(16, 16), **constants)


@pytest.mark.parametrize("op", ["Dropout", "BatchNormalization"])
@pytest.mark.parametrize("ours_trains", [True, False])
@pytest.mark.parametrize("seen", [None, ["a", "d", "y"], ["y"]])
def test_training_mode_on_one_side_is_the_culprit(op, ours_trains, seen):
    inputs, theirs = {"x": normal(8, 16)}, modal(op, not ours_trains)
    if seen:
        (session := onnxstep.Session(theirs, inputs, seed=5)).resume()
        theirs = {name: session.tensor(name) for name in seen}
    [culprit] = onnxstep.compare(modal(op, ours_trains), theirs, inputs).culprits
    if (op, ours_trains, seen) == ("Dropout", False, ["y"]):  # a product hides their zeros
        assert "modal" in culprit.nodes
    else:
        assert set(culprit.nodes) <= {"modal"}
        assert "training mode" in culprit.reason
        assert culprit.nodes or "'modal' (Dropout)" in culprit.reason


@pytest.mark.parametrize("against", ["onnxruntime:none", "session"])
def test_dropout_in_training_on_both_sides_matches(against):
    model, inputs = modal("Dropout", True), {"x": normal(8, 16)}
    other = onnxstep.Session(model, inputs, seed=5) if against == "session" else against
    assert onnxstep.compare(model, other, inputs).verdict == "match"


def test_onnxruntimes_optimiser_removes_a_dropout_that_is_training():
    [culprit] = onnxstep.compare(modal("Dropout", True), "onnxruntime").culprits
    assert "'modal' runs in training mode in ours, and not in onnxruntime" in culprit.reason


def test_a_fault_before_an_adopted_draw_keeps_its_impact():
    theirs = modal("Dropout", True)
    theirs.graph.node[0].op_type, theirs.graph.node[1].name = "Abs", "other"
    [culprit] = onnxstep.compare(modal("Dropout", True), theirs, {"x": normal(8, 16)}).culprits
    assert (culprit.nodes, culprit.impact_db < 10) == (("act",), True)


MASKINGS = [
    "s = Sub(one, m)  bias = Mul(s, lowest)",
    "s = Mul(m, large)  bias = Sub(s, large)",
    "s = Equal(m, one)  bias = Where(s, one, lowest)",
]


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_sums_that_make_a_mask_excuse_nothing(masking, dtype):
    text = f"""g (float[8,8] x, int64[8,8] mask) => (y) {{ m = Cast<to=1>(mask)  {masking}
        a = MatMul(x, w)  b = Add(a, bias)  y = Softmax(b) }}"""
    numbers = {"one": f32(1), "lowest": f32(-3e38), "large": f32(1e9)}
    inputs = {"x": normal(8, 8), "mask": np.tri(8, dtype=np.int64)}
    ours, wrong = (parse(text, w=normal(8, 8, seed=1) * k, **numbers) for k in (1, f32(1.2)))
    for model, verdict in ((ours, "match"), (wrong, "mismatch")):
        dump = {"y": onnxstep.run(model, inputs)["y"].astype(dtype)}
        assert onnxstep.compare(ours, dump, inputs).verdict == verdict


def test_outputs_that_rounding_alone_ruins_prove_no_match():
    lines = " ".join(f"m{i} = Mul(t{i}, k)  t{i + 1} = Sin(m{i})" for i in range(20))
    model, x = parse(f"g (float[8,16] t0) => (t20) {{ {lines} }}", k=f32(9.1)), normal(8, 16)
    found = onnxstep.compare(model, {"t20": np.sin(normal(8, 16, seed=1) * 9)}, x)
    assert found.verdict == "inconclusive" and "rounding alone" in found.summary


def tf32(x, half=0x1000):
    return ((x.view(np.uint32) + half) & 0xFFFFE000).view(np.float32)


@pytest.mark.parametrize("layers", [1, 6])
def test_tf32_is_no_fault_but_another_error_of_its_size_is(layers):
    weights = {f"w{i}": normal(64, 64, seed=i + 1) / 8 for i in range(layers)}
    lines = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(layers))
    model = parse(f"g (float[32,64] t0) => (t{layers}) {{ {lines} }}", **weights)
    x = exact = coarse = normal(32, 64)
    for w in weights.values():
        exact, coarse = exact @ w, f32(np.float64(tf32(coarse)) @ tf32(w))

    def compared(y):
        return onnxstep.compare(model, {f"t{layers}": y}, {"t0": x})

    assert (compared(coarse).verdict, "TF32" in notes(compared(coarse))) == ("match", True)
    assert compared(exact * f32(1.0004)).verdict == "mismatch"
    assert compared(exact + normal(32, 64, seed=9) * (coarse - exact).std()).verdict == "mismatch"


@pytest.mark.parametrize("act", ["Identity", "Relu"])
@pytest.mark.parametrize("fault", ["bias", "weights", None])
def test_a_gain_is_not_taken_for_tf32_that_cuts_off(act, fault):
    x, w = np.abs(normal(64, 128)), normal(128, 96, seed=1) / 11
    b = -(x @ w).mean(0)  # as when a normalisation is folded in
    text = f"g (float[64,128] x) => (y) {{ [layer] h = Gemm(x, w, b)  y = {act}(h) }}"
    h = {
        "bias": x @ w + b * f32(1.001),
        "weights": x @ (w * f32(0.9993)) + b,
        None: tf32(x, 0) @ tf32(w, 0) + b,
    }[fault]
    found = onnxstep.compare(parse(text, w=w, b=b), {"y": h.clip(0) if act == "Relu" else h}, x)
    assert (found.verdict, "TF32" in notes(found)) == (
        ("mismatch", False) if fault else ("match", True)
    )


def test_a_draw_of_another_size_follows_the_node_that_changed_the_size():
    text = """g (float[64] x) => (y) { [pick] keep = Greater(x, limit)  some = Compress(x, keep)
        n = RandomNormalLike(some)  y = Mul(n, some) }"""
    x = normal(64)
    some = x[x > -0.5]
    n = normal(len(some), seed=3)
    theirs = Given(keep=x > -0.5, some=some, n=n, y=n * some)
    assert blamed(onnxstep.compare(parse(text, limit=f32(0)), theirs, x)) == [["pick"]]


@pytest.mark.parametrize(("level", "verdict"), [(4, "match"), (0, "mismatch")])
def test_int8_activations_are_permitted_only_by_accuracy_level(level, verdict):
    def product(level):
        packed = np.random.default_rng(0).integers(0, 256, (64, 8, 16), np.uint8)
        sizes = {"K": 256, "N": 64, "bits": 4, "block_size": 32, "accuracy_level": level}
        scales = np.full((64, 8), 0.01, np.float32)
        model, feed = one_node(
            "MatMulNBits", normal(16, 256), packed, scales, domain="com.microsoft", **sizes
        )
        for name in ("x2", "x1"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(feed.pop(name), name))
            model.graph.input.pop()
        return model, feed

    theirs = onnxstep.compare(product(4)[0], "onnxruntime", product(4)[1]).theirs("y0")
    found = onnxstep.compare(product(level)[0], {"y0": theirs}, product(level)[1])
    assert (found.verdict, "accuracy_level" in notes(found)) == (verdict, verdict == "match")


@pytest.mark.parametrize(
    ("is_sorted", "values", "indices", "says"),
    [
        (0, [5, 9, 7], [0, 1, 3], "sorted=0"),
        (1, [9, 7, 5], [1, 3, 2], "ties"),
        (1, [5, 9, 7], [0, 1, 3], None),
        (0, [5, 9, 7], [1, 0, 3], None),
        (0, [5, 9, 5], [0, 1, 2], None),
        (1, [9, 7, 5], [1, 3, 4], None),
    ],
)
def test_topk_may_choose_among_ties_and_orders(is_sorted, values, indices, says):
    theirs = {"y0": f32(values), "y1": i64(indices)}
    found = against(
        "TopK", f32([5, 9, 5, 7, 1]), i64([3]), theirs=theirs, outputs=2, sorted=is_sorted
    )
    assert found.verdict == ("match" if says else "mismatch")
    assert (says or "") in notes(found)


def test_a_second_model_takes_no_such_liberty():
    first, last = (one_node("ArgMax", f32([1, 1]), select_last_index=i) for i in (0, 1))
    assert onnxstep.compare(first[0], last[0], first[1]).verdict == "mismatch"


def test_a_tie_that_they_hide_leaves_only_the_tied_places_open():
    text = "g (float[12] x, float[12] b) => (y) { v, i = TopK(x, k)  y = Gather(b, i) }"
    model, inputs = parse(text, k=i64([3])), {"x": f32([9] + [1] * 11), "b": normal(12)}

    def verdict(picks):
        return onnxstep.compare(model, Given(y=inputs["b"][picks]), inputs).verdict

    assert verdict([0, 4, 7]) in ("match", "inconclusive")
    assert verdict([5, 1, 2]) == "mismatch"


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "open_place"),
    [
        ("Cast", [f32([2.5, -np.inf, 3])], {"to": 7}, 1),
        ("Cast", [f32([2.5, 300, 3])], {"to": 2}, 1),
    ],
)
def test_what_onnx_leaves_undefined(op, inputs, attributes, open_place):
    for place, verdict in [(open_place, "match"), (0, "mismatch")]:
        theirs = run_op(op, *inputs, **attributes)
        theirs[place] = 77
        found = against(op, *inputs, theirs={"y0": theirs}, **attributes)
        assert (found.verdict, "undefined" in notes(found)) == (verdict, verdict == "match")


@pytest.mark.parametrize(
    ("sums", "verdict"), [([10, -(2**31), 11], "match"), ([10, 7, 12], "mismatch")]
)
def test_a_sum_may_be_anything_where_its_operand_is_undefined(sums, verdict):
    text = """g (float[3] x) => (y) {
        c = Cast<to=7>(x)  s = Add(c, eight)  bad = IsInf(x)  y = Where(bad, eight, s) }"""
    theirs = Given(c=i64([2, -(2**31), 3]), s=i64(sums), y=i64([10, 8, sums[2]]))
    found = onnxstep.compare(parse(text, eight=i64(8)), theirs, {"x": f32([2, -np.inf, 3])})
    assert found.verdict == verdict


@pytest.mark.parametrize(("kept", "verdict"), [(5, "match"), (6, "match"), (11, "mismatch")])
def test_a_place_that_is_scattered_to_twice(kept, verdict):
    inputs = f32([0, 0]), i64([[1], [1]]), f32([5, 6])
    assert against("ScatterND", *inputs, theirs={"y0": f32([0, kept])}).verdict == verdict


def test_a_bin_of_a_spectrum_that_is_exactly_zero_may_be_rounded_either_way():
    text = """g (float[1, 2000, 1] x) => (phases) {
        bins = STFT(x, step, window)  is_up = Greater(bins, zero)  phases = Cast<to=1>(is_up)
    }"""
    model = parse(text, step=i64(5), window=f32(np.hanning(20)), zero=f32(0))
    report = onnxstep.compare(model, "onnxruntime")
    assert (report.verdict, report.outputs[0].status) == ("match", "inherited")
