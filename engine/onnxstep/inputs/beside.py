"""The files that exporters write beside a model, such as its tokenizer and its settings."""

import json
from pathlib import Path
from typing import Any

from onnxstep.errors import InputError
from onnxstep.model.graph import Model
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.files.text import read_text


def file_beside(model: Model, name: str) -> Path | None:
    if model.hub and (found := model.hub.find_nearest(name)):
        return found
    # A repository on the Hugging Face Hub keeps it one folder above onnx/model.onnx.
    folders = model.path.absolute().parents[:2] if model.path else ()
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def settings_beside(model: Model, name: str) -> dict[str, Any]:
    """Return the object in a JSON file beside a model, which is empty if there is no such file."""
    if (path := file_beside(model, name)) is None:
        return {}
    try:
        with model.ledger.open(), reading(path):
            settings = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"'{path}' is not valid JSON ({error}). Mend it or move it.") from None
    return settings if isinstance(settings, dict) else {}
