"""The one way to save a file. It never replaces a file that the work in hand has read, and a crash,
a full disk or Ctrl-C never leaves half of it."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from onnxstep.errors import Error
from onnxstep.ledger import StrPath, check_unread, note_saved, plan_save
from onnxstep.temporary import draft_in


def check_target(path: StrPath) -> None:
    """Refuse a path before the work of making its content, or as soon as that work reads it."""
    text = os.fspath(path)
    if not Path(text).name or text.endswith(("/", os.sep)) or os.path.isdir(text):  # noqa: PTH112
        raise Error(f"'{text}' is not a file's name. Give the name of a file to save to.")
    plan_save(text)
    # Missing folders are made, so the nearest one that exists is what counts.
    folder = next(filter(os.path.lexists, Path(text).absolute().parents), None)
    is_open = folder is None or (folder.is_dir() and os.access(folder, os.W_OK))
    if not is_open and not os.access(text, os.W_OK):
        raise Error(f"Can't write {text}: '{folder}' is not a folder that you may write to.")


@contextmanager
def replacing(path: StrPath, like: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of `path` only on success.

    It gets the permissions of the file that it replaces, or else of `like`.
    """
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file() and not target.is_dir():
            yield target  # a device or a pipe, which must not be renamed over
            return
        old = next((each for each in (target, like) if each and each.is_file()), None)
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft_in(target.parent) as draft:
            draft.touch(0o600 if old else 0o666)
            yield draft
            check_unread(path)
            if old:
                _copy_permissions(old, draft)
            draft.replace(target)
        note_saved(target)
    except OSError as error:
        raise Error(f"Can't write {path}: {error.strerror or error}.") from error


def delete(path: Path) -> None:
    check_unread(path)
    path.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as the user and the file system allow."""
    status = old.stat()
    if sys.platform != "win32":
        for owner in [(-1, status.st_gid), (status.st_uid, -1)]:
            with suppress(OSError):
                os.chown(new, *owner)
    with suppress(OSError):
        shutil.copystat(old, new)  # which brings access control lists too, and the old times
    os.utime(new)
