"""Starts a comparison beside the stepping. The one before it stays until it has succeeded."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from onnxstep.comparison import (
    UNBATCHED,
    UNPADDED,
    Comparison,
    Other,
    RunSource,
    Source,
    compare,
    varied,
    with_saved_inputs,
)
from onnxstep.errors import Error
from onnxstep.execution import Run
from onnxstep.inputs import Feed, resolve_inputs
from onnxstep.model import Model, is_hub_address, load_from_hub
from onnxstep.programs import script_of
from onnxstep.progress import Progress
from onnxstep_app.web.compare.compared import TASK, Compared
from onnxstep_app.web.compare.requests import FILE, GIVEN, INPUTS, UNEDITED, Request, remember
from onnxstep_app.web.jobs import ask_first
from onnxstep_app.web.restarting import restart
from onnxstep_app.web.workspace import Workspace


def start(workspace: Workspace, request: Request) -> None:
    """Compare the run as it is now, with its edits and precision."""
    opened = _open_file(workspace, request)
    if workspace.handle.feed.generated.issuperset(workspace.handle.feed.values):
        vary_inputs(workspace, request.against)
    still = workspace.handle.snapshot()
    run, budget = still.run, workspace.handle.run.lend_memory()
    if request.against == GIVEN:
        raise Error("That comparison was made in Python. Make it again there, or choose Against.")
    if request.against == UNEDITED and not run.scenario.edits:
        raise Error("This run has no edits.")

    def work(progress: Progress) -> Compared:
        comparison = compare(
            still.session,
            opened or _other(request, run, progress),
            **(replace(request, mapping=None) if opened else request).options,
            memory=budget,
            progress=progress,
        )
        return Compared(comparison, run.scenario, request)

    start_work(workspace, request, work)


def present(workspace: Workspace, comparison: Comparison) -> None:
    """Show a comparison that the user's own code has made."""
    request = Request(GIVEN, name=comparison.against)
    found = Compared(comparison, workspace.handle.run.scenario, request)
    start_work(workspace, request, lambda _: found)


def start_work(
    workspace: Workspace, request: Request, work: Callable[[Progress], Compared | None]
) -> None:
    earlier = workspace.result_of(TASK)

    def replace_earlier(progress: Progress) -> Compared | None:
        found = work(progress)
        if found:
            progress("Done", 1, 1)  # the last chance to be cancelled
        _let_go(earlier)
        return found

    remember(workspace, request)
    workspace.start_task(TASK, replace_earlier)


def stop(workspace: Workspace) -> None:
    found = workspace.result_of(TASK)
    workspace.drop_task(TASK)
    _let_go(found)


def named(request: Request, progress: Progress) -> str | Path | Model:
    """Return the other side as `--against` would name it, but with a download done."""
    if is_hub_address(request.path):
        return load_from_hub(request.path, progress)
    return request.path or request.against


def _let_go(found: Compared | None) -> None:
    # The page doesn't close one that it was only shown. One that is still being exported lets go
    # of its files when it is forgotten.
    if found and found.request.against != GIVEN and not found.lock.locked():
        found.comparison.close()


def _open_file(workspace: Workspace, request: Request) -> Source | None:
    """A run on generated inputs starts over on those that saved activations were made with."""
    session, feed = workspace.session, workspace.handle.feed
    if request.against != FILE or request.path is None or session.edits:
        return None
    other, inputs = with_saved_inputs(session.model, request.path, feed, request.mapping)
    if inputs is not feed:
        restart(workspace, inputs=inputs, fill=True)
    return other if isinstance(other, Source) else None


def vary_inputs(workspace: Workspace, against: str) -> None:
    """A run with one row, or with no padding, starts over on inputs that have what it lacks."""
    model, feed = workspace.session.model, workspace.handle.feed
    if against in (UNBATCHED, UNPADDED) and script_of(model) is None:
        seed = workspace.handle.run.scenario.seed
        inputs, note = varied(model, against, feed.values, seed)
        if note and not feed.generated.issuperset(feed.values):
            ask_first(f"{note} The run has to start over on those inputs.", "Start over")
        if note:
            varied_feed = Feed(dict(inputs), (note,), feed.generated)
            restart(workspace, inputs=varied_feed, kept_tasks=["checks"])


def _other(request: Request, run: Run, progress: Progress) -> Other:
    model, scenario = run.model, run.scenario
    if request.against == UNEDITED:
        return RunSource(model, replace(scenario, edits=()), request.label)
    if request.against == INPUTS:
        values = resolve_inputs(model, request.path, seed=scenario.seed).values
        return RunSource(model, replace(scenario, inputs=values), f"the run on {request.label}")
    return named(request, progress)
