"""A session goes through many calls as through one run."""

import numpy as np
import pytest

import onnxstep
from tests.cli.running import call
from tests.programs import decoders
from tests.programs.decoders import PROMPT, decoder, greedy, merged, plain, saved
from tests.programs.streams import SIGNAL, detector

TOKENS, LOGITS = greedy(plain(), PROMPT, 20)


def generating(count=8, model=None, **options):
    return onnxstep.Session(model or decoder(), PROMPT, generate=count, **options)


def test_steps_show_only_the_users_nodes_and_go_back_the_same_way():
    session, seen = onnxstep.Session(detector(), SIGNAL[:, :8], stream="x"), []
    while (stop := session.step()).reason != "end":
        seen.append(stop.address)
    names = ["size", "mean", "leak", "sum", "centre", "decide"]
    assert seen == [f"call[{number}]/{name}" for number in (0, 1) for name in names]
    assert stop.step == 12
    assert [session.step_back().address for _ in seen] == [*seen[-2::-1], None]


def test_calls_are_a_second_timeline():
    session = generating()
    assert session.step_call().address == "call[0]/lm_head"
    assert session.seek_call(5).address == "call[5]/lm_head"
    assert (session.call, session.stack) == (5, ["call[5]"])
    assert session.generation["tokens"] == [TOKENS[:6]]
    np.testing.assert_allclose(session.tensor("logits")[0, -1], LOGITS[5], atol=1e-4)
    assert session.tensor("call[2]/input_ids").tolist() == [[TOKENS[1]]]
    assert session.step_call_back().address == "call[4]/lm_head"
    assert session.evaluate_calls("t['total']") == [4, 5, 6, 7, 8]
    assert session.seek_call(99).reason == "end"
    assert session.outputs["tokens"].tolist() == [TOKENS[:8]]
    assert session.tensor("start") == 10
    assert session.run_to("call[3]/q").address == "call[3]/q"


def test_each_file_of_a_program_has_its_own_addresses():
    parts = {"with_past": decoder(cross=True), "encoder": decoders.encoder()}
    inputs = {"input_ids": PROMPT, "decoder_input_ids": [[5]]}
    session = onnxstep.Session(decoder(reads=False, cross=True), inputs, generate=3, **parts)
    assert [session.step().address for _ in range(3)][:2] == ["encoder/embed", "encoder/squash"]
    assert session.run_to("with_past/embed").address == "call[1]/embed"
    assert session.tensor("encoder/embed").shape == (1, 4, 8)
    assert session.tensor("call[0]/embed").shape == (1, 1, 8)


def test_breakpoints_take_a_call_or_a_token(tmp_path):
    (model,) = saved(tmp_path, model=decoder())
    session, word = generating(model=model), list(dict.fromkeys(TOKENS))[1]
    session.add_breakpoint(token=f"w{word}")
    assert session.resume().address == f"call[{TOKENS.index(word)}]/lm_head"
    session.remove_breakpoint(session.breakpoints[0])
    session.restart()
    for parts in ({"call": 2}, {"node": "call[3]"}, {"node": "q", "call": 4}):
        session.add_breakpoint(**parts)
    stops = [session.resume() for _ in range(4)]
    first = ["call[2]/start_shape", "call[3]/start_shape", "call[4]/q", None]
    assert [stop.address for stop in stops] == first
    with pytest.raises(onnxstep.Error, match="--generate"):
        onnxstep.Session(detector()).add_breakpoint(token=3)


@pytest.mark.parametrize("make", [decoder, plain, merged])
def test_forcing_a_token_is_an_edit(make):
    session, other = generating(20, make()), (TOKENS[3] + 1) % 23
    session.resume()
    before = session.outputs["logits"]
    session.force_token(other, call=3)
    assert session.generation["tokens"] == [[*TOKENS[:3], other]]
    session.resume()
    tokens, logits = greedy(plain(), PROMPT, 20, {3: other})
    assert session.outputs["tokens"].tolist() == [tokens]
    np.testing.assert_allclose(session.outputs["logits"][0], logits, atol=1e-4)
    session.undo()
    session.resume()
    assert session.outputs["logits"].tobytes() == before.tobytes()


def test_an_edit_in_one_call_reaches_the_next_through_the_cache():
    session = generating()
    session.edit("call[2]/v", "x * 0")
    session.resume()
    assert not session.tensor("call[6]/past.value")[0, 0, 5].any()
    assert session.tensor("call[6]/past.value")[0, 0, 6].all()


def test_replay_within_a_small_budget_is_bit_identical():
    roomy, tight = generating(30), generating(30, memory="60KB")
    roomy.resume(), tight.resume()
    for number in (29, 3, 17, 0, 12):
        for name in ("softmax", "present.key", "logits"):
            address = f"call[{number}]/{name}"
            assert tight.tensor(address).tobytes() == roomy.tensor(address).tobytes()


def test_the_calls_share_one_cache():
    session = generating(12)
    session.resume()
    assert np.shares_memory(session.tensor("call[3]/past.key"), session.tensor("call[11]/past.key"))


def test_a_saved_session_keeps_its_calls(tmp_path):
    first, later = saved(tmp_path, first=decoder(reads=False), later=decoder())
    session = generating(model=first, with_past=later)
    session.add_breakpoint(call=6)
    session.force_token("w1", call=2)
    session.seek_call(4)
    session.save(tmp_path / "work.onnxstep")
    again = onnxstep.Session.open(tmp_path / "work.onnxstep")
    assert (again.stop.address, again.generation) == ("call[4]/lm_head", session.generation)
    assert again.generation["tokens"][0][2] == 1
    assert again.resume().address == "call[6]/start_shape"
    saved(tmp_path, later=decoder(padding=False))
    with pytest.raises(onnxstep.Error, match="changed"):
        onnxstep.Session.open(tmp_path / "work.onnxstep")


def test_a_profile_sums_each_node_over_the_calls(capsys, tmp_path):
    first, later = saved(tmp_path, first=decoder(reads=False), later=decoder())
    words = ["--with-past", later, "--text", "w3 w4", "--generate", 5, "--runs", 1]
    calls = {
        x["node"]: x["calls"]
        for x in call(capsys, "profile", first, *words, "--json").json["nodes"]
    }
    assert (calls["lm_head"], calls["with_past/lm_head"]) == (1, 4)
    assert "call" not in calls
    assert "with_past" in call(capsys, "profile", first, *words).out
