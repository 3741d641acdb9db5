"""Generated inputs have to make a model run."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxstep
from onnxstep.inputs.resolve import open_sizes, resolve_inputs
from tests.builders import f32, i64, normal, parse
from tests.inputs.models import passing, with_inputs

DECODER = """
    int64[batch, seq] input_ids, int64[batch, total] attention_mask, int64[batch, seq] position_ids,
    float[batch, 2, past, 8] past_0_key, float[batch, 2, past, 8] past_0_value,
    bool[1] use_cache_branch
"""


def generated(text, given=None, dims=None, **weights):
    model = onnxstep.load(parse(text, **weights))
    values = resolve_inputs(model, given, dims=dims, fill=True).values
    assert all(np.isfinite(y).all() for y in onnxstep.run(model, values).values())
    return values


def shapes(feed):
    return {name: value.shape for name, value in feed.values.items()}


def test_is_seeded_and_says_what_it_made():
    model = passing("float[N, 4] x")
    first, again, other = (resolve_inputs(model, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.values["x"], again.values["x"])
    assert (first.values["x"] != other.values["x"]).all()
    assert first.notes == ("Generated 'x': float32 1×4, random normal.",)
    assert first.generated == {"x"}


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather(table, a)",
        "b = Cast<to=6>(a)  c = Transpose(b)  y = Gather(table, c)",
        "t = DequantizeLinear(codes, scale)  y = Gather(t, a)",
        """y = If(flag) <then_branch = t () => (float[] p) { p = Gather(table, a) },
                         else_branch = e () => (float[] q) { q = Identity(table) }>""",
        """y = local.Embed(a, table) }
           <domain: "local", opset_import: ["": 18]> Embed (i, w) => (o) { o = Gather(w, i)""",
    ],
)
def test_ids_stay_within_the_table_that_they_index(body):
    weights = {"table": normal(5, 3), "codes": np.ones((5, 3), np.int8), "scale": f32(1)}
    text = f"g (int64[B, S] a) => (float[] y) {{ {body} }}"
    values = generated(text, dims={"S": 200}, flag=True, **weights)
    assert set(values["a"].flat) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("inputs", "body", "expected"),
    [
        ("float[0, 4] x", "y = Relu(x)", {"x": (1, 4)}),
        ("float[0, 4] x, float[1] k", "y = Concat<axis=1>(x, x)", {"x": (1, 4)}),
        ("float[1, 0] x", "y = Concat<axis=1>(x, x)", {"x": (1, 16)}),
        ("float[0] x, float[1] k", "y = Add(k, x)", {"x": (16,)}),
        (
            "float[1, 0] m, float[1, 4] x",
            "a = Concat<axis=-1>(m, x) y = Reshape(a, s)",
            {"m": (1, 0)},
        ),
        ("float[4] x, float[0] roi", 'y = Resize(x, roi, "", s)', {"roi": (0,)}),
        ("float[2, 4] x, int64[0] axes", "y = ReduceSum(x, axes)", {"axes": (0,)}),
    ],
)
def test_a_declared_size_of_zero_gets_no_node_blamed(inputs, body, expected):
    model = onnxstep.load(parse(f"g ({inputs}) => (float[] y) {{ {body} }}", s=np.int64([4])))
    assert expected.items() <= shapes(resolve_inputs(model)).items()
    assert ("any size" in str(model)) == ("x" in expected)
    assert onnxstep.compare(model, "onnxruntime").verdict == "match"


@pytest.mark.parametrize(("given", "batch"), [({}, 1), ({"input": normal(3, 512)}, 3)])
def test_a_state_that_is_fed_back_has_the_size_of_the_batch(given, batch):
    model = passing("float[?, ?] input, float[2, ?, 128] state")
    assert onnxstep.read_inputs(model, given, fill=True)["state"].shape == (2, batch, 128)


@pytest.mark.parametrize(
    ("turn", "shape"), [("Identity", (16, 1, 4)), ("Transpose<perm=[1, 0, 2]>", (1, 16, 4))]
)
def test_a_recurrent_layer_gets_one_batch_for_its_input_and_its_state(turn, shape):
    body = f't = {turn}(x) y = RNN<hidden_size=4>(t, w, w, "", "", memory)'
    text = f"g (float[?, ?, 4] x, float[?, ?, 4] memory) => (float[] y) {{ {body} }}"
    values = generated(text, w=normal(1, 4, 4))
    assert (values["x"].shape, values["memory"].shape) == (shape, (1, 1, 4))


def test_a_decoder_starts_with_empty_caches():
    feed = resolve_inputs(passing(DECODER))
    assert shapes(feed)["past_0_key"] == (1, 2, 0, 8)
    assert feed.values["attention_mask"].tolist() == [[1] * 16]
    assert feed.values["position_ids"].tolist() == [list(range(16))]
    assert not feed.values["use_cache_branch"]


@pytest.mark.parametrize(
    "given",
    [{"past_0_key": normal(3, 2, 4, 8)}, {"attention_mask": np.ones((3, 9), np.int64)}],
)
def test_filling_agrees_with_the_given_inputs(given):
    given = {"input_ids": np.ones((3, 5), np.int64), **given}
    feed = resolve_inputs(passing(DECODER), given, fill=True)
    assert shapes(feed)["past_0_value"] == (3, 2, 4, 8)
    assert shapes(feed)["attention_mask"] == (3, 9)
    assert feed.values["position_ids"].tolist() == [[4, 5, 6, 7, 8]] * 3


@pytest.mark.parametrize("length", ["past_sequence_length + 1", "sequence_length", None])
def test_the_mask_covers_the_cache_whatever_its_size_is_called(length):
    info = helper.make_tensor_value_info
    model = with_inputs(
        info("input_ids", TensorProto.INT64, ["batch", "sequence_length"]),
        info("attention_mask", TensorProto.INT64, ["batch", length]),
        info("past_key_values.0.key", TensorProto.FLOAT, ["batch", 2, "past_sequence_length", 8]),
    )
    feed = resolve_inputs(model, dims={"past_sequence_length": 3, "sequence_length": 2})
    assert shapes(feed)["attention_mask"] == (1, 5)


@pytest.mark.parametrize(("key", "width"), [('"", ""', 64), ("kv, kv", 32)])
def test_a_cache_takes_its_head_size_from_the_queries(key, width):
    text = f"""g (float[B, S, 4] x, float[B, H, past, D] past_key) => (float[] y) {{
        q = MatMul(x, w)
        y = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(q, {key}, past_key)
    }}"""
    model = onnxstep.load(parse(text, w=normal(4, width), kv=normal(1, 16, 16)))
    assert shapes(resolve_inputs(model))["past_key"] == (1, 2, 0, 8)


def test_a_sliding_cache_is_as_long_as_its_window_and_counts_for_no_past():
    text = """g (float[B, S, 64] x, int64[B, total] attention_mask, float[B, 2, past, 8] past_key)
        => (float[] y) {
        y = com.microsoft.GroupQueryAttention
            <num_heads=4, kv_num_heads=2, sliding_window_cache=1, local_window_size=5>
            (x, "", "", past_key)
    }"""
    sizes = shapes(resolve_inputs(onnxstep.load(parse(text))))
    assert (sizes["past_key"], sizes["attention_mask"]) == ((1, 2, 5, 8), (1, 16))


def test_a_cache_does_not_empty_the_batch():
    feed = resolve_inputs(passing("float[2, N, 8] conv_cache, float[N, 4] x"))
    assert shapes(feed) == {"conv_cache": (2, 1, 8), "x": (1, 4)}


def test_unnamed_sizes_agree_with_the_given_inputs():
    model = passing("int64[?, ?] input_ids, int64[?, ?] attention_mask, int64[?] lengths")
    feed = resolve_inputs(model, {"input_ids": np.ones((3, 7), np.int64)}, fill=True)
    assert shapes(feed)["attention_mask"] == (3, 7)
    assert feed.values["lengths"].tolist() == [7, 7, 7]


def test_sizes_that_are_formulas():
    info = helper.make_tensor_value_info
    model = with_inputs(info("a", 1, [2, "2*s0 + 1"]), info("b", 1, [2, "s0"]))
    assert shapes(resolve_inputs(model, dims={"s0": 5})) == {"a": (2, 11), "b": (2, 5)}


@pytest.mark.parametrize(
    ("declared", "body", "expected"),
    [
        ("float[N, C, H, W]", "y = Conv(x, rgb)", (1, 3, 224, 224)),
        ("float[]", "y = Conv(x, rgb)", (1, 3, 224, 224)),
        ("float[?, ?, ?, ?]", "y = Conv(x, grey)", (1, 1, 224, 224)),
        (
            "float[?, ?, ?, ?]",
            "t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, rgb)",
            (1, 224, 224, 3),
        ),
        ("float[N, K]", "y = MatMul(x, matrix)", (1, 7)),
        ("float[N, K]", "y = Gemm<transB=1>(x, matrix)", (1, 5)),
        ("float[N, K]", "y = Add(x, row)", (1, 9)),
        ("float[N, 1, T]", "y = Conv(x, wave)", (1, 1, 16000)),
    ],
)
def test_open_sizes_follow_the_first_layer(declared, body, expected):
    weights = {
        "rgb": normal(1, 3, 3, 3),
        "grey": normal(1, 1, 3, 3),
        "wave": normal(1, 1, 400),
        "matrix": normal(7, 5),
        "row": normal(9),
    }
    values = generated(f"g ({declared} x) => (float[] y) {{ {body} }}", **weights)
    assert values["x"].shape == expected


def test_operands_suit_their_operators():
    values = generated(
        """g (float[4, 6] x, float[20] v, int64[2] to, int64[1] k, int64[20] d) => (float[] y) {
            root = Sqrt(v)  flat = Reshape(x, to)  y, i = TopK<axis=0>(flat, k)  q = Div(n, d)
        }""",
        n=i64(1),
    )
    assert values["v"].min() > 0
    assert values["d"].min() > 0


def test_speech_settings():
    model = passing("int64[B, T] text, int64[B] text_lengths, float[1] speed, int64 sr")
    values = resolve_inputs(model, dims={"B": 2, "T": 9}).values
    assert values["text_lengths"].tolist() == [9, 9]
    assert (values["speed"], values["sr"]) == (1, 16000)


def test_strings_come_from_the_encoder():
    node = helper.make_node("OneHotEncoder", ["x"], ["y"], domain="ai.onnx.ml")
    node.attribute.append(helper.make_attribute("cats_strings", ["red", "blue"]))
    graph = helper.make_graph([node], "g", [helper.make_tensor_value_info("x", 8, [40])], [])
    model = onnxstep.load(helper.make_model(graph))
    assert set(resolve_inputs(model).values["x"]) == {"red", "blue"}


@pytest.mark.parametrize("code", [c for c in TensorProto.DataType.values() if c])
def test_every_element_type(code):
    value = resolve_inputs(with_inputs(helper.make_tensor_value_info("x", code, [8]))).values["x"]
    assert (value.dtype, value.shape) == (helper.tensor_dtype_to_np_dtype(code), (8,))


def test_containers():
    model = passing("seq(float[3]) s, map(string, float) m, optional(int64[2]) o")
    values = resolve_inputs(model).values
    assert [item.shape for item in values["s"]] == [(3,), (3,)]
    assert {(type(key), item.shape) for key, item in values["m"].items()} == {(str, ())}
    assert values["o"].dtype == np.int64


def test_open_sizes_can_all_be_set():
    model = passing("float[batch, ?] x")
    assert open_sizes(model) == {"batch": 1, "x[1]": 16}
    assert shapes(resolve_inputs(model, dims={"batch": 2, "x[1]": 3})) == {"x": (2, 3)}


@pytest.mark.parametrize(
    ("dims", "words"),
    [({"bach": 2}, "Did you mean 'batch'"), ({"batch": -1}, "whole"), ({"batch": 10**15}, "large")],
)
def test_bad_sizes_are_refused(dims, words):
    with pytest.raises(onnxstep.Error, match=words):
        resolve_inputs(passing("float[batch, 4] x"), dims=dims)
