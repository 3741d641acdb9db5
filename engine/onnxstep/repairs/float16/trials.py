"""Scores the sets that a search tries, on every sample, and counts the forward runs."""

import math
from collections.abc import Sequence

from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.repairs.float16.keeping import Keeping
from onnxstep.repairs.float16.samples import Sample, beating
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB


class Trials:
    def __init__(
        self, samples: Sequence[Sample], keeping: Keeping, target: float, progress: Progress
    ) -> None:
        self.runs = 0
        self._samples, self._keeping = list(samples), keeping
        self._target, self._progress = target, progress
        self._stage = "Searching"
        self._fewest = math.inf
        self._passed: dict[Policy, float] = {}

    def rounded(self, kept: frozenset[str]) -> float:
        """Score a set of kept nodes with every other node's result rounded."""
        db = self.score(self._keeping.trial_policy(sorted(kept)))
        if db >= self._target and len(kept) < self._fewest:
            self._fewest, self._stage = len(kept), f"Searching: down to {len(kept):,} in float32"
        return db

    def unrounded(self, mixed: Model) -> float:
        """Score a mixed model as a runtime would that computes its narrow nodes in float32."""
        self._stage = "Checking for runtimes that round less"
        return self._worst(mixed, Policy("fp32"), whole=False)

    def score(self, policy: Policy, whole: bool = False) -> float:
        if policy in self._passed:
            return self._passed[policy]
        db = self._worst(self._samples[0].model, policy, whole)
        if db >= self._target:
            self._passed[policy] = db
        return db

    def _worst(self, model: Model, policy: Policy, whole: bool) -> float:
        """Unless `whole`, stop at a sample that misses the target, and try it first next time."""
        worst = EXACT_DB
        for sample in list(self._samples):
            self.runs += 1
            beat = beating(self._progress, f"{self._stage}, run {self.runs:,}", 0, None)
            try:
                worst = min(worst, sample.sqnr(model, policy, beat))
            except NodeError:
                worst = RUINED_DB
            if worst < self._target and not whole:
                self._samples.sort(key=lambda each: each is not sample)
                break
        return worst
