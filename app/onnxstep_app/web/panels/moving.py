"""The commands that move the run."""

from collections.abc import Callable

from onnxstep.debug import Session
from onnxstep.errors import Error
from onnxstep_app.web import parts
from onnxstep_app.web.page import Page

_MOVES = (
    Session.step,
    Session.step_into,
    Session.step_back,
    Session.resume,
    Session.reverse,
    Session.restart,
    Session.seek,
    Session.seek_call,
    Session.step_call,
    Session.step_call_back,
    Session.find_origin,
)


def _register(method: Callable[..., object]) -> None:
    parts.MOVES.add(method.__name__)

    @parts.command(method.__name__)
    def move(page: Page, **arguments: object) -> None:
        method(page.session, **arguments)


for _method in _MOVES:
    _register(_method)


@parts.command("scrub")
def scrub(page: Page, value: str) -> None:
    page.session.seek(int(value))


@parts.command("run_to")
def run_to(page: Page, node: str | None = None) -> None:
    page.session.run_to(node or selected_address(page))


@parts.action("pause")
def pause(page: Page) -> None:
    page.workspace.pause()


@parts.feed("stop", when="always")
def stop(page: Page) -> dict[str, object]:
    at = page.session.stop
    return {"stop": [at.reason, at.step, at.address], "title": f"{page.model.name} · onnxstep"}


def selected_address(page: Page) -> str:
    """Return the selected node's address, without iteration numbers."""
    selection = page.selection
    if selection is None or selection.node is None:
        raise Error("Select a node first.")
    return selection.prefix + selection.node.name
