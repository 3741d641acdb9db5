import numpy as np
import pytest
from numpy.testing import assert_allclose

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op
from tests.ops.quantised import MICROSOFT, assert_agrees, codes, i32, run_microsoft, scales

OP = "GroupQueryAttention"
HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
OPTIONAL = [
    *["cos", "sin", "position_ids", "bias", "head_sink", "k_scale", "v_scale"],
    *["q_norm_weight", "k_norm_weight", "query_seqlens"],
]
ANGLES = normal(20, 8, seed=5)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}

# The new tokens, each sample's length with them, and the cache's size.
STEPS = {
    "prompt": (4, [4, 4], 0),
    "padded prompt": (4, [4, 2], 0),
    "prompt into a buffer": (4, [4, 3], 9),
    "decode": (1, [6, 6], 5),
    "ragged decode into a buffer": (1, [6, 3], 9),
    "chunk": (3, [7], 4),
}


def step(length, ends, capacity, **optional):
    """Return the inputs for four query heads and two key heads of 16 features."""
    batch = len(ends)
    q, (k, v) = normal(batch, length, 64), normal(2, batch, length, 32, seed=1)
    cache = normal(2, batch, 2, capacity, 16, seed=2)
    return [q, k, v, *cache, i32(ends) - 1, i32(max(ends)), *map(optional.get, OPTIONAL)]


def test_a_decoded_token_is_rotated_at_the_cached_length_and_extends_the_cache():
    # Position 1 turns (a, b) to (-b, a). So the new key becomes (0, 1), and the two query heads
    # (0, ln 3) and (0, 0). They weigh the cached and the new value 1:3 and 1:1.
    q, k, v = f32([[[np.log(3), 0, 0, 0]]]), f32([[[1, 0]]]), f32([[[4, 8]]])
    cache, tables = f32([[[[[5, 0]]]], [[[[0, 0]]]]]), f32([[[1], [0]], [[0], [1]]])
    options = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "scale": 1.0, "outputs": 3}
    y, keys, values = run_microsoft(OP, q, k, v, *cache, i32([1]), i32(2), *tables, **options)
    assert_allclose(y, [[[3, 6, 2, 4]]], 1e-6)
    assert (keys.tolist(), values.tolist()) == ([[[[5, 0], [0, 1]]]], [[[[0, 0], [4, 8]]]])


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 0.1, "softcap": 1.5},
        {"local_window_size": 3},
        {"smooth_softmax": 1},
        {"causal": 0},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ],
    ids=str,
)
def test_each_kind_of_step_agrees_with_onnxruntime(kind, options):
    inputs = step(*STEPS[kind], **(TABLES if "do_rotary" in options else {}))
    assert_agrees(OP, *inputs, **HEADS, **options)
    inputs[:3] = np.concatenate(inputs[:3], axis=2), None, None
    assert_agrees(OP, *inputs, **HEADS, **options)


@pytest.mark.parametrize("kind", STEPS)
def test_positions_bias_and_sinks_agree_with_onnxruntime(kind):
    length, ends, _ = STEPS[kind]
    positions = i64(codes(len(ends), length) % 15)
    bias = normal(len(ends), 1, length, max(ends))
    inputs = step(*STEPS[kind], **TABLES, position_ids=positions, bias=bias, head_sink=normal(4))
    assert_agrees(OP, *inputs, **HEADS, do_rotary=1, softcap=3.0)


@pytest.mark.parametrize("kind", ["prompt", "decode", "chunk"])
@pytest.mark.parametrize("qk_output", [1, 2])
def test_the_scores_output_agrees_with_onnxruntime(kind, qk_output):
    length, ends, _ = STEPS[kind]
    inputs = step(*STEPS[kind], bias=normal(1, 4, length, max(ends)), head_sink=normal(4))
    options = {"qk_output": qk_output, "local_window_size": 3, "softcap": 2.0}
    assert_agrees(OP, *inputs, **{**HEADS, "outputs": 4}, **options)


def test_only_the_first_features_rotate_when_the_tables_are_narrow():
    q, k, v = normal(3, 1, 3, 32)
    inputs = q, k, v, None, None, i32([2]), i32(3), *TABLES.values()
    assert_agrees(OP, *inputs, num_heads=1, kv_num_heads=1, do_rotary=1, outputs=3)


