"""The files, or bytes, that a model's weights are read from after it has been opened.

Files are read, never mapped. Another program can rewrite a mapped file under a running kernel, or
shorten it, which kills the process.
"""

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

import numpy as np

from onnxstep.errors import ModelChangedError, ModelError
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor

ALWAYS_KEPT_BYTES = 1 << 30  # of weights. A larger model keeps those that there is room for.

# The size, the times of change and the inode; None if missing. A copy can put only one time back.
_Stamp: TypeAlias = tuple[int, int, int, int] | None


class Blob:
    """Bytes that are in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        yield io.BytesIO(self._data)

    def copy(self, start: int, size: int) -> Tensor:
        result = memory.empty((size,), np.uint8)
        with self.open() as stream:
            stream.seek(start)
            if cast(io.BufferedIOBase, stream).readinto(result.data) != size:
                raise ModelError("its file ends too soon")
        return result

    def check_unchanged(self) -> None:
        """Raise ModelChangedError if these are no longer the bytes that were opened."""


class File(Blob):
    """A file as it was when the model was opened. It may have been missing."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()  # the working folder may change
        self._name = str(self.path)  # every step checks the file, and a Path is slow to convert
        self._stamp = _stamp(self._name)
        self.size = self._stamp[0] if self._stamp else 0
        self.exists = self._stamp is not None

    def check_unchanged(self) -> None:
        if (stamp := _stamp(self._name)) != self._stamp:
            change = "changed" if stamp else "been moved or deleted"
            raise ModelChangedError(
                f"{self.path} has {change} since the model was opened. Open the model again."
            )

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Checks before and after, so that what was read belongs to the version that was opened."""
        self.check_unchanged()
        try:
            with self.path.open("rb") as stream:
                yield stream
        except OSError as error:
            raise ModelError(f"Can't read {self.path}: {error.strerror or error}.") from None
        finally:
            self.check_unchanged()


class Storage:
    """Everything that one model is read from."""

    def __init__(self, origin: Blob) -> None:
        self.origin = origin
        self.external: dict[Path, File] = {}  # by the location that the model gives
        self.weight_bytes = 0
        self.is_rerun = False  # the model is known to run many times
        self.room: int | None = None  # if it is set, the bytes of weights that may still be kept
        self._most_free = 0

    @property
    def files(self) -> list[File]:
        return [each for each in (self.origin, *self.external.values()) if isinstance(each, File)]

    @property
    def is_large(self) -> bool:
        return self.weight_bytes > ALWAYS_KEPT_BYTES

    def check_unchanged(self) -> None:
        self.origin.check_unchanged()
        for file in self.external.values():
            file.check_unchanged()

    def may_keep(self, size: int) -> bool:
        """Half of the memory that was free is left for tensors, and for other processes."""
        if self.room is not None:
            fits = size <= self.room
            self.room -= size * fits
            return fits
        if not self.is_large:
            return True
        free = memory.free_memory()
        self._most_free = max(self._most_free, free)
        return free - size > self._most_free / 2


def _stamp(name: str) -> _Stamp:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would block
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
