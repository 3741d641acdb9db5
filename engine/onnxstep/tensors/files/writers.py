"""Writes values as .npz, .npy and CSV. All load without pickle, and none is left half-written."""

import csv
import io
import os
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from onnxstep.atomic import replacing
from onnxstep.errors import Error
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor, Value

_LONGEST_NAME = 65_000  # bytes, in a zip archive
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class NpzWriter:
    """Adds values to an archive one at a time, so that none needs to stay in memory."""

    def __init__(self, archive: zipfile.ZipFile, reserved: Collection[str]) -> None:
        self._archive = archive
        self._reserved = reserved
        self._written: set[str] = set()

    def __len__(self) -> int:
        return len(self._written)

    def add(self, name: str, value: Value) -> None:
        """Add a tensor as `name`, and a sequence's or a map's as `name/0` or `name/key`."""
        for key, tensor in flattened(name, value):
            member = zipfile.ZipInfo(f"{self._free_name(key, name)}.npy")
            member.external_attr = 0o644 << 16
            with self._archive.open(member, "w", force_zip64=True) as stream:
                write_npy(stream, tensor)

    def _free_name(self, key: str, owner: str) -> str:
        # A zip archive can hold any name but one with a NUL or bytes that aren't UTF-8.
        wanted = key.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
        if len(wanted.encode()) > _LONGEST_NAME:
            raise Error(f"The name '{wanted[:60]}...' is too long for an .npz file.")
        name, count = wanted, 1
        while name in self._written or (name != owner and name in self._reserved):
            count += 1
            name = f"{wanted}#{count}"
        self._written.add(name)
        return name


@contextmanager
def writing_npz(
    target: str | os.PathLike[str] | IO[bytes], reserved: Collection[str] = ()
) -> Iterator[NpzWriter]:
    """Write an archive to a path or a stream.

    `reserved` holds the names of the values to come, so that a sequence's `name/0` gives way to a
    tensor that is really called that, and becomes `name/0#2`.
    """
    with _opened(target) as stream, zipfile.ZipFile(stream, "w") as archive:
        yield NpzWriter(archive, reserved)


def save_npy(target: str | os.PathLike[str] | IO[bytes], tensor: Tensor) -> None:
    with _opened(target) as stream:
        write_npy(stream, tensor)


def save_csv(target: str | os.PathLike[str] | IO[bytes], tensor: Tensor) -> None:
    """Write a line for each vector along the last axis, or for each element of a 1-D tensor."""
    x = dtypes.widen(tensor)
    rows = x.reshape(-1, x.shape[-1] if x.ndim > 1 and x.size else 1)
    is_text = x.dtype.kind in "OUST"
    with _opened(target) as stream:
        # Excel reads UTF-8 as such only after a byte order mark.
        stream.write("\ufeff".encode() if is_text else b"")
        for row in rows:
            line = io.StringIO()
            csv.writer(line).writerow(map(csv_text, map(str, row)) if is_text else row.astype(str))
            stream.write(line.getvalue().encode(errors="backslashreplace"))


def csv_text(text: str) -> str:
    """Return a cell that a spreadsheet shows as text, even if it looks like a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def write_npy(stream: IO[bytes], tensor: Tensor) -> None:
    x = _portable(tensor)
    if not x.flags.c_contiguous or not x.size:
        np.lib.format.write_array(stream, x, allow_pickle=False)
        return
    # NumPy would copy the values on their way into an archive.
    np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(x))
    stream.write(x.reshape(-1).view(np.uint8).data)


def flattened(name: str, value: Value) -> Iterator[tuple[str, Tensor]]:
    """Yield each tensor in a value, with the name that it is saved under."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(f"{name}/{key}", item)
    elif value is not None:
        yield name, np.asarray(value)


def _portable(x: Tensor) -> Tensor:
    """Return a tensor in a type that NumPy knows by itself."""
    if x.dtype.kind in "OT":
        return np.array(x.reshape(-1).tolist(), np.str_).reshape(x.shape)
    return x if x.dtype == dtypes.FLOAT16 else dtypes.widen(x)


@contextmanager
def _opened(target: str | os.PathLike[str] | IO[bytes]) -> Iterator[IO[bytes]]:
    if isinstance(target, str | os.PathLike):
        with replacing(target) as temporary, temporary.open("wb") as stream:
            yield stream
    else:
        yield target
