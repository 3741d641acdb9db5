"""Generation and streams on real models, beside plain onnxruntime loops."""

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer

import onnxstep
from benchmarks import gpt2, llm_builder, loops, zoo

pytestmark = pytest.mark.real

PROMPT, COUNT = "The capital of France is", 16
SMOL_HEADS, GPT2_HEADS = (llm_builder.KEY_HEADS, llm_builder.HEAD_SIZE), (12, 64)
FORMS = {
    "plain": ("decoder_model.onnx", None),
    "with past": ("decoder_model.onnx", "decoder_with_past_model.onnx"),
    "merged": ("decoder_model_merged.onnx", None),
}


def tokenizer_of(name):
    return zoo.path(name).with_name("tokenizer.json")


def ids(name, text=PROMPT):
    return Tokenizer.from_file(str(tokenizer_of(name))).encode(text).ids


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    zoo.speech(file := tmp_path_factory.mktemp("sound") / "speech.wav")
    return file


@pytest.mark.parametrize(
    ("name", "words", "heads", "end"),
    [
        ("smollm2_builder_fp32", "smollm2_builder", SMOL_HEADS, 2),
        ("smollm2_cached", "smollm2_builder", SMOL_HEADS, None),
        ("gpt2_optimum", "gpt2_optimum", GPT2_HEADS, None),
        ("gpt2_optimum_plain", "gpt2_optimum", GPT2_HEADS, None),
    ],
)
def test_a_decoder_makes_onnxruntimes_tokens(name, words, heads, end):
    expected = loops.greedy(loops.session_of(zoo.path(name)), ids(words), COUNT, heads, end=end)
    made = onnxstep.run(zoo.path(name), text=PROMPT, tokenizer=tokenizer_of(words), generate=COUNT)
    assert made["tokens"].tolist() == [expected]


def test_a_decoder_in_4_bits(tmp_path):
    """`accuracy_level` lets onnxruntime round the activations to 8 bits, so it is taken away."""
    file = zoo.path("smollm2_builder")
    model = onnx.load(file)
    for node in model.graph.node:
        for each in [x for x in node.attribute if x.name == "accuracy_level"]:
            node.attribute.remove(each)
    onnx.save(model, tmp_path / "exact.onnx")
    theirs = loops.session_of(tmp_path / "exact.onnx")
    expected = loops.greedy(theirs, ids("smollm2_builder"), COUNT, SMOL_HEADS, end=2)
    assert onnxstep.run(file, text=PROMPT, generate=COUNT)["tokens"].tolist() == [expected]


def test_keys_and_values_in_one_tensor():
    theirs, tokens = loops.session_of(zoo.path("gpt2")), ids("gpt2_optimum")
    made = onnxstep.run(zoo.path("gpt2"), np.array([tokens]), generate=COUNT)
    empty = np.zeros((2, 1, gpt2.HEADS, 0, gpt2.HEAD_SIZE), np.float32)
    cache = {f"past_{n}": empty for n in range(gpt2.LAYERS)}
    assert made["tokens"].tolist() == [loops.greedy(theirs, tokens, COUNT, fixed=cache)]


def test_a_decoder_of_a_fixed_length():
    theirs, tokens = loops.session_of(zoo.path("smollm2")), ids("smollm2_builder")
    made = onnxstep.run(zoo.path("smollm2"), np.array([tokens]), generate=4)
    for token in made["tokens"][0]:
        padded = np.pad(tokens, (0, 32 - len(tokens)))[None]
        logits = loops.call(theirs, {"input_ids": padded})["logits"]
        assert token == logits[0, len(tokens) - 1].argmax()
        tokens.append(token)


def with_encoder(name, form):
    folder, (decoder, with_past) = zoo.path(name).parent, FORMS[form]
    files = {
        "encoder": folder / "encoder_model.onnx",
        "with_past": with_past and folder / with_past,
    }
    return folder / decoder, files


