"""Lets a page and the user's own code work on one session without meeting inside it."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Host:
    """Decides when a session's methods run. This one is for a session that nobody shares."""

    def move(self, command: Callable[[], T]) -> T:
        return command()

    def read(self, question: Callable[[], T]) -> T:
        return question()

    def between_nodes(self) -> None:
        """Called now and then during a long command."""


def moves(method: F) -> F:
    """Mark a method that moves the cursor or changes the run."""

    @wraps(method)
    def hosted(session: Any, *arguments: Any, **keywords: Any) -> Any:
        return session._host.move(partial(method, session, *arguments, **keywords))

    return cast(F, hosted)


def reads(method: F) -> F:
    """Mark a method that needs the run to hold still. Reading a tensor may replay part of it."""

    @wraps(method)
    def hosted(session: Any, *arguments: Any, **keywords: Any) -> Any:
        return session._host.read(partial(method, session, *arguments, **keywords))

    return cast(F, hosted)
