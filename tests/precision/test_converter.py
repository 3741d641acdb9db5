"""The printed call of onnxruntime's float16 converter, run as a user would run it."""

import re
import sys

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep_app.examples import find_example
from tests.builders import f32, i64, normal, parse, run_onnxruntime
from tests.cli.running import call

SMALL = {"x": normal(4, 8) * 3e-5}
LARGE = {"x": normal(4, 8) * 400}
HEAD = "g (float[4,8] x) => (float[4,8] y)"
NORM = """[square] s = Mul(x, x)  [mean] m = ReduceMean(s, last)  [add] a = Add(m, eps)
    [root] r = Sqrt(a)  [div] y = Div(x, r)"""
LAST = {"last": i64([-1])}


def model_of(body, **weights):
    return parse(f"{HEAD} {{ {body} }}", **weights)


CASES = {
    "an epsilon in a Constant": (
        model_of("[tiny] eps = Constant<value = float {1e-12}>() " + NORM, **LAST),
        SMALL,
    ),
    "an epsilon as value_float": (
        model_of(
            "[tiny] eps = Constant<value_float = 1e-12>() [two] k = Constant<value_float = 2.0>() "
            + NORM.replace("y =", "n =")
            + " [double] y = Mul(n, k)",
            **LAST,
        ),
        SMALL,
    ),
    "an initializer that a narrow node reads too": (
        model_of(NORM.replace("y =", "n =") + " [also] y = Add(n, eps)", eps=f32(1e-12), **LAST),
        SMALL,
    ),
    "a constant that it would raise to 6e-8": (
        model_of(
            """[square] s = Mul(x, x)  [root] r = Sqrt(s)  [scale] u = Mul(r, small)
            [none] v = Mul(r, tiny)  [grow] w = Mul(v, large)  [sum] y = Add(u, w)""",
            small=f32(0.01),
            tiny=f32(1e-12),
            large=f32(1e4),
        ),
        LARGE,
    ),
    "a clamped constant of an operator that it blocks by default": (
        model_of(
            """[square] s = Mul(x, x)  [root] r = Sqrt(s)  [floor] f = Min(r, lowest)
            [none] z = Mul(f, zero)  [sum] y = Add(r, z)""",
            lowest=f32(-1e30),
            zero=f32(0),
        ),
        LARGE,
    ),
    "nodes without names": (
        model_of("eps = Constant<value = float {1e-12}>() " + re.sub(r"\[\w+\]", "", NORM), **LAST),
        SMALL,
    ),
    "a Cast between kept nodes": (
        model_of("[square] s = Mul(x, x)  [same] c = Cast<to=1>(s)  [log] l = Log(c)  y = Neg(l)"),
        LARGE,
    ),
    "a kept node in a loop": (
        model_of(
            """[loop] big = Loop(n, "", x) <body = b (int64 i, bool go, float[4,8] a)
                => (bool on, float[4,8] c) { on = Identity(go)  [grow] c = Mul(a, a) }>
            [log] l = Log(big)  y = Neg(l)""",
            n=i64(1),
        ),
        LARGE,
    ),
    "a name that is no plain text": (
        model_of('["a\\"]) or 1 / 0 #\u202e"] s = Mul(x, x)  [log] l = Log(s)  y = Neg(l)'),
        LARGE,
    ),
    "the built-in example": (
        onnx.load(find_example("overflow").model),
        dict(np.load(find_example("overflow").inputs)),
    ),
}


def decibels(exact, rough):
    error = np.linalg.norm(np.float64(exact) - rough) / np.linalg.norm(np.float64(exact))
    return -20 * np.log10(max(error, 1e-15))


@pytest.fixture
def printed(capsys, tmp_path):
    def study(model, inputs, *more):
        onnx.save(model, tmp_path / "m.onnx")
        np.savez(tmp_path / "x.npz", **inputs)
        return call(capsys, "precision", tmp_path / "m.onnx", "-i", tmp_path / "x.npz", *more).out

    return study


@pytest.mark.parametrize("case", CASES)
def test_the_printed_call_gives_the_printed_figure(printed, case):
    model, inputs = CASES[case]
    text = printed(model, inputs)
    names = {"model": onnx.load_from_string(model.SerializeToString())}
    exec(text[text.index("from onnxruntime") :], names)
    names["converted"].topological_sort()
    converted = names["converted"].model
    [exact] = run_onnxruntime(model, inputs)
    [rounded] = onnxstep.run(converted, inputs).values()
    assert decibels(exact, run_onnxruntime(converted, inputs)[0]) >= 40
    promised = float(re.search(r"in float32 gives ([\d.]+) dB", text)[1])
    checked = float(re.search(r"run and checked: ([\d.]+) dB", text)[1])
    assert decibels(exact, rounded) == pytest.approx(checked, abs=0.2)
    assert checked >= promised - 1


@pytest.mark.parametrize(
    ("body", "why"),
    [
        # It joins the two Casts, and so no longer truncates.
        (
            """[square] s = Mul(x, x)  [root] r = Sqrt(s)  [small] q = Div(r, hundred)
            i = Cast<to=7>(q)  t = Cast<to=1>(i)  [sum] y = Add(t, q)""",
            r"Its own is worse: \d+\.\d dB",
        ),
        # It narrows what a wide branch takes from outside.
        (
            """[flip] n = Neg(x)  [choice] y = If(yes) <
                then_branch = a () => (float[4,8] r) { [square] s = Mul(n, n)  [root] r = Sqrt(s) },
                else_branch = b () => (float[4,8] e) { e = Identity(n) }>""",
            "onnxruntime can't run what it makes",
        ),
    ],
)
def test_where_the_converter_cannot_give_it_no_call_is_printed(printed, body, why):
    text = printed(model_of(body, hundred=f32(100), yes=np.bool_(True)), LARGE)
    assert re.search(f"converter can't make that model.*{why}", text)
    assert "import OnnxModel" not in text


def test_a_call_that_could_not_be_tried_promises_nothing(printed, monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    text = printed(*CASES["a Cast between kept nodes"])
    assert "may give less. It wasn't tried: it needs sympy" in text
    assert "import OnnxModel" in text


def test_a_call_is_not_tried_beyond_the_memory_that_was_given(printed):
    model = model_of("s = Mul(x, x)  r = Sqrt(s)  y = Add(r, x)", spare=normal(500, 500))
    text = printed(model, LARGE, "--memory", "2MB")
    assert re.search(r"tried: it takes 4[.\d]* MB, which is more than the memory budget", text)
    assert "run and checked" in printed(model, LARGE, "--memory", "5MB")
