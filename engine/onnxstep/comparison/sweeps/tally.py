"""Adds up what was found of each sample."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from onnxstep.comparison import decision
from onnxstep.comparison.sweep_results import CulpritCount, SampleResult, Sweep, Verdict
from onnxstep.execution.address import locate_node
from onnxstep.experiments.metrics.goal import Goal
from onnxstep.experiments.scores import Score, Sum
from onnxstep.model.graph import Model
from onnxstep.tensors.metrics import EXACT_DB

_WORST_FIRST: tuple[Verdict, ...] = ("mismatch", "inconclusive", "match", "error")


class Judgement(NamedTuple):
    result: SampleResult
    blamed: Sequence[str] = ()  # the nodes of all its culprits, worst first, without iterations
    scores: Sequence[Score] = ()  # one, unless the metric's outputs weren't seen
    is_doubtful: bool = False

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Judgement":
        scores = [Score(a, b, tuple(Sum(*x) for x in sums)) for a, b, sums in data["scores"]]
        return cls(SampleResult(*data["result"]), data["blamed"], scores, data["is_doubtful"])

    @classmethod
    def failed(cls, name: str, why: str) -> "Judgement":
        return cls(SampleResult(name, "error", error=why))


class Tally:
    """Adds judgements up. The order in which they come makes no difference."""

    def __init__(self, names: Iterable[str], goal: Goal) -> None:
        self._goal, self._is_doubtful = goal, False
        self._scores: dict[str, Sequence[Score]] = {}
        self._results: dict[str, SampleResult | None] = dict.fromkeys(names)
        self._blamed: Counter[str] = Counter()
        self._worst: Counter[str] = Counter()
        self._ranks: Counter[str] = Counter()  # added up, to order nodes that are blamed as often
        self._shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # a culprit may be a whole model
        self.counts: Counter[Verdict] = Counter()

    def add(self, judgement: Judgement) -> None:
        result, nodes = judgement.result, tuple(judgement.result.nodes)
        self._results[result.name] = result._replace(nodes=self._shared.setdefault(nodes, nodes))
        self._blamed.update(judgement.blamed)
        self._worst.update(judgement.blamed[: len(nodes)])
        self._ranks.update({node: rank for rank, node in enumerate(judgement.blamed)})
        self.counts[result.verdict] += 1
        self._scores[result.name] = judgement.scores
        self._is_doubtful |= judgement.is_doubtful or not (
            judgement.scores or self._goal.target is None
        )

    def give_up(self, why: str) -> None:
        for name in [name for name, result in self._results.items() if result is None]:
            self.add(Judgement.failed(name, why))

    def sweep(self, model: Model) -> Sweep:
        places = {site: locate_node(model, site) for site in sorted(self._blamed)}
        culprits = [
            CulpritCount(site, x.graph.by_name[x.name].op, self._blamed[site], self._worst[site])
            for site, x in places.items()
        ]
        culprits.sort(key=lambda each: (-each.worst, -each.samples, self._ranks[each.node]))
        samples = sorted(filter(None, self._results.values()), key=self._rank)
        metric = self._goal.measured([x for name in self._results for x in self._scores[name]])
        has_failed = any(each.failure for each in samples)
        is_doubtful = self._is_doubtful or bool(self.counts["error"])
        verdict = decision.verdict_of(
            metric, bool(self.counts["mismatch"]), has_failed, is_doubtful
        )
        return Sweep(samples, culprits, metric, verdict)

    def _rank(self, result: SampleResult) -> tuple[float, ...]:
        severity = _severity(result)
        if self._goal.is_plain:
            return severity
        metric = self._goal.measured(self._scores[result.name])
        return (*severity[:2], math.inf if metric.value is None else -metric.error, -metric.loss)


def _severity(result: SampleResult) -> tuple[int, bool, float, float]:
    """Where no culprit reaches the outputs, their error is only rounding, and ranks nothing."""
    figures = (result.output_db, result.impact_db)
    outputs = next((db for db in figures if db is not None), math.inf)
    return (
        _WORST_FIRST.index(result.verdict),
        result.failure is None,
        math.inf if result.impact_db == EXACT_DB else outputs,
        math.inf if result.local_db is None else result.local_db,
    )
