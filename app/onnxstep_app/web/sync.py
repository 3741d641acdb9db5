"""One round trip: do the tab's actions, and answer with the parts that have changed."""

import json
import zlib
from concurrent.futures import Future, wait
from operator import methodcaller
from typing import Any

from onnxstep.errors import Error
from onnxstep_app.web import parts
from onnxstep_app.web.elements import el
from onnxstep_app.web.page import Page
from onnxstep_app.web.tasks import explain
from onnxstep_app.web.workspace import Workspace

COMMAND_WAIT = 0.08  # a command that takes longer is reported as running, and asked after again
READ_WAIT = 0.15

_AS_LIST = methodcaller("tolist")  # for NumPy's arrays and numbers
_STRICT = json.JSONEncoder(
    separators=(",", ":"), allow_nan=False, check_circular=False, default=_AS_LIST
)


def sync(workspace: Workspace, request: dict[str, Any]) -> str:
    """Return the reply for the script as JSON, with each panel and feed that has changed."""
    started = [_start(Page(workspace, request["view"]), each) for each in request["actions"]]
    wait(started, timeout=COMMAND_WAIT)
    with workspace.worker.reading(READ_WAIT) as readable:
        # Only now, since a command may have ended during the wait.
        outcomes = _collect(workspace, request["waiting"])
        working = any(task.running for task in list(workspace.tasks.values()))
        model_id = workspace.model_id
        view = request["view"] if request["model"] == model_id else workspace.start_view
        page, digests = Page(workspace, view), dict(request["digests"])
        running = page.running
        resting = readable and request["resting"] and not running
        due = {
            "always": True,
            "unhurried": not _only_moves(request) or request["model"] != model_id,
            "stepping": readable,
            "resting": resting,
        }
        panels = _changed(page, _panels(page), due, digests, "panel")
        feeds = _changed(page, parts.FEEDS, due, digests, "feed")
    state = {
        "model": model_id,
        "view": view if request["model"] != model_id else None,
        "running": running,
        "working": working,
        "rested": resting,
        "outcomes": outcomes,
        "digests": digests,
    }
    return _joined({"state": to_json(state), "panels": _joined(panels), "feeds": _joined(feeds)})


def _joined(members: dict[str, str]) -> str:
    """Return an object whose members are JSON already."""
    return "{" + ",".join(f"{json.dumps(name)}:{text}" for name, text in members.items()) + "}"


def current_tab(page: Page) -> str:
    return name if (name := page.view.get("tab")) in parts.TABS else "steps"


def _only_moves(request: dict[str, Any]) -> bool:
    names = {action["name"] for action in request["actions"]}
    return bool(names) and names <= parts.MOVES


def _panels(page: Page) -> dict[str, parts.Builder]:
    return {**parts.PANELS, "tab": parts.TABS[current_tab(page)].body}


def _start(page: Page, action: dict[str, Any]) -> Future[Any]:
    handler = parts.ACTIONS[action["name"]]
    future: Future[Any] = Future()
    if handler.uses_session:
        future = page.workspace.submit(lambda: handler.function(page, **action["arguments"]))
    else:
        try:
            future.set_result(handler.function(page, **action["arguments"]))
        except Exception as error:
            future.set_exception(error)
    page.workspace.outcomes[action["token"]] = future
    return future


def _collect(workspace: Workspace, tokens: list[str]) -> dict[str, dict[str, str | None]]:
    outcomes: dict[str, dict[str, str | None]] = {}
    for token in tokens:
        future = workspace.outcomes.get(token)
        if future is not None and not future.done():
            continue
        workspace.outcomes.pop(token, None)
        if future is None or future.cancelled():
            outcomes[token] = {}
        elif error := future.exception():
            outcomes[token] = {"error": explain(error)}
        else:
            outcomes[token] = {"notice": future.result()}
    return outcomes


def _changed(
    page: Page,
    builders: dict[str, parts.Builder],
    due: dict[str, bool],
    digests: dict[str, int],
    kind: str,
) -> dict[str, str]:
    """Build the parts that are due, as JSON text, and keep those that the tab doesn't have."""
    changed = {}
    for name, builder in builders.items():
        if due[builder.when]:
            text = _build(page, builder, kind)
            digest = zlib.crc32(text.encode())
            if digests.get(f"{kind} {name}") != digest:
                changed[name], digests[f"{kind} {name}"] = text, digest
    return changed


def _build(page: Page, builder: parts.Builder, kind: str) -> str:
    """One part's failure is shown in its place, and leaves the rest of the page working."""
    try:
        return to_json(builder.build(page))
    except Exception as error:
        message = explain(error)
        classes = "" if isinstance(error, Error) else "fault"
        shown = el("p.error-text", message, classes=classes)
        return to_json(shown if kind == "panel" else {"error": message})


def to_json(data: Any) -> str:
    """Browsers parse only strict JSON, so NaN and Inf go as null."""
    try:
        return _STRICT.encode(data)
    except ValueError:
        loose = json.dumps(data, default=_AS_LIST)
        return _STRICT.encode(json.loads(loose, parse_constant=lambda _: None))
