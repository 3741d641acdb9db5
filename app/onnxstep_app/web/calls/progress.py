"""What the calls have given so far, on our side and on the other."""

from collections.abc import Sequence
from typing import Any

from onnxstep.comparison import CallsResult
from onnxstep.programs import results_so_far
from onnxstep_app.web.compare.compared import compared
from onnxstep_app.web.page import Page


def calls_made(page: Page) -> Sequence[Any]:
    """Return each finished call's Choice or outputs, as far as the run has ever got."""
    run = page.run
    reached = len(run.history)
    key = run, run.call_at(reached).number, run.upcoming(reached) is None
    return page.workspace.cached("calls made", key, lambda: results_so_far(run))


def calls_compared(page: Page) -> CallsResult | None:
    """After an edit, the comparison is about other calls."""
    found = compared(page)
    return found.comparison.calls if found and not found.drift(page) else None


def text_row(page: Page, batch: int) -> int:
    """Return which text of the batch is shown."""
    row = page.view.get("text_row")
    return row if isinstance(row, int) and 0 <= row < batch else 0
