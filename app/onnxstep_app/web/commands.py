"""What a callback calls to read the session, to change it, or to send a file."""

from collections.abc import Callable, Mapping
from concurrent.futures import wait
from typing import Any

from dash import ctx, set_props
from dash.dcc.express import send_bytes

from onnxstep_app.web import jobs
from onnxstep_app.web.controls import Children, alert, empty_state
from onnxstep_app.web.jobs import Job, Outcome
from onnxstep_app.web.messages import explain
from onnxstep_app.web.page import Page, current_page

# Seconds. A waiting callback holds one of the browser's few connections, and Pause needs one too.
START_WAIT = 8
READ_WAIT = 3

View = Mapping[str, Any] | None


def run_command(
    function: Callable[..., str | None], *arguments: Any, view: View = None, then: View = None
) -> str:
    """Do `function(page, *arguments)` on the worker, after the commands before it.

    Whatever moves or replaces the session is a command. A text that it returns is shown. Success
    closes the form that asked, and changes the view by `then`.

    Returns:
        What went wrong, for the form's error line. Outside a form, that is shown as a notice.
    """
    return run_job(_job(function, arguments, view, then, uses_session=True))


def run_action(
    function: Callable[..., str | None], *arguments: Any, view: View = None, then: View = None
) -> str:
    """Like `run_command`, but at once, even during a run. It must not read tensors or move it."""
    return run_job(_job(function, arguments, view, then, uses_session=False))


def run_job(job: Job) -> str:
    future = jobs.start(current_page().workspace, job)
    if not wait([future], START_WAIT).done and future.cancel():
        outcome: Outcome = {"error": "The run is still going. Pause it, and try again."}
    else:
        wait([future])
        outcome = jobs.outcome_of(future)
    report({**outcome, "controls": list(job.controls)})
    return outcome.get("error", "")


def report(outcome: Outcome) -> None:
    set_props("exchange", {"outcome": outcome})


def clicked() -> Any:
    """Return the `value` of the id `{key: value}` whose component woke this callback."""
    (value,) = ctx.triggered_id.values()
    return value


def send_file(name: str, content: bytes) -> None:
    set_props("download", {"data": send_bytes(content, name)})


def drawn(build: Callable[[Page], Children], view: View = None) -> Children:
    """Return `build(page)`, made while the session holds still, or else why there is nothing."""
    page = current_page(view)
    with page.workspace.worker.reading(READ_WAIT) as readable:
        if not readable:
            return empty_state("A slow node is running. This can be shown once it has ended.")
        try:
            return build(page)
        except Exception as error:
            return alert(explain(error))


def _job(
    function: Callable[..., str | None],
    arguments: tuple[Any, ...],
    view: View,
    then: View,
    uses_session: bool,
) -> Job:
    controls = (ctx.triggered_id,) if isinstance(ctx.triggered_id, str) else ()
    return Job(
        lambda page: function(page, *arguments), view or {}, uses_session, then or {}, controls
    )
