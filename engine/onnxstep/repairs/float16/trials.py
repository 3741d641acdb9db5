"""Measures the sets that a search tries, on every sample, and counts the forward runs."""

import math
from collections.abc import Sequence

from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy
from onnxstep.experiments.metrics.goal import SQNR, Goal, Measured
from onnxstep.experiments.scores import RUINED
from onnxstep.model.graph import Model
from onnxstep.progress import Beat, Progress
from onnxstep.repairs.float16.keeping import Keeping
from onnxstep.repairs.float16.needed import would_overflow
from onnxstep.repairs.samples import Sample, beating


class Trials:
    def __init__(
        self, samples: Sequence[Sample], keeping: Keeping, goal: Goal, progress: Progress
    ) -> None:
        self.runs = 0
        self._samples, self._keeping = list(samples), keeping
        self._goal, self._progress = goal, progress
        self._stage = "Searching"
        self._fewest = math.inf
        self._passed: dict[Policy, Measured] = {}

    def rounded(self, kept: frozenset[str]) -> Measured:
        """Measure a set of kept nodes with every other node's result rounded."""
        found = self.measure(self._keeping.trial_policy(sorted(kept)))
        if found.is_met and len(kept) < self._fewest:
            self._fewest, self._stage = len(kept), f"Searching: down to {len(kept):,} in float32"
        return found

    def unrounded(self, mixed: Model) -> Measured:
        """Measure a mixed model as a runtime would that computes its narrow nodes in float32."""
        self._stage = "Checking for runtimes that round less"
        return self._run(mixed, Policy("fp32"), whole=False)

    def overflowing(self, sites: frozenset[str], kept: frozenset[str]) -> set[str]:
        """Return those of some kept nodes that would overflow, with the others as they are."""
        policies = self._keeping.trial_policy(sorted(kept)), self._keeping.policy(())
        found = set[str]()
        for sample in self._samples:
            if found != sites:
                found |= would_overflow(sample, *policies, sites - found, self._next_run())
        return found

    def measure(self, policy: Policy, whole: bool = False) -> Measured:
        found = self._passed.get(policy) or self._run(self._samples[0].model, policy, whole)
        if found.is_met:
            self._passed[policy] = found
        return found

    def _run(self, model: Model, policy: Policy, whole: bool) -> Measured:
        """Unless `whole`, stop at a sample that settles it, and try that first next time."""
        scores = []
        for sample in list(self._samples):
            try:
                scores.append(sample.score(model, policy, self._next_run()))
            except NodeError:
                scores.append(RUINED)
            # Other metrics are means, which later samples can make up for.
            is_final = self._goal.metric is SQNR or not scores[-1].sums
            if is_final and not whole and not self._goal.measured(scores).is_met:
                self._samples.sort(key=lambda each: each is not sample)
                break
        return self._goal.measured(scores)

    def _next_run(self) -> Beat:
        self.runs += 1
        return beating(self._progress, f"{self._stage}, run {self.runs:,}", 0, None)
