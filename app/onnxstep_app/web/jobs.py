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
    question: dict[str, Any]
    view: Mapping[str, Any]  # changes to the view
    controls: list[str]  # ids of the buttons that asked, whose forms success closes


@dataclass(frozen=True)
class Job:
    function: Callable[[Page], str | None]  # a text that it returns is shown
    view: Mapping[str, Any]
    uses_session: bool
    then: Mapping[str, Any] = field(default_factory=dict)
    controls: tuple[str, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)  # by question


class _UnconfirmedError(Exception):
    pass


_answers: ContextVar[Mapping[str, str]] = ContextVar("answers")
_view_changes: ContextVar[dict[str, Any]] = ContextVar("view changes")
_asked: WeakKeyDictionary[Workspace, tuple[str, str, Job]] = WeakKeyDictionary()


def ask_first(question: str, yes: str) -> None:
    """Return only if the user agrees. Call it in a command or an action, before changing anything.

    The work ends here and a dialog asks. After its button `yes`, the work starts over.
    """
    ask_which(question, {"yes": yes})


def ask_which(question: str, choices: Mapping[str, str]) -> str:
    """Like `ask_first`, but return the key of the text that the user chooses."""
    if (answer := _answers.get({}).get(question)) is None or answer not in choices:
        raise _UnconfirmedError(question, choices)
    return answer


def change_view(**changes: Any) -> None:
    """Have the tab that asked for this work change its view, if the work succeeds."""
    _view_changes.get({}).update(changes)


def answered_job(workspace: Workspace, token: str, answer: str) -> Job:
    asked, question, job = _asked.get(workspace, ("", "", None))
    if job is None or asked != token:
        raise Error("That question is out of date, so nothing was done. Start again.")
    del _asked[workspace]
    return replace(job, answers={**job.answers, question: answer})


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
    _answers.set(job.answers)
    _view_changes.set(changes := dict(job.then))
    try:
        notice = job.function(Page(workspace, job.view))
    except _UnconfirmedError as unconfirmed:
        (text, choices), token = unconfirmed.args, secrets.token_hex(8)
        _asked[workspace] = token, text, job
        return {
            "question": {"text": in_page_words(text), "choices": [*choices.items()], "token": token}
        }
    except BaseException as error:  # a user's condition may even call exit()
        return {"error": explain(error)}
    return {"notice": in_page_words(notice or ""), "view": changes}
