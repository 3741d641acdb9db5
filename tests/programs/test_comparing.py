"""Comparing across calls: where the sides part, and which node is to blame."""

import numpy as np
import onnx
import pytest

import onnxstep
from tests.builders import parse
from tests.cli.running import call
from tests.programs import decoders
from tests.programs.decoders import PROMPT, decoder, greedy, merged, plain, saved, weights
from tests.programs.streams import SIGNAL, convolution, detector

COUNT = 12
TOKENS, LOGITS = greedy(plain(), PROMPT, COUNT)
ROWS = np.arange(decoders.POSITIONS)[:, None]
LATE = {"places": lambda table: np.where(ROWS >= 9, -3 * table, table)}  # first read in call 6


def compare(ours, theirs, inputs=PROMPT, **options):
    options = options if "stream" in options else {"generate": COUNT, **options}
    return onnxstep.compare(ours, theirs, inputs, **options)


def divergences(ours, theirs):
    a, b = (x - np.log(np.exp(x.astype(float)).sum(1, keepdims=True)) for x in (ours, theirs))
    return (np.exp(a) * (a - b)).sum(1)


def test_both_sides_get_our_tokens_and_a_late_fault_is_found_where_it_starts():
    stored = weights(**LATE)
    _, logits = greedy(plain(stored=stored), PROMPT, COUNT, dict(enumerate(TOKENS)))
    theirs = logits.argmax(1).tolist()
    parts_at = next(n for n in range(COUNT) if theirs[n] != TOKENS[n])
    with compare(decoder(), decoder(stored=stored)) as found:
        result = found.to_dict()
        assert found.theirs("call[2]/softmax").shape == (1, 1, 1, 6)
    expected = {"tokens": [TOKENS], "text": None, "their_tokens": [theirs], "parts_at": parts_at}
    assert result["generation"] == expected
    [culprit] = result["culprits"]
    assert (culprit["nodes"], culprit["first_call"], culprit["flips"]) == (["place"], 6, True)
    assert f"part at token {parts_at}, id {TOKENS[parts_at]} against id" in result["summary"]
    column = {key: [row[key] for row in result["calls"]] for key in ("kl", "margin")}
    np.testing.assert_allclose(column["kl"], divergences(LOGITS, logits), atol=1e-4)
    np.testing.assert_allclose(column["margin"], np.diff(np.sort(LOGITS)[:, -2:])[:, 0], atol=1e-4)
    assert culprit["impact_metric"] == pytest.approx(column["kl"][parts_at], rel=1e-3)


def test_a_late_fault_is_not_hidden_behind_an_early_one():
    stored = weights(**LATE, wq=lambda x: x * 1.01)
    found = compare(decoder(), decoder(stored=stored))
    assert [(x.nodes, x.first_call) for x in found.culprits] == [(("place",), 6), (("q",), 0)]


def test_a_node_that_spoils_only_unused_logits_ranks_below_the_one_that_moves_the_token():
    def spoilt(first, rest):
        text = """g (int64[1, n] input_ids) => (float[1, n, 23] logits) {
            [embed] x = Gather(words, input_ids)
            [head] y = MatMul(x, head)
            [first] z = Gather(bonus, input_ids)
            [sum] logits = Add(y, z)
        }"""
        stored, bonus = weights(), np.ones((23, 23), np.float32)
        bonus[PROMPT[0, 0]] = first * np.arange(23)
        return parse(
            text, words=stored["words"], head=stored["head"] * np.float32(rest), bonus=bonus
        )

    found = compare(spoilt(0, 1), spoilt(50, 1.5), generate=1)
    assert [each.nodes for each in found.culprits] == [("head",), ("first",)]


