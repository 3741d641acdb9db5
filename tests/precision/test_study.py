"""`onnxstep precision`: what it blames, and what it keeps."""

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep_app.examples import find_example
from tests.builders import f32, i64, normal, parse
from tests.cli.running import call

EXAMPLE = find_example("overflow")


def picked(entries, *keys):
    return [tuple(each[key] for key in keys) for each in entries]


def decibels(exact, rough):
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - rough.astype(float)) ** 2))


def test_the_example_has_a_harmful_and_a_harmless_overflow(study):
    feed = dict(np.load(EXAMPLE.inputs))
    report = study(onnx.load(EXAMPLE.model), feed)
    assert picked(report["overflows"], "node", "made", "harmless", "ends_at", "outputs") == [
        ("norm/Pow", "Inf", False, ["norm/Div"], []),
        ("attention/masked", "-Inf", True, ["attention/Softmax"], []),
    ]
    assert report["overflows"][0]["path"] == ["norm/ReduceMean", "norm/Add", "norm/Sqrt"]
    assert picked(report["constants"], "name", "becomes") == [("lowest", -65504)]
    kept = ["norm/Pow", "norm/ReduceMean"]
    assert report["keep_fp32"] == report["node_block_list"] == kept
    assert sorted(each["node"] for each in report["culprits"][:2]) == kept

    fixed = "fp16" + "".join(f",node:{name}=fp32" for name in kept)
    exact, rough, mixed = (
        onnxstep.run(EXAMPLE.model, feed, precision=each)["result"]
        for each in (None, "fp16", fixed)
    )
    assert report["sqnr_db"] == pytest.approx(decibels(exact, rough), abs=0.01)
    assert report["mixed_sqnr_db"] == pytest.approx(decibels(exact, mixed), abs=0.01)


def test_shares_and_near_misses(study):
    model = parse("g (float[8] x) => (float[8] y) { [neg] n = Neg(x) [min] y = Tanh(n) }")
    report = study(model, {"x": f32([7e4, 65519, 1, 6.2e-5, 6e-5, 3e-8, 2.9e-8, 0])})
    [negated] = [each for each in report["tensors"] if each["name"] == "n"]
    assert picked([negated], "overflow", "subnormal", "flushed") == [(1 / 8, 2 / 8, 1 / 8)]
    assert negated["headroom"] == 65504 / 7e4

    model = parse("g (float[1] x) => (float[1] y) { [square] s = Mul(x, x) y = Identity(s) }")
    report = study(model, {"x": f32([200])})
    assert picked(report["near_misses"], "node", "largest") == [("square", 4e4)]
    assert (report["verdict"], report["keep_fp32"]) == ("ok", [])


def test_an_inf_that_float32_has_too_is_not_blamed(study):
    model = parse("g (float[2] x) => (float[2] y) { [log] l = Log(x) y = Exp(l) }")
    report = study(model, {"x": f32([0, 1])})
    assert (report["overflows"], report["nonfinite_in_fp32"]) == ([], ["log"])

    report = study(model, {"x": f32([0, 1e-9])})
    assert picked(report["overflows"], "node", "cause", "elements") == [("log", "undefined", 1)]


def test_an_inf_is_followed_as_it_turns_nan_and_reaches_an_output(study):
    model = parse(
        """g (float[2] x) => (float[2] y) {
            [exp] e = Exp(x) [sum] s = ReduceSum(e) [div] y = Div(e, s)
        }"""
    )
    report = study(model, {"x": f32([12, 1])})
    assert picked(report["overflows"], "node", "turns_nan_at", "outputs", "impact_db") == [
        ("exp", "div", ["y"], -300)
    ]
    assert report["overflows"][0]["largest"] == pytest.approx(np.exp(12))
    assert (report["sqnr_db"], report["keep_fp32"]) == (-300, ["exp", "sum", "div"])


def test_an_input_that_overflows_is_blamed_on_its_first_reader(study):
    model = parse("g (float[1] x) => (float[1] y) { [invert] y = Reciprocal(x) }")
    report = study(model, {"x": f32([1e5])})
    assert picked(report["overflows"], "node", "cause", "harmless") == [("invert", "input", False)]


