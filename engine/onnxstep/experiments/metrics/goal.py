"""What the outputs are judged by: a metric, the parts that count, and a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from onnxstep.errors import Error, suggestion
from onnxstep.experiments.metrics.base import Metric
from onnxstep.experiments.metrics.classes import Divergence, Top1, Top5
from onnxstep.experiments.metrics.custom import Custom, Function
from onnxstep.experiments.metrics.detections import Detections
from onnxstep.experiments.metrics.segments import Overlap
from onnxstep.experiments.metrics.sqnr import Sqnr
from onnxstep.experiments.metrics.vectors import Cosine, Embedding
from onnxstep.experiments.scores import Score, loss_of
from onnxstep.wording import listed

METRICS: dict[str, Metric] = {
    each.name: each()
    for each in (Sqnr, Cosine, Embedding, Top1, Top5, Divergence, Detections, Overlap)
}
SQNR = METRICS["sqnr"]
DEFAULT_TARGET_DB = 40.0
RUINED_ERROR = 1e30  # finite, since searches subtract errors


@dataclass(frozen=True)
class Goal:
    metric: Metric = SQNR
    target: float | None = None
    focus: tuple[str, ...] = ()
    is_chosen: bool = False  # the metric was asked for

    @property
    def is_plain(self) -> bool:
        """Whether its value is the outputs' whole SQNR, which is reported anyway."""
        return self.metric is SQNR and not self.focus

    @property
    def label(self) -> str:
        return (
            f"{self.metric.name} {self.metric.noun}".strip()
            + f" of {listed(self.focus, '')}" * bool(self.focus)
        )

    @property
    def limit(self) -> float:
        """The metric's error at the target."""
        return math.inf if self.target is None else self.metric.error(self.target)

    @property
    def target_text(self) -> str:
        return "" if self.target is None else f"{self.target:g}{' dB' * (self.metric is SQNR)}"

    def measured(self, scores: Sequence[Score]) -> "Measured":
        """Take each sample's score. If one is ruined, so is the whole."""
        sums = [each for score in scores for each in score.sums]
        value = self.metric.value(sums) if all(x.sums for x in scores) else self.metric.worst
        return Measured(self.metric.name, value, self.target, self, tuple(scores))


@dataclass(frozen=True)
class Measured:
    name: str
    value: float | None  # None if there was nothing to measure it on
    target: float | None
    goal: Goal = field(repr=False)
    scores: tuple[Score, ...] = field(repr=False)  # one for each sample

    @property
    def db(self) -> float:
        """The SQNR of the worst output in the worst sample, whatever the metric."""
        return min(each.db for each in self.scores)

    @property
    def loss(self) -> float:
        """The metric's smooth stand-in."""
        return sum(loss_of(each.rank_db) for each in self.scores) / max(len(self.scores), 1)

    @property
    def error(self) -> float:
        """Larger is worse, whichever way the metric goes."""
        if self.value is None or not all(each.sums for each in self.scores):
            return RUINED_ERROR
        return self.goal.metric.error(self.value)

    @property
    def is_met(self) -> bool:
        return self.value is not None and self.error <= self.goal.limit

    @property
    def text(self) -> str:
        if self.value is None:
            return "not measured"
        is_ruined = not all(each.sums for each in self.scores)
        return "ruined" if is_ruined else self.goal.metric.text(self.value)

    @property
    def standing(self) -> str:
        """Such as "top1 agreement is 0.960, which misses the target of 0.99"."""
        how = (
            f", which {'meets' if self.is_met else 'misses'} the target of {self.goal.target_text}"
        )
        is_judged = self.target is not None and self.value is not None
        return f"{self.goal.label} is {self.text}{how * is_judged}"

    @property
    def number(self) -> float | None:
        """The value for JSON, which has no infinity."""
        return self.value if self.value is not None and math.isfinite(self.value) else None

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.number, "target": self.target}


def goal_of(
    metric: str | Function | None = None,
    target: float | None = None,
    focus: str | Sequence[str] | None = None,
    needs_target: bool = False,
) -> Goal:
    found = SQNR if metric is None else _metric_of(metric)
    foci = (focus,) if isinstance(focus, str) else tuple(focus or ())
    if not all(isinstance(each, str) for each in foci):
        raise Error("Give the focus as a text, such as 'logits[:, -1]'.")
    if target is None and needs_target:
        if found is not SQNR:
            raise Error(f"The metric '{found.name}' needs a target, to say what is good enough.")
        target = DEFAULT_TARGET_DB
    if target is not None:
        _check_target(found, target)
    return Goal(found, None if target is None else float(target), foci, metric is not None)


def metric_file(metric: object) -> tuple[Path, str] | None:
    """Return the file and the function that `FILE.py:NAME` names."""
    path, _, name = metric.rpartition(":") if isinstance(metric, str) else ("", "", "")
    return (Path(path).expanduser(), name) if path.endswith(".py") else None


def _metric_of(metric: str | Function) -> Metric:
    if callable(metric):
        return Custom(metric)
    if file := metric_file(metric):
        return Custom.from_file(*file)
    if not isinstance(metric, str) or metric not in METRICS:
        hint = suggestion(str(metric).lower(), METRICS)
        known = f"The metrics are {', '.join(METRICS)}, or FILE.py:NAME for a function of your own."
        raise Error(f"There is no metric '{metric}'.{hint} {known}")
    return METRICS[metric]


def _check_target(metric: Metric, target: object) -> None:
    if not isinstance(target, Real) or not math.isfinite(target):
        raise Error(f"{target!r} is not a finite number, so it can't be the target.")
    lowest, highest = sorted((metric.best, metric.worst))
    if not lowest <= float(target) <= highest:
        span = f"from {lowest:g} " + ("up" if highest == math.inf else f"to {highest:g}")
        raise Error(f"The metric '{metric.name}' is {span}, so {target:g} can't be the target.")
