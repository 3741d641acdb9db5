"""Opens any file or folder of tensors."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from stat import S_ISREG

import numpy as np

from onnxstep.errors import InputError
from onnxstep.tensors.files.entries import Entry, TensorFile
from onnxstep.tensors.files.failures import FormatError, check_room, reading
from onnxstep.tensors.files.formats import HEAD_BYTES, identify
from onnxstep.tensors.files.json_files import json_entries
from onnxstep.tensors.files.numpy_files import npy_entries, npz_entries
from onnxstep.tensors.files.pictures import read_picture
from onnxstep.tensors.files.protobuf import protobuf_entries
from onnxstep.tensors.files.safetensors import safetensors_entries
from onnxstep.tensors.files.table_layout import parse_table
from onnxstep.tensors.files.text import read_text, read_text_with_note
from onnxstep.tensors.files.wav import read_wav
from onnxstep.tensors.values import Tensor

MAX_FILES = 200_000
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")
_STARTS_AS_JSON = re.compile(r"""\s*(\{|\[\s*([-+.\d\[\]{"']|true|false|null|nan|inf|\Z))""", re.I)


def read_tensors(path: str | os.PathLike[str]) -> TensorFile:
    """List the values in a file, or in all the files under a folder. None is read yet.

    A value that its file doesn't name takes the file's name, without the extension.
    """
    root = as_path(path)
    with reading(root):
        is_folder = root.is_dir()
    if not is_folder:
        return TensorFile(root, [(entry.name, entry) for entry in file_entries(root)])
    named: dict[str, Entry] = {}
    for file in _files_under(root):
        relative = file.relative_to(root)
        stem, whole = relative.with_suffix("").as_posix(), relative.as_posix()
        for entry in entries_or_failure(file):
            names = [stem] if entry.stored_name is None else [entry.name, f"{stem}/{entry.name}"]
            named[next((name for name in names if name not in named), whole)] = entry
    if not named:
        raise InputError(f"The folder '{root}' holds no files.")
    return TensorFile(root, named.items())


def as_path(path: str | os.PathLike[str]) -> Path:
    text = os.fspath(path)
    if not text or "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    # A shell doesn't expand the ~ in NAME=~/PATH.
    return Path(text).expanduser() if text.startswith(("~/", f"~{os.sep}")) else Path(text)


def file_entries(path: Path) -> list[Entry]:
    """List the values in one file, whose format is judged by its content."""
    with reading(path):
        if not S_ISREG(path.stat().st_mode):
            raise FormatError("it is not a regular file. Save the data to one")
        with path.open("rb") as stream:
            head = stream.read(HEAD_BYTES)
        if not (entries := _entries(path, head)):
            raise FormatError("it holds no tensors")
        return entries


def entries_or_failure(path: Path) -> list[Entry]:
    """In a folder, a stray or broken file fails only whoever asks for its value."""
    try:
        return file_entries(path)
    except InputError:
        return [Entry(path, None, "array", lambda: file_entries(path)[0].load())]


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sort input_2 before input_10, and leave out hidden files and what file managers add."""

    def key(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())

    return sorted((path for path in paths if not _is_clutter(path.name)), key=key)


def _entries(path: Path, head: bytes) -> list[Entry]:
    match identify(head, path.suffix.lower()):
        case "npy":
            return npy_entries(path)
        case "zip":
            return npz_entries(path)
        case "safetensors":
            return safetensors_entries(path)
        case "picture":
            return [Entry(path, None, "picture", lambda: read_picture(path).pixels)]
        case "sound":
            return [Entry(path, None, "sound", lambda: read_wav(path).samples)]
        case "text":
            return _text_entries(path)
        case "binary":
            return protobuf_entries(path, head) or [Entry(path, None, "raw", lambda: _raw(path))]


def _text_entries(path: Path) -> list[Entry]:
    text, note = read_text_with_note(path)
    if path.suffix.lower() == ".json" or _STARTS_AS_JSON.match(text):
        return [each.with_note(note) for each in json_entries(path, text)]
    return [Entry(path, None, "table", lambda: parse_table(read_text(path)).numbers(), note)]


def _raw(path: Path) -> Tensor:
    check_room(path.stat().st_size)
    return np.fromfile(path, np.uint8)


def _files_under(root: Path) -> list[Path]:
    files = list(islice(_walk(root), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise InputError(f"The folder '{root}' holds more than {MAX_FILES:,} files.")
    return in_natural_order(files)


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _is_clutter(name)]
        yield from (Path(folder, name) for name in names)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER
