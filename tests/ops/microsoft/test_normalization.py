import numpy as np
import pytest
from numpy.testing import assert_allclose

import onnxstep
from tests.builders import f32, normal, run_op
from tests.ops.quantised import assert_agrees, codes, i32, run_microsoft, scales


def test_skip_layer_norm_adds_bias_before_normalising_and_beta_after():
    x, skip = f32([[[1, 2]], [[9, 0]]]), f32([[0, 2]])
    # The sums are (1, 5) and (9, 3), which normalise to (-1, 1) and (1, -1).
    inputs = x, skip, f32([2, 3]), f32([10, 20]), f32([0, 1])
    y, mean, inverse, total = run_microsoft("SkipLayerNormalization", *inputs, outputs=4)
    assert_allclose(y, [[[8, 23]], [[12, 17]]], 1e-6)
    assert total.tolist() == [[[1, 5]], [[9, 3]]]
    assert_allclose([mean.ravel(), inverse.ravel()], [[3, 6], [1 / 2, 1 / 3]], 1e-6)


def test_the_simplified_forms_fourth_input_is_a_bias_and_no_mean_is_subtracted():
    # The sum is (1, 7), whose root mean square is 5.
    inputs = f32([[1, 2]]), f32([[0, 2]]), f32([10, 5]), f32([0, 3])
    y, _, _, total = run_microsoft("SkipSimplifiedLayerNormalization", *inputs, outputs=4)
    assert_allclose(y, [[2, 7]], 1e-6)
    assert total.tolist() == [[1, 7]]


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize(
    ("shape", "skip_shape"),
    [((2, 3, 8), (2, 3, 8)), ((2, 3, 8), (1, 3, 8)), ((2, 3, 8), (3, 8)), ((3, 8), (3, 8))],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
@pytest.mark.parametrize("vectors", [1, 2])
def test_skip_norms_agree_with_onnxruntime(op, shape, skip_shape, dtype, tolerance, vectors):
    inputs = normal(*shape), normal(*skip_shape, seed=1), *normal(vectors, 8, seed=2)
    assert_agrees(op, *map(dtype, inputs), epsilon=1e-3, outputs=4, tolerance=tolerance)


IDS, SEGMENTS = i32([[3, 1, 4], [1, 5, 0]]), i32([[0, 0, 1], [0, 1, 1]])
MASK = i32([[1, 1, 1], [1, 0, 0]])


def test_embedding_counts_positions_along_the_sequence_and_returns_unmasked_lengths():
    words, positions = f32(np.arange(6)[:, None] * [1, 1]), f32([[0, 0], [10, 0], [20, 0]])
    inputs = IDS, None, words, positions, None, f32([1, 1]), f32([0, 0]), MASK
    _, lengths, total = run_microsoft("EmbedLayerNormalization", *inputs, outputs=3)
    assert total[..., 0].tolist() == [[3, 11, 24], [1, 15, 20]]
    assert lengths.tolist() == [3, 1]


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("mask", [None, MASK, MASK[:, ::-1]])
@pytest.mark.parametrize("position_ids", [None, i32([[2, 3, 0]]), IDS % 4])
def test_embed_layer_norm_agrees_with_onnxruntime(has_segments, mask, position_ids):
    segment_ids, segments = (SEGMENTS, normal(2, 8, seed=1)) if has_segments else (None, None)
    inputs = IDS, segment_ids, normal(6, 8), normal(4, 8, seed=2), segments, *normal(2, 8, seed=3)
    assert_agrees("EmbedLayerNormalization", *inputs, mask, position_ids, outputs=3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_embed_layer_norm_agrees_with_onnxruntime(dtype):
    shapes = [(6, 8), (4, 8), (2, 8), (8,), (8,)]
    weights = [codes(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
    inputs = IDS, SEGMENTS, *weights, MASK, *scales(5), *codes(5, dtype=dtype)
    assert_agrees("QEmbedLayerNormalization", *inputs, outputs=2)


def test_a_token_outside_the_table_is_named():
    inputs = -IDS, None, normal(6, 8), normal(4, 8), None, *normal(2, 8)
    with pytest.raises(onnxstep.Error, match="the token id -3 is outside its table of 6 rows"):
        run_microsoft("EmbedLayerNormalization", *inputs)


@pytest.mark.parametrize("name", ["segment_ids", "position_ids"])
def test_one_column_of_ids_is_not_spread_over_a_sequence(name):
    ids = {"segment_ids": SEGMENTS, "position_ids": SEGMENTS, name: SEGMENTS[:, :1]}
    inputs = IDS, ids["segment_ids"], *normal(3, 6, 8), *normal(2, 8), None, ids["position_ids"]
    with pytest.raises(onnxstep.Error, match=f"{name} has shape 2×1"):
        run_microsoft("EmbedLayerNormalization", *inputs)


def test_group_norm_is_the_standard_one_with_channels_last_and_silu():
    x, skip, (gamma, beta, bias) = normal(2, 3, 5, 4), normal(2, 4, seed=1), normal(3, 4, seed=2)
    total = x + skip[:, None, None] + bias
    first = total.transpose(0, 3, 1, 2)
    plain = run_op("GroupNormalization", first, gamma, beta, num_groups=2)
    y = run_microsoft("GroupNorm", first, gamma, beta, groups=2, activation=0, channels_last=0)
    assert_allclose(y, plain, 1e-6)
    y, summed = run_microsoft(
        "SkipGroupNorm", x, gamma, beta, skip, bias, groups=2, activation=1, outputs=2
    )
    assert_allclose(y, (plain / (1 + np.exp(-plain))).transpose(0, 2, 3, 1), 1e-5)
    assert_allclose(summed, total)
