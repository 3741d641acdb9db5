"""Pausing Python's garbage collector."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Pauses:
    """Those of several threads may overlap, and the last to end turns it on again."""

    lock, count, was_on = threading.Lock(), 0, False


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many lasting objects, which the collector would keep going through."""
    with _Pauses.lock:
        _Pauses.was_on = _Pauses.was_on if _Pauses.count else gc.isenabled()
        _Pauses.count += 1
        gc.disable()
    try:
        yield
    finally:
        with _Pauses.lock:
            _Pauses.count -= 1
            if _Pauses.was_on and not _Pauses.count:
                gc.enable()
