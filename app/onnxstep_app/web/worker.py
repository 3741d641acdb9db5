"""The one thread that runs commands, and the lock under which others may read the session."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

_Job = tuple[Future[Any], Callable[[], Any]]


class Worker:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._unfinished: set[Future[Any]] = set()
        self._lock = threading.Lock()
        # A reader holds this while it waits, which makes the worker queue behind it.
        self._turnstile = threading.Lock()
        self._here = threading.local()
        threading.Thread(target=self._run, name="onnxstep-worker", daemon=True).start()

    @property
    def busy(self) -> bool:
        return any(not future.done() for future in list(self._unfinished))

    @property
    def is_held_here(self) -> bool:
        """Whether this thread is the worker, or a reader that has been let in."""
        return getattr(self._here, "holds", False)

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        self._jobs.put((future, job))
        return future

    def drop_waiting(self) -> None:
        for future in list(self._unfinished):
            future.cancel()

    def close(self) -> None:
        self.drop_waiting()
        self._jobs.put(None)

    @contextmanager
    def reading(self, timeout: float = -1) -> Iterator[bool]:
        """Hold the session still. Yields False if a slow node kept it for the whole timeout."""
        got = False
        if self._turnstile.acquire(timeout=timeout):
            try:
                got = self._lock.acquire(timeout=timeout)
            finally:  # a notebook's wait can be interrupted
                self._turnstile.release()
        try:
            self._here.holds = got
            yield got
        finally:
            self._here.holds = False
            if got:
                self._lock.release()

    def let_readers_in(self) -> None:
        """Called by a long command between two nodes."""
        self._lock.release()
        self._acquire()

    def _acquire(self) -> None:
        with self._turnstile:
            self._lock.acquire()

    def _run(self) -> None:
        self._here.holds = True
        while (item := self._jobs.get()) is not None:
            future, job = item
            if not future.set_running_or_notify_cancel():
                continue
            self._acquire()
            try:
                future.set_result(job())
            except BaseException as error:  # a user's condition may even call exit()
                future.set_exception(error)
            finally:
                self._lock.release()
