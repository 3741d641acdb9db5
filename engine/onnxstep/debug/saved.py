"""The saved-session file: a zip of `session.json` and one TensorProto for each tensor."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import TensorProto

from onnxstep.atomic import replacing
from onnxstep.errors import Error
from onnxstep.tensors import proto
from onnxstep.tensors.values import Value

SUFFIX = ".onnxstep"
VERSION = 2
_FORMAT = "onnxstep-session"
_MANIFEST = "session.json"

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, DecodeError, EOFError, NotImplementedError, RecursionError),
    *(LookupError, TypeError, ValueError, AttributeError),
)


class Stored:
    """Marks a value in a state, as opposed to the plain JSON around it."""

    def __init__(self, value: Value) -> None:
        self.value = value


def is_saved_session(path: str | os.PathLike[str]) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _MANIFEST in archive.namelist()
    except (OSError, *DAMAGE):
        return Path(path).suffix == SUFFIX


@contextmanager
def explaining_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise Error(f"{path} is damaged, or is not a saved session ({error}).") from error


def write(path: str | os.PathLike[str], state: dict[str, Any]) -> None:
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        manifest = {"format": _FORMAT, "version": VERSION, **state}
        text = json.dumps(manifest, indent=1, default=lambda each: _encode(each.value, archive))
        archive.writestr(_MANIFEST, text)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the state, with its values in place. Damage raises one of `DAMAGE`."""
    try:
        with zipfile.ZipFile(path) as archive:
            # We don't compress, so nothing larger than the file can be ours.
            if (
                sum(member.file_size for member in archive.infolist())
                > Path(path).stat().st_size * 100
            ):
                raise ValueError("it unpacks to far more than a session holds")
            text = archive.read(_MANIFEST)
            _check_version(json.loads(text), path)
            state: dict[str, Any] = json.loads(text, object_hook=lambda d: _decode(d, archive))
            return _from_version_1(state) if state["version"] == 1 else state
    except OSError as error:
        raise Error(f"Can't read {path}: {error.strerror or error}.") from error


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It kept only the value that an edit had led to, in the tensor's whole shape."""
    for edit in state["edits"]:
        is_formula = re.search(r"\bx\b(?!\.(npy|npz|pb|csv|bin)$)|\bt\[", edit["text"])
        edit["text"] += ", as saved" if is_formula else ""
        edit |= {"expression": None, "addresses": [], "operands": [], "reshapes": True}
        edit["is_supplied"] = False
        edit["is_of_run"] = bool(is_formula or edit["order"])
    return state


def _check_version(manifest: dict[str, Any], path: str | os.PathLike[str]) -> None:
    if manifest["format"] != _FORMAT:
        raise ValueError("it is another program's file")
    if manifest["version"] > VERSION:
        raise Error(
            f"{path} was saved in format version {manifest['version']}, and this onnxstep reads "
            f"up to version {VERSION}. Upgrade onnxstep to open it."
        )


def _encode(value: Value, archive: zipfile.ZipFile) -> dict[str, Any]:
    if value is None:
        return {"$none": True}
    if isinstance(value, list):
        return {"$sequence": [_encode(item, archive) for item in value]}
    if isinstance(value, dict):
        return {"$map": [[key, _encode(item, archive)] for key, item in value.items()]}
    member = f"tensors/{len(archive.filelist)}.pb"
    archive.writestr(member, proto.from_array(np.asarray(value)).SerializeToString())
    return {"$tensor": member}


def _decode(data: dict[str, Any], archive: zipfile.ZipFile) -> Value:
    match data:
        case {"$none": _}:
            return None
        case {"$sequence": items}:
            return items
        case {"$map": pairs}:
            return dict(pairs)
        case {"$tensor": member}:
            return proto.to_array(TensorProto.FromString(archive.read(member)))
    return data
