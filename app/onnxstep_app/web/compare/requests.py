"""What the user asked to compare with, and starting that beside the stepping."""

import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from onnxstep.comparison.api import compare
from onnxstep.comparison.dispatch import Other, with_saved_inputs
from onnxstep.comparison.reruns import RunSource
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.source import Source
from onnxstep.debug.session import Session, cursor_of
from onnxstep.errors import Error
from onnxstep.inputs.resolve import resolve_inputs
from onnxstep.model.hub import is_hub_address
from onnxstep.model.loader import load_from_hub
from onnxstep.progress import Progress
from onnxstep_app.web.compare.compared import TASK, Compared
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Workspace, session_on

# Besides these, a request is against a runtime or a precision, named as for `--against`.
FILE, INPUTS, UNEDITED = "file", "inputs", "unedited"
GIVEN = "given"  # by `show`. Only the user's code can make it again.


@dataclass(frozen=True)
class Request:
    against: str
    path: Path | None = None  # of the file, or of the other inputs
    mapping: Path | None = None
    provider: str | None = None
    mask: str | None = None
    rtol: float | None = None
    atol: float | None = None
    name: str = ""  # of the other side of a given comparison
    id: str = field(init=False, default_factory=lambda: secrets.token_hex(4))

    @property
    def label(self) -> str:
        if self.against == UNEDITED:
            return "this run without its edits"
        if self.against == GIVEN:
            return self.name
        return (self.path.name or str(self.path)) if self.path else self.against


# Each is kept with its model's place, so that it outlasts a reload and new inputs.
_latest: WeakKeyDictionary[Workspace, tuple[object, Request]] = WeakKeyDictionary()


def last_request(page: Page) -> Request | None:
    about, request = _latest.get(page.workspace, (None, None))
    return request if about == _identity(page.workspace) else None


def start(workspace: Workspace, request: Request) -> None:
    """Compare the run as it is now, with its edits and precision."""
    opened = _open_file(workspace, request)
    still = _copy(workspace.session)
    run = cursor_of(still).run
    if request.against == GIVEN:
        raise Error("That comparison was made in Python. Make it again there, or choose Against.")
    if request.against == UNEDITED and not run.scenario.edits:
        raise Error("This run has no edits.")

    def work(progress: Progress) -> Compared:
        comparison = compare(
            still,
            opened or _other(request, still, progress),
            rtol=request.rtol,
            atol=request.atol,
            mask=request.mask,
            mapping=None if opened else request.mapping,
            provider=request.provider,
            memory=run.store.budget,
            progress=progress,
        )
        return Compared(comparison, run.scenario)

    stop(workspace)
    _latest[workspace] = _identity(workspace), request
    workspace.start_task(TASK, work)


def present(workspace: Workspace, comparison: Comparison) -> None:
    """Show a comparison that the user's own code has made."""
    found = Compared(comparison, workspace.session.scenario, is_ours=False)
    _latest[workspace] = _identity(workspace), Request(GIVEN, name=comparison.against)
    workspace.start_task(TASK, lambda _: found)


def stop(workspace: Workspace) -> None:
    if (task := workspace.tasks.get(TASK)) is None:
        return
    workspace.drop_task(TASK)
    # One that is still being exported lets go of its files when it is forgotten.
    if task.result and task.result.is_ours and not task.result.lock.locked():
        task.result.comparison.close()


def _identity(workspace: Workspace) -> object:
    return workspace.session.model.path or workspace.model_id


def _open_file(workspace: Workspace, request: Request) -> Source | None:
    """A run on generated inputs starts over on those that saved activations were made with."""
    session = workspace.session
    if request.against != FILE or request.path is None or session.edits:
        return None
    other, inputs = with_saved_inputs(session.model, request.path, session.inputs, request.mapping)
    if inputs is not session.inputs:
        workspace.restart_with(inputs=inputs, fill=True)
    return other if isinstance(other, Source) else None


def _copy(session: Session) -> Session:
    """Return a session that the user's next edit won't reach."""
    run = cursor_of(session).main.run
    return session_on(run.model, run.scenario, session.inputs, run.store.budget)


def _other(request: Request, session: Session, progress: Progress) -> Other:
    model, scenario = session.model, cursor_of(session).run.scenario
    if request.against == UNEDITED:
        return RunSource(model, replace(scenario, edits=()), request.label)
    if request.against == INPUTS:
        values = resolve_inputs(model, request.path, seed=scenario.seed).values
        return RunSource(model, replace(scenario, inputs=values), f"the run on {request.label}")
    if is_hub_address(request.path):
        return load_from_hub(request.path, progress)
    return request.path or request.against
