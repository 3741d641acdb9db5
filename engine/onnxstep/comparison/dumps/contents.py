"""What a dump holds, and which of its entries are the model's inputs and outputs."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from onnxstep.comparison.alignment.mapping import Pairs, checked_mapping
from onnxstep.comparison.dumps.modules import module_keys
from onnxstep.comparison.dumps.names import match_names
from onnxstep.errors import InputError
from onnxstep.model.graph import Graph
from onnxstep.tensors.files import Entry, read_tensors
from onnxstep.tensors.files.reader import as_path, in_natural_order
from onnxstep.tensors.values import Value

Saved: TypeAlias = Mapping[str, Value] | str | os.PathLike[str]

_NOT_TENSORS = (".onnx", ".onnx_data", ".data", ".md", ".py", ".log", ".yaml", ".yml", ".html")
_NUMBERED = r"{}s?([_/]?\d+)?"


class Dump:
    def __init__(self, given: Saved) -> None:
        self.notes: list[str] = []
        if isinstance(given, Mapping):
            self.label = "the given tensors"
            self.entries = {
                str(key): Entry(Path(), str(key), "array", partial(_as_value, given, key))
                for key in given
            }
            return
        path = as_path(given)
        self.label = f"'{path.name or path}'"
        file = read_tensors(self._one_data_set(path))
        self.notes += file.notes
        is_folder = path.is_dir()
        self.entries = {
            key: entry
            for key, entry in file.entries.items()
            if not is_folder or _holds_tensors(entry)
        }

    def _one_data_set(self, path: Path) -> Path:
        sets = in_natural_order(path.glob("test_data_set*/")) if os.path.isdir(path) else []  # noqa: PTH112
        if len(sets) > 1:
            self.notes.append(f"{self.label} has {len(sets)} data sets. '{sets[0].name}' is used.")
        return sets[0] if sets else path


class Labels:
    """What a dump's names say about a graph's tensors, with the user's mapping on top."""

    def __init__(self, dump: Dump, graph: Graph, mapping: Pairs) -> None:
        self._dump, self._graph = dump, graph
        self.mapping = checked_mapping(mapping, graph, dump.entries, dump.label)
        # Keras calls its inputs input_1 and input_2, which a test folder stores as 0 and 1.
        self._ordered = self._in_test_layout("input", graph.required_inputs)
        self._ordered |= self._in_test_layout("output", graph.outputs)
        self.named = self._by_name(dump.entries.keys() - self._ordered.values())
        self.named |= {name: [key] for name, key in self._ordered.items()}
        self.inputs = self._inputs()

    def sure_outputs(self) -> dict[str, str]:
        """Return the outputs whose entries are beyond doubt. A bare number could be a counter."""
        found = {name: self.named.get(name, []) for name in self._graph.outputs}
        return {
            name: keys[0]
            for name, keys in found.items()
            if len(keys) == 1 and (keys[0] == name or name in self._ordered or not name.isdigit())
        }

    def unnamed_outputs(self) -> list[str]:
        """Return the entries that say only that they are an output."""
        used = {key for keys in self.named.values() for key in keys}
        pattern = _NUMBERED.format("output") + "|output/.*"
        return [key for key in self._dump.entries if key not in used and re.fullmatch(pattern, key)]

    def _by_name(self, keys: set[str]) -> dict[str, list[str]]:
        graph, modules = self._graph, module_keys(self._graph, keys)
        in_order = [key for key in self._dump.entries if key in keys]
        named = match_names(graph, [key for key in in_order if key not in modules])
        ends = {*graph.inputs, *graph.outputs}
        if len(modules) <= len(named.keys() - ends):  # then it goes by tensors, but decorated
            return match_names(graph, in_order) if modules else named
        return {name: found for name, found in named.items() if name in ends}

    def _in_test_layout(self, role: str, names: Sequence[str]) -> dict[str, str]:
        files = {
            entry.path.name: key
            for key, entry in self._dump.entries.items()
            if entry.stored_name is None or not self._graph.defines(entry.stored_name)
        }
        keys = {name: files.get(f"{role}_{index}.pb") for index, name in enumerate(names)}
        return {name: key for name, key in keys.items() if key is not None}

    def _inputs(self) -> dict[str, str]:
        required = self._graph.required_inputs
        pattern = _NUMBERED.format("input") + "|input/.*"
        marked = [key for key in self._dump.entries if re.fullmatch(pattern, key)]
        found = {}
        for name in required:
            keys = self.named.get(name, [])
            keys = [key for key in keys if key in marked] or keys
            if len(keys) == 1 and (keys[0] == name or not name.isdigit()):
                found[name] = keys[0]
        missing = [name for name in required if name not in found]
        inner = {key for name in self._graph.producers for key in self.named.get(name, ())}
        spare = [key for key in marked if key not in found.values() and key not in inner]
        if len(spare) == len(missing):
            found |= zip(missing, spare, strict=True)
        found |= {name: key for name, key in self.mapping.items() if name in required and key}
        return {name: key for name, key in found.items() if self.mapping.get(name, key)}


def _holds_tensors(entry: Entry) -> bool:
    is_media = entry.form in ("picture", "sound")
    return not is_media and (entry.form == "proto" or entry.path.suffix not in _NOT_TENSORS)


def _as_value(given: Mapping[str, Value], key: str) -> Value:
    value = given[key]
    if value is None or isinstance(value, dict | np.ndarray):
        return value
    if isinstance(value, list) and all(isinstance(item, np.ndarray | dict) for item in value):
        return value
    try:
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Can't read '{key}' in the given tensors as an array: {error}") from None
