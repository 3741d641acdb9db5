"""Byte counts as people type them. Units are decimal unless they say otherwise (MiB)."""

import re

from onnxstep.errors import Error

_PREFIXES = ["", "K", "M", "G", "T", "P", "E"]
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGTPE])(I?))?B?\s*", re.IGNORECASE)


def parse_size(size: str | float) -> int:
    """Return the bytes in a size such as "2GB", "512 MiB" or 1000."""
    match = _SIZE.fullmatch(size if isinstance(size, str) else f"{size:f}")
    if match is None:
        raise Error(f"'{size}' is not a size. Write it as 2GB, 500MB or a number of bytes.")
    number, prefix, binary = match.groups()
    return int(
        float(number) * (1024 if binary else 1000) ** _PREFIXES.index((prefix or "").upper())
    )
