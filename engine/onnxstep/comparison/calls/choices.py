"""What a call decides, and how far two sides' decisions are apart."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from onnxstep.comparison.call_results import CallResult
from onnxstep.experiments.metrics.classes import LEAST_CHANCE, divergences, log_softmax
from onnxstep.experiments.scores import output_db
from onnxstep.inputs.roles import has_word
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import rounded

_SCORES = "logits?|probs?|probabilit(y|ies)|scores?"


def errors_of(number: int, ours: Mapping[str, Value], theirs: Mapping[str, Value]) -> CallResult:
    db = min(output_db(value, theirs.get(name), None) for name, value in ours.items())
    peak = max(metrics.gap(value, theirs.get(name)).peak for name, value in ours.items())
    return CallResult(number, db, peak)


def with_choices(
    row: CallResult, ours: Tensor, theirs: Tensor, label: Callable[[Tensor], str]
) -> CallResult:
    """Add the figures of two sides' logits, which have a row for each choice."""
    a, b = (dtypes.widen(each).astype(np.float64) for each in (ours, theirs))
    differs = a.argmax(axis=1) != b.argmax(axis=1)
    is_alike = a.shape == b.shape
    kl = divergences(log_softmax(a), log_softmax(b)) if is_alike else np.full(len(a), math.inf)
    worst = int(np.lexsort((kl, differs))[-1])
    return CallResult(
        row.call,
        row.sqnr_db,
        row.max_abs,
        float(kl.mean()),
        _margin(a[worst]),
        _margin(b[worst]),
        bool(differs.any()),
        label(a[worst]),
        label(b[worst]),
    )


def deciding_output(
    ours: list[Mapping[str, Value]], theirs: list[Mapping[str, Value]]
) -> str | None:
    """Return the result of a stream that is one probability, or the scores of some classes."""
    for name, first in ours[0].items():
        values = [each.get(name) for each in (*ours, *theirs)]
        if not all(_is_like(each, first) for each in values):
            continue
        if has_word(name, _SCORES) or (
            np.shape(first)[-1:] in ((), (1,)) and _are_chances(ours, name)
        ):
            return name
    return None


def as_logits(
    name: str, calls: list[Mapping[str, Value]]
) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], str]]:
    """Return what turns a deciding output into rows of logits, and what describes such a row."""
    is_single, are_chances = np.shape(calls[0][name])[-1:] in ((), (1,)), _are_chances(calls, name)

    def convert(value: Tensor) -> Tensor:
        rows = (
            dtypes.widen(value).astype(np.float64).reshape(-1, 1 if is_single else value.shape[-1])
        )
        if is_single:
            rows = np.hstack([1 - rows if are_chances else np.zeros_like(rows), rows])
        return np.log(np.maximum(rows, LEAST_CHANCE)) if are_chances else rows

    def label(row: Tensor) -> str:
        return rounded(math.exp(log_softmax(row)[1]), 3) if is_single else f"class {row.argmax()}"

    return convert, label


def _is_like(value: Value, first: Value) -> bool:
    is_floats = isinstance(value, np.ndarray) and dtypes.is_float(value.dtype) and value.size > 0
    return is_floats and value.shape == np.shape(first)


def _are_chances(calls: list[Mapping[str, Value]], name: str) -> bool:
    return not has_word(name, "logits?") and all(
        ((each[name] >= 0) & (each[name] <= 1)).all() for each in calls
    )


def _margin(row: Tensor) -> float | None:
    if len(row) < 2:
        return None
    second, best = np.partition(row, -2)[-2:]
    return float(best) - float(second)
