"""A progress bar that shows only on a terminal, and only once the work has taken a moment."""

import sys
import time
from functools import cached_property
from typing import Any, Self

from onnxstep.wording import printable
from onnxstep_app.cli import terminal

QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.1


class Progress:
    """Use as `with Progress("Running") as progress`, and hand `progress` to the engine."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._enabled = terminal.is_terminal(sys.stderr)
        self._due = time.monotonic() + QUIET_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_bar" in vars(self):
            self._bar.stop()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        """Show how far the work is. Cheap enough to call at every step."""
        if not self._enabled or (now := time.monotonic()) < self._due:
            return
        self._due = now + REDRAW_SECONDS
        count = f"{done:,}/{total:,} " if total else f"{done:,} " * bool(done)
        self._bar.update(self._line(count + stage, done, total), refresh=True)

    def _line(self, stage: str, done: int, total: int | None) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        line = Table.grid(padding=(0, 1))
        line.add_column(no_wrap=True)
        line.add_column(no_wrap=True)
        text = Text(printable(stage), no_wrap=True, overflow="ellipsis")
        line.add_row(self._label, ProgressBar(total or None, done, width=24), text)
        return line

    @cached_property
    def _bar(self) -> Any:
        """rich is imported only now, so that quick commands needn't wait for it."""
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, force_terminal=True)
        keep: Any = {"redirect_stdout": False, "redirect_stderr": False}
        live = Live(console=console, auto_refresh=False, transient=True, **keep)
        live.start()
        return live
