"""Holds values in memory up to a budget, and the rest in a temporary folder."""

import shutil
import sys
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxstep.errors import Error
from onnxstep.temporary import temporary_folder
from onnxstep.tensors import memory
from onnxstep.tensors.sequences import Sealed
from onnxstep.tensors.values import DType, Shape, Tensor, Value


class Scratch:
    """A private folder that is made on first use, and removed when closed or forgotten."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._count = 0

    def path(self, suffix: str = "") -> Path:
        """Return a path that nothing else uses."""
        if self._folder is None:
            self._folder = temporary_folder()
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._count += 1
        return self._folder / f"{self._count}{suffix}"

    def close(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None


class Stored(NamedTuple):
    """A tensor's bytes in a file. They are read, not mapped, so that they can be let go of."""

    path: Path
    offset: int
    dtype: DType
    shape: Shape

    def load(self) -> Tensor:
        tensor = memory.empty(self.shape, self.dtype)
        try:
            with self.path.open("rb") as stream:
                stream.seek(self.offset)
                count = stream.readinto(tensor.reshape(-1).view(np.uint8).data)
        except OSError:
            count = -1
        if count != tensor.nbytes:
            raise Error("The comparison's temporary files are gone. Compare again.")
        tensor.setflags(write=False)
        return tensor


class Spill(Mapping[str, Value]):
    def __init__(self, budget: int = 0) -> None:
        self._room = budget
        self._values: dict[str, Value] = {}
        self._scratch, self._reader = Scratch(), object()
        self._path: Path | None = None

    def __setitem__(self, name: str, value: Value) -> None:
        self._values[name] = self._kept(value)

    def __getitem__(self, name: str) -> Value:
        return loaded(self._values[name])

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def close(self) -> None:
        self._values.clear()
        self._scratch.close()
        self._path = None

    def _kept(self, value: Value) -> Value:
        if isinstance(value, Sealed):  # it shares most of its tensors with the one before it
            new = sum(memory.owner(x).nbytes for x in value.unseen(self._reader))
            if (size := new + sys.getsizeof(value)) <= self._room:
                self._room -= size
                return value
            self._reader = object()  # those that it has seen are not held after all
        if isinstance(value, list):
            return [self._kept(item) for item in value]
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            return value
        if (size := memory.owner(value).nbytes) <= max(self._room, 1024):
            self._room -= size
            return value
        self._path = self._path or self._scratch.path()
        try:
            with self._path.open("ab") as stream:
                offset = stream.tell()
                stream.write(memory.contiguous(value).reshape(-1).view(np.uint8).data)
        except OSError as error:
            raise no_room(self._path.parent, error) from error
        return Stored(self._path, offset, value.dtype, value.shape)


def overwrite(path: Path, data: bytes) -> None:
    path.unlink(missing_ok=True)  # ext4 would send a file that is truncated straight to the disk
    path.write_bytes(data)


def no_room(folder: Path, error: OSError) -> Error:
    return Error(
        f"Can't keep tensors in {folder}: {error.strerror}. "
        "Free some space, or set TMPDIR to a larger disk."
    )


def loaded(value: Value) -> Value:
    """Return a value with every `Stored` in it read."""
    if isinstance(value, list) and not isinstance(value, Sealed):
        return [loaded(item) for item in value]
    if isinstance(value, dict):
        return {key: loaded(item) for key, item in value.items()}
    return value.load() if isinstance(value, Stored) else value
