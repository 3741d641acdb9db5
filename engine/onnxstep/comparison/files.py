"""Tells a second model from saved activations."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeGuard

from onnx import ModelProto

from onnxstep.comparison.alignment.mapping import NameMap, read_mapping
from onnxstep.comparison.dumps.contents import Dump, Saved
from onnxstep.comparison.dumps.source import DumpSource
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.source import Source
from onnxstep.errors import Error, ModelError
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource, load
from onnxstep.tensors.files.reader import as_path

_MODEL_SUFFIXES = (".onnx", ".ort", ".onnxtxt", ".onnxtext", ".onnxjson", ".textproto", ".pbtxt")
_DUMP_SUFFIXES = (".npz", ".npy", ".safetensors", ".raw", ".csv", ".pt", ".pth", ".pkl")
_JSON_MODEL = re.compile(rb'\s*\{\s*"(ir_?version|graph|producer_?name|opset_?import)"', re.I)


def model_or_dump(other: ModelSource | Saved, mapping: NameMap) -> Source:
    if is_dump(other):
        return dump_source(other, mapping)
    if not isinstance(other, str | os.PathLike | bytes | ModelProto | Model):
        raise Error(
            f"Can't compare against a {type(other).__name__}. Give a runtime's name, a precision, "
            "a second model, saved activations, a PyTorch module or a dict of arrays."
        )
    return SecondModel(load(other), read_mapping(mapping))


def dump_source(saved: Saved, mapping: NameMap) -> DumpSource:
    return DumpSource(Dump(saved), read_mapping(mapping))


def is_dump(other: object) -> TypeGuard[Saved]:
    """A path that doesn't exist is no dump, unless its extension says so."""
    if not isinstance(other, str | os.PathLike):
        return isinstance(other, Mapping)
    path = as_path(other)
    suffix = path.suffix.lower()
    if os.path.isdir(path) or suffix in _DUMP_SUFFIXES:  # noqa: PTH112 (Path's can raise)
        return True
    if suffix in _MODEL_SUFFIXES or not os.path.isfile(path):  # noqa: PTH113
        return False
    return not _is_model(path)


def _is_model(path: Path) -> bool:
    try:
        if path.suffix.lower() == ".json":
            with path.open("rb") as stream:
                return bool(_JSON_MODEL.match(stream.read(256)))
        return bool(load(path).graph.nodes)
    except (OSError, ModelError):
        return False
