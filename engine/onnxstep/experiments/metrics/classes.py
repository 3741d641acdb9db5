"""Metrics of class scores: whether the best class holds, and how far the whole softmax moves."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxstep.experiments.metrics.base import (
    MOST_EXAMPLES,
    Example,
    Metric,
    Names,
    Outputs,
    Pair,
    Reading,
    is_floats,
    real_rows,
    without_trailing_ones,
)
from onnxstep.experiments.scores import Sum
from onnxstep.tensors.slices import index_text
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import percent

SUM_SLACK = 0.05  # by which quantised probabilities may miss a sum of 1
LEAST_CHANCE = 1e-12  # for a probability of 0, whose divergence would be infinite
_SCORES = re.compile("logit|prob|score|softmax", re.I)
_FEATURES = re.compile("hidden|embed|pooler|feature|present|past|state", re.I)


def divergences(ours: Tensor, theirs: Tensor) -> Tensor:
    """Return KL(ours ‖ theirs) for each row of log-probabilities."""
    with np.errstate(all="ignore"):
        terms = np.where((chances := np.exp(ours)) == 0, 0, chances * (ours - theirs))
    return np.asarray(np.nan_to_num(terms.sum(axis=1), nan=np.inf, posinf=np.inf).clip(0))


class _Rows(NamedTuple):
    numbers: Tensor
    ours: Tensor  # log-probabilities
    theirs: Tensor

    @property
    def divergences(self) -> Tensor:
        return divergences(self.ours, self.theirs)

    @property
    def ranks(self) -> Tensor:
        """Our rank of their best class. Of equal ones the first wins, as in an argmax."""
        best = self.theirs.argmax(1)[:, None]
        score = np.take_along_axis(self.ours, best, 1)
        is_earlier = np.arange(self.ours.shape[1]) < best
        return np.asarray(((self.ours > score) | ((self.ours == score) & is_earlier)).sum(1))


class Divergence(Metric):
    name, needs, best, worst = "kl", "an output of class scores", 0.0, math.inf
    noun, fewest_classes = "divergence", 2

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        found = [name for name, x in outputs.items() if _classes_in(x) >= self.fewest_classes]
        if is_focused:
            return found
        named = [name for name in found if _SCORES.search(name)]
        return named or [name for name in found if not _FEATURES.search(name)]

    def measure(self, pair: Pair) -> Reading:
        sums, loss = [], 0.0
        for name in filter(lambda each: is_floats(pair.ours[each]), pair.ours):
            total = divergence = count = 0.0
            for rows in _rows_of(pair, name):
                total, count = total + self._values(rows).sum(), count + len(rows.numbers)
                divergence += rows.divergences.sum()
            sums.append(Sum(name, float(total), count))
            loss = max(loss, float(divergence) / max(count, 1))
        return Reading(tuple(sums), loss)

    def examples(self, pair: Pair, names: Names) -> list[Example]:
        found: list[tuple[float, float, Example]] = []
        for name in filter(lambda each: is_floats(pair.ours[each]), pair.ours):
            shape = without_trailing_ones(pair.ours[name]).shape[:-1]
            for rows in _rows_of(pair, name):
                errors, kl = abs(self.best - self._values(rows)), rows.divergences
                for i in np.lexsort((-kl, -errors))[:MOST_EXAMPLES]:
                    index = list(map(int, np.unravel_index(rows.numbers[i], shape)))
                    sides = (_best_two(each[i], names) for each in (rows.ours, rows.theirs))
                    example = Example(name + index_text(index) * bool(index), *sides)
                    found.append((-errors[i], -kl[i], example))
        return [example for *_, example in sorted(found)[:MOST_EXAMPLES]]

    def _values(self, rows: _Rows) -> Tensor:
        return rows.divergences


class Top5(Divergence):
    name, needs, best, worst = "top5", "an output with the scores of more than 5 classes", 1.0, 0.0
    noun, fewest_classes = "agreement", 6

    def _values(self, rows: _Rows) -> Tensor:
        return np.asarray(rows.ranks < self.fewest_classes - 1, float)


class Top1(Top5):
    """Labels count too, since a model can have the right scores and the wrong names for them."""

    name, needs, fewest_classes = "top1", "an output of class scores or of labels", 2

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        scores = super().reads(outputs, is_focused)
        rows = {
            outputs[name].size // without_trailing_ones(outputs[name]).shape[-1] for name in scores
        }
        labels = (n for n, x in outputs.items() if isinstance(x, np.ndarray) and not is_floats(x))
        return [*scores, *(name for name in labels if not scores or outputs[name].size in rows)]

    def measure(self, pair: Pair) -> Reading:
        scored = super().measure(pair)
        agreed = {name: ours == theirs for name, ours, theirs in _labels(pair)}
        sums = tuple(Sum(name, int(x.sum()), x.size) for name, x in agreed.items())
        wrong = max((1 - each.total / each.rows for each in sums if each.rows), default=0)
        is_worse = wrong > max((1 - x.total / x.rows for x in scored.sums if x.rows), default=0)
        return Reading((*scored.sums, *sums), scored.loss + wrong * is_worse)

    def examples(self, pair: Pair, names: Names) -> list[Example]:
        labelled = [
            Example(f"{name}, row {i}", *(str(names.get(x[i], x[i])) for x in (ours, theirs)))
            for name, ours, theirs in _labels(pair)
            for i in np.flatnonzero(ours != theirs)[:MOST_EXAMPLES]
        ]
        return super().examples(pair, names) or labelled[:MOST_EXAMPLES]


def _classes_in(value: Value) -> int:
    if not is_floats(value) or not 1 <= (scores := without_trailing_ones(value)).ndim <= 3:
        return 0
    is_one_chance = scores.shape[-1] == 1 and bool(((scores >= 0) & (scores <= 1)).all())
    return 2 if is_one_chance else int(scores.shape[-1])


def _labels(pair: Pair) -> Iterator[tuple[str, Tensor, Tensor]]:
    for name, ours in pair.ours.items():
        if not is_floats(ours):
            real = ... if pair.real[name] is None else pair.real[name]
            yield name, ours[real].reshape(-1), pair.theirs[name][real].reshape(-1)


def _rows_of(pair: Pair, name: str) -> Iterator[_Rows]:
    for a, b, numbers in real_rows(pair.ours[name], pair.theirs[name], pair.real[name], -math.inf):
        if a.shape[1] == 1:
            a, b = np.hstack([1 - a, a]), np.hstack([1 - b, b])
        chances = np.where(a == -math.inf, 0, a)
        if (chances >= 0).all() and (abs(chances.sum(1) - 1) < SUM_SLACK).all():
            a, b = np.log(np.maximum(a, LEAST_CHANCE)), np.log(np.maximum(b, LEAST_CHANCE))
        yield _Rows(numbers, log_softmax(a), log_softmax(b))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    with np.errstate(all="ignore"):
        shifted = x - x.max(axis, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def _best_two(row: Tensor, names: Names) -> str:
    best = map(int, np.argsort(-row, kind="stable")[:2])
    return "; ".join(f"{names.get(i, f'class {i}')} {percent(math.exp(row[i]))}" for i in best)
