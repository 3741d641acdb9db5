"""A model and its tokenizer, from the real Hugging Face Hub."""

import numpy as np
import pytest

from tests.cli.running import call

pytestmark = pytest.mark.real

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"


def test_minilm_tells_a_paraphrase_from_another_subject(capsys, tmp_path):
    texts = ["The cat is asleep.", "The kitten is sleeping.", "Interest rates rose today."]
    options = [word for text in texts for word in ("--text", text)]
    assert call(capsys, "run", MINILM, *options, "-o", tmp_path / "out.npz").status == 0
    cat, kitten, rates = np.load(tmp_path / "out.npz")["last_hidden_state"][:, 0]
    assert np.linalg.norm(cat - kitten) < np.linalg.norm(cat - rates)
