"""The decorators with which a module adds something to the page."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from onnxstep_app.web.elements import Child, Element
from onnxstep_app.web.page import Page

F = TypeVar("F", bound=Callable[..., Any])

# always: even in the middle of a slow node, so it must not read tensors or move the run.
# unhurried: the same, but no move changes it, so a request that only moves the run leaves it out.
# stepping: after every request, so it must be quick. resting: once stepping has paused.
When = Literal["always", "unhurried", "stepping", "resting"]


class Builder(NamedTuple):
    build: Callable[[Page], Any]
    when: When


class Tab(NamedTuple):
    title: Callable[[Page], Child]
    order: int
    body: Builder


class Handler(NamedTuple):
    function: Callable[..., Any]
    uses_session: bool


PANELS: dict[str, Builder] = {}
FEEDS: dict[str, Builder] = {}
TABS: dict[str, Tab] = {}
DIALOGS: dict[str, tuple[str, Callable[[Page], Element]]] = {}
TOOLS: dict[int, Callable[[Page], Element]] = {}
ACTIONS: dict[str, Handler] = {}
QUERIES: dict[str, Handler] = {}
MOVES: set[str] = set()  # the commands that change only where the run stands


def _into(registry: dict[Any, Any], key: object, wrap: Callable[[Any], object]) -> Callable[[F], F]:
    def register(function: F) -> F:
        registry[key] = wrap(function)
        return function

    return register


def panel(slot: str, when: When = "stepping") -> Callable[[F], F]:
    """Fill a slot of the frame with `function(page) -> Element | None`."""
    return _into(PANELS, slot, lambda function: Builder(function, when))


def feed(name: str, when: When = "stepping") -> Callable[[F], F]:
    """Send `function(page)`, as JSON, to the script's `onFeed(name, ...)` whenever it changes."""
    return _into(FEEDS, name, lambda function: Builder(function, when))


def tab(
    name: str, title: str | Callable[[Page], Child], order: int, when: When = "resting"
) -> Callable[[F], F]:
    """Add a tab under the graph, built only while it shows."""

    def heading(page: Page) -> Child:
        return title if isinstance(title, str) else title(page)

    return _into(TABS, name, lambda function: Tab(heading, order, Builder(function, when)))


def dialog(name: str, title: str) -> Callable[[F], F]:
    """Add a dialog, which `shows(dialog=name)` opens and its form's success closes."""
    return _into(DIALOGS, name, lambda function: (title, function))


def tool(order: int) -> Callable[[F], F]:
    """Add a control to the right of the toolbar. It must not read tensors."""
    return _into(TOOLS, order, lambda function: function)


def command(name: str) -> Callable[[F], F]:
    """Handle an action by `function(page, **arguments)` on the worker, after those before it.

    Whatever moves or replaces the session is a command. A text that it returns is shown.
    """
    return _into(ACTIONS, name, lambda function: Handler(function, True))


def action(name: str) -> Callable[[F], F]:
    """Like `command`, but at once, even during a run. It must not read tensors or move the run."""
    return _into(ACTIONS, name, lambda function: Handler(function, False))


def query(name: str, uses_session: bool = True) -> Callable[[F], F]:
    """Answer the script's `query(name, arguments)` with JSON, or with a Flask response."""
    return _into(QUERIES, name, lambda function: Handler(function, uses_session))
