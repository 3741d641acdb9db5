"""Paths as people type them."""

from pathlib import Path

from onnxstep.errors import Error
from onnxstep.tensors import as_path


def typed_path(text: str) -> Path:
    """File managers copy a path with quotes around it."""
    if not text.strip():
        raise Error("Type a file's path, or choose a file.")
    return as_path(text.strip().strip("\"'"))