def test_an_epsilon_that_vanishes(study):
    model = parse(
        """g (float[2] x) => (float[2] y) <float eps = {1e-12}> {
            [abs] a = Abs(x) [add] b = Add(a, eps) [div] y = Div(x, b)
        }"""
    )
    report = study(model, {"x": f32([0, 1])})
    assert picked(report["overflows"], "node", "made", "cause") == [("div", "NaN", "undefined")]
    assert picked(report["constants"], "name", "change") == [("eps", "zeroed")]
    assert report["keep_fp32"] == ["add", "div"]


def test_an_overflow_inside_a_loop(study):
    model = parse(
        """g (float x) => (float y) <int64 n = {6}, float ten = {10}> {
            [loop] big = Loop(n, "", x) <body = b (int64 i, bool k, float a) => (bool k, float c) {
                [grow] c = Mul(a, ten)
            }>
            [log] y = Log(big)
        }"""
    )
    report = study(model, {"x": f32(1)})
    assert picked(report["overflows"], "node", "first_at") == [
        ("loop/body/grow", "loop[4]/body/grow")
    ]
    assert report["keep_fp32"] == ["loop/body/grow", "log"]
    assert report["node_block_list"] == ["loop", "log"]  # the converter breaks a part-wide body


def test_a_loop_that_rounding_stalls_is_a_failure_and_is_rescued(study):
    model = parse(
        """g (float x) => (float y) <bool yes = {1}, float one = {1}, float end = {2060}> {
            [loop] y = Loop("", yes, x) <body = b (int64 i, bool k, float a) => (bool m, float c) {
                [count] c = Add(a, one)
                [test] m = Less(c, end)
            }>
        }"""
    )
    report = study(model, {"x": f32(2040)})
    assert "still going" in report["failure"]
    assert (report["reached"], report["node_block_list"]) == (True, ["loop"])
    assert report["keep_fp32"] == ["loop/body/count"]


def test_a_cast_between_kept_nodes_is_kept_too(study):
    model = parse(
        """g (float[1] x) => (float[1] y) {
            [before] a = Cast <to = 1> (x) [abs] b = Abs(a) [square] c = Mul(b, b)
            [between] d = Cast <to = 1> (c) [root] y = Sqrt(d)
        }"""
    )
    assert study(model, {"x": f32([300])})["keep_fp32"] == ["square", "between", "root"]


def test_the_fix_holds_in_a_runtime_that_rounds_only_constants(study):
    """Divided by 0.3 as float16 has it, 3 gives 10 only if the quotient is rounded too."""
    model = parse(
        """g (float[1] x) => (float[1] y) <float step = {0.3}> {
            [divide] q = Div(x, step) [floor] f = Floor(q)
            [scale] big = Exp(f) [square] s = Mul(big, big) [root] y = Sqrt(s)
        }"""
    )
    assert study(model, {"x": f32([3])})["keep_fp32"] == ["divide", "square", "root"]


TWO_SQUARES = """g (float[1] a, float[1] b) => (float[1] y) {
    [a2] p = Mul(a, a) [a1] q = Sqrt(p) [b2] r = Mul(b, b) [b1] s = Sqrt(r) [sum] y = Add(q, s)
}"""


def test_every_sample_must_reach_the_target(study, tmp_path):
    (folder := tmp_path / "samples").mkdir()
    np.savez(folder / "first.npz", a=f32([300]), b=f32([1]))
    assert study(parse(TWO_SQUARES), {}, "--samples", folder)["keep_fp32"] == ["a2", "a1"]
    np.savez(folder / "second.npz", a=f32([1]), b=f32([300]))
    report = study(parse(TWO_SQUARES), {}, "--samples", folder)
    assert report["keep_fp32"] == ["a2", "a1", "b2", "b1"]
    assert [each["node"] for each in report["overflows"]] == ["a2", "b2"]


@pytest.mark.parametrize("bad", [{"x": f32([1])}, {"x": f32([1]), "i": i64([5])}])
def test_a_sample_that_cannot_be_read_or_run_is_named(capsys, tmp_path, bad):
    model = parse("g (float[1] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    np.savez(tmp_path / "first.npz", x=f32([1]), i=i64([0]))
    np.savez(tmp_path / "second.npz", **bad)
    result = call(capsys, "precision", tmp_path / "m.onnx", "--samples", tmp_path)
    assert (result.status, "Sample 'second.npz': " in result.err) == (2, True)


@pytest.mark.parametrize(
    ("option", "folder", "target"),
    [
        ("--samples", "in", "in/first.npz"),
        ("--samples", "in", "in/b/x.npy"),
        ("-i", "in/b", "in/b/x.npy"),
    ],
)
def test_inputs_in_a_folder_are_not_overwritten(capsys, tmp_path, option, folder, target):
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "in/b").mkdir(parents=True)
    np.savez(tmp_path / "in/first.npz", x=f32([1]))
    np.save(tmp_path / "in/b/x.npy", f32([2]))
    words = ("precision", tmp_path / "m.onnx", option, tmp_path / folder, "-o")
    assert "would overwrite" in call(capsys, *words, tmp_path / target).err
    assert [call(capsys, *words, tmp_path / folder / "mixed.onnx").status for _ in "12"] == [0, 0]


