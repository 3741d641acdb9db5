import numpy as np
import pytest

import onnxstep
from tests.builders import f32, normal
from tests.ops.expecting import close, refused
from tests.ops.quantised import assert_agrees, codes, run_microsoft, scales

X, LOGITS = normal(2, 3, 32), normal(6, 4, seed=1)
GATE, VALUE = normal(2, 4, 16, 32, seed=2) / 4
DOWN = normal(4, 32, 16, seed=3) / 4
INTERLEAVED = np.stack([GATE, VALUE], axis=2).reshape(4, 32, 32)
SWIGLU = {"activation_type": "swiglu", "activation_alpha": 1.7, "activation_beta": 1.0}


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
@pytest.mark.parametrize("normalise", [0, 1])
def test_experts_agree_with_onnxruntime(activation, normalise):
    inputs = X, LOGITS, GATE, normal(4, 16), DOWN, normal(4, 32)
    options = {"activation_type": activation, "normalize_routing_weights": normalise}
    assert_agrees("MoE", *inputs, k=2, **options)


def test_clamped_swiglu_agrees_with_onnxruntime():
    inputs = X, LOGITS, INTERLEAVED, None, DOWN
    assert_agrees("MoE", *inputs, k=2, swiglu_fusion=1, swiglu_limit=0.5, **SWIGLU)


def test_the_three_layouts_of_a_gate_mean_the_same():
    def run(first, *third, **options):
        return run_microsoft("MoE", X, LOGITS, first, None, DOWN, None, *third, **SWIGLU, **options)

    expected = run(INTERLEAVED, swiglu_fusion=1)
    close(run(np.concatenate([GATE, VALUE], axis=1), swiglu_fusion=2), expected, atol=1e-5)
    close(run(GATE, VALUE), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"activation_type": "relu2"}, 2**2 * 3),
        ({"activation_type": "silu"}, 2 / (1 + np.exp(-2)) * 3),
        ({"activation_type": "geglu"}, 1.9545977 * 3),
        ({"activation_type": "swiglu", "swiglu_limit": 1.0}, 1 / (1 + np.exp(-1))),
        ({"activation_type": "swiglu", "swiglu_limit": 1.0, "swiglu_limit_after_activation": 1}, 1),
    ],
)
def test_a_gate_of_two_on_a_value_of_three(options, expected):
    one = f32([[[1]]])
    y = run_microsoft("MoE", one[0], one[0], 2 * one, None, one, None, 3 * one, **options)
    close(y, [[expected]])


def test_no_tokens_give_no_results():
    y = run_microsoft("MoE", X[:0].astype(np.float16), LOGITS[:0], GATE, None, DOWN)
    assert (y.shape, y.dtype) == ((0, 3, 32), np.float16)


def quantised(bits, block_size=0, zero_points=False):
    """Return QMoE's inputs, up to its zero points."""
    shape = (4, 32, 32 // block_size) if block_size else (4, 32)
    layers = [
        (codes(4, 32, 4 * bits, seed=i), scales(*shape, seed=i) * 8 / 2**bits, normal(4, 32))
        for i in range(2)
    ]
    zeros = codes(2, *shape[:-1], -(-shape[-1] * bits // 8)) if zero_points else [None] * 2
    return [X, LOGITS, *layers[0], *layers[1], None, None, None, *zeros, None]


@pytest.mark.parametrize(("bits", "block_size"), [(2, 0), (4, 0), (8, 0), (4, 16)])
@pytest.mark.parametrize("zero_points", [False, True])
def test_quantised_experts_agree_with_onnxruntime(bits, block_size, zero_points):
    options = {"expert_weight_bits": bits} | ({"block_size": block_size} if block_size else {})
    inputs = quantised(bits, block_size, zero_points)
    assert_agrees("QMoE", *inputs, k=2, normalize_routing_weights=1, **options)


@pytest.mark.parametrize("inner", [6, 12, 24])
def test_quantised_experts_may_have_rows_of_any_number_of_bytes(inner):
    up = codes(4, inner, 16), scales(4, inner), None
    down = codes(4, 32, inner // 2, seed=1), scales(4, 32, seed=1), None
    assert_agrees("QMoE", X, LOGITS, *up, *down, k=2, normalize_routing_weights=1)


@pytest.mark.parametrize("normalise", [0, 1])
def test_router_weights_give_the_shares_but_not_the_choice(normalise):
    shares = np.abs(normal(6, 4, seed=5))
    assert_agrees("QMoE", *quantised(4), shares, k=2, normalize_routing_weights=normalise)


def test_quantised_experts_normalise_their_shares_only_when_asked():
    plain, normalised = (
        run_microsoft("QMoE", *quantised(4), normalize_routing_weights=each) for each in (0, 1)
    )
    best = np.exp(LOGITS).max(axis=1) / np.exp(LOGITS).sum(axis=1)
    close(plain, normalised * best.reshape(2, 3, 1), atol=1e-6)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("block_size", [0, 16])
@pytest.mark.parametrize(("inner", "named"), [(64, "fc1"), (16, "fc2")])  # with 16, fc1 is square
def test_weights_that_are_packed_for_cuda_are_named(bits, block_size, inner, named):
    def packed(outputs, inputs):
        blocks = [inputs // block_size] if block_size else []
        return codes(4, inputs, outputs * bits // 8), scales(4, outputs, *blocks), None

    options = {"expert_weight_bits": bits, "block_size": block_size, "swiglu_fusion": 1}
    layers = *packed(2 * inner, 32), *packed(32, inner)
    with pytest.raises(onnxstep.Error, match=f"{named}'s weights.*packed for CUDA"):
        run_microsoft("QMoE", X, LOGITS, *layers, **SWIGLU, **options)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("MoE", [X, LOGITS, GATE, None, DOWN], {"k": 5}, "k must be from 1 to its 4 experts"),
        ("MoE", [X, LOGITS[:1], GATE, None, DOWN], {}, "router_probs has shape 1×4"),
        ("MoE", [X, LOGITS, INTERLEAVED, None, DOWN], {}, "fc1 holds 4 experts of 32 outputs"),
        ("MoE", [X, LOGITS, INTERLEAVED, None, DOWN], SWIGLU, "either swiglu_fusion or fc3"),
        ("MoE", [X, LOGITS, GATE, None, DOWN], {"use_sparse_mixer": 1}, "use_sparse_mixer=1"),
        ("QMoE", quantised(4), {"weights_prepacked": 1}, "weights_prepacked=1"),
        ("QMoE", quantised(4), {"quant_type": "fp4"}, "quant_type='fp4'"),
        ("QMoE", quantised(4), {"block_size": 16}, "fc1's scales has shape 4×32"),
        ("QMoE", [*quantised(4), None, scales(4)], {}, "take no global scales"),
    ],
)
def test_forms_that_we_cant_run_are_refused(op, inputs, options, message):
    with refused(message):
        run_microsoft(op, *inputs, **options)
