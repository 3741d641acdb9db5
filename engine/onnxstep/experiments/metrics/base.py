"""What every metric has: a value that is added up over samples, and a smooth loss to rank by."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxstep.experiments.scores import Sum
from onnxstep.tensors import dtypes
from onnxstep.tensors.metrics import CHUNK
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import rounded, signed

MOST_EXAMPLES = 5

Outputs = Mapping[str, Value]
Names = Mapping[int, str]  # of classes


class Reading(NamedTuple):
    sums: tuple[Sum, ...]
    loss: float  # like a share of noise. It moves with every error, even if the value doesn't


class Pair(NamedTuple):
    """What a metric reads of both sides' outputs."""

    ours: Outputs
    theirs: Outputs
    real: Mapping[str, Tensor | None]  # false on padding, in each output's own shape


class Example(NamedTuple):
    """A row or a picture, as each side sees it."""

    place: str
    ours: str
    theirs: str


class Metric:
    name = ""
    noun = ""  # which follows the name in a sentence
    needs = ""  # completes "It needs"
    best, worst = 1.0, 0.0  # the worst is also the value of ruined outputs
    takes_any_shape = False  # then it gets the outputs just as each side returns them

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        """Return those of our outputs that it judges: none, if it doesn't fit."""
        raise NotImplementedError

    def measure(self, pair: Pair) -> Reading:
        raise NotImplementedError

    def examples(self, pair: Pair, names: Names) -> list[Example]:
        """Return the few places where it is worst."""
        return []

    def value(self, sums: Sequence[Sum]) -> float | None:
        """Return the worst output's mean, or None if there was nothing to count."""
        totals: dict[str, list[Sum]] = {}
        for each in sums:
            totals.setdefault(each.output, []).append(each)
        means = [
            math.fsum(each.total for each in parts) / rows
            for parts in totals.values()
            if (rows := sum(each.rows for each in parts))
        ]
        return max(means, key=self.error, default=None)

    def error(self, value: float) -> float:
        """Return a figure that grows as the value gets worse, and that errors roughly add up in."""
        return abs(self.best - value)

    def text(self, value: float) -> str:
        """Keep enough digits to tell a value from the best, and never round it towards that."""
        if not 0 < (gap := abs(self.best - value)) < 1:
            return rounded(value, 3)
        digits = min(12, max(3, 1 - math.floor(math.log10(gap))))
        away = math.floor if value < self.best else math.ceil
        return signed(f"{away(round(value * 10**digits, 6)) / 10**digits:.{digits}f}")


def is_floats(value: Value) -> bool:
    return isinstance(value, np.ndarray) and dtypes.is_float(value.dtype)


def without_trailing_ones(x: Tensor) -> Tensor:
    """A convolutional head leaves its rows as N×C×1×1."""
    while x.ndim > 2 and x.shape[-1] == 1:
        x = x[..., 0]
    return x


def real_rows(
    ours: Tensor, theirs: Tensor, real: Tensor | None, padding: float
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield the rows along the last axis that aren't padding, some at a time and in float64.

    The third of each is the rows' numbers. What is padding within a row is set to `padding`.
    """
    width = without_trailing_ones(ours).shape[-1]
    a, b = ours.reshape(-1, width), theirs.reshape(-1, width)
    keep = np.broadcast_to(True if real is None else real, ours.shape).reshape(-1, width)
    numbers, step = np.flatnonzero(keep.any(1)), max(16 * CHUNK // width, 1)
    for rows in (numbers[start : start + step] for start in range(0, len(numbers), step)):
        x, y = (np.where(keep[rows], each[rows].astype(np.float64), padding) for each in (a, b))
        yield x, y, rows
