"""What a module adds to the quick exchange: the one request that moves the run and paints it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from onnxstep_app.web.page import Page

F = TypeVar("F", bound=Callable[..., Any])

# always: even in the middle of a slow node, so it must not read tensors or move the run.
# stepping: between nodes, so it must be quick. pausing: the same, but only once keys pause.
# resting: once keys pause and the run has stopped.
When = Literal["always", "stepping", "pausing", "resting"]


class Builder(NamedTuple):
    build: Callable[[Page], Any]
    when: When


class Handler(NamedTuple):
    function: Callable[..., Any]
    uses_session: bool


PANES: dict[str, Builder] = {}
FEEDS: dict[str, Builder] = {}
STORES: dict[str, Builder] = {}
ACTIONS: dict[str, Handler] = {}
QUERIES: dict[str, Handler] = {}
MOVES: set[str] = set()  # the commands that change only where the run stands


def _into(registry: dict[str, Any], key: str, wrap: Callable[[Any], object]) -> Callable[[F], F]:
    def register(function: F) -> F:
        registry[key] = wrap(function)
        return function

    return register


def live(name: str, when: When = "stepping") -> Callable[[F], F]:
    """Fill `Live(name)` with the components of `function(page)`, after every step."""
    return _into(PANES, name, lambda function: Builder(function, when))


def feed(name: str, when: When = "stepping") -> Callable[[F], F]:
    """Send `function(page)`, as JSON, to the script's `onFeed(name, ...)` whenever it changes."""
    return _into(FEEDS, name, lambda function: Builder(function, when))


def store(id: str, when: When = "stepping") -> Callable[[F], F]:
    """Write `function(page)` to the `dcc.Store` of that id, if it has changed when keys pause."""
    return _into(STORES, id, lambda function: Builder(function, when))


def command(name: str) -> Callable[[F], F]:
    """Handle `does(name)` by `function(page, **arguments)` on the worker, after those before it.

    Whatever moves or replaces the session is a command. A text that it returns is shown.
    """
    return _into(ACTIONS, name, lambda function: Handler(function, True))


def action(name: str) -> Callable[[F], F]:
    """Like `command`, but at once, even during a run. It must not read tensors or move the run."""
    return _into(ACTIONS, name, lambda function: Handler(function, False))


def query(name: str, uses_session: bool = True) -> Callable[[F], F]:
    """Answer the script's `query(name, arguments)` with JSON, or with a Flask response."""
    return _into(QUERIES, name, lambda function: Handler(function, uses_session))
