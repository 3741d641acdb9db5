"""How readers refuse a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxstep.errors import InputError, KernelError, ModelError, suggestion
from onnxstep.ledger import note_read
from onnxstep.tensors import memory
from onnxstep.wording import size_text


class FormatError(InputError):
    """What is wrong with some content, as a clause. `reading` adds which file it was."""


@contextmanager
def reading(path: Path, part: str | None = None) -> Iterator[None]:
    """Turn any failure to read a file, or a named part of it, into an InputError."""
    note_read(path)
    what = f"'{path}'" if part is None else f"'{part}' in '{path}'"
    try:
        yield
    except (FormatError, ModelError, KernelError) as error:
        raise InputError(f"Can't read {what}: {str(error).rstrip('.')}.") from None
    except FileNotFoundError:
        hint = suggestion(path.name, _neighbours(path))
        raise InputError(f"Can't read {what}: there is no such file.{hint}") from None
    except OSError as error:
        raise InputError(f"Can't read {what}: {error.strerror or error}.") from None
    except MemoryError:
        raise InputError(f"Can't read {what}: there is not enough memory for it.") from None


def check_room(needed: int) -> None:
    """Refuse work that would take more memory than there is, before it starts."""
    if needed > memory.ALWAYS_FITS and needed > (free := memory.free_memory()):
        raise FormatError(
            f"it needs about {size_text(needed)} of memory, and only {size_text(free)} is free"
        )


def _neighbours(path: Path) -> list[str]:
    try:
        with os.scandir(path.parent) as found:
            return [each.name for each, _ in zip(found, range(1000), strict=False)]
    except OSError:
        return []
