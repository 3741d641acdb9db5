"""Long work that needs no session, such as a comparison, done beside the stepping."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from onnxstep.errors import Error
from onnxstep.progress import Progress

T = TypeVar("T")

_log = logging.getLogger("onnxstep")


def explain(error: BaseException) -> str:
    """Return what to tell the user. A fault of ours keeps its traceback for the debug log."""
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "There isn't enough memory for that."
    _log.debug("Unexpected error", exc_info=error)
    return f"onnxstep hit a fault of its own ({type(error).__name__}: {error}). Please report it."


class _CancelledError(BaseException):
    """Not an Exception, so that the work can't take it for a failure of its own."""


class Task(Generic[T]):
    """Starts at once. Cancelling takes effect when the work next reports progress."""

    def __init__(self, work: Callable[[Progress], T]) -> None:
        self.result: T | None = None
        self.error: str | None = None
        self.stage = "Starting"
        self.fraction: float | None = None
        self.running = True
        self.cancelled = False
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def cancel(self) -> None:
        self.cancelled = True

    def _report(self, stage: str, done: int, total: int | None) -> None:
        if self.cancelled:
            raise _CancelledError
        self.stage, self.fraction = stage, done / total if total else None

    def _run(self, work: Callable[[Progress], T]) -> None:
        try:
            self.result = work(self._report)
        except _CancelledError:
            pass
        except Exception as error:
            self.error = explain(error)
        finally:
            self.running = False
