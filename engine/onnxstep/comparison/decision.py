"""The verdict, on one sample or on many."""

from typing import Literal

from onnxstep.experiments.metrics.goal import Measured

Verdict = Literal["match", "mismatch", "inconclusive"]


def verdict_of(metric: Measured, is_wrong: bool, has_failed: bool, is_doubtful: bool) -> Verdict:
    """A target takes the culprits' place, but nothing excuses a run that gave no outputs."""
    if metric.target is not None:
        is_wrong = metric.value is not None and not metric.is_met
        is_doubtful = is_doubtful or metric.value is None
    return "mismatch" if is_wrong or has_failed else "inconclusive" if is_doubtful else "match"
