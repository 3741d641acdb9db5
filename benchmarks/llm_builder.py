"""SmolLM2 as onnxruntime-genai's model builder writes it: with fused attention."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

LAYERS, KEY_HEADS, HEAD_SIZE = 30, 3, 64
PAST, NEW = 6, 4


def inputs() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    shape = (1, KEY_HEADS, PAST, HEAD_SIZE)
    return {
        "input_ids": rng.integers(100, 20_000, (1, NEW)),
        "attention_mask": np.ones((1, PAST + NEW), np.int64),
        **{
            f"past_key_values.{layer}.{kind}": rng.standard_normal(shape, np.float32)
            for layer in range(LAYERS)
            for kind in ("key", "value")
        },
    }


def export(target: Path, precision: str = "int4") -> None:
    from huggingface_hub import snapshot_download

    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", source]
        command += ["-o", str(target.parent), "-c", scratch, "-p", precision, "-e", "cpu"]
        command += ["--extra_options", "hf_token=false"]
        subprocess.run(command, check=True)