def test_overrides_count_towards_the_verdict_and_bind_the_search(study):
    model, feed = parse(TWO_SQUARES), {"a": f32([300]), "b": f32([1])}
    report = study(model, feed, "--override", "op:Mul=fp32", "--override", "op:Sqrt=fp32")
    assert (report["verdict"], report["keep_fp32"]) == ("ok", ["a2", "a1", "b2", "b1"])
    report = study(model, feed, "--override", "node:a2=fp16")
    assert (report["reached"], report["mixed_sqnr_db"]) == (False, -300)


def test_a_target_out_of_reach_gets_the_nearest_figure(study):
    feed = {"a": f32([300.1]), "b": f32([0.3])}
    report = study(parse(TWO_SQUARES), feed, "--override", "node:sum=fp16", "--min-sqnr", "120")
    assert not report["reached"]
    assert report["mixed_sqnr_db"] == pytest.approx(20 * np.log10(300.4 / 0.15), abs=0.1)


def test_a_mask_leaves_padding_out(study):
    model = parse("g (float[1,2] x, int64[1,2] m) => (float[1,2] y) { y = Exp(x) }")
    feed = {"x": f32([[1, 20]]), "m": i64([[1, 0]])}
    assert study(model, feed)["verdict"] == "degraded"
    report = study(model, feed, "--mask", "m")
    assert (report["verdict"], report["overflows"][0]["harmless"]) == ("ok", True)


def test_a_model_stored_in_float16_is_held_to_float32(study):
    model = parse("g (float16[1] x) => (float16[1] y) { [square] s = Mul(x, x) y = Sqrt(s) }")
    report = study(model, {"x": np.float16([300])})
    assert picked(report["overflows"], "node", "harmless") == [("square", False)]
    assert report["node_block_list"] == ["square"]  # the Sqrt has no name in the file


def test_cancellation_is_found_among_many_nodes_in_few_runs(study):
    chain = [f"t{i + 1} = Neg(t{i})" for i in range(200)]
    chain[120] = "[up] u = Add(t120, big) [down] t121 = Sub(u, big)"
    model = parse(f"g (float[64] t0) => (float[64] t200) {{ {' '.join(chain)} }}", big=f32(1000))
    report = study(model, {"t0": normal(64)})
    assert (report["overflows"], report["keep_fp32"]) == ([], ["up", "down"])
    assert report["forward_runs"] < 25


def offset_from(start):
    """300 nodes. Rounding any from `start` on is ruin, yet no node's own error stands out."""
    ops = ["Neg", "Abs", "Identity"]
    chain = [f"[n{i}] t{i + 1} = {ops[i % 3]}(t{i})" for i in range(300)]
    chain[start], chain[-1] = f"t{start + 1} = Add(t{start}, big)", "t300 = Sub(t299, big)"
    return parse(f"g (float[64] t0) => (float[64] t300) {{ {' '.join(chain)} }}", big=f32(1000))


def test_the_sensitive_part_of_a_long_model_is_found_in_few_trials(study):
    report = study(offset_from(100), {"t0": normal(64)}, "--max-trials", "20")
    assert report["reached"]
    assert len(report["keep_fp32"]) < 230


