"""The command that adds an optional feature to the Python that is running.

It names the feature's own packages, never an extra of ours: onnxstep is not on PyPI, so that
would find nothing, or a stranger's package.
"""

import os
import shlex
import sys
from importlib.util import find_spec

# Where an extra isn't named after its package. Double quotes work in every shell.
PACKAGES = {
    "dask": "distributed",
    "images": "pillow",
    "opencv": "opencv-python-headless",
    "text": '"tokenizers<1"',
    "hub": "huggingface_hub tqdm",
    "window": '"pywebview[pyside6]"' if sys.platform == "linux" else "pywebview",
}


def install_hint(extra: str) -> str:
    """Return a command to paste into a shell. End the message with it, or put it in backticks."""
    packages = _onnxruntime_build() if extra == "onnxruntime" else PACKAGES.get(extra, extra)
    if find_spec("pip") is None:  # uv makes its environments without pip
        return f"uv pip install --python {python_command()} {packages}"
    return f"{python_command()} -m pip install {packages}"


def python_command() -> str:
    """This Python as a shell wants it. The one on PATH is often another, as under start.py."""
    if os.name != "nt":
        return shlex.quote(sys.executable)
    # cmd.exe knows no single quotes.
    return f'"{sys.executable}"' if set(sys.executable) & set(" &()^,;=") else sys.executable


def _onnxruntime_build() -> str:
    """Its builds, such as onnxruntime-gpu, share one folder, so a second would ruin the first."""
    from importlib.metadata import packages_distributions  # slow to import

    builds = sorted(packages_distributions().get("onnxruntime", []))
    return f"--upgrade {builds[-1]}" if builds else "onnxruntime"
