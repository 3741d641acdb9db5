"""Sorts out what the user gave: values, paths and `NAME=PATH` texts."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnxstep.errors import InputError
from onnxstep.inputs.choices import Typed
from onnxstep.inputs.columns import split_columns
from onnxstep.inputs.matching import entry_for, match_entries, no_such_inputs
from onnxstep.inputs.roles import Role, purpose_of
from onnxstep.inputs.texts import is_prose
from onnxstep.ledger import unnoted
from onnxstep.model.graph import Graph, Model
from onnxstep.tensors import dtypes
from onnxstep.tensors.files import Entry
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.files.formats import SIGNED_SUFFIXES
from onnxstep.tensors.files.reader import as_path, file_entries, in_natural_order
from onnxstep.tensors.files.text import read_text
from onnxstep.tensors.values import Value

_TEST_INPUT = re.compile(r"input_\d+")
# An .npz that holds words is a failed download, and not a text to tokenise.
_NEVER_PROSE = (".csv", ".tsv", *SIGNED_SUFFIXES)
_TYPED_VALUES = re.compile(r"\[.*|(true|false|[-+]?[\d.]+(e[-+]?\d+)?|[\s,])+", re.I | re.S)


@dataclass
class Sources:
    by_input: dict[str, Value] = field(default_factory=dict)  # a value, an Entry or a choice
    texts: list[str] = field(default_factory=list)  # to tokenise
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Mixed:
    """Files, and values for some inputs that come before whatever the files hold."""

    named: Mapping[str, Value]
    paths: Sequence[Path]


def collect(model: Model, given: object, fill: bool) -> Sources:
    """Find out what each input is to be made from. Only tables are read yet."""
    graph, sources = model.graph, Sources()
    named, paths = _named_and_loose(graph, given)
    if unknown := [str(name) for name in named if name not in graph.inputs]:
        raise InputError(no_such_inputs(graph, unknown))
    for name, value in named.items():
        if not _is_path(graph, name, value):
            sources.by_input[name] = value
        elif entries := _open(model, as_path(value), sources):
            sources.by_input[name] = entry_for(graph, name, entries)
    loose = [entry for path in paths for entry in _open(model, path, sources)]
    if len(loose) == 1:
        loose = split_columns(graph, loose[0])
    sources.by_input |= match_entries(graph, loose, sources.by_input, fill, sources.notes)
    return sources


def _named_and_loose(graph: Graph, given: object) -> tuple[Mapping[str, Value], list[Path]]:
    if isinstance(given, Mixed):
        return given.named, list(given.paths)
    if given is None or isinstance(given, Mapping):
        return given or {}, []
    items: Sequence[Value] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return _in_order(graph, items), []
    named: dict[str, Value] = {}
    paths = []
    for item in items:
        name, rest = _split(graph, item) if isinstance(item, str) else (None, item)
        if name is None:
            paths.append(as_path(rest))
        elif name in named:
            raise InputError(f"Input '{name}' is given twice. Choose one.")
        else:
            is_typed = _TYPED_VALUES.fullmatch(rest) and not os.path.lexists(rest)
            named[name] = Typed(rest) if is_typed else as_path(rest)
    return named, paths


def _in_order(graph: Graph, values: Sequence[Value]) -> dict[str, Value]:
    names = graph.required_inputs
    if len(values) > len(names) or not all(hasattr(value, "shape") for value in values):
        raise InputError(
            "Give inputs as a dict from names to values, as a path, or as one array for each "
            f"of the model's {len(names)} inputs."
        )
    return dict(zip(names, values, strict=False))


def _split(graph: Graph, text: str) -> tuple[str | None, str]:
    """Names and paths can both hold "=", so the model's names and the disk decide."""
    for name in sorted(graph.inputs, key=len, reverse=True):
        rest = text.removeprefix(f"{name}=")
        if rest != text and (os.path.lexists(rest) or not os.path.lexists(text)):
            return name, rest
    name, _, rest = text.partition("=")
    is_path = not rest or os.path.lexists(text) or ("/" in name and not os.path.lexists(rest))
    return (None, text) if is_path else (name, rest)


def _is_path(graph: Graph, name: str, value: Value) -> bool:
    takes_text = graph.type_of(name).dtype == dtypes.STRING
    return isinstance(value, os.PathLike) or (isinstance(value, str) and not takes_text)


def _open(model: Model, path: Path, sources: Sources) -> list[Entry]:
    """Return a path's entries. Prose for a model of tokens goes to `sources.texts` instead."""
    with reading(path):
        if path.is_dir():
            return _folder_entries(model.graph, path, sources.notes)
        entries = file_entries(path)
        is_text = entries[0].form == "table" and path.suffix.lower() not in _NEVER_PROSE
        if is_text and is_prose(text := read_text(path)) and _takes_tokens(model):
            sources.texts += [line for line in text.split("\n") if line.strip()]
            sources.notes += filter(None, [entries[0].note])
            return []
    return entries


def _takes_tokens(model: Model) -> bool:
    return any(purpose_of(model, name).role == Role.IDS for name in model.graph.required_inputs)


def _folder_entries(graph: Graph, folder: Path, notes: list[str]) -> list[Entry]:
    children = in_natural_order(folder.iterdir())
    if sets := [
        each for each in children if each.name.startswith("test_data_set") and each.is_dir()
    ]:
        notes.append(f"Took the inputs from '{sets[0]}'.")
        children = in_natural_order(sets[0].iterdir())
    files = [each for each in children if not each.is_dir()]
    if numbered := [file for file in files if _TEST_INPUT.fullmatch(file.stem)]:
        files = [file for file in files if file in numbered or file.stem in graph.inputs]
        return [entry for file in files for entry in file_entries(file)]
    entries = [entry for file in files for entry in _entries_of_neighbour(graph, file)]
    # The alphabet's order says nothing about the inputs', so here a file's name has to match.
    if len(entries) > 1:
        return [replace(entry, stored_name=entry.name) for entry in entries]
    if not entries and graph.required_inputs:
        raise InputError(f"The folder '{folder}' holds no files of tensors.")
    return entries


def _entries_of_neighbour(graph: Graph, file: Path) -> list[Entry]:
    """A folder may hold the model, or a README, beside the inputs."""
    try:
        with unnoted():  # until a value is taken from it
            entries = file_entries(file)
    except InputError:
        if file.stem in graph.inputs or file.suffix.lower() in (".npy", ".npz", ".safetensors"):
            raise
        return []
    is_other = file.suffix.lower() in (".md", ".py", ".onnx", ".onnx_data", ".data", ".log")
    return [] if is_other and file.stem not in graph.inputs else entries
