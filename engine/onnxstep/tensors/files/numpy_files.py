"""Reads .npy and .npz. Every size is checked before it is allocated, and nothing is unpickled."""

import io
import math
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from onnxstep.tensors import memory, proto
from onnxstep.tensors.files.entries import Entry
from onnxstep.tensors.files.failures import FormatError, check_room
from onnxstep.tensors.sizes import parse_size
from onnxstep.tensors.values import DType, Shape, Tensor
from onnxstep.wording import size_text

MAX_UNPACKED = "4GB"  # for one compressed tensor; ONNXSTEP_MAX_UNPACKED overrides it
MAX_HEADER_BYTES = 10_000
_CHUNK = 1 << 20


def npy_entries(path: Path) -> list[Entry]:
    def load() -> Tensor:
        with path.open("rb") as stream:
            return read_npy(stream, path.stat().st_size)

    return [Entry(path, None, "array", load)]


def npz_entries(path: Path) -> list[Entry]:
    with _unzipping():
        archive = zipfile.ZipFile(path)  # it closes when its last entry is dropped
    members = [each for each in archive.infolist() if _is_array(each.filename)]
    if not members:
        raise FormatError(_other_archive(archive.namelist()))
    return [
        Entry(path, each.filename.removesuffix(".npy"), "array", partial(_member, archive, each))
        for each in members
    ]


def array_from_bytes(data: bytes) -> Tensor:
    """Return the array in a .npy file's bytes, or the first one in an .npz file's."""
    if not data.startswith(b"PK"):
        return read_npy(io.BytesIO(data), len(data))
    with _unzipping(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not archive.infolist():
            raise FormatError("the archive is empty")
        return _member(archive, archive.infolist()[0])


def read_npy(stream: IO[bytes], size: int) -> Tensor:
    shape, is_fortran, dtype = _header(stream)
    if dtype.hasobject:
        raise FormatError(
            "it holds Python objects, which only pickle can read, and pickle can run code. "
            "Save plain numbers, or strings with .astype(str)"
        )
    if dtype.names or dtype.shape or not dtype.itemsize:
        raise FormatError(f"it holds records ({dtype}), not a tensor. Save each field on its own")
    needed = math.prod(proto.checked_shape(shape)) * dtype.itemsize
    if needed > (left := size - stream.tell()):
        raise FormatError(_truncated(left, needed))
    check_room(needed)
    data = memory.empty((needed,), np.uint8)
    _fill(stream, data)
    try:
        array: Tensor = np.ndarray(shape, dtype, data, order="F" if is_fortran else "C")
    except (ValueError, TypeError):
        raise FormatError(f"its shape, {shape}, is impossible") from None
    if dtype.kind == "U" and (data.view(f"{dtype.byteorder}u4") > 0x10FFFF).any():
        raise FormatError("its strings are damaged")
    return array


def _header(stream: IO[bytes]) -> tuple[Shape, bool, DType]:
    start = stream.read(8)
    width = 2 if start[6:7] == b"\x01" else 4
    length = stream.read(width)
    # NumPy would read a header of any length before it checks that length.
    text = stream.read(min(int.from_bytes(length, "little"), MAX_HEADER_BYTES))
    npy = np.lib.format
    parse = npy.read_array_header_1_0 if width == 2 else npy.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):
            if start.startswith(b"\x93NUMPY"):
                return parse(io.BytesIO(length + text))
    except Exception:  # NumPy lets through whatever Python's parser raises
        pass
    raise FormatError("its .npy header is damaged or truncated. Save or copy it again")


def _fill(stream: IO[bytes], data: Tensor) -> None:
    done = 0
    while done < data.size:
        chunk = stream.read(min(_CHUNK, data.size - done))
        if not chunk:
            raise FormatError(_truncated(done, data.size))
        data[done : done + len(chunk)] = np.frombuffer(chunk, np.uint8)
        done += len(chunk)


def _truncated(found: int, needed: int) -> str:
    return f"it is truncated, with {found:,} of its {needed:,} bytes of values. Copy it again"


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Tensor:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # Python unpacks the other methods without any bound on a single read.
        raise FormatError("it is not compressed as NumPy does it. Save it with numpy.savez")
    limit = parse_size(os.environ.get("ONNXSTEP_MAX_UNPACKED", MAX_UNPACKED))
    if member.file_size > max(limit, member.compress_size):
        raise FormatError(
            f"it unpacks to {size_text(member.file_size)}, and the limit is {size_text(limit)}. "
            "Set ONNXSTEP_MAX_UNPACKED to raise it"
        )
    with _unzipping(), archive.open(member) as stream:
        return read_npy(stream, member.file_size)


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError):
        raise FormatError("the archive is damaged or truncated. Save or copy it again") from None
    except RuntimeError:  # which NotImplementedError is too
        raise FormatError("the archive is encrypted, or packed in an unknown way") from None


def _is_array(name: str) -> bool:
    return name.endswith(".npy") and not name.startswith("__MACOSX/")


def _other_archive(names: list[str]) -> str:
    if not names:
        return "the archive holds no tensors"
    if any(name.endswith("data.pkl") for name in names):
        return (
            "it was saved by PyTorch as a pickle, which could run code if read. "
            "Save the tensors with numpy.savez or safetensors"
        )
    if "[Content_Types].xml" in names or "content.xml" in names:
        return "it is a spreadsheet or another Office file. Save the sheet as CSV"
    return "it is a zip archive with no .npy files in it. Unpack it first"
