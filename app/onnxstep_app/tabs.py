"""The tabs under the graph, ours and the user's. Importing this doesn't load Dash."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from onnxstep.errors import Error

if TYPE_CHECKING:
    from onnxstep.debug import Session

F = TypeVar("F", bound=Callable[["Session"], Any])


class Badge(NamedTuple):
    """What shows beside a tab's title."""

    number: int = 0
    is_bad: bool = False
    is_busy: bool = False


class Tab(NamedTuple):
    title: str
    build: Callable[["Session"], Any]
    order: int
    badge: Callable[["Session"], Badge] | None


TABS: dict[str, Tab] = {}


def tab(
    title: str,
    *,
    name: str | None = None,
    order: int = 100,
    badge: Callable[["Session"], Badge] | None = None,
) -> Callable[[F], F]:
    """Add a tab under the graph, whose Dash components `function(session)` returns.

    The function is called while its tab shows, and again whenever stepping rests.

    Args:
        name: By default the title. A later tab of the same name replaces the earlier.
        order: Tabs are sorted by it, and the built-in ones are below 100.
    """
    if not isinstance(title, str) or not title.strip():
        raise Error('A tab needs a title, as in @onnxstep_app.tab("Mine").')

    def register(function: F) -> F:
        TABS[name or title] = Tab(title, function, order, badge)
        return function

    return register
