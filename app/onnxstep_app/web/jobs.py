"""Work that the page asks for, by a callback or through the quick exchange, and how it ended."""

import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

from onnxstep.errors import Error
from onnxstep_app.web.messages import explain, in_page_words
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Workspace


class Outcome(TypedDict, total=False):
    """For assets/js/dash/outcomes.js. With neither an error nor a question, the work was done."""

    notice: str
    error: str
    question: dict[str, str]
    view: Mapping[str, Any]  # changes to the view
    controls: list[str]  # ids of the buttons that asked, whose forms success closes


@dataclass(frozen=True)
class Job:
    function: Callable[[Page], str | None]  # a text that it returns is shown
    view: Mapping[str, Any]
    uses_session: bool
    then: Mapping[str, Any] = field(default_factory=dict)
    controls: tuple[str, ...] = ()
    confirmed: frozenset[str] = frozenset()


class _UnconfirmedError(Exception):
    pass


_confirmed: ContextVar[frozenset[str]] = ContextVar("confirmed", default=frozenset())
_asked: WeakKeyDictionary[Workspace, tuple[str, Job]] = WeakKeyDictionary()


def ask_first(question: str, yes: str) -> None:
    """Return only if the user agrees. Call it in a command or an action, before changing anything.

    The work ends here and a dialog asks. After its button `yes`, the work starts over.
    """
    if question not in _confirmed.get():
        raise _UnconfirmedError(question, yes)


def confirmed_job(workspace: Workspace, token: str) -> Job:
    asked, job = _asked.get(workspace, ("", None))
    if job is None or asked != token:
        raise Error("That question is out of date, so nothing was done. Start again.")
    del _asked[workspace]
    return job


def start(workspace: Workspace, job: Job) -> Future[Outcome]:
    if job.uses_session:
        return workspace.submit(lambda: _attempt(workspace, job))
    future: Future[Outcome] = Future()
    future.set_result(_attempt(workspace, job))
    workspace.revision += 1
    return future


def outcome_of(future: Future[Outcome]) -> Outcome:
    if future.cancelled():
        return {"error": "Pause cancelled this before it began, so nothing was done."}
    return future.result()


def _attempt(workspace: Workspace, job: Job) -> Outcome:
    _confirmed.set(job.confirmed)
    try:
        notice = job.function(Page(workspace, job.view))
    except _UnconfirmedError as unconfirmed:
        (text, yes), token = unconfirmed.args, secrets.token_hex(8)
        _asked[workspace] = token, replace(job, confirmed=job.confirmed | {text})
        return {"question": {"text": text, "yes": yes, "token": token}}
    except BaseException as error:  # a user's condition may even call exit()
        return {"error": explain(error)}
    return {"notice": in_page_words(notice or ""), "view": job.then}
