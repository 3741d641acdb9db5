"""Long work that needs no session, such as a comparison, done beside the stepping."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from onnxstep.progress import Progress
from onnxstep_app.web.messages import explain

T = TypeVar("T")


class _CancelledError(BaseException):
    """Not an Exception, so that the work can't take it for a failure of its own."""


class Task(Generic[T]):
    """Starts at once. Cancelling takes effect when the work next reports progress."""

    def __init__(self, work: Callable[[Progress], T], earlier: "Task[T] | None" = None) -> None:
        self.result: T | None = None
        self.earlier = earlier  # the last of its kind that succeeded, until this one does
        self.error: str | None = None
        self.stage = "Starting"
        self.fraction: float | None = None
        self.running = True
        self.cancelled = False
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    @property
    def latest(self) -> T | None:
        """Its result, or until it has one, the result from before it."""
        earlier = self.earlier
        return earlier.result if self.result is None and earlier else self.result

    def cancel(self) -> None:
        self.cancelled = True

    def _report(self, stage: str, done: int, total: int | None) -> None:
        if self.cancelled:
            raise _CancelledError
        self.stage, self.fraction = stage, done / total if total else None

    def _run(self, work: Callable[[Progress], T]) -> None:
        try:
            self.result = work(self._report)
            self.earlier = None
        except _CancelledError:
            pass
        except Exception as error:
            self.error = explain(error)
        finally:
            self.running = False
