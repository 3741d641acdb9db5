"""Starting over on other inputs, another precision or a new export, with the user's work."""

from collections.abc import Collection, Sequence
from typing import Any

from onnxstep.debug import Check
from onnxstep.execution import fitted
from onnxstep.model import Model
from onnxstep.programs import program_of, script_of
from onnxstep_app.web.jobs import ask_first
from onnxstep_app.web.workspace import Workspace, browsable_session

MOST_LISTED = 8


def restart(
    workspace: Workspace,
    model: Model | None = None,
    *,
    lost: Sequence[str] = (),
    kept_tasks: Collection[str] = (),
    **changes: Any,
) -> list[str]:
    """Start over with other `Session` arguments, and ask first if any work can't come along.

    `lost` has notes on what the caller already knows can't. Returns notes for the user.
    """
    old, run = workspace.session, workspace.handle.run
    policy, unfit = run.scenario.precision, list[str]()
    if policy and model:
        policy, unfit = fitted(policy, model)
    settings = {
        "inputs": workspace.handle.feed,
        "seed": run.scenario.seed,
        "precision": policy,
        "memory": run.store.budget,
        "max_iterations": run.scenario.max_iterations,
    }
    new = browsable_session(model or old.model, **{**settings, **changes})
    if lost := [*lost, *unfit, *workspace.handle.hand_over(new)]:
        more = [f"And {len(lost) - MOST_LISTED:,} more."] * (len(lost) > MOST_LISTED)
        ask_first("\n".join([*lost[:MOST_LISTED], *more]), "Go on, and keep the rest")
    new.model.ledger.read |= old.model.ledger.read  # the inputs may be the same
    workspace.use(new, kept_tasks)
    checks = {str(each) for each in old.breakpoints if isinstance(each.when, Check)}
    ended = checks - set(map(str, new.breakpoints))
    return [
        f"The breakpoint '{each}' no longer applies. It was about the earlier run."
        for each in ended
    ]


def with_same_calls(model: Model, like: Model) -> Model:
    """Return a new export as the generation or the stream that the old one was part of."""
    script = script_of(like)
    return program_of(model, script.calls) if script and not script_of(model) else model


def confirm_leaving(workspace: Workspace) -> None:
    if workspace.has_unsaved_work:
        ask_first(unsaved_work(workspace), "Go on without them")


def unsaved_work(workspace: Workspace) -> str:
    name = workspace.session.model.name
    return f"The edits, breakpoints, watches and overrides on {name} are not saved."
