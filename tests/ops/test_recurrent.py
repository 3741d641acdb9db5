"""RNN, GRU and LSTM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, normal, one_node, run_onnxruntime, run_op

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}


def random_case(op, seed):
    rng = np.random.default_rng(seed)
    steps, batch, features, hidden = rng.integers(1, 5, 4).tolist()
    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    count, rows = 2 if direction == "bidirectional" else 1, GATES[op] * hidden

    def draw(*shape):
        return rng.normal(0, 0.6, shape).astype(np.float32)

    lengths = rng.integers(0, steps + 1, batch).astype(np.int32)
    optional = [draw(count, 2 * rows), lengths, draw(count, batch, hidden)]
    attributes = {"hidden_size": hidden, "direction": direction}
    if op == "LSTM":
        optional += [draw(count, batch, hidden), draw(count, 3 * hidden)]
        attributes["input_forget"] = int(rng.integers(2))
    if op == "GRU":
        attributes["linear_before_reset"] = int(rng.integers(2))
    if rng.integers(2):
        attributes["clip"] = 0.5
    if rng.integers(2):
        names = ["Relu", "Tanh", "Sigmoid", "Softsign"]
        attributes["activations"] = rng.choice(names, ACTIVATIONS[op] * count).tolist()
    needed = [draw(steps, batch, features), draw(count, rows, features), draw(count, rows, hidden)]
    inputs = needed + [each if rng.integers(3) else None for each in optional]
    return inputs, {"opset": 22, "outputs": 3 if op == "LSTM" else 2, **attributes}


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("op", GATES)
def test_matches_onnxruntime(op, seed):
    inputs, options = random_case(op, seed)
    model, feed = one_node(op, *inputs, **options)
    for pair in zip(onnxstep.run(model, feed).values(), run_onnxruntime(model, feed), strict=True):
        assert_allclose(*pair, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("op", GATES)
def test_layout_1_puts_the_batch_first_everywhere(op, seed):
    inputs, options = random_case(op, seed)
    y, *states = run_op(op, *inputs, **options)
    swapped = [
        x.swapaxes(0, 1) if i in (0, 5, 6) and x is not None else x for i, x in enumerate(inputs)
    ]
    expected = [y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]]
    for pair in zip(run_op(op, *swapped, layout=1, **options), expected, strict=True):
        assert_allclose(*pair, atol=1e-6, strict=True)


def test_each_row_stops_at_its_length_and_goes_back_from_there():
    x = f32([[1, 10], [2, 20], [3, np.nan]])[..., None]  # with these weights, a running sum
    ones, lengths = np.ones((2, 1, 1), np.float32), np.array([3, 2], np.int32)
    options = {"direction": "bidirectional", "activations": ["Relu", "Relu"], "outputs": 2}
    y, last = run_op("RNN", x, ones, ones, None, lengths, **options)
    assert_array_equal(y[:, 0, :, 0].T, [[1, 3, 6], [10, 30, 0]])
    assert_array_equal(y[:, 1, :, 0].T, [[6, 5, 3], [30, 20, 0]])
    assert_array_equal(last[..., 0], [[6, 30], [6, 30]])


@pytest.mark.parametrize(
    ("name", "attributes", "expected"),
    [
        ("Affine", {"activation_alpha": [2.0], "activation_beta": [1.0]}, [-1, 2, 5]),
        ("LeakyRelu", {}, [-0.01, 0.5, 2]),
        ("ThresholdedRelu", {}, [0, 0, 2]),
        ("HardSigmoid", {}, [0.3, 0.6, 0.9]),
        ("Elu", {}, [np.exp(-1) - 1, 0.5, 2]),
        ("Softplus", {}, np.log(1 + np.exp([-1, 0.5, 2]))),
        (
            "ScaledTanh",
            {"activation_alpha": [3.0], "activation_beta": [2.0]},
            3 * np.tanh([-2, 1, 4]),
        ),
    ],
)
def test_activations_and_their_defaults(name, attributes, expected):
    x, one = np.array([[[-1], [0.5], [2]]]), np.ones((1, 1, 1))
    y = run_op("RNN", x, one, one, activations=[name], **attributes)
    assert_allclose(y.ravel(), expected, rtol=1e-14)


def test_only_activations_that_take_an_alpha_use_one_up():
    inputs, options = random_case("LSTM", 11)
    count = len(inputs[1])
    options["activations"] = ["Sigmoid", "LeakyRelu", "Affine"] * count
    options |= {"activation_alpha": [0.3, 0.7] * count, "activation_beta": [0.1] * count}
    model, feed = one_node("LSTM", *inputs, **options)
    assert_allclose(onnxstep.run(model, feed)["y0"], run_onnxruntime(model, feed)[0], atol=1e-5)


def test_the_first_version_of_gru_runs_forward_by_default():
    inputs = normal(3, 1, 2), normal(1, 6, 2), normal(1, 6, 2, seed=1)
    assert_array_equal(run_op("GRU", *inputs, opset=1, output_sequence=1), run_op("GRU", *inputs))


def test_bad_inputs_are_named():
    x, w, r = normal(3, 1, 2), normal(1, 4, 2), normal(1, 4, 1)
    with pytest.raises(onnxstep.Error, match="its weight W has shape 1×4×2, but must have 1×4×5"):
        run_op("LSTM", normal(3, 1, 5), w, r)
    with pytest.raises(onnxstep.Error, match="between 0 and the input's 3 steps"):
        run_op("LSTM", x, w, r, None, np.array([4], np.int32))
    with pytest.raises(onnxstep.Error, match="the activation 'Swish' is unknown"):
        run_op("LSTM", x, w, r, activations=["Sigmoid", "Swish", "Tanh"])


@pytest.mark.parametrize("op", GATES)
def test_nan_times_a_lone_zero_is_nan(op):
    w, r = normal(1, GATES[op] * 3, 1), normal(1, GATES[op] * 3, 3)
    assert np.isnan(run_op(op, f32([[[0]]]), w * np.nan, r)).all()
    w, r = normal(1, GATES[op], 1), normal(1, GATES[op], 1)
    assert np.isnan(run_op(op, f32([[[np.nan], [np.nan]]]), w * 0, r)).all()
    assert np.isnan(run_op(op, f32([[[1]]]), w, r * np.inf)).all()
