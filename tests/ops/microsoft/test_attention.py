import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, i64, normal
from tests.ops.quantised import assert_agrees, codes, i32, run_microsoft, scales, u8

X, WEIGHTS, BIAS = normal(2, 3, 6), normal(6, 24, seed=1) / 2, normal(24, seed=2)
Q, K, V = normal(3, 2, 3, 8, seed=3)


def test_the_causal_mask_and_the_padding_mask_both_apply():
    # Queries and keys are zero, so each token gets the mean of the values that it may see.
    x, weights = f32([[[1], [3], [100], [8]]]), f32([[0, 0, 1]])
    y = run_microsoft(
        "Attention", x, weights, None, i32([[1, 1, 0, 1]]), num_heads=1, unidirectional=1
    )
    assert_allclose(y.ravel(), [1, (1 + 3) / 2, (1 + 3) / 2, (1 + 3 + 8) / 3], 1e-6)


def masks(count):
    """Every form that onnxruntime's CPU kernels take, for 2 samples of 3 queries."""
    holes = i32(codes(2, 3, count) > 100)
    holes[..., 0] = 1
    lengths = [count, count - 1]
    return [None, i32(lengths), i32([*lengths, 0, 3, 6, 0, 3, 6]), holes[:, 0], holes]


@pytest.mark.parametrize("form", range(5))
@pytest.mark.parametrize("past", [0, 4])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_masks_and_caches_agree_with_onnxruntime(form, past, unidirectional):
    mask, cache = masks(past + 3)[form], normal(2, 2, 2, past, 4)
    options = {"num_heads": 2, "unidirectional": unidirectional}
    assert_agrees("Attention", X, WEIGHTS, BIAS, mask, cache, outputs=2, **options)
    assert_agrees("MultiHeadAttention", Q, K, V, BIAS, mask, None, *cache, outputs=3, **options)
    quantised = (
        codes(2, 3, 6),
        codes(6, 24),
        BIAS,
        f32(0.02),
        scales(24) / 4,
        mask,
        u8(120),
        codes(24),
    )
    assert_agrees("QAttention", *quantised, cache, outputs=2, tolerance=5e-5, **options)


@pytest.mark.parametrize("mask", [i32([3, 2, 1, 0]), i32([[0], [1]]), i32([[1, 0, 1], [0, 1, 1]])])
@pytest.mark.parametrize("bias_shape", [(2, 2, 3, 3), (1, 2, 3, 3), (2, 1, 3, 3)])
def test_left_padding_biases_and_settings_agree_with_onnxruntime(mask, bias_shape):
    options = {"scale": 0.3, "mask_filter_value": -2.0, "qkv_hidden_sizes": [6, 6, 12]}
    inputs = X, WEIGHTS, BIAS, mask, None, normal(*bias_shape)
    assert_agrees("Attention", *inputs, num_heads=2, **options)


def test_a_mask_made_for_the_longest_sequence_is_read_at_the_current_positions():
    mask, past = i32(codes(2, 1, 9, 9) > 60), normal(2, 2, 2, 4, 4)
    whole, part = (
        run_microsoft("Attention", X, WEIGHTS, BIAS, each, past, num_heads=2)
        for each in (mask, mask[:, 0, 4:7, :7])
    )
    assert_array_equal(whole, part)


def test_a_shared_buffer_is_filled_in_from_the_past_length():
    buffer, options = normal(2, 2, 2, 9, 4), {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    y, grown = run_microsoft("Attention", X, WEIGHTS, BIAS, None, buffer[..., :4, :], **options)
    inputs = X, WEIGHTS, BIAS, None, buffer, None, i32(4)
    same, filled = run_microsoft("Attention", *inputs, past_present_share_buffer=1, **options)
    assert_allclose(same, y, 1e-6)
    assert_array_equal(filled, np.concatenate([grown, buffer[..., 7:, :]], axis=3))


def test_cross_attention_agrees_with_onnxruntime():
    k, v, bias = normal(2, 5, 8), normal(2, 5, 12), normal(28)
    inputs = Q, k, v, bias, i32([5, 2]), normal(1, 2, 3, 5)
    assert_agrees("MultiHeadAttention", *inputs, num_heads=2, scale=0.7)
    assert_agrees("MultiHeadAttention", Q, *normal(2, 2, 2, 5, 4), BIAS, num_heads=2, outputs=3)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_the_scores_output_agrees_with_onnxruntime(unidirectional):
    inputs = Q, K, V, None, i32([5, 4]), normal(2, 2, 3, 5), *normal(2, 2, 2, 2, 4)
    assert_agrees(
        "MultiHeadAttention", *inputs, num_heads=2, unidirectional=unidirectional, outputs=4
    )


def test_packed_inputs_mean_the_same_as_separate_ones():
    expected = run_microsoft("MultiHeadAttention", Q, K, V, BIAS, num_heads=2)
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in (Q, K, V)], axis=3)
    for inputs in [(packed, None, None), (Q, packed[:, :, :, 1:], None)]:
        assert_allclose(run_microsoft("MultiHeadAttention", *inputs, BIAS, num_heads=2), expected)


