"""The float16 study follows a model through all its calls."""

import numpy as np
import onnx
import pytest

import onnxstep
from tests.builders import parse
from tests.cli.running import call
from tests.programs.decoders import PROMPT, decoder, greedy, plain, saved, weights

ENERGY = """g (float[1, 2] x, float[1, 1] state) => (float[1, 1] level, float[1, 1] new_state) {
    [square] power = Mul(x, x)
    [sum] energy = ReduceSum(power)
    [add] new_state = Add(state, energy)
    [root] level = Sqrt(new_state)
}"""


def test_state_that_overflows_only_in_a_late_call_is_found_and_kept_wide(capsys, tmp_path):
    (model,), out = saved(tmp_path, model=parse(ENERGY)), tmp_path / "mixed.onnx"
    np.save(tmp_path / "x.npy", signal := np.full((1, 40), 50, np.float32))
    words = ["precision", model, "-i", tmp_path / "x.npy", "--stream", "x"]
    assert call(capsys, *words, "--calls", 13).status == 0
    result = call(capsys, *words, "-o", out, "--json").json
    assert (result["verdict"], result["overflows"][0]["first_at"]) == ("degraded", "call[13]/add")
    assert result["culprits"][0]["node"] == "add"
    assert (result["keep_fp32"], result["reached"]) == (["add", "root"], True)
    assert result["written"]["onnxruntime_db"] > 40
    level = onnxstep.run(out, signal, stream="x")["level"]
    np.testing.assert_allclose(level[-1], np.sqrt(40 * 2500), rtol=1e-3)
    assert '"add"' in call(capsys, *words).out  # in the converter's block list


def test_a_generation_is_studied_on_its_own_tokens_and_each_file_is_written(capsys, tmp_path):
    stored = weights(wq=lambda x: x * 300, wk=lambda x: x * 300)  # the scores overflow
    models = {"first": decoder(reads=False, stored=stored), "later": decoder(stored=stored)}
    (first, later), out = saved(tmp_path, **models), tmp_path / "mixed.onnx"
    words = ["--with-past", later, "--text", "w3 w14 w15 w9", "--generate", 6, "-o", out, "--json"]
    result = call(capsys, "precision", first, *words).json
    assert {"scores", "with_past/scores"} <= set(result["keep_fp32"])
    assert result["reached"]
    beside = tmp_path / "mixed.with_past.onnx"
    assert onnx.TensorProto.FLOAT16 in {x.data_type for x in onnx.load(beside).graph.initializer}
    tokens = onnxstep.run(out, PROMPT, with_past=beside, generate=6)["tokens"]
    assert tokens.tolist() == [greedy(plain(stored=stored), PROMPT, 6)[0]]


def test_an_override_names_a_node_plainly():
    session = onnxstep.Session(decoder(), PROMPT, generate=2, precision="fp16,node:lm_head=fp32")
    session.resume()
    assert session.tensor("call[1]/q").dtype == np.float16
    assert session.tensor("call[1]/logits").dtype == np.float32
    with pytest.raises(onnxstep.Error, match="Leave the index out"):
        onnxstep.run(decoder(), PROMPT, generate=2, precision="fp16,node:call[1]/q=fp32")
