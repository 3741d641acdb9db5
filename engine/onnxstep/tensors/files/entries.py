"""What a file or folder holds: values that are listed at once and read when asked for."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np

from onnxstep.tensors import proto
from onnxstep.tensors.files.failures import FormatError, reading
from onnxstep.tensors.files.table_layout import parse_table
from onnxstep.tensors.files.text import read_text
from onnxstep.tensors.values import DType, Shape, Value

# "array" and "proto" have a type and a shape, "numbers" and "table" only a shape, "raw" neither.
Form: TypeAlias = Literal["array", "proto", "numbers", "table", "raw", "picture", "sound"]


@dataclass(frozen=True, eq=False)
class Entry:
    """One value in a file."""

    path: Path
    stored_name: str | None  # None if the file holds a single value and doesn't name it
    form: Form
    load: Callable[[], Value] = field(repr=False)
    note: str | None = None  # a choice that the reader made, as a sentence

    @property
    def name(self) -> str:
        return self.path.stem if self.stored_name is None else self.stored_name

    def with_note(self, note: str | None) -> Self:
        return replace(self, note=" ".join(filter(None, (self.note, note))) or None)

    def read(self) -> Value:
        """Read the value. A raw file gives its bytes, as uint8."""
        with reading(self.path, self.stored_name):
            return self.load()

    def read_like(self, dtype: DType, shape: Shape) -> Value:
        """Read the value, taking from the arguments what the file doesn't say itself."""
        value = self.read()
        if self.form == "raw":
            with reading(self.path):
                return proto.from_bytes(value, dtype, shape)
        if self.form in ("numbers", "table") and isinstance(value, np.ndarray):
            is_flat = value.size in value.shape or value.ndim != len(shape)
            return value.reshape(shape) if is_flat and value.size == math.prod(shape) else value
        return value


class TensorFile(Mapping[str, Value]):
    """Values by name. Each look-up reads from the file again, so nothing stays in memory."""

    def __init__(self, path: Path, entries: Iterable[tuple[str, Entry]]) -> None:
        self.path = path
        self.entries = dict(entries)

    def __getitem__(self, name: str) -> Value:
        return self.entries[name].read()

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def notes(self) -> list[str]:
        notes = [entry.note for entry in self.entries.values() if entry.note]
        for entry in self.entries.values():
            if entry.form == "table":
                with suppress(FormatError, OSError):  # which reading it will report
                    notes += parse_table(read_text(entry.path)).notes(entry.path.name)
        return list(dict.fromkeys(notes))
