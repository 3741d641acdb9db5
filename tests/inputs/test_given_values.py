"""Inputs given as Python values: what is converted, and what is refused."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays
from onnx import TensorProto, helper

import onnxstep
from onnxstep.inputs.choices import Generated, Typed
from onnxstep.inputs.resolve import resolve_inputs
from tests.builders import f32, i64, parse
from tests.inputs.models import passing, with_inputs

X = f32([[0.5, -1.25, 2, 3.75], [-2.5, 1.5, 0.25, -0.75]])


def fed(declaration, value, **options):
    return resolve_inputs(passing(f"{declaration} x"), {"x": value}, **options)


def test_the_feed_is_a_read_only_copy():
    mine = X.copy()
    feed = fed("float[N, 4]", mine)
    mine[:] = 0
    np.testing.assert_array_equal(feed.values["x"], X, strict=True)
    assert not feed.values["x"].flags.writeable
    assert mine.flags.writeable
    assert feed.notes == ()


@pytest.mark.parametrize(
    ("declaration", "value", "expected", "note"),
    [
        ("float[N, 4]", X.astype(np.float64), X, "from float64 to float32"),
        ("float[N, 4]", X.astype(">f4"), X, "big-endian"),
        ("float16[N, 4]", X, X.astype(np.float16), "to float16"),
        ("float[N, 4]", X[0], X[:1], "batch dimension"),
        ("float[N, 1]", X[0], X[0, :, None], "4 became 4×1"),
        ("float[2, 4]", X[None], X, "1×2×4 became 2×4"),
        ("float", f32([3]), f32(3), "1 became scalar"),
        ("int64[2]", np.array([1, -2], np.int32), i64([1, -2]), "from int32 to int64"),
        ("int64[2]", f32([1, -2]), i64([1, -2]), "from float32 to int64"),
        ("bool[2]", i64([1, 0]), np.array([True, False]), "to bool"),
        ("bfloat16[2, 4]", X.astype(ml_dtypes.bfloat16).view("V2"), X.astype("bfloat16"), "bfl"),
    ],
)
def test_converts_and_says_so(declaration, value, expected, note):
    feed = fed(declaration, value)
    np.testing.assert_array_equal(feed.values["x"], expected, strict=True)
    assert note in " ".join(feed.notes)


@pytest.mark.parametrize(
    ("declaration", "value", "words"),
    [
        ("int64[2]", f32([1, 2.5]), r"int64, which can't hold the value 2.5 at \[1\]"),
        ("int64[1]", f32([np.nan]), "nan"),
        ("int64[1]", np.array([2.0**63]), "can't hold"),
        ("uint8[1]", i64([-1]), "-1"),
        ("int64[1]", np.array([2**63], np.uint64), "can't hold"),
        ("float[1]", i64([2**24 + 1]), "16777217"),
        ("float16[1]", f32([70000]), "70000"),
        ("bool[1]", i64([2]), "bool"),
        ("float[1]", np.array([1j]), "complex"),
        ("float[1]", ["abc"], "text"),
        ("string[1]", [1], "expects strings"),
        ("float[N, M]", [[1, 2], [3]], "not all of one length"),
        ("float[N]", None, "None"),
        ("float[N, 4]", np.zeros((2, 3, 4), np.float32), "expects rank 2"),
        ("float[N, 4]", np.zeros((2, 5), np.float32), "axis 1 must be 4, not 5"),
        ("float[1, 3, 8, 8]", np.zeros((1, 8, 8, 3), np.float32), "transpose"),
    ],
)
def test_refuses_what_is_lossy_or_does_not_fit(declaration, value, words):
    with pytest.raises(onnxstep.Error, match=words):
        fed(declaration, value)


_INTEGERS = ["int8", "uint8", "int16", "uint32", "int64", "uint64"]


@given(
    arrays.arrays(st.sampled_from([*_INTEGERS, "float32", "float64"]), st.integers(1, 3)),
    st.sampled_from(_INTEGERS),
)
def test_integers_are_converted_exactly_when_nothing_changes(value, target):
    limits = np.iinfo(target)
    is_exact = all(limits.min <= v <= limits.max and v == int(v) for v in value.tolist())
    if is_exact:
        assert fed(f"{target}[N]", value).values["x"].tolist() == value.tolist()
    else:
        with pytest.raises(onnxstep.Error, match="can't hold"):
            fed(f"{target}[N]", value)


@pytest.mark.parametrize("size", [-1, 0, None, "N"])
def test_every_spelling_of_an_open_size_takes_any(size):
    model = with_inputs(helper.make_tensor_value_info("x", TensorProto.FLOAT, [size, 4]))
    assert resolve_inputs(model, {"x": X}).values["x"].shape == (2, 4)


def test_strings_become_objects():
    for value in (np.array(["é", "b"]), np.array(["é".encode(), b"b"]), ["é", "b"]):
        result = fed("string[2]", value).values["x"]
        assert result.dtype == object
        assert [(type(item), item) for item in result] == [(str, "é"), (str, "b")]


def test_sequences_maps_and_optionals():
    model = passing("seq(float[N]) s, map(int64, float) m, optional(float[1]) o")
    values = resolve_inputs(model, {"s": ([1, 2], [3]), "m": {"7": 0.5}, "o": None}).values
    assert [item.tolist() for item in values["s"]] == [[1, 2], [3]]
    assert values["s"][0].dtype == np.float32
    assert values["m"] == {7: f32(0.5)}
    assert values["o"] is None


def test_a_partial_set_names_what_is_missing():
    model = passing("float[N] a, float[N] b, float[N] c")
    with pytest.raises(onnxstep.Error, match=r"'b' and 'c'.*--fill"):
        onnxstep.run(model, {"a": f32([1, 2, 3])})
    feed = resolve_inputs(model, {"a": f32([1, 2, 3])}, fill=True)
    assert feed.generated == {"b", "c"}
    assert feed.values["c"].shape == (3,)


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(onnxstep.Error, match="Did you mean 'pixel_values'"):
        onnxstep.run(passing("float[1] pixel_values"), {"pixel_value": [1]})


def test_an_initializer_is_a_default_that_can_be_overridden():
    model = parse("g (float[1] x, float[1] w) => (float[1] y) { y = Add(x, w) }", w=f32([10]))
    assert onnxstep.run(model, {"x": [1]})["y"] == 11
    assert onnxstep.run(model, {"x": [1], "w": [2]})["y"] == 3


def test_bare_arrays_are_taken_in_order():
    feed = resolve_inputs(passing("float[1] a, float[1] b"), [f32([1]), f32([2])])
    assert feed.values == {"a": 1, "b": 2}


def test_a_feed_is_reused_or_refitted():
    feed = fed("float[N, 4]", X)
    assert resolve_inputs(passing("float[2, 4] x"), feed) is feed
    assert resolve_inputs(passing("float16[2, 4] x"), feed).values["x"].dtype == np.float16


@pytest.mark.parametrize(
    "text",
    ["[[1, 2], [3, 4]]", "[[1. 2.]\n [3. 4.]]", "((1, 2), (3, 4),)", "1\t2\n3\t4", "1, 2, 3, 4"],
)
def test_typed_values(text):
    assert fed("float[2, 2]", Typed(text)).values["x"].tolist() == [[1, 2], [3, 4]]


def test_one_typed_number_fills_the_tensor():
    assert fed("float[N, 2]", Typed("0.5"), dims={"N": 2}).values["x"].tolist() == [[0.5] * 2] * 2
    assert fed("int64[N]", Typed("7"), dims={"N": 1}).values["x"].tolist() == [7]


def test_typed_strings_are_one_a_line():
    assert fed("string[N]", Typed("a, b\n=1+1")).values["x"].tolist() == ["a, b", "=1+1"]


@pytest.mark.parametrize(
    "text", ["", "[1, 2", "[1,, 2]", "one\n2", "__import__('os')", "[1 ... 9]"]
)
def test_typed_mistakes_are_refused(text):
    with pytest.raises(onnxstep.Error, match="Input 'x' can't be read as typed"):
        fed("float[N]", Typed(text))


def test_named_generators():
    made = {
        name: fed("float[50]", Generated(name)).values["x"]
        for name in ("zeros", "ones", "range", "uniform", "normal")
    }
    assert made["zeros"].tolist() == [0] * 50
    assert made["ones"].tolist() == [1] * 50
    assert made["range"].tolist() == list(range(50))
    assert made["normal"].min() < 0 <= made["uniform"].min() < made["uniform"].max() <= 1
    with pytest.raises(onnxstep.Error, match="not a generator"):
        fed("float[1]", Generated("gauss"))
