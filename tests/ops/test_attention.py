"""Attention and its relatives, against plain definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import parser

import onnxstep
from tests.builders import f32, i64, normal, run_op


def plain_attention(q, k, v, seen, softcap=0.0):
    shared = q.shape[1] // k.shape[1]
    scores = q @ k.repeat(shared, 1).swapaxes(2, 3) / np.sqrt(q.shape[3])
    weights = np.exp(softcap * np.tanh(scores / softcap) if softcap else scores) * seen
    return weights / weights.sum(3, keepdims=True).clip(1e-300) @ v.repeat(shared, 1)


@pytest.mark.parametrize("seed", range(40))
def test_attention_matches_its_definition_in_float64(seed):
    rng = np.random.default_rng(seed)
    batch, heads, shared = rng.integers(1, 4, 3)
    length, past = rng.integers(1, 400 if seed % 4 == 0 else 8, 2)  # long ones run in blocks
    left, right, causal = (int(rng.choice(each)) for each in ([-1, 0, 3], [-1, 2], [0, 1]))
    q = rng.normal(size=(batch, heads * shared, length, 4))
    k, v = rng.normal(size=(2, batch, heads, past + length, 4))
    mask = rng.random((batch, 1, length, past + length)) < 0.7
    ahead = np.arange(past + length) - past - np.arange(length)[:, None]
    seen = mask & ((ahead <= 0) | (not causal))
    seen &= ((ahead >= -left) | (left < 0)) & ((ahead <= right) | (right < 0))
    inputs = q, k[:, :, past:], v[:, :, past:], mask, k[:, :, :past], v[:, :, :past]
    options = {"left_window_size": left, "right_window_size": right, "softcap": seed % 3 * 2.0}
    y, keys, *_ = run_op("Attention", *inputs, is_causal=causal, outputs=3 + seed % 2, **options)
    assert_allclose(y, plain_attention(q, k, v, seen, options["softcap"]), atol=1e-13, strict=True)
    assert_array_equal(keys, k)


def test_real_lengths_align_the_queries_with_the_last_real_key():
    q, v = np.zeros((2, 1, 2, 1), np.float32), f32([[[[2], [4], [6]]]] * 2)  # equal weights
    y = run_op("Attention", q, v, v, None, None, None, i64([3, 1]), is_causal=1)
    assert_allclose(y.reshape(2, 2), [[(2 + 4) / 2, (2 + 4 + 6) / 3], [0, 2]])


def test_a_mask_of_one_key_broadcasts_at_23_and_is_padded_from_24():
    q, v, mask = f32([[[[0]]]]), f32([[[[2], [4]]]]), f32([[0]])
    assert run_op("Attention", q, v, v, mask, opset=23).item() == 3
    assert run_op("Attention", q, v, v, mask, opset=24).item() == 2


@pytest.mark.parametrize("length", [3, 600])
def test_a_nan_behind_the_causal_mask_shows_at_any_length(length):
    q, v = normal(1, 1, length, 2), normal(1, 1, length, 2)
    v[0, 0, -1, 0] = np.nan
    y = run_op("Attention", q, q, v, is_causal=1)
    assert_array_equal(np.isnan(y[0, 0]), [[True, False]] * length)


@pytest.mark.parametrize("length", [8, 600])
@pytest.mark.parametrize("cause", ["nan", "inf", "overflow"])
def test_a_bad_score_behind_the_causal_mask_shows_at_any_length(length, cause):
    q, k, v = (normal(1, 1, length, 2, seed=seed) for seed in range(3))
    mask = np.zeros((length, length), np.float32)
    if cause == "overflow":
        q[0, 0, 0] = k[0, 0, -1] = 1e20
    else:
        mask[0, -1] = float(cause)
    y = run_op("Attention", q, k, v, mask, is_causal=1)
    assert_array_equal(np.isnan(y[0, 0, :, 0]), np.arange(length) == 0)


@pytest.mark.parametrize("outputs", [1, 4])
@pytest.mark.parametrize(("queries", "keys"), [(0, 3), (3, 0)])
def test_no_queries_or_no_keys(queries, keys, outputs):
    q, k = normal(1, 2, queries, 4), normal(1, 2, keys, 4)
    results = run_op("Attention", q, k, k, is_causal=1, outputs=outputs)
    assert_array_equal(results if outputs == 1 else results[0], np.zeros(q.shape))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], "3 query heads can't share 2 key heads"),
        ([(1, 2, 2, 4), (1, 2, 2, 8), (1, 2, 2, 4)], "have 4 features, but its keys 8"),
        ([(1, 2, 8)] * 3, "an attribute must give the number of heads"),
        ([(1, 2, 2, 4)] * 3 + [(3, 2)], "its mask has shape 3×2"),
    ],
)
def test_attention_says_what_does_not_fit(shapes, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_op("Attention", *[normal(*shape) for shape in shapes])


@pytest.mark.parametrize(("interleaved", "expected"), [(0, [-3, 2, 1, 4]), (1, [-2, 1, 3, 4])])
def test_rotary_pairs_halves_or_neighbours(interleaved, expected):
    # At position 1 the first pair turns by a right angle, and the second not at all.
    x, cos, sin = f32([[[[1, 2, 3, 4, 5, 6]]]]), f32([[1, 1], [0, 1]]), f32([[0, 0], [1, 0]])
    options = {"interleaved": interleaved, "rotary_embedding_dim": 4}
    y = run_op("RotaryEmbedding", x, cos, sin, i64([[1]]), **options)
    assert_array_equal(y.ravel(), [*expected, 5, 6])
    with pytest.raises(onnxstep.Error, match="position 2 is outside"):
        run_op("RotaryEmbedding", x, cos, sin, i64([[2]]), **options)


def test_flex_attention_graphs_read_the_outer_graph():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 23, "ai.onnx.preview": 1]>
        g (double[1,2,3,4] q, double[3,3] mask) => (double[1,2,3,4] y) {
            y = ai.onnx.preview.FlexAttention <score_mod = masked (s) => (t) { t = Add(s, mask) }>
                (q, q, q)
        }""")
    q, seen = normal(1, 2, 3, 4).astype(float), np.tri(3)
    y = onnxstep.run(model, {"q": q, "mask": np.where(seen, 0, -np.inf)})["y"]
    assert_allclose(y, plain_attention(q, q, q, seen), atol=1e-13)


