"""Finds the weights that a model keeps in other files."""

import os
from pathlib import Path

from onnx import TensorProto

from onnxstep.errors import ModelError
from onnxstep.model.fields import read_metadata
from onnxstep.model.storage import File, Storage
from onnxstep.model.unreadable import LFS_ADVICE, is_lfs_pointer

_LARGEST_POINTER = 1024


class ExternalDataError(ModelError):
    """A clause about a weight, then a next step. It reads the same for all that share the cause."""


class ExternalData:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._found: dict[str, File | str] = {}  # by location: the file, or why there is none

    def locate(self, proto: TensorProto, size: int) -> tuple[File, int, int]:
        """Return the file, offset and length of a weight whose type takes `size` bytes."""
        entries = read_metadata(proto.external_data)
        location = entries.get("location", "")
        if location not in self._found:
            try:
                self._found[location] = self._open(location)
            except ExternalDataError as error:
                self._found[location] = str(error)
        if isinstance(file := self._found[location], str):
            raise ExternalDataError(file)
        start, length = _number(entries, "offset"), _number(entries, "length") or size
        if length == size and start + size > file.size:
            raise ExternalDataError(
                f"its file, '{location}', is too short: it ends after {file.size:,} bytes. "
                "It may be truncated, so copy or download it again"
            )
        return file, start, length

    def _open(self, location: str) -> File:
        if not location or "\0" in location:
            raise ExternalDataError(
                "it is marked as external, but names no file. Export the model again"
            )
        if not isinstance(model := self._storage.origin, File):
            raise ExternalDataError(
                f"it is in '{location}', and a model that is given in memory has no folder to "
                "look in. Open the model by its path"
            )
        path = _resolve(location, model.path)
        file = self._storage.external.setdefault(path, File(path))
        if not file.exists:
            raise ExternalDataError(
                f"its file, '{location}', is missing. Put it in {model.path.parent}"
            )
        if not os.access(path, os.R_OK):
            raise ExternalDataError(
                f"its file, '{location}', isn't readable. Check its permissions"
            )
        if file.size <= _LARGEST_POINTER and is_lfs_pointer(file.copy(0, file.size).tobytes()):
            raise ExternalDataError(
                f"its file, '{location}', is only a Git LFS pointer. {LFS_ADVICE}"
            )
        return file


def _resolve(location: str, model: Path) -> Path:
    """Return the path for a location, unless a model is asking for a file that isn't its own.

    In the Hugging Face cache, the model and its data are both links into one folder of blobs. So
    the folder that the model really is in counts too.
    """
    folders = [model.parent, Path(os.path.realpath(model)).parent]
    spellings = [location, location.replace("\\", "/")]  # as written on Windows
    paths = [folder / spelling for folder in folders for spelling in spellings]
    path = next(filter(os.path.exists, paths), paths[0])
    target = Path(os.path.realpath(path))
    if not any(target.is_relative_to(os.path.realpath(folder)) for folder in folders):
        raise ExternalDataError(
            f"its file, '{location}', is outside the model's folder, so it isn't opened. "
            "Save the model with its weights beside it"
        )
    return path


def _number(entries: dict[str, str], key: str) -> int:
    text = entries.get(key, "").strip() or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ExternalDataError(
            f"its {key}, '{text[:40]}', is not a number. Export the model again"
        )
    return int(text)
