"""The user's own word on which tensor is which."""

import os
from collections.abc import Collection, Mapping
from typing import TypeAlias

from onnxstep.errors import InputError, suggestion
from onnxstep.model.graph import Graph
from onnxstep.tensors.files.failures import FormatError, reading
from onnxstep.tensors.files.json_files import parse_document
from onnxstep.tensors.files.reader import as_path
from onnxstep.tensors.files.text import read_text

# From our tensor's name to theirs, or to None for one that is not to be compared.
Pairs: TypeAlias = Mapping[str, str | None]
NameMap: TypeAlias = Pairs | str | os.PathLike[str] | None

_FORM = 'a JSON object from our names to theirs, such as {"relu_out": "act1"}'


def read_mapping(given: NameMap) -> Pairs:
    if given is None:
        return {}
    if not isinstance(given, str | os.PathLike):
        if not _is_name_map(given):
            raise InputError("A mapping is a dict from our tensors' names to theirs, or a path.")
        return given
    path = as_path(given)
    with reading(path):
        text = read_text(path)
        document = parse_document(text) if text.lstrip().startswith("{") else None
        if not _is_name_map(document):
            raise FormatError(f"it should hold {_FORM}")
    return dict(document or {})


def checked_mapping(mapping: Pairs, graph: Graph, theirs: Collection[str], side: str) -> Pairs:
    """Return a mapping by tensor name, where a node's name stands for its first output."""
    ours = [*graph.producers, *graph.inputs]
    checked = {}
    for name, other in mapping.items():
        if name not in graph.producers and name not in graph.inputs:
            node = graph.by_name.get(name)
            if node not in graph.positions or not node.outputs:
                raise InputError(
                    f"The mapping names '{name}', which no node of the model computes."
                    f"{suggestion(name, ours)} Its keys are the first model's tensors."
                )
            name = node.outputs[0]
        if other is not None and other not in theirs:
            raise InputError(
                f"The mapping names '{other}', which {side} doesn't have."
                f"{suggestion(other, theirs)}"
            )
        checked[name] = other
    return checked


def _is_name_map(given: object) -> bool:
    return isinstance(given, Mapping) and all(
        isinstance(key, str) and isinstance(value, str | None) for key, value in given.items()
    )
