"""The quick exchange: do the browser tab's actions, and answer with the parts that have changed."""

import json
import zlib
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from dash.development.base_component import Component

from onnxstep_app.web import jobs, parts
from onnxstep_app.web.controls import alert
from onnxstep_app.web.jobs import Job, Outcome
from onnxstep_app.web.messages import explain
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Workspace

COMMAND_WAIT = 0.08  # a command that takes longer is reported as running, and asked after again
READ_WAIT = 0.15


def sync(workspace: Workspace, request: dict[str, Any]) -> str:
    """Return the reply for the script as JSON, with each pane, feed and Store that has changed."""
    started = [_start(workspace, request["view"], each) for each in request["actions"]]
    wait(started, timeout=COMMAND_WAIT)
    with workspace.worker.reading(READ_WAIT) as readable:
        # Only now, since a command may have ended during the wait.
        outcomes = _collect(workspace, request["waiting"])
        working = any(task.running for task in list(workspace.tasks.values()))
        model_id = workspace.model_id
        view = request["view"] if request["model"] == model_id else workspace.start_view
        page, digests = Page(workspace, view), dict(request["digests"])
        running = page.running
        pausing = readable and request["resting"]
        resting = pausing and not running
        due = {"always": True, "stepping": readable, "pausing": pausing, "resting": resting}
        stores = parts.STORES if request["resting"] else {}
        changed = {
            "panes": _changed(page, "pane", parts.PANES, due, digests, alert),
            "feeds": _changed(page, "feed", parts.FEEDS, due, digests, _as_error),
            "stores": _changed(page, "store", stores, due, digests, _as_error),
        }
    state = {
        "model": model_id,
        "view": view if request["model"] != model_id else None,
        "running": running,
        "working": working,
        "rested": resting,
        "outcomes": outcomes,
        "digests": digests,
    }
    return _joined({"state": to_json(state)} | {k: _joined(v) for k, v in changed.items()})


def _joined(members: dict[str, str]) -> str:
    """Return an object whose members are JSON already."""
    return "{" + ",".join(f"{json.dumps(name)}:{text}" for name, text in members.items()) + "}"


def _start(workspace: Workspace, view: dict[str, Any], action: dict[str, Any]) -> Future[Outcome]:
    name, arguments = action["name"], action["arguments"]
    function, uses_session = parts.ACTIONS[name]
    future = jobs.start(
        workspace, Job(lambda page: function(page, **arguments), view, uses_session)
    )
    workspace.outcomes[action["token"]] = name, future
    return future


def _collect(workspace: Workspace, tokens: list[str]) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    for token in tokens:
        name, future = workspace.outcomes.get(token, ("", None))
        if future is None:
            outcomes[token] = {"error": "A request got no answer, so it may not have been done."}
        elif future.done():
            del workspace.outcomes[token]
            is_paused_move = future.cancelled() and name in parts.MOVES
            outcomes[token] = {} if is_paused_move else jobs.outcome_of(future)
    return outcomes


def _changed(
    page: Page,
    kind: str,
    builders: dict[str, parts.Builder],
    due: dict[str, bool],
    digests: dict[str, int],
    failed: Callable[[str], object],
) -> dict[str, str]:
    """Build the parts that are due, as JSON text, and keep those that the tab doesn't have."""
    changed = {}
    for name, builder in builders.items():
        if not due[builder.when]:
            continue
        try:
            text = to_json(builder.build(page))
        except Exception as error:  # shown in the part's place, and the rest of the page works
            text = to_json(failed(explain(error)))
        digest = zlib.crc32(text.encode())
        if digests.get(f"{kind} {name}") != digest:
            changed[name], digests[f"{kind} {name}"] = text, digest
    return changed


def _as_error(message: str) -> dict[str, str]:
    return {"error": message}


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return value.to_plotly_json()
    return value.tolist()  # NumPy's arrays and numbers


_STRICT = json.JSONEncoder(
    separators=(",", ":"), allow_nan=False, check_circular=False, default=_plain
)


def to_json(data: Any) -> str:
    """Browsers parse only strict JSON, so NaN and Inf go as null."""
    try:
        return _STRICT.encode(data)
    except ValueError:
        loose = json.dumps(data, default=_plain)
        return _STRICT.encode(json.loads(loose, parse_constant=lambda _: None))
