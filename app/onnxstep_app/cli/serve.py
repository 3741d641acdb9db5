"""`onnxstep [MODEL]`: serve the page."""

import argparse
import contextlib
import os
import signal
import sys
import threading
import time
import webbrowser
from typing import TYPE_CHECKING

from onnxstep_app.cli import options, status, terminal

if TYPE_CHECKING:
    from onnxstep.debug.session import Session
    from onnxstep_app.web.compare.requests import Request

EXAMPLES = """\
  onnxstep                             open a built-in example
  onnxstep model.onnx -i inputs.npz    step through a model on your inputs
  onnxstep a.onnx --against b.onnx     see where two models part
  onnxstep work.onnxstep               reopen a saved session"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, optional=True)
    parser.add_argument("--example", metavar="NAME", help="the built-in example to open")
    parser.add_argument(
        "--with-model", metavar="FILE", help="for a saved session whose model has moved or changed"
    )
    options.add_precision(parser)
    parser.add_argument(
        "--against", metavar="OTHER", help="start comparing, as in 'onnxstep compare'"
    )
    add = parser.add_argument_group("server").add_argument
    add("--port", type=options.whole_number(0), metavar="N", help="default: 8765, or any free one")
    add("--host", default="127.0.0.1", metavar="H", help="default: this machine only")
    add("--no-browser", action="store_true", help="only print the address")
    add("--max-upload", type=options.size, metavar="SIZE", help="of a dropped file (default: 20GB)")
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    session = _open_session(arguments)
    request = _first_comparison(arguments)

    from onnxstep_app.web.compare.requests import start
    from onnxstep_app.web.guard import is_loopback
    from onnxstep_app.web.server import Server
    from onnxstep_app.web.workspace import Workspace

    if not is_loopback(arguments.host):
        terminal.warn(
            f"Listening on {arguments.host} without encryption. Whoever has the address below can "
            "read and write your files. An SSH tunnel is safer."
        )
    chosen = {"port": arguments.port, "max_upload": arguments.max_upload}
    settings = {name: value for name, value in chosen.items() if value is not None}
    workspace = Workspace(session)
    with Server(workspace, arguments.host, **settings) as server:
        if request:
            start(workspace, request)
        if arguments.port and server.port != arguments.port:
            terminal.note(f"Port {arguments.port} is busy, so port {server.port} is used.")
        _serve_until_stopped(server.url, arguments.no_browser)
    return status.FINE


def _open_session(arguments: argparse.Namespace) -> "Session":
    from onnxstep.debug.saved import is_saved_session
    from onnxstep.debug.session import Session
    from onnxstep.errors import Error, InputError
    from onnxstep_app.cli import loading
    from onnxstep_app.examples import find_example
    from onnxstep_app.web.workspace import browsable_session

    if arguments.model is None:
        example = find_example(arguments.example or "digits")
        arguments.model, arguments.inputs = example.model, arguments.inputs or [example.inputs]
        arguments.against = arguments.against or example.against
    elif arguments.example:
        raise Error("Give either a model or --example.")
    elif is_saved_session(arguments.model):
        loading.load_plugins(arguments)
        return Session.open(arguments.model, arguments.with_model, memory=arguments.memory)
    model, feed = loading.open_model(arguments), None
    try:
        feed = loading.open_inputs(model, arguments)
    except InputError as error:
        if arguments.inputs or arguments.dims or arguments.text:
            raise
        terminal.warn(str(error))
    limits = loading.limits_of(arguments)
    return browsable_session(
        model, feed, seed=arguments.seed, precision=arguments.precision, **limits
    )


def _first_comparison(arguments: argparse.Namespace) -> "Request | None":
    from onnxstep_app.web.compare.choosing import request_for

    return request_for(str(arguments.against)) if arguments.against else None


def _serve_until_stopped(url: str, no_browser: bool) -> None:
    # SIGINT too, since a shell starts a background job with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        terminal.say(url)
        terminal.note("Press Ctrl-C to stop.")
        if not no_browser and _has_screen():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        while True:
            time.sleep(1)


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform in ("win32", "darwin") or any(os.environ.get(name) for name in names)
