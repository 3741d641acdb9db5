"""Runs a command, and turns whatever goes wrong into a sentence and an exit status."""

import atexit
import errno
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from onnxstep.errors import Error
from onnxstep.ledger import Ledger
from onnxstep_app.cli import status, terminal
from onnxstep_app.cli.parser import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run `onnxstep` with these arguments, and return its exit status."""
    atexit.register(gc.freeze)  # or Python takes a model apart object by object, for nobody
    try:
        command, arguments = parse(sys.argv[1:] if argv is None else argv)
        as_json = getattr(arguments, "json", False)
        with _tidy_termination(), terminal.reserving_output(as_json), Ledger().open():
            return int(command.execute(arguments))
    except SystemExit as stop:  # from argparse, which has printed the help or the mistake
        return status.NOT_DONE if stop.code else status.FINE
    except KeyboardInterrupt:
        terminal.error("Interrupted.")
    except Exception as error:
        if os.environ.get("ONNXSTEP_TRACEBACK"):
            traceback.print_exc()
        terminal.error(_explain(error))
    return status.NOT_DONE


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """Treat `kill` and a closed terminal as Ctrl-C, so that they leave no temporary files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # by nohup
        numbers.append(signal.SIGHUP)
    previous = {each: signal.signal(each, signal.default_int_handler) for each in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _explain(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try smaller inputs, or a lower --memory."
    if isinstance(error, OSError) and error.strerror:
        where = f" ('{error.filename}')" if error.filename else ""
        advice = " Free some space and try again." if error.errno == errno.ENOSPC else ""
        return f"{error.strerror}{where}.{advice}"
    if isinstance(error, ImportError):
        return f"A package that onnxstep needs can't be loaded: {error}. Try reinstalling it."
    return (
        f"This is a bug in onnxstep: {type(error).__name__}: {error}. "
        "Set ONNXSTEP_TRACEBACK=1 to see where it happened."
    )
