"""A window of its own: pywebview's, or else a browser's app mode.

Either is a child process. A toolkit that can't start often aborts, and one that runs ignores
Ctrl-C, and neither should happen to the process that holds the session.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec

import psutil

from onnxstep.errors import Error
from onnxstep.installing import install_hint
from onnxstep.temporary import remove, temporary_folder
from onnxstep_app.desktop.browsers import find_browser, has_screen

WIDTH, HEIGHT = 1440, 900
CLOSING_SECONDS = 5


class WindowError(Error):
    """A window's program failed. The message is the last thing that it said."""


def check_window() -> None:
    """Refuse before the model is loaded, if there can be no window."""
    if not has_screen():
        raise Error(
            "--window needs a screen, and DISPLAY is not set. Leave it out, and open the printed "
            "address through an SSH tunnel."
        )
    if not find_spec("webview") and not find_browser():
        raise Error(
            "--window needs pywebview, or Chrome, Chromium or Edge. Set ONNXSTEP_BROWSER to such "
            f"a browser's path, or run: {install_hint('window')}"
        )


def run_window(url: str, warn: Callable[[str], None]) -> None:
    """Show the page, and return when the user has closed it."""
    browser = find_browser()
    if find_spec("webview"):
        try:
            return _run_webview(url)
        except WindowError as error:
            if browser is None:
                raise Error(f"pywebview failed: {error}. Try without --window.") from error
            warn(f"pywebview failed, so the browser is used instead: {error}.")
    try:
        return _run_browser(str(browser), url)
    except WindowError as error:
        raise Error(f"{browser} failed: {error}. Try without --window.") from error


def _run_webview(url: str) -> None:
    settings = {"ONNXSTEP_URL": url}
    if _is_root():
        settings["QTWEBENGINE_DISABLE_SANDBOX"] = "1"
    # -P keeps the working folder, where a user may have a webview.py, off the import path.
    _run([sys.executable, "-P", "-m", f"{__package__}.webview_window"], settings)


def _run_browser(browser: str, url: str) -> None:
    # With the user's own profile, a running browser would take the window and leave us no process.
    profile = temporary_folder()
    try:
        flags = [f"--app={url}", f"--user-data-dir={profile}", f"--window-size={WIDTH},{HEIGHT}"]
        flags += ["--no-first-run", "--no-default-browser-check", "--disable-background-mode"]
        flags += ["--disable-background-networking", "--password-store=basic"]
        _run([browser, *flags, *(["--no-sandbox"] if _is_root() else [])], {})
    finally:
        remove(profile)


def _is_root() -> bool:
    """Chromium refuses to start as root with its sandbox on."""
    return sys.platform == "linux" and os.geteuid() == 0


def _run(command: list[str], settings: dict[str, str]) -> None:
    with tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | settings
            )
        except OSError as error:
            raise WindowError(error.strerror) from error
        try:
            status = _wait(child)
        finally:
            _end(child)
        if status:
            log.seek(0)
            said = log.read().decode(errors="replace").strip().splitlines()
            raise WindowError(said[-1].rstrip(".") if said else f"exit status {status}")


def _wait(child: subprocess.Popen[bytes]) -> int:
    """Wake now and then, since on Windows Ctrl-C doesn't end a wait."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.wait(0.5)


def _end(child: subprocess.Popen[bytes]) -> None:
    """End its descendants too: a browser's command is often a script that starts the real one."""
    if child.poll() is not None:
        return
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(child.pid)
        family = [process, *process.children(recursive=True)]
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            for each in family:
                with suppress(psutil.Error):
                    stop(each)
            family = psutil.wait_procs(family, CLOSING_SECONDS)[1]
    child.wait()