def test_float16_agrees_with_onnxruntime():
    inputs = step(*STEPS["decode"], **TABLES)
    inputs = [np.float16(x) if x is not None and x.dtype == np.float32 else x for x in inputs]
    assert_agrees(OP, *inputs, **HEADS, do_rotary=1, tolerance=4e-3)


@pytest.mark.parametrize("length", [1, 3])
def test_a_layer_without_new_keys_reads_another_layers_cache(length):
    inputs = step(length, [6], 6, **TABLES)
    inputs[1:3] = normal(2, 1, 0, 32)
    assert_agrees(OP, *inputs, **HEADS, do_rotary=1)


@pytest.mark.parametrize("kind", ["prompt", "decode", "chunk"])
@pytest.mark.parametrize(("bits", "dtype"), [(8, np.int8), (4, np.uint8)])
@pytest.mark.parametrize(("unit", "shape"), [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))])
def test_quantised_caches_agree_with_onnxruntime(kind, bits, dtype, unit, shape):
    k_scale, v_scale = scales(2, *shape) * (1 if bits == 8 else 12)
    inputs = step(*STEPS[kind], k_scale=k_scale, v_scale=v_scale)
    inputs[3:5] = codes(2, *inputs[3].shape[:3], 2 * bits, dtype=dtype)
    options = {"k_quant_type": unit, "v_quant_type": unit, "kv_cache_bit_width": bits}
    assert_agrees(OP, *inputs, **HEADS, **options)


def both_ways(inputs, **options):
    model, feed = one_node(OP, *inputs, domain=MICROSOFT, **HEADS, **options)
    return zip(onnxstep.run(model, feed).values(), run_onnxruntime(model, feed), strict=True)


def test_padded_chunks_agree_with_onnxruntime_on_their_real_rows():
    ends, real = [7, 4, 5], [3, 1, 0]
    inputs = step(3, ends, 9, **TABLES, query_seqlens=i32(real))
    (y, expected), *caches = both_ways(inputs, do_rotary=1, local_window_size=4)
    for i, (end, count) in enumerate(zip(ends, real, strict=True)):
        assert_allclose(y[i, :count], expected[i, :count], 1e-5, 1e-5)
        for ours, theirs in caches:
            assert_allclose(ours[i, :, :end], theirs[i, :, :end], 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("length", "end", "resident"), [(1, 4, 4), (1, 6, 3), (1, 11, 5), (7, 7, 4), (6, 15, 3)]
)
def test_a_windowed_cache_agrees_with_onnxruntime(length, end, resident):
    # It has room for 5 and a window of 3, so it drops 3 positions whenever it overflows.
    inputs = step(length, [end], 5, **TABLES, bias=normal(1, 1, length, end))
    outputs, *caches = both_ways(inputs, do_rotary=1, local_window_size=3, sliding_window_cache=1)
    assert_allclose(*outputs, 1e-5, 1e-5)
    for ours, theirs in caches:
        assert_allclose(ours[:, :, :resident], theirs[:, :, :resident], 1e-5, 1e-5, strict=True)


def test_norm_weights_normalise_each_head_before_the_rotation():
    weights, plain = normal(2, 16, seed=7), step(*STEPS["chunk"], **TABLES)
    fused = step(*STEPS["chunk"], **TABLES, q_norm_weight=weights[0], k_norm_weight=weights[1])
    for i, epsilon in enumerate([0.1, 0.5]):
        heads = run_op("RMSNormalization", plain[i].reshape(-1, 16), weights[i], epsilon=epsilon)
        plain[i] = heads.reshape(plain[i].shape)
    y = run_microsoft(OP, *fused, **HEADS, do_rotary=1, qk_norm_epsilon=0.1, k_norm_epsilon=0.5)[0]
    assert_allclose(y, run_microsoft(OP, *plain, **HEADS, do_rotary=1)[0], 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (step(1, [9], 4), {}, "implies 8 cached positions, but its cache has 4"),
        (step(1, [0], 4), {}, "the index of its last token"),
        (step(1, [30], 30, **TABLES), {"do_rotary": 1}, "position 29 is outside"),
        (step(1, [5], 4), {"do_rotary": 1}, "do_rotary needs cos_cache and sin_cache"),
        (step(1, [5], 4), {"k_quant_type": "PER_TENSOR"}, "needs k_scale and v_scale"),
    ],
)
def test_inputs_that_contradict_each_other_are_refused(inputs, options, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_microsoft(OP, *inputs, **HEADS, **options)
