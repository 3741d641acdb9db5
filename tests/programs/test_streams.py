"""A stream gives, chunk by chunk, what the whole signal would."""

import numpy as np
import pytest
import soundfile

import onnxstep
from tests.builders import normal, parse, run_onnxruntime
from tests.cli.running import call
from tests.programs.decoders import saved
from tests.programs.streams import SIGNAL, convolution, detector

WHOLE = np.convolve(SIGNAL[0], [1, 0.5, 0.25])[:50]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("cache", "new_cache"), {}),
        (("state", "stateN"), {}),
        (("h0", "hn"), {}),
        (("conv_state_in", "conv_state_out"), {}),
        (("a", "b2"), {"carry": {"b2": "a"}}),
    ],
)
def test_a_streamed_convolution_equals_the_whole_one(names, options):
    made = onnxstep.run(convolution(*names), SIGNAL[None], stream="x", chunk=8, **options)
    assert made["y"].shape == (7, 1, 1, 8)
    assert made[names[1]].shape == (7, 1, 1, 2)
    np.testing.assert_allclose(made["y"].reshape(-1)[:50], WHOLE, atol=1e-6)


def test_overlap_gives_each_call_the_samples_before_its_chunk():
    model = parse(
        "g (float[1, 1, 7] x) => (y) { y = Conv(x, k) }", k=np.float32([[[0.25, 0.5, 1]]])
    )
    made = onnxstep.run(model, SIGNAL[None], stream="x", overlap=2)
    np.testing.assert_allclose(made["y"].reshape(-1), WHOLE, atol=1e-6)


def test_a_recurrent_network_is_paired_by_its_edges_and_starts_from_what_is_given():
    weights = {"w": normal(1, 12, 2), "r": normal(1, 12, 3, seed=1)}
    model = parse(
        """g (float[t, 1, 2] x, float[1, 1, 3] a, float[1, 1, 3] b)
            => (float[t, 1, 1, 3] y, float[1, 1, 3] p, float[1, 1, 3] q) {
            y, p, q = LSTM<hidden_size = 3>(x, w, r, , , a, b)
        }""",
        **weights,
    )
    steps, start = normal(6, 1, 2, seed=2), normal(1, 1, 3, seed=3)
    whole, *_ = run_onnxruntime(model, {"x": steps, "a": start, "b": np.zeros_like(start)})
    made = onnxstep.run(model, {"x": steps.reshape(1, 1, -1), "a": start}, stream="x", chunk=2)
    np.testing.assert_allclose(made["y"][:, 0], whole, atol=1e-5)


def test_calls_alone_feed_state_back():
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, one) }", one=np.float32(1))
    assert onnxstep.run(model, calls=3, carry="y=x")["y"].tolist() == [[1, 1], [2, 2], [3, 3]]


def test_state_that_grows_is_returned_only_as_it_ends():
    model = parse("""g (float[1, 2] x, float[1, t] past) => (float[1, 1] y, float[1, u] present) {
        present = Concat<axis = 1>(past, x)
        y = ReduceSum(present)
    }""")
    made = onnxstep.run(model, SIGNAL, stream="x")
    np.testing.assert_array_equal(made["present"], SIGNAL[None])
    np.testing.assert_allclose(made["y"].reshape(-1), SIGNAL.cumsum()[1::2], atol=1e-5)


def test_the_command_streams_a_wav_file_and_tells_the_model_its_rate(capsys, tmp_path):
    text = """g (float[b, n] input, int64 sr) => (y) {
        rate = Cast<to = 1>(sr)
        y = Mul(input, rate)
    }"""
    (model,), wav, out = saved(tmp_path, model=parse(text)), tmp_path / "a.wav", tmp_path / "y.npz"
    soundfile.write(wav, SIGNAL[0] / 4, 8000, "FLOAT")
    result = call(capsys, "run", model, "-i", wav, "--stream", "input", "--chunk", 20, "-o", out)
    assert "padded with 10 zeros" in result.err
    np.testing.assert_allclose(np.load(out)["y"][1], 2000 * SIGNAL[:, 20:40], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (convolution("a", "b2"), {"stream": "x", "chunk": 4}, "'a'.*--carry b2=a"),
        (convolution(), {"stream": "x"}, "'x' takes any length.*--chunk"),
        (convolution(), {"stream": "xx", "chunk": 4}, "no input named 'xx'"),
        (detector(), {"stream": "x", "chunk": 5}, "'x' takes 4.*--overlap"),
        (detector(), {"chunk": 4}, "--stream"),
        (detector(), {"carry": "stateN=state"}, "--calls"),
        (detector(), {"stream": "x", "carry": "stateN=x"}, "both streamed and carried"),
        (convolution(), {"stream": "x", "chunk": 4, "carry": "y=cache"}, "Call 0 made 'y'"),
        (detector(), {"stream": "x", "chunk": 0}, "1 or more"),
    ],
)
def test_mistakes_name_the_input_and_the_option(model, options, words):
    with pytest.raises(onnxstep.Error, match=words):
        onnxstep.run(model, {"x": SIGNAL}, **options)