SAME = {
    "onnxruntime": (decoder, lambda: "onnxruntime"),
    "uncached": (lambda: decoder(padding=False), lambda: "uncached"),
    "uncached, merged": (merged, lambda: "uncached"),
    "uncached, fused": (decoders.fused, lambda: "uncached"),
    "fp64": (decoder, lambda: "fp64"),
    "merged": (merged, merged),
    "other inputs": (decoder, lambda: decoder(padding=False)),
    "other names": (decoder, lambda: decoder(names={"key": ("past_k", "present_k")})),
    "no cache": (decoder, plain),
    "only they have a cache": (plain, decoder),
    "only they are merged": (decoder, merged),
    "a fixed length": (decoder, lambda: plain(padding=False, length=32)),
}


@pytest.mark.parametrize("case", SAME)
def test_the_same_decoder_matches_in_any_form(case):
    with compare(*(make() for make in SAME[case])) as found:
        assert (found.verdict, found.culprits) == ("match", []), found.summary
        assert (
            found.to_dict()["generation"]["their_tokens"] == found.to_dict()["generation"]["tokens"]
        )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (decoder, plain),
        (plain, decoder),
        (merged, merged),
        (decoder, lambda stored: plain(padding=False, length=32, stored=stored)),
    ],
)
def test_a_late_fault_is_a_mismatch_in_any_form(ours, theirs):
    found = compare(ours(), theirs(stored=weights(**LATE)))
    assert (found.verdict, found.culprits[0].first_call) == ("mismatch", 6)


@pytest.mark.parametrize("style", ["one file", "two files", "merged"])
def test_uncached_names_the_positions_that_forget_the_cache(style):
    wrong = {"padding": False, "forgets": True}
    model, options = merged(**wrong) if style == "merged" else decoder(**wrong), {}
    if style == "two files":
        model, options = decoder(reads=False, padding=False), {"with_past": model}
    found = compare(model, "uncached", **options)
    [culprit] = found.culprits
    assert (culprit.nodes[-1].split("/")[-1], culprit.first_call) == ("positions", 1)
    assert (
        found.calls.layers["add_positions"][0] == 300 > 10 > found.calls.layers["add_positions"][1]
    )


def test_a_branch_that_no_call_takes_keeps_it_from_being_a_match():
    other = merged()
    later = next(x.g for x in other.graph.node[0].attribute if x.name == "then_branch")
    next(node for node in later.node if node.name == "squash").op_type = "Sigmoid"
    assert compare(merged(), other, generate=1).verdict == "inconclusive"
    assert compare(merged(), other).culprits[0].nodes == ("choose/then_branch/squash",)


def test_a_fault_in_the_second_models_encoder_is_found_beside_it(tmp_path):
    config, heard = {"decoder_start_token_id": 5}, decoders.encoder()
    ours, encoder = saved(tmp_path / "a", config, model=merged(cross=True), encoder=heard)
    heard.graph.node[-1].op_type = "Relu"
    theirs, _ = saved(tmp_path / "b", model=merged(cross=True), encoder=heard)
    [culprit] = compare(ours, theirs, encoder=encoder).culprits
    assert (culprit.nodes, culprit.part, culprit.first_call) == (("squash",), "encoder", 0)


def test_a_token_that_rounding_flips_is_a_mismatch_with_a_culprit():
    def near_tie(head):
        head[:, 1] = head[:, TOKENS[3]] * np.float32(0.9998)
        return head

    found = compare(decoder(stored=weights(head=near_tie)), "bf16")
    assert (found.verdict, found.calls.parts_at is None) == ("mismatch", False)
    assert found.culprits[0].nodes


def test_a_target_decides_over_all_the_calls():
    other = decoder(stored=weights(**LATE))
    found = compare(decoder(), other, metric="top1", target=0.5)
    same = np.equal(TOKENS, found.to_dict()["generation"]["their_tokens"][0]).mean()
    assert (found.verdict, found.metric.value) == ("match", pytest.approx(same))
    assert compare(decoder(), other, metric="top1", target=1).verdict == "mismatch"
    assert compare(decoder(), other, target=80, focus="logits[:, :6]").verdict == "match"


