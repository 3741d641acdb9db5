"""`onnxstep [MODEL]`: serve the page."""

import argparse
import contextlib
import gc
import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

from onnxstep.collector import collector_paused
from onnxstep_app.cli import calls, options, status, terminal

if TYPE_CHECKING:
    from onnxstep.debug import Session
    from onnxstep_app.web.compare.requests import Request
    from onnxstep_app.web.server import Server

EXAMPLES = """\
  onnxstep                             open a built-in example
  onnxstep model.onnx -i inputs.npz    step through a model on your inputs
  onnxstep a.onnx --against b.onnx     see where two models part
  onnxstep decoder.onnx --text "Once upon a time" --generate 32
  onnxstep work.onnxstep               reopen a saved session"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, optional=True)
    parser.add_argument(
        "--example",
        metavar="NAME",
        help="open a built-in: digits, draining, transformer, overflow, detector, decoder",
    )
    parser.add_argument(
        "--with-model", metavar="FILE", help="for a saved session whose model has moved or changed"
    )
    options.add_precision(parser)
    parser.add_argument(
        "--against", metavar="OTHER", help="start comparing, as in 'onnxstep compare'"
    )
    parser.add_argument("--samples", metavar="DIR", help="compare on each input set in it")
    options.add_goal(parser, ", when comparing")
    server = parser.add_argument_group("server")
    add, either = server.add_argument, server.add_mutually_exclusive_group().add_argument
    add("--port", type=options.whole_number(0), metavar="N", help="default: 8765, or any free one")
    add("--host", default="127.0.0.1", metavar="H", help="default: this machine only")
    either("--no-browser", action="store_true", help="only print the address")
    either("--window", action="store_true", help="open in a window of its own")
    add("--max-upload", type=options.size, metavar="SIZE", help="of a dropped file (default: 20GB)")
    calls.add_calls(parser)
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    with collector_paused():  # it would take a sixth of the start
        server, request = _start(arguments)
        gc.freeze()
        gc.unfreeze()  # all is now in the oldest generation, with no pass through it

    from onnxstep_app.web.compare.sweeping import begin

    with server:
        if request:
            begin(server.workspace, request)
        if arguments.port and server.port != arguments.port:
            terminal.note(f"Port {arguments.port} is busy, so port {server.port} is used.")
        _remember(arguments)
        _serve_until_stopped(server.url, arguments)
    return status.FINE


def _start(arguments: argparse.Namespace) -> "tuple[Server, Request | None]":
    from onnxstep_app.desktop.window import check_window

    if arguments.window:
        check_window()
    session = _open_session(arguments)
    request = _first_comparison(arguments)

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
    return Server(Workspace(session), arguments.host, **settings), request


def _open_session(arguments: argparse.Namespace) -> "Session":
    from onnxstep.debug import is_saved_session
    from onnxstep.errors import Error, InputError
    from onnxstep_app.cli import loading
    from onnxstep_app.examples import find_example
    from onnxstep_app.web.workspace import browsable_session

    if arguments.model is None:
        example = find_example(arguments.example or "digits")
        usual = [] if arguments.samples or arguments.text else [example.inputs]
        arguments.model, arguments.inputs = example.model, arguments.inputs or usual
        if not arguments.against:
            arguments.against = example.against
            arguments.metric, arguments.target = example.goal
        vars(arguments).update({n: getattr(arguments, n) or x for n, x in example.calls.items()})
    elif arguments.example:
        raise Error("Give either a model or --example.")
    elif is_saved_session(arguments.model):
        return _reopen(arguments)
    if arguments.with_model:
        raise Error("--with-model is for a saved session. For a second model, use --against.")
    model, feed = loading.open_model(arguments), None
    try:
        # With samples, -i is only what they share, and the worst of them is opened in the end.
        feed = None if arguments.samples else loading.open_inputs(model, arguments)
    except InputError as error:
        if arguments.inputs or arguments.dims or arguments.text:
            raise
        terminal.warn(str(error))
    limits = loading.limits_of(arguments)
    return browsable_session(
        model, feed, seed=arguments.seed, precision=loading.precision_of(arguments), **limits
    )


def _reopen(arguments: argparse.Namespace) -> "Session":
    from onnxstep.debug import Session
    from onnxstep_app.cli import loading

    sources = (arguments.inputs, arguments.text, arguments.dims, arguments.seed)
    sources += tuple(getattr(arguments, name) for name in calls.NAMES)
    if any((*sources, arguments.precision, arguments.overrides, arguments.max_iterations)):
        terminal.warn("A saved session has its own inputs and settings, so those given are unused.")
    loading.load_plugins(arguments)
    session = Session.open(
        arguments.model, arguments.with_model, memory=arguments.memory, keep_edits=True
    )
    if session.stop.note:
        terminal.warn(session.stop.note)
    for each in session.breakpoints:
        if each.problem:
            terminal.warn(f"The breakpoint '{each}' can never stop the run. {each.problem}")
    return session


def _first_comparison(arguments: argparse.Namespace) -> "Request | None":
    from onnxstep.errors import Error
    from onnxstep_app.cli import loading
    from onnxstep_app.web.compare.choosing import request_for
    from onnxstep_app.web.judging import Judged

    samples = None if arguments.samples is None else loading.samples_of(arguments)
    if samples and not arguments.against:
        raise Error("--samples is for comparing. Say with what, such as --against onnxruntime.")
    judged = Judged(arguments.metric, arguments.target, tuple(arguments.focus or ()))
    if judged != Judged() and not arguments.against:
        raise Error(
            "--metric, --target and --focus are for comparing. Say with what, by --against."
        )
    return request_for(str(arguments.against), samples, judged) if arguments.against else None


def _remember(arguments: argparse.Namespace) -> None:
    from onnxstep_app import recent
    from onnxstep_app.examples import example_at

    if example_at(Path(arguments.model)) is None:
        paths = [Path(each) for each in arguments.inputs]
        is_one_file = len(paths) == 1 and os.path.lexists(paths[0])
        recent.remember(arguments.model, paths[0] if is_one_file else None)


def _serve_until_stopped(url: str, arguments: argparse.Namespace) -> None:
    from onnxstep_app.desktop.browsers import open_tab
    from onnxstep_app.desktop.window import run_window

    # SIGINT too, since a shell starts a background job with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        terminal.say(url)
        if arguments.window:
            terminal.note("Close the window, or press Ctrl-C, to stop.")
            run_window(url, terminal.warn)
            return
        terminal.note("Press Ctrl-C to stop.")
        if not arguments.no_browser:
            open_tab(url)
        while True:
            time.sleep(1)
