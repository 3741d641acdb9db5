"""A field for a file: type its path on the server, or choose or drop one from this computer."""

from pathlib import Path
from typing import Any

from onnxstep.errors import Error
from onnxstep.tensors import as_path
from onnxstep_app.web.elements import Element, el


def path_field(name: str, label: str, **attributes: Any) -> Element:
    chooser = el("input.unseen", type="file", multiple=True, aria_label=f"Choose a file: {label}")
    return el(
        ".path-field",
        el("input.mono", name=name, aria_label=label, **attributes),
        el("label.button", "Choose…", chooser),
    )


def typed_path(text: str) -> Path:
    """File managers copy a path with quotes around it."""
    if not text.strip():
        raise Error("Type a file's path, or choose a file.")
    return as_path(text.strip().strip("\"'"))
