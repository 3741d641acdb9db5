"""Keeps track of the files that a piece of work reads, so that no save destroys one.

Every reader calls `note_read`, and every save goes through `atomic.py`, which asks here first.
Both act on the ledgers that are open: a command has one, and so has each `Model`, for the Python
API and the page.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from onnxstep.errors import Error

StrPath = str | os.PathLike[str]


class Ledger:
    def __init__(self) -> None:
        self.read: set[str] = set()
        self.saved: set[str] = set()  # its own results, which it may read back and save again

    @contextmanager
    def open(self) -> Iterator[None]:
        with _opening((*_scopes.get(), _Scope(self, set()))):
            yield


class _Scope(NamedTuple):
    """An open ledger, with the saves that have been announced since it was opened."""

    ledger: Ledger
    planned: set[str]


_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("ledgers", default=())
# Plugins, whose kernels stay registered for as long as the process lives.
_always_needed: set[str] = set()


def note_read(path: StrPath, *, for_good: bool = False) -> None:
    """Raises Error if a save to that file is planned, so that no work is done in vain."""
    name = os.path.abspath(path)  # noqa: PTH100 (Path is slow, and a dump may have 200,000 files)
    if for_good:
        _always_needed.add(name)
    for ledger, planned in _scopes.get():
        if name not in ledger.read and not any(_is_same_file(name, x) for x in ledger.saved):
            ledger.read.add(name)
            if target := next((each for each in planned if _is_same_file(each, name)), None):
                raise _refusal(target, name)


def check_unread(target: StrPath) -> None:
    for name in _always_needed.union(*(scope.ledger.read for scope in _scopes.get())):
        if _is_same_file(target, name):
            raise _refusal(target, name)


def plan_save(target: StrPath) -> None:
    check_unread(target)
    for scope in _scopes.get():
        scope.planned.add(os.fspath(target))


def note_saved(target: StrPath) -> None:
    for scope in _scopes.get():
        scope.ledger.saved.add(os.path.realpath(target))


@contextmanager
def unnoted() -> Iterator[None]:
    """For a look at a file that the work doesn't depend on."""
    with _opening(()):
        yield


def _is_same_file(one: StrPath, other: StrPath) -> bool:
    """Sees through symbolic and hard links, and file systems that ignore case."""
    with suppress(OSError, ValueError):
        return os.path.samefile(one, other)  # noqa: PTH121
    return False


@contextmanager
def _opening(scopes: tuple[_Scope, ...]) -> Iterator[None]:
    token = _scopes.set(scopes)
    try:
        yield
    finally:
        _scopes.reset(token)


def _refusal(target: StrPath, needed: str) -> Error:
    is_link = os.path.abspath(target) != needed  # noqa: PTH100
    what = f"'{needed}', which" if is_link else "a file that"
    return Error(f"Saving to '{target}' would overwrite {what} is needed. Choose another place.")