def test_a_session_is_compared_with_its_edits():
    session = onnxstep.Session(decoder(), PROMPT, generate=COUNT)
    session.force_token(1, call=2)
    assert onnxstep.compare(session, decoder()).verdict == "match"
    session.edit("call[4]/v", "x * 3")
    [culprit] = onnxstep.compare(session, decoder()).culprits
    assert (culprit.nodes, culprit.first_call) == (("v",), 4)


def test_a_side_that_fails_in_a_late_call_is_no_match():
    found = compare(decoder(), decoder(stored=weights(places=lambda table: table[:9])))
    assert (found.verdict, "stops in call 6" in found.summary) == ("inconclusive", True)
    assert len(found.calls.rows) == 6


def test_the_chunk_where_a_streams_decision_flips_is_named(capsys, tmp_path):
    ours, theirs = saved(tmp_path, a=detector(), b=detector(gain=0.85))
    np.save(tmp_path / "x.npy", SIGNAL)
    levels = np.abs(np.pad(SIGNAL[0], (0, 2))).reshape(-1, 4).mean(1)
    kept = np.convolve(levels, 0.8 ** np.arange(14) * (np.arange(14) > 0))[:13]
    flip = int(np.argmax((kept > 2.5) != (kept * 0.85 > 2.5)))
    words = ["compare", ours, "--against", theirs, "-i", tmp_path / "x.npy", "--stream", "x"]
    result = call(
        capsys, *words, "--json", "--html", tmp_path / "r.html", "--reproducer", tmp_path / "case"
    )
    assert (result.status, result.json["stream"]["parts_at"]) == (1, flip) and flip > 2
    assert f"flips at chunk {flip}," in result.json["summary"]
    # It only spoils the state, so the call in which it is wrong doesn't show it.
    [culprit] = result.json["culprits"]
    assert (culprit["nodes"], culprit["flips"], culprit["first_call"]) == (["mean"], True, 0)
    assert f"chunk {flip}" in (tmp_path / "r.html").read_text()
    onnx.checker.check_model(str(tmp_path / "case" / "model.onnx"))
    assert "Margin" in call(capsys, *words).out


def test_a_stream_with_no_decision_is_compared_by_its_numbers():
    options = {"stream": "x", "chunk": 5}
    assert compare(convolution(), "onnxruntime", SIGNAL[None], **options).verdict == "match"
    other = convolution("state", "stateN", kernel=[0.3, 0.5, 1])
    found = compare(convolution(), other, SIGNAL[None], **options)
    assert ([x.nodes for x in found.culprits], found.calls.parts_at) == ([("conv",)], None)


def test_samples_are_each_a_generation():
    prompts = [{"input_ids": PROMPT}, {"input_ids": np.tile(PROMPT, 2)}]
    found = compare(decoder(), decoder(stored=weights(**LATE)), None, generate=4, samples=prompts)
    assert dict(found.sweep.counts) == {"match": 1, "mismatch": 1}
    assert found.culprits[0].first_call == 2


@pytest.mark.parametrize(
    ("model", "against", "options", "words"),
    [
        (plain, "uncached", {"generate": 2}, "no cache"),
        (plain, "uncached", {}, "--generate"),
        (plain, {"logits": LOGITS}, {"generate": 2}, "saved activations"),
    ],
)
def test_what_cannot_be_compared_is_refused(model, against, options, words):
    with pytest.raises(onnxstep.Error, match=words):
        onnxstep.compare(model(padding=False), against, PROMPT, **options)


@pytest.mark.parametrize("target", [None, 1e-6, 100])
def test_the_verdict_is_said_before_the_ranking_over_the_calls(target):
    def stages(other):
        said, goal = [], {"metric": "kl", "target": target} if target else {}
        found = compare(decoder(), other, **goal, progress=lambda *x: said.append(x[0]))
        return found.verdict, said

    verdict, said = stages(decoder(stored=weights(**LATE)))
    assert verdict == ("match" if target == 100 else "mismatch")
    weighing = [each for each in said if "over the calls" in each]
    assert weighing
    assert all(each.startswith("The " if target == 100 else "Mismatch: the ") for each in weighing)
    assert not any("Mismatch" in each for each in stages(decoder())[1])