def test_beams_read_the_past_from_the_beam_that_made_it():
    step, buffers = (Q[:, :1], K[:, :1], V[:, :1]), normal(2, 2, 2, 5, 4)
    origins = i32([[[1, 0, 0, 0, 0], [1, 1, 0, 0, 0]]])
    inputs = *step, None, None, None, *buffers, i32([2]), origins
    y = run_microsoft("MultiHeadAttention", *inputs, num_heads=2)
    past = np.concatenate([buffers[:, [1, 1], :, :1], buffers[:, [0, 1], :, 1:2]], axis=3)
    expected = run_microsoft("MultiHeadAttention", *step, None, None, None, *past, num_heads=2)
    assert_allclose(y, expected, 1e-6)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Attention", [X, WEIGHTS, BIAS, i32([[1, 1]] * 2)], {}, "its mask has shape 2×2"),
        ("Attention", [X, WEIGHTS], {"do_rotary": 1}, "do_rotary=1 is not supported"),
        ("Attention", [X, WEIGHTS], {"qkv_hidden_sizes": [8, 8, 4]}, "24 columns don't split"),
        ("MultiHeadAttention", [Q, K], {}, "neither separate nor packed"),
        ("MultiHeadAttention", [Q[:, :2], K, V], {"unidirectional": 1}, "2 queries on 3 new keys"),
    ],
)
def test_forms_that_we_cant_run_are_refused(op, inputs, options, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_microsoft(op, *inputs, num_heads=2, **options)


def test_interleaved_rotation_turns_neighbouring_pairs():
    # At position 1 the first pair turns by a quarter, (a, b) to (-b, a), and the second by a half.
    cos, sin = f32([[1, 1], [0, -1]]), f32([[0, 0], [1, 0]])
    inputs = f32([[[1, 2, 3, 4]]]), i64([[1]]), cos, sin
    assert run_microsoft("RotaryEmbedding", *inputs, interleaved=1).tolist() == [[[-2, 1, -3, -4]]]
    assert run_microsoft("RotaryEmbedding", *inputs).tolist() == [[[-3, -2, 1, -4]]]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [i64([2]), i64([[4, 0, 1], [2, 2, 5]])])
@pytest.mark.parametrize("partial", [{}, {"num_heads": 2, "rotary_embedding_dim": 4}])
def test_rotary_embedding_agrees_with_onnxruntime(interleaved, shape, positions, partial):
    caches = normal(2, 6, 2 if partial else 4, seed=1)
    inputs = normal(*shape), positions, *caches
    assert_agrees("RotaryEmbedding", *inputs, interleaved=interleaved, **partial)


def test_one_column_of_positions_is_not_spread_over_a_sequence():
    with pytest.raises(onnxstep.Error, match="position_ids has shape 2×1"):
        run_microsoft("RotaryEmbedding", Q, i64([[1], [2]]), *normal(2, 6, 4))


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
def test_multimodal_rotary_embedding_agrees_with_onnxruntime(layout, shape):
    inputs = normal(*shape), i64(codes(3, 2, 3) % 9), *normal(2, 9, 6, seed=1)
    options = {"num_heads": 2, "rotary_embedding_dim": 12, "mrope_layout": layout}
    assert_agrees("MRotaryEmbedding", *inputs, mrope_section=[3, 2, 1], **options)
