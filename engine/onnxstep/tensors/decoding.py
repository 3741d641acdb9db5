"""The one place where a file's bytes become text."""

import codecs
from typing import NamedTuple

# What editors and spreadsheets write. Among all encodings, a short file would be misjudged.
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "utf_32": "UTF-32", "cp1252": "Windows-1252"}


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes) -> Decoded | None:
    from charset_normalizer import from_bytes  # most runs read no text

    # These settings turn off its guessing by language, which takes "°C" in UTF-8 for "Â°C".
    reading = from_bytes(
        data,
        cp_isolation=list(_ENCODINGS),
        threshold=float("inf"),
        steps=1,
        chunk_size=1,
        preemptive_behaviour=False,
    ).best()
    if reading is None:
        return None
    return Decoded(str(reading).lstrip("\ufeff"), _ENCODINGS[reading.encoding])


def glimpse(head: bytes) -> str:
    """Return the first bytes of any file as text, only to tell what kind of file it is."""
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return head.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
