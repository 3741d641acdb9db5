"""Greedy tokens equal a plain onnxruntime loop's, however the decoder was exported."""

import numpy as np
import pytest

import onnxstep
from tests.builders import i64, parse, run_onnxruntime
from tests.cli.running import call
from tests.programs import decoders
from tests.programs.decoders import PROMPT, decoder, greedy, merged, plain, saved

COUNT = 20
NAMELESS = {"key": ("past_a", "cat_3"), "value": ("past_b", "cat_4")}
STYLES = {
    "no cache": lambda: (plain(), {}),
    "no cache, fixed length": lambda: (plain(padding=False, length=32), {}),
    "a cache that nothing reads": lambda: (decoder(reads=False), {}),
    "with past": lambda: (decoder(), {}),
    "positions from the cache": lambda: (decoder(padding=False), {}),
    "outputs named by the exporter": lambda: (decoder(names=NAMELESS), {}),
    "two files": lambda: (decoder(reads=False), {"with_past": decoder(length=1)}),
    "merged": lambda: (merged(), {}),
}


@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_export_gives_the_tokens_of_a_plain_loop(style):
    model, options = STYLES[style]()
    tokens, logits = greedy(plain(), PROMPT, COUNT)
    made = onnxstep.run(model, PROMPT, generate=COUNT, **options)
    assert len(set(tokens)) > 3
    assert made["tokens"].tolist() == [tokens]
    np.testing.assert_allclose(made["logits"][0], logits, atol=1e-4)


def test_fused_attention_needs_no_config_for_the_size_of_its_heads():
    made = onnxstep.run(decoders.fused(), PROMPT, generate=COUNT)
    np.testing.assert_allclose(
        made["logits"][0], greedy(decoders.fused(), PROMPT, COUNT)[1], atol=1e-4
    )


@pytest.mark.parametrize("make", [decoder, plain, merged, decoders.fused])
def test_each_text_of_a_batch_gets_what_it_would_alone(make, tmp_path):
    (model,), texts = saved(tmp_path, model=make()), ["w3 w14 w15 w9", "w7", "w2 w5"]
    together = onnxstep.run(model, text=texts, generate=6)["logits"]
    for row, text in zip(together, texts, strict=True):
        np.testing.assert_allclose(
            row, onnxstep.run(model, text=text, generate=6)["logits"][0], atol=1e-4
        )


@pytest.mark.parametrize("style", ["plain", "two files", "merged"])
def test_an_encoder_runs_once_and_its_cache_is_kept(style, tmp_path):
    whole, parts = plain(cross=True), {"encoder": decoders.encoder()}
    model = {"plain": whole, "merged": merged(cross=True)}.get(style)
    if model is None:
        model, parts["with_past"] = decoder(reads=False, cross=True), decoder(cross=True)
    (path,) = saved(tmp_path, {"decoder_start_token_id": 5}, model=model)
    (heard,) = run_onnxruntime(parts["encoder"], {"input_ids": PROMPT})
    tokens, logits = greedy(whole, [[5]], 8, encoder_hidden_states=heard)
    made = onnxstep.run(path, text="w3 w14 w15 w9", generate=8, **parts)
    assert made["tokens"].tolist() == [tokens]
    np.testing.assert_allclose(made["logits"][0], logits, atol=1e-4)


def test_a_given_cache_is_gone_on_from():
    feed = {"attention_mask": np.ones((1, 3), np.int64), "position_ids": i64([[0, 1, 2]])}
    made = onnxstep.run(decoder(reads=False), {"input_ids": PROMPT[:, :3], **feed})
    cache = {f"past.{kind}": made[f"present.{kind}"] for kind in ("key", "value")}
    tokens = onnxstep.run(decoder(), {"input_ids": PROMPT[:, 3:], **cache}, generate=6)["tokens"]
    assert tokens.tolist() == [greedy(plain(), PROMPT, 6)[0]]


def test_the_command_stops_at_the_end_token_and_prints_the_text(capsys, tmp_path):
    tokens, _ = greedy(plain(), PROMPT, COUNT)
    end = list(dict.fromkeys(tokens))[2]
    tokens = tokens[: tokens.index(end) + 1]
    (model,), out = saved(tmp_path, {"eos_token_id": [end]}, model=decoder()), tmp_path / "out.npz"
    words = ["run", model, "--text", "w3 w14 w15 w9", "--generate", COUNT]
    text = "".join(f" w{token}" for token in tokens)
    result = call(capsys, *words, "--json", "--all", "-o", out).json
    assert result["generation"]["tokens"] == [tokens]
    assert result["generation"]["text"] == [text]
    assert result["calls"] == len(tokens)
    assert np.load(out)["call[1]/start"] == 4
    assert f'"{text}"' in call(capsys, *words).out


LOST = parse(
    """g (int64[1, n] input_ids, float[1, p] past_x) => (float[1, n, 2] logits) {
    logits = Gather(table, input_ids)
}""",
    table=np.ones((23, 2), np.float32),
)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (LOST, {}, "'past_x'.*--carry"),
        (decoder(length=1), {}, "'input_ids' takes 1 token.*--with-past"),
        (plain(padding=False, length=5), {}, "room for --generate 2"),
        (plain(cross=True), {}, "'encoder_hidden_states'.*--encoder"),
        (decoder(cross=True), {}, "'past.encoder.key'.*--with-past"),
        (plain(cross=True), {"encoder": decoders.encoder()}, "-i decoder_input_ids="),
        (plain(), {"with_past": decoder()}, "--carry"),
        (decoder(), {"carry": "past.key=present.key"}, "--carry present.key=past.key"),
        (decoder(), {"stream": "input_ids"}, "Leave out --stream"),
        (parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), {}, "token ids.*'x'.*--calls"),
    ],
)
def test_what_cannot_be_worked_out_names_the_input_and_the_option(model, options, words):
    with pytest.raises(onnxstep.Error, match=words):
        onnxstep.run(model, {"input_ids": PROMPT}, generate=3, **options)


def test_padding_that_the_model_cannot_ignore_is_refused(tmp_path):
    (model,) = saved(tmp_path, model=decoder(padding=False))
    with pytest.raises(onnxstep.Error, match="one --text at a time"):
        onnxstep.run(model, text=["w1 w2", "w3"], generate=2)
