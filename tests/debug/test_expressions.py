import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from onnxstep.debug.expressions import Expression, ExpressionError, Subject
from onnxstep.model.graph import Node
from tests.builders import f32, normal

X, Y = normal(3, 4), normal(3, 4, seed=1)
POW = Node("layer/pow", "Pow", "", 18, (), ())


def subject(value=X, **tensors):
    return Subject(value, "out", POW, 7, {"y": Y, **tensors}.__getitem__)


def evaluate(text, value=X, **tensors):
    return Expression(text).evaluate(subject(value, **tensors))


def holds(text, value=X):
    return Expression(text).holds(subject(value))


def formulas():
    """Pairs of an expression's text and what NumPy makes of it."""
    leaves = st.sampled_from(
        [
            ("x", X),
            ('t["y"]', Y),
            ("x[1]", X[1]),
            ("x[..., :1]", X[..., :1]),
            ("x[0, -1]", X[0, -1]),
        ]
    )
    unary = {
        "-{}": np.negative,
        "abs({})": np.abs,
        "np.sqrt({})": np.sqrt,
        "{} ** 2": lambda a: a**2,
        "0.5 * {}": lambda a: 0.5 * a,
        "{}.max()": np.max,
        "mean({})": np.mean,
        "clip({}, -1, 1)": lambda a: np.clip(a, -1, 1),
        "nan_to_num({}, nan=3)": lambda a: np.nan_to_num(a, nan=3),
    }
    binary = {
        "{} + {}": np.add,
        "{} - {}": np.subtract,
        "{} / {}": np.divide,
        "{} % {}": np.mod,
        "maximum({}, {})": np.maximum,
        "where({0} > {1}, {0}, 0)": lambda a, b: np.where(a > b, a, 0),
    }

    def apply(form, *operands):
        with np.errstate(all="ignore"):
            result = (unary | binary)[form](*(value for _, value in operands))
        return form.format(*(f"({text})" for text, _ in operands)), result

    return st.recursive(
        leaves,
        lambda inner: (
            st.builds(apply, st.sampled_from(list(unary)), inner)
            | st.builds(apply, st.sampled_from(list(binary)), inner, inner)
        ),
        max_leaves=5,
    )


@settings(max_examples=200)
@given(formulas())
def test_a_formula_gives_what_numpy_gives(formula):
    text, expected = formula
    np.testing.assert_array_equal(evaluate(text), np.asarray(expected), strict=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('t["y"][0, :2] - x[1, ::2]', Y[0, :2] - X[1, ::2]),
        ("x[x > 0]", X[X > 0]),
        ("x[[0, 2], [1, 3]]", X[[0, 2], [1, 3]]),
        ("x @ x.T", X @ X.T),
        ("x.sum(axis=1, keepdims=True)", X.sum(1, keepdims=True)),
        ("np.max(x, 0)", X.max(0)),
        ("x.reshape(2, -1).transpose(1, 0)", X.reshape(2, -1).T),
        ("x.astype(np.float16)", X.astype(np.float16)),
        ("-1 < x < 1", abs(X) < 1),
        ("x > 1 or not x > -1", abs(X) > 1),
        ("[[1, 2], [3, 4]]", [[1, 2], [3, 4]]),
        ("shape", [3, 4]),
        ("(min, max, absmax)", [X.min(), X.max(), abs(X).max()]),
        ("1 / 0", np.inf),
        ("2 ** -1", 0.5),
        ("2 ** 70", 2.0**70),
        ("1 if iteration == 7 else 2", 1),
        ("node", "layer/pow"),
    ],
)
def test_results(text, expected):
    np.testing.assert_array_equal(evaluate(text), expected)


