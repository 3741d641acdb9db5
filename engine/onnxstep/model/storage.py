"""The files, or bytes, that a model's weights are read from after it has been opened."""

import contextlib
import io
import mmap
import os
import stat
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

import numpy as np

from onnxstep.errors import ModelChangedError, ModelError
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor

# Up to this many bytes of weights are copied into memory, where a re-export can't reach them.
MAX_COPIED_BYTES = 1 << 30
SMALLEST_MAPPED = 64 << 10
_SPARE_DESCRIPTORS = 256

_Stamp: TypeAlias = tuple[int, int, int] | None  # size, time of change and inode; None if missing


class Source:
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

    def view(self, start: int, size: int) -> Tensor:
        return np.frombuffer(self._data, np.uint8, size, start)

    def check_unchanged(self) -> None:
        """Raise ModelChangedError if these are no longer the bytes that were opened."""

    def check_views(self) -> None:
        """Raise ModelChangedError if the views given out so far are no longer safe to read."""


class File(Source):
    """A file as it was when the model was opened. It may have been missing."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()  # the working folder may change
        self._name = str(self.path)  # every step checks the file, and a Path is slow to convert
        self._stamp = _stamp(self._name)
        self.size = self._stamp[0] if self._stamp else 0
        self.exists = self._stamp is not None
        self._mapping: mmap.mmap | None = None
        self._lock = threading.Lock()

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

    def view(self, start: int, size: int) -> Tensor:
        with self._lock:
            if self._mapping is None:
                with self.open() as stream:
                    self._mapping = mmap.mmap(stream.fileno(), self.size, access=mmap.ACCESS_READ)
        self.check_unchanged()
        return np.frombuffer(self._mapping, np.uint8, size, start)

    def check_views(self) -> None:
        if self._mapping is not None:
            self.check_unchanged()


class Storage:
    """Everything that one model is read from."""

    def __init__(self, origin: Source) -> None:
        self.origin = origin
        self.external: dict[Path, File] = {}
        self.weight_bytes = 0

    @property
    def files(self) -> list[File]:
        return [each for each in (self.origin, *self.external.values()) if isinstance(each, File)]

    @property
    def is_mapped(self) -> bool:
        return self.weight_bytes > MAX_COPIED_BYTES

    def check_unchanged(self) -> None:
        self.origin.check_unchanged()
        for file in self.external.values():
            file.check_unchanged()

    def read(self, source: Source, start: int, size: int) -> Tensor:
        """Return a weight's bytes.

        A mapped weight stays where it is even if it isn't aligned. NumPy then copies it for the
        length of a call, whereas a copy made here would be kept.
        """
        if not (self.is_mapped and may_be_mapped(size)):
            return source.copy(start, size)
        _allow_descriptors(len(self.external) + _SPARE_DESCRIPTORS)
        return source.view(start, size)


def may_be_mapped(size: int) -> bool:
    return size >= SMALLEST_MAPPED


def _stamp(name: str) -> _Stamp:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would block
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def _allow_descriptors(count: int) -> None:
    """Each mapping holds a descriptor, and some exporters write a file for each weight."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with contextlib.suppress(ValueError, OSError):
                raised = count if hard == resource.RLIM_INFINITY else min(count, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