def test_gated_delta_decays_the_state_and_then_corrects_it():
    q, k, v, state = f32([[[3]]]), f32([[[2]]]), f32([[[20]]]), f32([[[[8]]]])
    decay, beta = np.log(f32([[[0.5]]])), f32([[[0.25]]])
    options = {"q_num_heads": 1, "kv_num_heads": 1, "outputs": 2}
    y, after = run_op("LinearAttention", q, k, v, state, decay, beta, **options)
    assert_allclose(after.item(), 4 + 2 * 0.25 * (20 - 4 * 2), rtol=1e-6)
    assert_allclose(y, 3 * after[0], rtol=1e-6)
    with pytest.raises(onnxstep.Error, match="its update_rule needs the input beta"):
        run_op("LinearAttention", q, k, v, state, decay, **options)


@pytest.mark.parametrize("cut", [0, 1, 5])
def test_causal_conv_in_two_pieces_equals_one_call(cut):
    x, w, options = normal(2, 3, 7), normal(3, 1, 3), {"dilation": 2, "outputs": 2}
    first, state = run_op("CausalConvWithState", x[..., :cut], w, **options)
    second, state = run_op("CausalConvWithState", x[..., cut:], w, None, state, **options)
    whole = run_op("Conv", x, w, group=3, dilations=[2], pads=[4, 0])
    assert_allclose(np.concatenate([first, second], 2), whole, atol=1e-6)
    assert_array_equal(state, x[..., 3:])
