"""The whole study: what a narrow type does to a model, and what rescues it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnxstep.analysis.precision.births import NarrowRun
from onnxstep.analysis.precision.keeping import Keeping
from onnxstep.analysis.precision.overflows import Overflow, judge
from onnxstep.analysis.precision.ranges import Range
from onnxstep.analysis.precision.ranking import Culprit, rank
from onnxstep.analysis.precision.samples import Beat, Sample
from onnxstep.analysis.precision.search import Candidate, search
from onnxstep.analysis.precision.stored_types import StoredTypes
from onnxstep.analysis.precision.survey import Baseline, Nonfinite, Survey
from onnxstep.errors import Error
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.constants import ChangedConstant, changed_constants
from onnxstep.execution.precision.policy import TYPES
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import Scenario
from onnxstep.model.graph import Model
from onnxstep.progress import Progress, no_progress
from onnxstep.tensors.metrics import EXACT_DB, epsilon

TARGETS = ("fp16", "bf16")
MIN_SQNR_DB = 40.0
MAX_TRIALS = 300


@dataclass(frozen=True)
class Explanation:
    """The whole model in the narrow type. Each figure is the worst over all inputs."""

    policy: Policy
    min_sqnr_db: float
    sqnr_db: float
    failure: str | None  # why the narrow run did not finish
    ranges: list[Range]  # in execution order, as are the overflows
    overflows: list[Overflow]
    in_float32_too: Mapping[str, Nonfinite]
    constants: list[ChangedConstant]
    culprits: list[Culprit]

    @property
    def is_degraded(self) -> bool:
        return self.sqnr_db < self.min_sqnr_db

    @property
    def near_misses(self) -> list[Range]:
        return sorted((each for each in self.ranges if each.is_near_miss), key=lambda r: r.headroom)

    @property
    def first_harmful(self) -> Overflow | None:
        return next((each for each in self.overflows if not each.harmless), None)


class Rescue(NamedTuple):
    policy: Policy  # simulates the mixed model
    keep: list[str]  # the nodes in float32, by the search's choice or the user's
    unable: list[str]  # those that ONNX doesn't allow in the narrow type
    sqnr_db: float
    reached: bool
    runs: int  # the forward runs that the search took
    complete: bool  # False if it ran out of trials, so that a smaller set may exist
    nodes: int  # all those that could be kept, at any depth


class Study:
    """Call `explain`, `rescue` or both. Each reports progress, which cancels it by raising."""

    def __init__(
        self,
        model: Model,
        scenarios: Sequence[Scenario],
        policy: Policy,
        *,
        min_sqnr: float = MIN_SQNR_DB,
        mask: str | None = None,
        memory: str | int | None = None,
        progress: Progress = no_progress,
    ) -> None:
        if policy.name not in TARGETS:
            raise Error(f"A study is of {' or '.join(TARGETS)}, not of {policy.name}.")
        if not abs(min_sqnr) <= EXACT_DB:
            raise Error(f"An SQNR is from -300 to 300 dB, so {min_sqnr:g} can't be the target.")
        self.model, self.policy, self.min_sqnr = model, policy, min_sqnr
        self._types = Assignment(model, policy)
        self._survey = Survey(self._types)
        self.samples: list[Sample] = []
        self._baselines: list[Baseline] = []
        budget = memory_budget(memory) // len(scenarios)
        for done, scenario in enumerate(scenarios):
            beat = beating(progress, "Measuring ranges in float32", done, len(scenarios))
            self.samples.append(Sample(model, scenario, mask, budget, beat))
            self._baselines.append(self._survey.add(self.samples[-1], beat))
        self.stored = StoredTypes(model, self._survey.seen)
        self._keeping = Keeping(self._types, self.stored)

    def explain(self, progress: Progress = no_progress) -> Explanation:
        runs = []
        for done, (sample, baseline) in enumerate(zip(self.samples, self._baselines, strict=True)):
            beat = beating(progress, f"Running in {self.policy.name}", done, len(self.samples))
            runs.append(NarrowRun(sample, self._types, baseline, beat))
        return Explanation(
            policy=self.policy,
            min_sqnr_db=self.min_sqnr,
            sqnr_db=min(run.sqnr_db for run in runs),
            failure=next((run.failure for run in runs if run.failure), None),
            ranges=list(self._survey.ranges.values()),
            overflows=self._overflows(runs, progress),
            in_float32_too=self._survey.in_float32_too,
            constants=changed_constants(self._types),
            culprits=rank(self.samples, self.policy, self._survey.local_db, progress),
        )

    def rescue(self, progress: Progress = no_progress, max_trials: int = MAX_TRIALS) -> Rescue:
        trial = _Trial(self.samples, self._keeping, self.min_sqnr, progress)
        plain = self._keeping.policy(())
        # The Casts that a search leaves wide are no reason to list any, if all is well as it is.
        if trial.score(plain) >= self.min_sqnr and trial(frozenset()) >= self.min_sqnr:
            policy, complete = plain, True
        else:
            found = search(self._candidates(), trial, self.min_sqnr, max_trials)
            policy = self._keeping.policy(self._keeping.with_casts(found.kept))
            complete = found.complete
            if found.sqnr_db >= self.min_sqnr > trial.score(policy):  # another Cast matters too
                policy = self._keeping.trial_policy(sorted(found.kept))
        sqnr_db = trial.score(policy, whole=True)
        reached, unable = sqnr_db >= self.min_sqnr, self._keeping.unable
        keep, nodes = self._kept(policy), sum(1 for _ in self._types.leaves())
        return Rescue(policy, keep, unable, sqnr_db, reached, trial.runs, complete, nodes)

    def _overflows(self, runs: Sequence[NarrowRun], progress: Progress) -> list[Overflow]:
        births = [(birth, i) for i, run in enumerate(runs) for birth in run.births.values()]
        births.sort(key=lambda pair: pair[0].first.order)
        worst: dict[str, Overflow] = {}
        for done, (birth, index) in enumerate(births):
            beat = beating(progress, "Following each Inf and NaN", done, len(births))
            # Where the narrow run as a whole is good enough, nothing in it did harm.
            enough = -math.inf if runs[index].sqnr_db >= self.min_sqnr else self.min_sqnr
            found = judge(birth, self.samples[index], self._baselines[index], enough, beat)
            known = worst.get(birth.node, found)
            worst[birth.node] = min(known, found, key=lambda each: (each.harmless, each.impact_db))
        return list(worst.values())

    def _candidates(self) -> list[Candidate]:
        """Return the nodes that may be kept, those with the largest errors of their own first."""
        errors, free = self._survey.local_db, self._keeping.free
        one_step_db = -20 * math.log10(epsilon(TYPES[self.policy.name]))
        candidates = []
        for address in sorted(filter(free.__contains__, errors), key=errors.__getitem__):
            types, node = free[address]
            weights = sum(weight.size for name in node.inputs if (weight := types.weight(name)))
            candidates.append(Candidate(address, node.op, errors[address] < one_step_db, weights))
        return candidates

    def _kept(self, policy: Policy) -> list[str]:
        unable = set(self._keeping.unable)
        return [
            address
            for types, node in Assignment(self.model, policy).leaves()
            if types.is_overridden(node) and types.node_type(node).itemsize > 2
            if (address := types.address(node)) not in unable
        ]


class _Trial:
    """Scores a set of kept nodes on every sample, and counts the forward runs."""

    def __init__(
        self, samples: Sequence[Sample], keeping: Keeping, target: float, progress: Progress
    ) -> None:
        self.runs = 0
        self._samples, self._keeping = list(samples), keeping
        self._target, self._progress = target, progress
        self._stage = "Searching"
        self._fewest = math.inf
        self._scored: dict[Policy, float] = {}

    def __call__(self, kept: frozenset[str]) -> float:
        db = self.score(self._keeping.trial_policy(sorted(kept)))
        if db >= self._target and len(kept) < self._fewest:
            self._fewest, self._stage = len(kept), f"Searching: down to {len(kept):,} in float32"
        return db

    def score(self, policy: Policy, whole: bool = False) -> float:
        """Unless `whole`, stop at a sample that misses the target, and try it first next time."""
        if policy in self._scored:
            return self._scored[policy]
        worst = EXACT_DB
        for sample in list(self._samples):
            self.runs += 1
            beat = beating(self._progress, f"{self._stage}, run {self.runs:,}", self.runs, None)
            worst = min(worst, sample.score(policy, beat))
            if worst < self._target and not whole:
                self._samples.sort(key=lambda each: each is not sample)
                return worst
        self._scored[policy] = worst
        return worst


def beating(progress: Progress, stage: str, done: int, total: int | None) -> Beat:
    return lambda: progress(stage, done, total)