def test_small_types_neither_wrap_nor_round():
    assert evaluate("x[0] - x[1]", np.array([3, 5], np.uint8)) == -2
    assert evaluate("abs(x).max()", np.array([-128], np.int8)) == 128
    assert evaluate("x.sum()", np.ones(4096, ml_dtypes.bfloat16)) == 4096
    assert evaluate("max", np.array([2**62 + 1, 5])).item() == 2**62 + 1


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ('op == "Pow" and max > 4e4', f32([1, 5e4]), True),
        ('op == "Pow" and max > 4e4', f32([np.nan, np.inf]), True),
        ('op == "Add" and max > 4e4', f32([5e4]), False),
        ("max > 0 or max <= 0", f32([]), False),
        ("mean == 2 and std == 1", f32([1, 3, np.inf]), True),
        ("shape[-1] == 0", np.zeros((2, 0)), True),
        ("shape[-1] == 0", f32(1), False),
        ("shape[-1] == 0 or has_nan", f32(np.nan), True),
        ("shape == (3, 4) and 4 in shape and size == 12 and ndim == 2", X, True),
        ("shape == [3]", X, False),
        ("has_nan", [f32([1]), f32([np.nan])], True),
        ("has_nan", f32([np.inf]), False),
        ("has_inf", f32([np.nan, -np.inf]), True),
        ("has_inf", f32([np.nan]), False),
        ("has_nan", None, False),
        ("x > 0 and x < 1", f32([-1, 2]), False),
        ('x == "cat"', np.array(["dog", "cat"], object), True),
        ("x > 1", np.array(["dog"], object), False),
        ('x["cat"] > 0.5', {"cat": f32(0.9)}, True),
        ('dtype == "float32" and "pow" in node and name.startswith("o")', X, True),
        ('op not in ["Add", "Pow"]', X, False),
    ],
)
def test_conditions(text, value, expected):
    assert holds(text, value) is expected


def test_an_expression_says_what_it_reads():
    assert not Expression('op == "Add" and iteration > 3').reads_value
    assert not Expression('max(t["a"])').reads_value
    assert Expression("max > 3").reads_value
    assert Expression('t["a"] + t["b"] + t["a"]').tensor_names == ("a", "b")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "Type an expression"),
        ("max >", "unfinished"),
        ('op = "Add"', "with =="),
        ("has_nan && has_inf", "'and'"),
        ("has_nam", "Did you mean 'has_nan'"),
        ("op == Softmax", 'Write text as "Softmax"'),
        ("op > 3", "op is text"),
        ("x == nan", "Use has_nan"),
        ("max(x, 0)", "maximum"),
        ("x.mean", "Call it"),
        ("np.load('f')", "not an allowed function"),
        ("__import__('os')", "not an allowed function"),
        ("x.__class__", "not an allowed attribute"),
        ("x.tofile('f')", "not an allowed method"),
        ("abs(x, x)", "too many"),
        ("abs(x, out=x)", "can't take 'out'"),
        ("[a for a in x]", "isn't allowed"),
        ("lambda: 1", "isn't allowed"),
        ("1 << 99", "isn't allowed"),
        ('"a" * 10**10', "not computed with"),
        ("-" * 500 + "1", "too deeply nested"),
        ("1+" * 2000 + "1", "at most"),
    ],
)
def test_what_isnt_allowed_is_refused_with_the_reason(text, reason):
    with pytest.raises(ExpressionError, match=reason):
        Expression(text)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "x[:, None] + x",
        "where(x[:, None], x, 0)",
        "x[:, None] @ x[None]",
        "x[None][zeros(100000).astype('int64')]",
        "[" + "x, " * 100 + "] + 1",
        "zeros((10**6, 10**6))",
        "arange(10**12)",
        "x[:0].reshape(0, 10**10).sum(axis=0)",
        "ones((2000, 2000)).astype('int64') @ ones((2000, 2000)).astype('int64')",
    ],
)
def test_cost_is_bounded(text):
    for ask in (evaluate, holds):
        with pytest.raises(ExpressionError, match=r"too large|too long"):
            ask(text, np.ones(100_000))


def test_a_misfit_is_explained_when_evaluating():
    with pytest.raises(ExpressionError, match="3×4 and 4×3 don't broadcast"):
        evaluate("x + x.T")
    with pytest.raises(ExpressionError, match="no tensor at hand"):
        evaluate("x", None)
    with pytest.raises(ExpressionError, match="not computed with"):
        evaluate("x * 10**9", np.array(["a"], object))
