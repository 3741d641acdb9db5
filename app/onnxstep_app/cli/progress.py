"""A progress bar that shows only on a terminal, and only once the work has taken a moment."""

import shutil
import sys
import time
from typing import Self

from onnxstep.wording import printable
from onnxstep_app.cli import terminal

QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.1
BAR_WIDTH = 24


class Progress:
    """Use as `with Progress("Running") as progress`, and hand `progress` to the engine."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._enabled = terminal.is_terminal(sys.stderr)
        self._due = time.monotonic() + QUIET_SECONDS
        self._drawn = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            terminal.write(sys.stderr, "\r\x1b[K")

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        """Show how far the work is. Cheap enough to call at every step."""
        if not self._enabled or (now := time.monotonic()) < self._due:
            return
        self._due, self._drawn = now + REDRAW_SECONDS, True
        line = printable(f"{self._label}{_gauge(done, total)} {stage}")
        terminal.write(sys.stderr, f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K")


def _gauge(done: int, total: int | None) -> str:
    if not total:
        return f" {done:,}" if done else ":"
    filled = BAR_WIDTH * min(done, total) // total
    return f" {'█' * filled}{'░' * (BAR_WIDTH - filled)} {done:,}/{total:,}"
