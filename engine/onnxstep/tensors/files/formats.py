"""Tells a file's format by its first bytes. Its extension only settles what they leave open."""

import codecs
import re
from typing import Literal, TypeAlias

from onnxstep.tensors.decoding import glimpse
from onnxstep.tensors.files.failures import FormatError

Format: TypeAlias = Literal["npy", "zip", "safetensors", "picture", "sound", "text", "binary"]

HEAD_BYTES = 4096
RAW_SUFFIXES = (".bin", ".raw", ".dat")
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json")

_SAVE = "Save the tensors with numpy.savez"
_FORMATS: dict[bytes, Format] = {
    rb"\x93NUMPY": "npy",
    rb"PK(\x03\x04|\x05\x06)": "zip",
    rb".{4}\0{4}\{\s*[\"}]": "safetensors",
    rb"\x89PNG\r\n|GIF8[79]a|RIFF.{4}WEBP|\xff\xd8\xff[\xdb-\xfe]": "picture",
    rb"BM.{4}\0{4}.{4}[\x0c-\x7c]\0{3}|.{4}ftypavif": "picture",
    rb"RIFF.{4}WAVE": "sound",
}
_REFUSALS = {
    rb"version https://git-lfs": "it is a Git LFS pointer, not the data. Run 'git lfs pull'",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": "it is a web page. Download the raw file",
    rb"\x89HDF\r\n": f"it is an HDF5 file. {_SAVE}",
    rb"MATLAB \d": f"it is a MATLAB file. {_SAVE}",
    rb"PAR1|ARROW1": "it is a Parquet or Arrow file. Save the table as CSV",
    rb"\xd0\xcf\x11\xe0": "it is a spreadsheet or another Office file. Save the sheet as CSV",
    rb"%PDF-": "it is a PDF document",
    rb"fLaC|OggS|.{4}ftyp": "it is compressed sound, video or a HEIC photo. Save it as WAV or PNG",
    rb".{257}ustar": "it is a tar archive. Unpack it first",
}
# Raw numbers can begin like these by chance, so a raw file's extension overrules them.
_LIKELY_FORMATS: dict[bytes, Format] = {rb"II\*\0|MM\0\*|P[1-6]\s+[#\d]": "picture"}
_LIKELY_REFUSALS = {
    rb"\x80[\x02-\x05][\x95c\]}(\x8a]": f"it is a pickle, which could run code if read. {_SAVE}",
    rb"\x1f\x8b\x08|BZh\d1|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd": "it is compressed. Unpack it",
    rb"ID3[\x02-\x04]": "it is an MP3 file. Save it as WAV",
    rb"\x08[\x03-\x20][\x12\x3a]": "it is an ONNX model, not a file of tensors",
}
SIGNED_SUFFIXES = (
    *(".npy", ".npz", ".safetensors", ".wav", ".mp3", ".pt", ".pth", ".pkl", ".xlsx"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
)
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19\x1b-\x1f]")
_PLAIN_NUMBERS = re.compile(rb"(\xef\xbb\xbf)?(?=.*\d)(?=[\[{]|.*\n)[\t\r\n -~]+", re.DOTALL)


def identify(head: bytes, suffix: str) -> Format:
    """Return the format, or refuse a file that is known to hold no tensors that can be read."""
    if not head:
        raise FormatError("the file is empty (0 bytes). Save or copy it again")
    if found := _by_signature(head, _FORMATS, _REFUSALS):
        return found
    if suffix in RAW_SUFFIXES:
        return "text" if _PLAIN_NUMBERS.fullmatch(head) else "binary"
    if suffix not in TEXT_SUFFIXES and (found := _by_signature(head, _LIKELY_FORMATS, {})):
        return found
    if _is_text(head, suffix):
        return "text"
    _by_signature(head, {}, _LIKELY_REFUSALS)
    if suffix in (*SIGNED_SUFFIXES, *TEXT_SUFFIXES):
        raise FormatError(
            f"its content is not that of a {suffix} file, so it may be damaged or truncated. "
            "If it holds raw values, rename it to .bin"
        )
    return "binary"


def _by_signature(
    head: bytes, formats: dict[bytes, Format], refusals: dict[bytes, str]
) -> Format | None:
    for pattern, found in formats.items():
        if re.match(pattern, head, re.DOTALL):
            return found
    for pattern, reason in refusals.items():
        if re.match(pattern, head, re.DOTALL):
            raise FormatError(reason)
    return None


def _is_text(head: bytes, suffix: str) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    if _CONTROL_BYTES.search(head):
        return False
    # The last bytes may be the start of a character that the head cuts through.
    return suffix in TEXT_SUFFIXES or "\ufffd" not in glimpse(head)[: HEAD_BYTES // 5]
