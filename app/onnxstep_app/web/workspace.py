"""What every tab of one server shares: the session, and the work going on around it."""

import secrets
import time
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from onnxstep.debug import Check, Session, SessionHandle
from onnxstep.errors import Error, InputError
from onnxstep.inputs import Feed, InputSource
from onnxstep.model import Model
from onnxstep.progress import Progress
from onnxstep.temporary import remove, temporary_folder
from onnxstep_app.web.sharing import PageHost
from onnxstep_app.web.tasks import Task
from onnxstep_app.web.worker import Worker

T = TypeVar("T")


@dataclass
class Download:
    stage: str
    done: int = 0
    total: int | None = None
    cancelled: bool = False

    def report(self, stage: str, done: int, total: int | None) -> None:
        if self.cancelled:
            raise Error("The download was cancelled.")
        self.stage, self.done, self.total = stage, done, total


class Workspace:
    def __init__(self, session: Session) -> None:
        self.worker = Worker()
        self.model_id = ""  # changes when another model is opened, or this one is reloaded
        self.revision = 0  # changes with every command and action
        # They describe one model on one set of inputs. Other threads go through the dictionary,
        # so it is replaced and never changed.
        self.tasks: dict[str, Task[Any]] = {}
        # Each action's name and outcome, until its tab collects that.
        self.outcomes: dict[str, tuple[str, Future[Any]]] = {}
        self.grids: dict[str, Any] = {}  # the rows of each table that has been shown
        self.start_view: dict[str, Any] = {}  # what a new tab shows first
        self.saved_path: Path | None = None
        self.download: Download | None = None  # that a command is waiting for
        self._uploads = temporary_folder()
        self._remove_uploads = weakref.finalize(self, remove, self._uploads)
        self._cache: dict[str, tuple[object, Any]] = {}
        self._measured = 0
        self.handle = SessionHandle(session)
        self.use(session)
        self._saved_work = self._work()

    @property
    def session(self) -> Session:
        return self.handle.session

    def use(self, session: Session, kept_tasks: Collection[str] = ()) -> None:
        """Make a session the current one. Until this succeeds, the old one stays."""
        old, new = self.handle, SessionHandle(session)
        is_other_model = session.model is not old.session.model
        if not self.model_id or is_other_model:
            self.model_id = secrets.token_hex(4)
        if is_other_model or new.feed is not old.feed:
            self._drop_tasks(kept_tasks)
        self.handle, self._cache, self.grids = new, {}, {}
        old.detach()
        new.attach(PageHost(self.worker, self.submit, session.pause, self._between_nodes))

    def mark_saved(self, path: Path | None) -> None:
        """Note that the work as it is now is safe, and where it was saved."""
        self.saved_path, self._saved_work = path, self._work()

    @property
    def has_unsaved_work(self) -> bool:
        return not self._work() <= self._saved_work

    def _work(self) -> set[str]:
        session = self.session
        breakpoints = (each for each in session.breakpoints if not isinstance(each.when, Check))
        overrides = policy.overrides if (policy := self.handle.run.scenario.precision) else ()
        return set(map(str, (*session.edits, *breakpoints, *session.watches, *overrides)))

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Queue a command for the worker."""

        def run() -> T:
            self._measured = self.handle.cursor.position
            try:
                with self.session.model.ledger.open():
                    return job()
            finally:
                self._measure()
                self.revision += 1

        return self.worker.submit(run)

    def pause(self) -> None:
        self.worker.drop_waiting()
        self.session.pause()
        if download := self.download:
            download.cancelled = True

    def come_to_rest(self) -> None:
        """Pause, and wait for the node that is running, so that others can have the session."""
        while self.worker.busy and not self.worker.is_held_here:
            self.pause()
            time.sleep(0.01)

    def start_task(self, name: str, work: Callable[[Progress], T]) -> Task[T]:
        """Start long work. The last result of that name stays until this one has succeeded."""
        if earlier := self.tasks.get(name):
            earlier.cancel()
            earlier = earlier if earlier.result is not None else earlier.earlier
        ledger = self.session.model.ledger

        def work_on_model(progress: Progress) -> T:
            with ledger.open():
                return work(progress)

        task = Task(work_on_model, earlier)
        self.tasks = {**self.tasks, name: task}
        return task

    def result_of(self, name: str) -> Any:
        """Return the result of the last task of a name that succeeded, or None."""
        task = self.tasks.get(name)
        return task.latest if task else None

    def cancel_task(self, name: str) -> None:
        """Go back to the task before. A click that comes too late takes nothing away."""
        if (task := self.tasks.get(name)) and task.result is None:
            earlier = task.earlier
            self.drop_task(name)
            self.tasks = {**self.tasks, name: earlier} if earlier else self.tasks

    def drop_task(self, name: str) -> None:
        if task := self.tasks.get(name):
            task.cancel()
        self.tasks = {key: each for key, each in self.tasks.items() if key != name}

    def cached(self, name: str, key: object, make: Callable[[], T]) -> T:
        """Return `make()`, worked out again only when `key` or the session changes."""
        entry = self._cache.get(name)
        if entry is None or entry[0] != key:
            entry = self._cache[name] = key, make()
        value: T = entry[1]
        return value

    def upload_folder(self, batch: str) -> Path:
        """Files that are dropped together share a folder, as a model and its weights must."""
        if not batch.isalnum():
            raise Error("That upload was not started by this page.")
        folder = self._uploads / batch
        folder.mkdir(exist_ok=True)
        return folder

    def is_upload(self, path: Path) -> bool:
        return path.is_relative_to(self._uploads)

    def close(self) -> None:
        self.pause()
        self._drop_tasks()
        self.handle.detach()
        self.worker.close()
        self._remove_uploads()

    def _drop_tasks(self, kept: Collection[str] = ()) -> None:
        for name in self.tasks.keys() - set(kept):
            self.drop_task(name)

    def _between_nodes(self) -> None:
        self._measure()
        self.worker.let_readers_in()

    def _measure(self) -> None:
        """Note the magnitudes of new results while they are still held, for marks and colours."""
        cursor = self.handle.cursor
        for tick in range(self._measured, cursor.position):
            if tick in cursor.run.store.results:
                cursor.run.peak(tick)
        self._measured = cursor.position


def browsable_session(model: Model, inputs: InputSource = None, **settings: Any) -> Session:
    """Return a session even if no inputs can be generated, so that the graph still opens."""
    try:
        return Session(model, inputs, **settings)
    except InputError as error:
        if inputs:
            raise
        return Session(model, Feed({}, (str(error),)), **settings)
