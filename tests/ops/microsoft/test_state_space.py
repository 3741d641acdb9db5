import numpy as np
import pytest

from tests.builders import normal
from tests.ops.expecting import refused, same
from tests.ops.quantised import assert_agrees, run_microsoft

X, GATE = normal(2, 2, 3, 8)


@pytest.mark.parametrize(
    ("shape", "past", "channels_last"), [((2, 4, 5), (2, 4, 4), 0), ((2, 5, 2, 2), (2, 4, 2, 2), 1)]
)
def test_causal_convolution_agrees_with_onnxruntime(shape, past, channels_last):
    inputs = normal(*shape), normal(4, 1, 3, seed=1), normal(4, seed=2), normal(*past, seed=3)
    options = {"activation": "silu", "dilation": 2, "channels_last": channels_last}
    assert_agrees("CausalConvWithState", *inputs, outputs=2, **options)


@pytest.mark.parametrize(
    ("queries", "keys", "values"), [(2, 2, 2), (4, 1, 2), (2, 2, 4), (2, 4, 4)]
)
def test_linear_attention_shares_heads_as_onnxruntime_does(queries, keys, values):
    q, k, v = (
        normal(2, 3, 4 * queries),
        normal(2, 3, 4 * keys, seed=1) / 3,
        normal(2, 3, 5 * values),
    )
    decay, beta = np.abs(normal(2, 2, 3, values, seed=2)) / 2
    inputs = q, k, v, normal(2, values, 4, 5, seed=3), -decay, beta
    assert_agrees("LinearAttention", *inputs, q_num_heads=queries, kv_num_heads=values, outputs=2)


def test_the_gates_of_linear_attention_agree_with_onnxruntime():
    assert_agrees("LinearAttentionGate", 9 * X, *normal(2, 8, seed=1), GATE, outputs=2)


@pytest.mark.parametrize("activation", ["silu", "sigmoid"])
def test_a_gated_norm_normalises_each_head_alone(activation):
    assert_agrees("GatedRMSNorm", X, normal(4, seed=1), GATE, activation=activation)


def test_gated_add_rounds_its_product():
    # The product is 1 + 2 · step + step², and float16 drops the last term.
    step = 2.0**-10
    y = np.float16([[1 + step]])
    same(run_microsoft("GatedAdd", -np.float16([[1 + 2 * step]]), y, y), np.float16([[0]]))
    assert_agrees("GatedAdd", X, GATE, normal(2, 3, 1, seed=1))


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("CausalConvWithState", [X, normal(3, 1, 2)], {"state_window": 2}, "state_window=2"),
        ("LinearAttention", [X, X, X], {"q_num_heads": 4, "kv_num_heads": 2}, "its key can't be"),
        ("GatedRMSNorm", [X, normal(3), GATE], {}, "whose length divides"),
        ("GatedAdd", [X, X, GATE, normal(8, 1)], {}, "gate_weight is not supported"),
    ],
)
def test_forms_that_we_cant_run_are_refused(op, inputs, options, message):
    with refused(message):
        run_microsoft(op, *inputs, **options)
