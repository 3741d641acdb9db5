"""`show`: the page, from a script or a notebook."""

import sys
import threading
from contextlib import suppress
from typing import Self

from onnxstep.comparison import Comparison, run_of
from onnxstep.debug import Session, SessionHandle
from onnxstep.errors import Error
from onnxstep.inputs import InputSource
from onnxstep.model import ModelSource, load
from onnxstep_app import notebook
from onnxstep_app.cli import terminal
from onnxstep_app.desktop.browsers import open_tab
from onnxstep_app.web.compare.starting import present
from onnxstep_app.web.server import DEFAULT_PORT, Server
from onnxstep_app.web.workspace import Workspace, browsable_session

WAKE_SECONDS = 0.5  # on Windows, Ctrl-C doesn't end a wait that has no limit

_open_views: list["View"] = []


class View:
    """A page that is being served, until `close` is called or the process ends."""

    def __init__(self, server: Server) -> None:
        self.url = server.url
        self._server = server
        self._closed = threading.Event()
        self._height = 0
        self._shown_in_cell: int | None = None

    @property
    def session(self) -> Session:
        """The page's session. Another model, other inputs or a new precision start a new one."""
        return self._server.workspace.session

    def close(self) -> None:
        """Stop serving. The session goes on working."""
        if self._closed.is_set():
            return
        self._closed.set()
        _open_views.remove(self)
        self._server.workspace.come_to_rest()
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<onnxstep page: {'closed' if self._closed.is_set() else self.url}>"

    def _ipython_display_(self) -> None:
        """`show` has put the page into its own cell already."""
        shell = notebook.notebook_shell()
        if shell is None or self._closed.is_set():
            print(self)
        elif shell.execution_count != self._shown_in_cell:
            self._display()

    def _display(self) -> None:
        self._shown_in_cell = notebook.notebook_shell().execution_count
        notebook.display_frame(self.url, self._height)

    def _wait(self) -> None:
        with self, suppress(KeyboardInterrupt):
            terminal.note("Press Ctrl-C to close the page and go on.")
            while not self._closed.wait(WAKE_SECONDS):
                pass


def show(
    subject: ModelSource | Session | Comparison,
    inputs: InputSource = None,
    *,
    block: bool | None = None,
    browser: bool = True,
    port: int = DEFAULT_PORT,
    height: int = 720,
) -> View:
    """Show a model, a live Session or a Comparison: inline in a notebook, else in the browser.

    Args:
        block: Whether to wait for Ctrl-C, which closes the page. By default, only a script does,
            and only if somebody is there: it has a terminal or has opened a browser.
        browser: Whether to open one. The address is printed either way.
        port: If it is busy, or 0, a free one is taken.
        height: Of the page in a notebook, in pixels.
    """
    if inputs is not None and isinstance(subject, Session | Comparison):
        raise Error(f"A {type(subject).__name__} brings its own inputs, so give it alone.")
    view = next((each for each in _open_views if each.session is subject), None)
    view = view or _serve(subject, inputs, port)
    view._height = int(height)
    if notebook.notebook_shell():
        view._display()
    else:
        terminal.say(view.url)
        is_watched = (browser and open_tab(view.url)) or terminal.is_terminal(sys.stdout)
        block = is_watched and not _is_at_prompt() if block is None else block
    if block:
        view._wait()
    return view


def _serve(subject: ModelSource | Session | Comparison, inputs: InputSource, port: int) -> View:
    if isinstance(subject, Comparison):
        workspace = Workspace(SessionHandle.start(subject.model, run_of(subject).scenario).session)
        present(workspace, subject)
    elif isinstance(subject, Session):
        workspace = Workspace(subject)
    else:
        workspace = Workspace(browsable_session(load(subject), inputs))
    try:
        _open_views.append(view := View(Server(workspace, port=port)))
    except BaseException:
        workspace.close()
        raise
    return view


def _is_at_prompt() -> bool:
    return hasattr(sys, "ps1") or bool(sys.flags.inspect)
