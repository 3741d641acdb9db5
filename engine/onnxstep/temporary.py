"""Temporary files and folders. Each is named after its process, so that once that has been
killed, the next process to work in the same place can clear it away."""

import os
import re
import secrets
import shutil
import socket
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

_NAME = re.compile(r"\.?onnxstep-([0-9a-f]{8})-([0-9]{1,9})-[0-9a-f]{8}(\.partial)?")


def temporary_folder(parent: str | None = None) -> Path:
    """Make a private folder, which the caller removes."""
    folder = _new_path(Path(parent or tempfile.gettempdir()), "{}")
    folder.mkdir(0o700)
    return folder


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """Yield a hidden path for a file or a folder. Whatever is there afterwards is removed."""
    draft = _new_path(folder, ".{}.partial")
    try:
        yield draft
    finally:
        remove(draft)


def is_temporary(path: Path) -> bool:
    return _NAME.fullmatch(path.name) is not None


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _new_path(folder: Path, pattern: str) -> Path:
    _clear_leftovers(folder)
    return folder / pattern.format(f"onnxstep-{_machine()}-{os.getpid()}-{secrets.token_hex(4)}")


def _clear_leftovers(folder: Path) -> None:
    with suppress(OSError):
        for match in filter(None, map(_NAME.fullmatch, os.listdir(folder))):  # noqa: PTH208
            if match[1] == _machine() and not psutil.pid_exists(int(match[2])):
                remove(folder / match[0])


@cache
def _machine() -> str:
    """A process id means nothing on another machine, or in a container, that shares the folder."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("pid")[2]
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"
