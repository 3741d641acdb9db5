"""For test suites: an assertion that names the node to blame."""

from typing import Any

from onnxstep.comparison.api import compare
from onnxstep.comparison.dispatch import Other
from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.comparison.wording import subject
from onnxstep.debug.session import Session
from onnxstep.inputs.resolve import InputSource
from onnxstep.model.loader import ModelSource

__all__ = ["assert_close"]

_CULPRITS_SHOWN = 5


def assert_close(
    model: ModelSource | Session, against: Other, inputs: InputSource = None, **options: Any
) -> None:
    """Raise AssertionError unless it is a match. It takes what `onnxstep.compare` takes."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    with compare(model, against, inputs, **options) as comparison:
        if comparison.verdict != "match":
            raise AssertionError(_message(comparison))


def _message(comparison: Comparison) -> str:
    culprits = enumerate(comparison.culprits[:_CULPRITS_SHOWN], 1)
    lines = [f"{rank}. {subject(each)}: {_reason(each)}" for rank, each in culprits]
    return "\n".join([comparison.summary, *lines, *comparison.notes])


def _reason(culprit: Culprit) -> str:
    return culprit.reason + f" In PyTorch: {culprit.source}" * bool(culprit.source)
