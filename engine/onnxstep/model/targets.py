"""Checks where a result is to be saved, before the work of making it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from onnxstep.errors import Error
from onnxstep.model.graph import Model


def check_target(
    model: Model, path: str | os.PathLike[str], others: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Refuse a path that can't be written, or that is a file of the model or one of `others`."""
    text = os.fspath(path)
    if not Path(text).name or text.endswith(("/", os.sep)) or os.path.isdir(text):  # noqa: PTH112
        raise Error(f"'{text}' is not a file's name. Give the name of a file to save to.")
    weights = [file.path for file in model.storage.files] if model.storage else []
    if any(_is_same(Path(text), Path(other)) for other in [*weights, *others]):
        raise Error(f"Saving to '{text}' would overwrite a file that is needed. Choose another.")
    check_writable(text)


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return os.path.realpath(one) == os.path.realpath(other) or one.samefile(other)
    return False


def check_writable(text: str) -> None:
    """Missing folders are made, so the nearest one that exists is what counts."""
    if os.access(text, os.W_OK):
        return
    folder = next(filter(os.path.lexists, Path(text).absolute().parents), None)
    if folder and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise Error(f"Can't write {text}: '{folder}' is not a folder that you may write to.")
