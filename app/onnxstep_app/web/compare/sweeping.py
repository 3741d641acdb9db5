"""Comparing on many samples, and opening any of them."""

from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

from onnxstep.comparison import Brief, Options, Sweep, brief_for, sweep
from onnxstep.errors import Error
from onnxstep.inputs import Feed, Samples
from onnxstep.progress import Progress
from onnxstep_app.web import parts
from onnxstep_app.web.compare import starting
from onnxstep_app.web.compare.compared import TASK, Compared, compared
from onnxstep_app.web.compare.requests import GIVEN, INPUTS, UNEDITED, Request, last_request
from onnxstep_app.web.page import Page
from onnxstep_app.web.restarting import restart
from onnxstep_app.web.workspace import Workspace


@dataclass(eq=False)
class Swept:
    sweep: Sweep
    brief: Brief
    samples: Samples
    request: Request  # for any one of them
    opened: tuple[str, Feed] | None = None

    def sample(self, page: Page) -> str | None:
        """Return the sample that the run is on, if it is on one."""
        return self.opened[0] if self.opened and self.opened[1] is page.feed else None


# A task would be dropped with the inputs, which is just what opening a sample replaces.
_swept: WeakKeyDictionary[Workspace, Swept] = WeakKeyDictionary()


def swept(page: Page) -> Swept | None:
    """Return the sweep, unless the other side, its settings or our precision have changed since."""
    many = _kept(page)
    return many if many and _applies(page, many) else None


def outdated(page: Page) -> Swept | None:
    """Return the sweep if they have. It shows again once they are as they were."""
    many = _kept(page)
    return many if many and not _applies(page, many) else None


def _applies(page: Page, many: Swept) -> bool:
    found = compared(page)
    is_same_side = found is None or found.request == many.request
    return is_same_side and page.run.scenario.precision == many.brief.scenario.precision


def _kept(page: Page) -> Swept | None:
    found = _swept.get(page.workspace)
    if found and found.brief.model is not page.model:
        forget(page.workspace)
        return None
    return found


def sweep_behind(page: Page, found: Compared) -> tuple[Sweep | None, str]:
    """Return the sweep and the sample that a comparison is of, if it is of one."""
    many, sample = swept(page), found.request.sample
    return (many.sweep, sample) if many and many.sample(page) == sample else (None, "")


def forget(workspace: Workspace) -> None:
    _swept.pop(workspace, None)


def begin(workspace: Workspace, request: Request) -> None:
    """Start whichever is asked for: one comparison, or a sweep."""
    if request.samples is None:
        starting.start(workspace, request)
    else:
        _start_sweep(workspace, request, request.samples)


def compare_again(page: Page) -> None:
    found = compared(page)
    if request := found.request if found else last_request(page):
        begin(page.workspace, replace(request, sample=request.sample * bool(found)))


def sweep_again(page: Page) -> None:
    """Compare the samples of an outdated sweep with what is chosen now."""
    if many := outdated(page):
        shown = compared(page) or many
        begin(page.workspace, replace(shown.request, samples=many.samples, sample=""))


def _start_sweep(workspace: Workspace, request: Request, samples: Samples) -> None:
    if request.against in (INPUTS, UNEDITED, GIVEN):
        raise Error("Samples are compared against a runtime, a precision or a second model.")
    samples.names()  # so that a wrong folder is refused while its form is still open
    options = Options(**request.options)
    handle = workspace.handle
    run, position = handle.run, handle.cursor.position
    budget = run.lend_memory()

    def open_worst(found: Swept) -> None:
        """Unless the user has edits, which may not apply to it, or has moved since."""
        is_as_left = workspace.session is handle.session and handle.cursor.position == position
        if is_as_left and not handle.session.edits and _swept.get(workspace) is found:
            _open(workspace, found, found.sweep.worst)

    def work(progress: Progress) -> None:
        brief = brief_for(run.model, starting.named(request, progress), options, run.scenario)
        result = sweep(brief, samples, partial(_report, progress), memory=budget)
        progress("Done", 1, 1)  # the last chance to be cancelled
        found = _swept[workspace] = Swept(result, brief, samples, replace(request, samples=None))
        workspace.submit(lambda: open_worst(found))

    starting.start_work(workspace, request, work)


def _report(progress: Progress, stage: str, done: int, total: int | None) -> None:
    progress(f"{done:,} of {total:,} done, {stage}", done, total)


@parts.command("open_sample")
def open_sample(page: Page, key: str) -> str:
    found, name = swept(page), key
    if found is None or all(each.name != name for each in found.sweep.samples):
        raise Error("That sample is not in the list any more. Compare the samples again.")
    return " ".join(_open(page.workspace, found, name))


def _open(workspace: Workspace, found: Swept, name: str) -> list[str]:
    """Start the run over on a sample, and compare that. Returns what couldn't be kept."""
    scenario = found.brief.scenario
    feed = found.samples.read(found.brief.model, name, scenario.seed)
    notes = restart(
        workspace, kept_tasks=[TASK], inputs=feed, seed=scenario.seed, precision=scenario.precision
    )
    starting.stop(workspace)
    found.opened = name, workspace.handle.feed
    starting.start(workspace, replace(found.request, sample=name))
    return notes