def decoded(name, source, start, end, **fixed):
    decoder, files = with_encoder(name, "plain")
    states = loops.call(loops.session_of(files["encoder"]), source)["last_hidden_state"]
    fixed["encoder_hidden_states"] = states
    return loops.greedy(loops.session_of(decoder), start, COUNT, fixed=fixed, end=end)


@pytest.mark.parametrize("form", FORMS)
def test_t5(form):
    text = "translate English to German: The house is wonderful."
    tokens = np.array([ids("t5_optimum", text)])
    source = {"input_ids": tokens, "attention_mask": (mask := np.ones_like(tokens))}
    expected = decoded("t5_optimum", source, [0], 1, encoder_attention_mask=mask)
    decoder, files = with_encoder("t5_optimum", form)
    made = onnxstep.run(decoder, text=text, generate=COUNT, **files)
    assert made["tokens"].tolist() == [expected]


@pytest.mark.parametrize("form", FORMS)
def test_whisper(form, speech):
    decoder, files = with_encoder("whisper_optimum", form)
    source = onnxstep.read_inputs(decoder, speech, generate=COUNT, **files)
    start = [50258, 50259, 50359, 50363]  # transcribe English, without timestamps
    expected = decoded("whisper_optimum", source, start, 50257)
    assert onnxstep.run(decoder, speech, generate=COUNT, **files)["tokens"].tolist() == [expected]
    assert "Paris" in Tokenizer.from_file(str(tokenizer_of("whisper_optimum"))).decode(expected)


def test_the_log_mel_is_that_of_transformers(tmp_path):
    from scipy.io import wavfile
    from transformers import WhisperFeatureExtractor

    time = np.arange(40_000) / 16_000
    noise = np.random.default_rng(0).normal(0, 0.01, time.size)
    samples = (0.5 * np.sin(3000 * time**2) + noise).astype(np.float32)
    wavfile.write(tmp_path / "chirp.wav", 16_000, samples)
    expected = WhisperFeatureExtractor()(samples, sampling_rate=16_000).input_features
    encoder = zoo.path("whisper_optimum").with_name("encoder_model.onnx")
    made = onnxstep.read_inputs(encoder, tmp_path / "chirp.wav")
    np.testing.assert_allclose(made["input_features"], expected, atol=1e-4)


def test_the_node_that_flips_the_token_is_first_in_4_bits():
    files = zoo.path("smollm2_builder_fp32"), zoo.path("smollm2_builder")
    with onnxstep.compare(*files, text=PROMPT, generate=4) as found:
        assert 'part at token 0, " Paris" against " the"' in found.summary
        assert found.culprits[0].nodes == ("/lm_head/MatMul",)


def test_a_sound_cache_raises_no_alarm():
    decoder, files = with_encoder("t5_optimum", "merged")
    with onnxstep.compare(decoder, "uncached", text=PROMPT, generate=6, **files) as found:
        assert found.verdict == "match", found.summary


def chances_of_speech(file, signal):
    session, state = loops.session_of(file), np.zeros((2, 1, 128), np.float32)
    padded = np.pad(signal, ((0, 0), (64, -signal.size % 512)))
    for start in range(0, signal.size, 512):
        feed = {"input": padded[:, start : start + 576], "state": state, "sr": np.array(16_000)}
        chance, state = loops.call(session, feed).values()
        yield chance.item()


def test_silero_and_the_chunk_where_its_int8_copy_flips(speech, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    file, small = zoo.path("silero"), tmp_path / "int8.onnx"
    quantize_dynamic(file, small, extra_options={"EnableSubgraph": True})
    calls = {"stream": "input", "chunk": 512, "overlap": 64}
    signal = onnxstep.read_inputs(file, speech, **calls)["input"]
    feed = {"input": signal, "sr": np.array(16_000)}
    ours, theirs = (np.array([*chances_of_speech(each, signal)]) for each in (file, small))
    np.testing.assert_allclose(onnxstep.run(file, feed, **calls)["output"].ravel(), ours, atol=1e-4)
    flips = np.flatnonzero((ours > 0.5) != (theirs > 0.5))
    with onnxstep.compare(file, small, feed, **calls) as found:
        assert f"flips at chunk {flips[0]}," in found.summary