def test_the_search_gives_up_on_a_model_that_is_sensitive_everywhere(study):
    report = study(offset_from(0), {"t0": normal(64)})
    assert (report["reached"], len(report["keep_fp32"])) == (True, 300)
    assert report["forward_runs"] < 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "fp8"], "invalid choice"),
        (["--min-sqnr", "nan"], "can't be the target"),
        (["--mask", "masks"], "not an input"),
        (["--override", "Pow"], "not an override"),
        (["--samples", "nowhere"], "not a folder"),
        (["-o", EXAMPLE.model], "would overwrite"),
        (["-o", EXAMPLE.model.parent], "not a file's name"),
    ],
)
def test_bad_options(capsys, tmp_path, options, message):
    copy = tmp_path / "model.onnx"
    copy.write_bytes(EXAMPLE.model.read_bytes())
    options = [copy if each == EXAMPLE.model else each for each in options]
    result = call(capsys, "precision", copy, "--json", *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_run_lists_clamped_constants_and_takes_overrides(capsys):
    options = ["--precision", "fp16", "--override", "op:MatMul=fp32", "--json"]
    result = call(capsys, "run", EXAMPLE.model, "-i", EXAMPLE.inputs, *options)
    assert "'lowest': -3.403e+38 becomes -65504" in result.err
    assert "float32" in result.json["outputs"][0].values()


def normalising_layers(gains):
    """Each squares its input times a gain. One that overflows gives zeros, and a gain of 1 none."""
    layers = [
        f"""g{i} = Constant<value_float={float(abs(gain))}>()
        [scale{i}] a{i} = Mul(x, g{i}) [square{i}] s{i} = Mul(a{i}, a{i})
        [end{i}] y{i} = {f"Div(a{i}, s{i})" if gain > 0 else f"Tanh(s{i})"}"""
        for i, gain in enumerate(gains)
    ]
    outputs = ", ".join(f"float[2] y{i}" for i in range(len(gains)))
    return parse(f"g (float[2] x) => ({outputs}) {{ {' '.join(layers)} }}")


def test_of_very_many_overflows_the_one_that_does_harm_is_found(study):
    report = study(normalising_layers([-1000] * 90 + [1000] + [-1000] * 9), {"x": f32([1, 2])})
    assert len(report["overflows"]) == 100
    [harmful] = [each for each in report["overflows"] if each["harmless"] is False]
    assert (harmful["node"], harmful["ends_at"]) == ("square90", ["end90"])
    assert all(each["harmless"] for each in report["overflows"][:90])
    assert report["keep_fp32"] == ["square90", "end90"]


def test_many_harmful_overflows_are_kept_without_a_trial_for_each(study):
    report = study(normalising_layers([1000] * 100), {"x": f32([1, 2])})
    assert report["keep_fp32"] == [f"{x}{i}" for i in range(100) for x in ("square", "end")]
    assert report["reached"]
    assert report["forward_runs"] < 10
    assert report["overflows"][0]["harmless"] is False
    assert picked(report["overflows"][-1:], "harmless", "impact_db") == [(None, None)]


def test_a_node_that_overflows_only_beside_a_wide_constant_is_not_kept(study):
    model = parse(
        """g (float[2] x) => (float[2] y, float[2] z) <float low = {-3e38}> {
            [mask] m = Mul(x, low) [soft] y = Softmax(m)
            big = Constant<value_float=1000.0>()
            [scale] a = Mul(x, big) [square] s = Mul(a, a) [end] z = Div(a, s)
        }"""
    )
    report = study(model, {"x": f32([1, 1])})
    assert report["keep_fp32"] == ["square", "end"]


def test_a_growing_sequence_is_rounded_and_counted_an_item_at_a_time(study):
    model = parse(
        """g (float[1] x) => (float[?] y) <int64 trips = {12}, int64 first = {0}> {
            none = SequenceEmpty()
            last, all = Loop(trips, "", x, none) <body = b (
                int64 i, bool go, float[1] a, seq(float[1]) some
            ) => (bool on, float[1] c, seq(float[1]) rest) {
                on = Identity(go) [triple] c = Sum(a, a, a)
                [front] more = SequenceInsert(some, c, first) [back] most = SequenceInsert(more, a)
                [erase] rest = SequenceErase(most)
            }>
            y = ConcatFromSequence<axis = 0>(all)
        }"""
    )
    feed = {"x": f32([1.001])}
    expected = feed["x"] * 3.0 ** np.arange(12, 0, -1)
    with np.errstate(over="ignore"):
        rounded = expected.astype(np.float16)
    for narrow in ("front", "back", "erase"):
        found = onnxstep.run(model, feed, precision=f"fp32,node:{narrow}=fp16")["y"]
        np.testing.assert_array_equal(found, rounded)
    report = study(model, feed)
    assert picked(report["overflows"], "first_at") == [("Loop#1[10]/body/triple",)]
    [more] = [each for each in report["tensors"] if each["name"].endswith("/more")]
    assert more["overflow"] == 2 / 12
