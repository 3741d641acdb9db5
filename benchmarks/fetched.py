"""Models that come from packages which can't share an environment with ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# The repository, and Optimum's task. A model with an encoder is written as four files.
OPTIMUM = {
    "gpt2_optimum": ("openai-community/gpt2", "text-generation-with-past"),
    "gpt2_optimum_plain": ("openai-community/gpt2", "text-generation"),
    "t5_optimum": ("google-t5/t5-small", "text2text-generation-with-past"),
    "whisper_optimum": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
}
# It needs an older transformers, and what that needs. The rest is in our own environment.
_OPTIMUM_PACKAGES = (
    *("optimum==2.1.0", "optimum-onnx==0.1.0", "transformers==4.57.6"),
    *("huggingface_hub<1", "tokenizers>=0.22,<0.23", "requests"),
)
_EXPORT = """
import sys
from optimum.exporters.onnx import main_export
main_export(sys.argv[1], sys.argv[3], task=sys.argv[2], do_validation=False)
"""


def optimum_export(repository: str, task: str, target: Path) -> None:
    packages = _installed(target.parent.with_name("optimum_packages"), *_OPTIMUM_PACKAGES)
    command = [sys.executable, "-c", _EXPORT, repository, task, str(target.parent)]
    subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": str(packages)})


def silero(target: Path) -> None:
    """Silero VAD, by the Silero team, as their package ships it."""
    packages = _installed(target.parent.with_name("silero_packages"), "silero-vad==6.3")
    shutil.copy(packages / "silero_vad" / "data" / "silero_vad.onnx", target)


def _installed(folder: Path, *packages: str) -> Path:
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        subprocess.run([*install, *packages], check=True)
    return folder
