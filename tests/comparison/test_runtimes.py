"""Other runtimes, in a child process."""

import subprocess
import sys
import tempfile

import numpy as np
import onnx
import psutil
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse
from tests.comparison.peers import X, blamed, chain, edited, trouble_tract


@pytest.mark.parametrize("against", ["onnxruntime", "onnxruntime:none", "reference", "tract"])
def test_a_healthy_model_matches_and_leaves_nothing_behind(against, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(psutil.Process().children())
    with onnxstep.compare(chain(), against, X, memory=10_000) as found:
        assert found.counts == {"match": 4, "created": 0, "inherited": 0, "unchecked": 0}
        np.testing.assert_allclose(found.theirs("b"), found.ours("b"), atol=1e-5)
        assert set(psutil.Process().children()) <= before
    assert not list(tmp_path.iterdir())


def test_tract_gives_its_shape_arithmetic_too():
    model = parse("g (float[N,32] x) => (y) { s = Shape(x)  a = Neg(x)  y = Reshape(a, s) }")
    for memory in ("1GB", 1):  # in one run, and a node at a time
        assert onnxstep.compare(model, "tract", X, memory=memory).counts["match"] == 3


def test_every_kind_of_value_crosses_to_the_child_and_back():
    text = """g (float[16,32] x, string[2] s) => (y, t, n) {
        parts = SplitToSequence(x)  one = SequenceAt(parts, i)
        narrow = Cast<to=16>(one)  wide = Cast<to=1>(narrow)
        noise = RandomUniformLike(wide)  y = Add(wide, noise)
        t = Identity(s)  n = Size(x) }"""
    inputs = {**X, "s": np.array(["é\n", ""], object)}
    model = parse(text, i=i64(2))
    for memory in ("1GB", 1):  # in one run, and a node at a time
        found = onnxstep.compare(model, "onnxruntime", inputs, memory=memory)
        assert found.counts == {"match": 7, "created": 0, "inherited": 0, "unchecked": 1}
        assert (len(found.theirs("parts")), found.theirs("narrow").dtype.name) == (16, "bfloat16")


def test_a_wrong_kernel_is_blamed_on_no_optimiser():
    # onnxruntime takes an integer power through float64, and 3**39 needs 62 bits.
    text = "g (int64[1] x) => (y) { a = Abs(x)  [power] b = Pow(a, e)  y = Neg(b) }"
    found = onnxstep.compare(parse(text, e=i64([39])), "onnxruntime", {"x": i64([-3])})
    assert [(x.nodes, x.level, x.optimizers) for x in found.culprits] == [(("power",), "none", ())]


def test_an_edit_is_only_on_our_side():
    found = onnxstep.compare(edited(chain(), X, v="x * 1.01"), "onnxruntime")
    assert blamed(found) == [["second"]]


def test_the_reference_is_blamed_for_its_old_softmax():
    model = parse("g (float[2,3,4] x) => (y) { a = Neg(x) [soft] y = Softmax(a) }", opset=11)
    assert blamed(onnxstep.compare(model, "reference", {"x": normal(2, 3, 4)})) == [["soft"]]


def test_float16_that_is_not_rounded_between_nodes_matters_only_when_it_is_all_there_is():
    text = """g (float16[16,32] x) => (y) {
        a = MatMul(x, w)  m = ReduceMean(a, last)  d = Sub(a, m)  q = Mul(d, d)
        v = ReduceMean(q, last)  s = Sqrt(v)  n = Div(d, s)  r = Round(n)  y = Add(r, n) }"""
    model = parse(text, w=np.float16(normal(32, 32) + 1), last=i64([-1]))
    assert onnxstep.compare(model, "onnxruntime", {"x": np.float16(X["x"])}).verdict == "match"
    model = parse("g (float16[2] a, float16[2] b) => (y) { s = Add(a, b)  [sub] y = Sub(s, a) }")
    inputs = {"a": np.float16([2048, 4096]), "b": np.float16([0.75, 1.5])}
    found = onnxstep.compare(model, "onnxruntime", inputs)
    assert "sub" in found.culprits[0].nodes
    assert any("doesn't round float16" in note for note in found.notes)


@pytest.mark.parametrize(
    ("trouble", "failure", "words"),
    [
        ("os._exit(9)", "crashed", "status 9"),
        ("raise ValueError('no Tanh here')", "refused", "no Tanh here"),
        ("time.sleep(600)", "hung", "--timeout"),
    ],
)
def test_a_failure_is_a_result(trouble, failure, words, tmp_path, monkeypatch):
    trouble_tract(trouble, tmp_path, monkeypatch)
    model = parse("g (float[16,32] x) => (y) { a = Neg(x)  [squash] y = Tanh(a) }")
    found = onnxstep.compare(model, "tract", X, timeout=1 if failure == "hung" else None)
    assert [(each.nodes, each.failure) for each in found.culprits] == [(("squash",), failure)]
    assert words in found.culprits[0].reason
    assert [each.status for each in found.tensors] == ["match", "unchecked"]


@pytest.mark.parametrize(
    ("against", "body", "words"),
    [
        # It builds every node before it looks for the operators that it lacks.
        ("tract", '[early] u = Unique(x)  [late] y = Pad<mode="wrap">(u, pads)', "mode wrap"),
        # It lacks a kernel for both, and comes to the second first.
        (
            "onnxruntime",
            "d = Cast<to=11>(x)  [early] a = Acosh(d)  [late] b = Acosh(d)  y = Sum(a, b)",
            "node with name 'late'",
        ),
    ],
)
def test_of_several_refusals_the_whole_models_is_blamed_and_quoted(against, body, words):
    model = parse(f"g (float[2,2] z) => (y) {{ x = Abs(z)  {body} }}", pads=i64([1, 1]))
    [culprit] = onnxstep.compare(model, against, {"z": normal(2, 2)}).culprits
    assert (culprit.nodes, culprit.failure) == (("late",), "refused")
    assert words in culprit.reason


def test_a_refusal_that_leaves_nothing_to_compare_is_an_error():
    model = parse("g (float[2] x) => (y) { [old] y = Add<broadcast=1>(x, x) }", opset=6)
    with pytest.raises(onnxstep.Error, match=r"onnxruntime refuses node 'old' \(Add\)"):
        onnxstep.compare(model, "onnxruntime", {"x": f32([1, 2])})


@pytest.mark.parametrize(
    ("against", "options", "words"),
    [
        ("onnxruntime:extnded", {}, "Did you mean 'extended'"),
        ("onnxrutime", {}, "Did you mean 'onnxruntime'"),
        ("reference:all", {}, "reference has no optimisation levels"),
        ("tract", {"provider": "cpu"}, "tract has no providers"),
        ("fp16", {"provider": "cpu"}, "setting of onnxruntime"),
        ("onnxruntime", {"provider": "Abacus"}, "no provider 'Abacus'.*CPUExecutionProvider"),
        ("onnxruntime", {"timeout": 0}, "above 0"),
    ],
)
def test_bad_settings_are_named(against, options, words):
    with pytest.raises(onnxstep.Error, match=words):
        onnxstep.compare(chain(), against, X, **options)


def test_a_missing_extra_gets_a_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "tract", None)
    with pytest.raises(onnxstep.Error, match=r"tract is not installed.* install .*tract$"):
        onnxstep.compare(chain(), "tract", X)


def test_a_script_needs_no_main_guard_and_loads_no_peer(tmp_path):
    onnx.save(chain(), tmp_path / "m.onnx")
    (tmp_path / "script.py").write_text(
        "import sys, onnxstep\n"
        "verdict = onnxstep.compare('m.onnx', 'onnxruntime', provider='cpu').verdict\n"
        "print(verdict, {'onnxruntime', 'tract', 'onnx.reference'} & set(sys.modules))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.stdout.split(), done.stderr) == ([b"match", b"set()"], b"")
