"""A metric's figures, wherever a result has them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from onnxstep.experiments.metrics.base import Example
from onnxstep.experiments.metrics.goal import Goal, Measured
from onnxstep.present.blocks import Column, Table, figures
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import MISSING

T = TypeVar("T")


def column(goal: Goal, value: Callable[[T], Any], hint: str) -> list[Column[T]]:
    """Return none for a plain SQNR, which every table has anyway."""
    title = "Focus" if goal.metric.name == "sqnr" else goal.metric.name
    found = figures(title, value, goal.metric.text, f"The {goal.label} {hint}", missing=MISSING)
    return [] if goal.is_plain else [found]


def figure(found: Measured) -> str:
    """Return what follows "gives": "35.2 dB", or "top1 0.990"."""
    if found.goal.is_plain and found.value in (EXACT_DB, RUINED_DB):
        return f"{found.text} outputs"
    return found.text if found.goal.is_plain else f"{found.goal.label} {found.text}"


def judged(found: Measured) -> str:
    shown = found.text if found.goal.is_plain else figure(found)
    return shown + ", which misses the target" * (not found.is_met)


def examples(found: Sequence[Example]) -> Table[Example]:
    columns: list[Column[Example]] = [
        Column("Place", lambda x: x.place, "name"),
        Column("Ours", lambda x: x.ours),
        Column("Theirs", lambda x: x.theirs),
    ]
    return Table(found, columns)
