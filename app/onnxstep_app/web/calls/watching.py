"""The watches' values in every call, worked out in a run of their own beside the stepping."""

import math

import numpy as np

from onnxstep.debug import Session
from onnxstep.errors import Error
from onnxstep.progress import Progress
from onnxstep.tensors import Value, widen
from onnxstep_app.web.page import Page
from onnxstep_app.web.tasks import Task

TASK = "watches over calls"
Series = dict[str, list[float | None]]


def watched(page: Page) -> Task[Series]:
    """Start the work, unless it has been done for these watches and these edits."""
    workspace, texts = page.workspace, tuple(page.session.watches)

    def start() -> Task[Series]:
        session = workspace.handle.snapshot().session
        return workspace.start_task(TASK, lambda progress: _follow(session, texts, progress))

    return workspace.cached(TASK, (page.run.scenario, texts), start)


def _follow(session: Session, texts: tuple[str, ...], progress: Progress) -> Series:
    series: Series = {text: [] for text in texts}
    while session.step_call().reason == "step":
        progress(f"Watching call {session.call}", 0, None)
        for text, values in series.items():
            try:
                values.append(_number(session.evaluate(text)))
            except Error:
                values.append(None)
    return series


def _number(value: Value) -> float | None:
    """A tensor stands as its largest magnitude."""
    if not isinstance(value, np.ndarray) or value.dtype.hasobject or not value.size:
        return None
    x = widen(value)
    number = float(x.item() if x.size == 1 and x.dtype.kind != "c" else np.abs(x).max())
    return number if math.isfinite(number) else None
