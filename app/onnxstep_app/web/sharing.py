"""Makes calls on a shown session, from a notebook or a script, take turns with the page's."""

import contextvars
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from typing import TYPE_CHECKING, Any, TypeVar

from onnxstep.debug.hosting import Host
from onnxstep.errors import Error

if TYPE_CHECKING:
    from onnxstep_app.web.workspace import Workspace

T = TypeVar("T")

WAKE_SECONDS = 0.1  # on Windows, Ctrl-C doesn't end a wait that has no limit


class PageHost(Host):
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace

    def move(self, command: Callable[[], T]) -> T:
        if self._workspace.worker.is_held_here:
            return command()
        # With the caller's context, what a condition prints goes to the cell that called.
        context = contextvars.copy_context()
        future = self._workspace.submit(lambda: context.run(command))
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
        if self._workspace.worker.is_held_here:
            return question()
        with self._workspace.worker.reading():
            return question()

    def between_nodes(self) -> None:
        self._workspace.between_nodes()

    def _interrupt(self, future: Future[Any]) -> None:
        while not future.cancel() and not future.done():
            self._workspace.session.pause()
            wait([future], WAKE_SECONDS)
