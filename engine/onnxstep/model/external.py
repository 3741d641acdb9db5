"""Finds the weights that a model keeps in other files."""

import os
from pathlib import Path

from onnx import TensorProto

from onnxstep.errors import ModelError
from onnxstep.model.fields import read_metadata
from onnxstep.model.storage import File, Storage
from onnxstep.model.unreadable import LFS_ADVICE, is_lfs_pointer

_LARGEST_POINTER = 1024
_MOST_LINKS = 40
_HUB_STORE_MARKER = ".huggingface-shared-blobs"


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
        relative, path = _resolve(location, model.path)
        file = self._storage.external.setdefault(relative, File(path))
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


def _resolve(location: str, model: Path) -> tuple[Path, Path]:
    """Return a location as this system spells it, and its path, if the file is the model's own.

    That is so if it lies under the model's folder, or under one that the model's link leads to.
    """
    homes = [x.parent for x in _links(model) if _hub_store_of(x) is None]
    spellings = [Path(location), Path(location.replace("\\", "/"))]  # as written on Windows
    places = [(each, home / each) for home in (model.parent, *homes) for each in spellings]
    relative, path = next((each for each in places if os.path.exists(each[1])), places[0])  # noqa: PTH110
    *links, target = _links(path)
    # The Hugging Face cache links a snapshot's files to its repository's blobs, and those on to a
    # store that all repositories share. Only the way through the model's own repository counts.
    if links and (store := _hub_store_of(target)) and links[-1].is_relative_to(store.parent):
        target = links[-1]
    if not any(map(target.is_relative_to, homes)):
        raise ExternalDataError(
            f"its file, '{location}', is outside the model's folder, so it isn't opened. "
            "Save the model with its weights beside it"
        )
    return relative, path


def _links(path: Path) -> list[Path]:
    """Return where each link on the way to a file really lies, and then where the file does."""
    links: list[Path] = []
    while os.path.islink(path) and len(links) < _MOST_LINKS:  # noqa: PTH114 (Path's can raise)
        links.append(Path(os.path.realpath(path.parent), path.name))
        path = links[-1].parent / path.readlink()
    return [*links, Path(os.path.realpath(path))]


def _hub_store_of(file: Path) -> Path | None:
    store = file.parent.parent
    return store if os.path.lexists(store / _HUB_STORE_MARKER) else None


def _number(entries: dict[str, str], key: str) -> int:
    text = entries.get(key, "").strip() or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ExternalDataError(
            f"its {key}, '{text[:40]}', is not a number. Export the model again"
        )
    return int(text)
