"""Makes calls on a shown session, from a notebook or a script, take turns with the page's."""

import contextvars
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from onnxstep.debug import Host
from onnxstep.errors import Error
from onnxstep_app.web.worker import Worker

T = TypeVar("T")

WAKE_SECONDS = 0.1  # on Windows, Ctrl-C doesn't end a wait that has no limit


@dataclass
class PageHost(Host):
    worker: Worker
    submit: Callable[[Callable[[], Any]], Future[Any]]
    pause: Callable[[], None]
    on_progress: Callable[[], None]

    def move(self, command: Callable[[], T]) -> T:
        if self.worker.is_held_here:
            return command()
        # With the caller's context, what a condition prints goes to the cell that called.
        context = contextvars.copy_context()
        future: Future[T] = self.submit(lambda: context.run(command))
        try:
            while not future.done():
                wait([future], WAKE_SECONDS)
            return future.result()
        except CancelledError:
            raise Error("The page was paused or closed before this command began.") from None
        except KeyboardInterrupt:
            self._interrupt(future)
            raise

    def read(self, question: Callable[[], T]) -> T:
        if self.worker.is_held_here:
            return question()
        with self.worker.reading():
            return question()

    def between_nodes(self) -> None:
        self.on_progress()

    def _interrupt(self, future: Future[Any]) -> None:
        while not future.cancel() and not future.done():
            self.pause()
            wait([future], WAKE_SECONDS)
