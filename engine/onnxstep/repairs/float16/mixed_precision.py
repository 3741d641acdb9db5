"""The whole study: what a narrow type does to a model, and what rescues it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from onnxstep.errors import Error
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.constants import ChangedConstant, changed_constants
from onnxstep.execution.precision.policy import TYPES
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import Scenario
from onnxstep.inputs.samples import naming
from onnxstep.model.graph import Model
from onnxstep.progress import Progress, no_progress
from onnxstep.repairs.float16.float32_statistics import Baseline, Float32Statistics, Nonfinite
from onnxstep.repairs.float16.keeping import Keeping
from onnxstep.repairs.float16.nonfinite_origins import NarrowRun
from onnxstep.repairs.float16.overflows import Overflow, judge
from onnxstep.repairs.float16.ranges import Range
from onnxstep.repairs.float16.ranking import NodeImpact, rank
from onnxstep.repairs.float16.rewriting import rewrite
from onnxstep.repairs.float16.samples import Sample, beating
from onnxstep.repairs.float16.search import Candidate, Found, search
from onnxstep.repairs.float16.stored_types import StoredTypes
from onnxstep.repairs.float16.trials import Trials
from onnxstep.tensors.metrics import EXACT_DB, epsilon

TARGETS = ("fp16", "bf16")
MIN_SQNR_DB = 40.0
MAX_TRIALS = 300
_SMALL_CONSTANT = 16  # elements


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
    culprits: list[NodeImpact]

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
    complete: bool  # False if it stopped early, so that a smaller set may exist
    nodes: int  # all those that could be kept, at any depth


class MixedPrecisionFinder:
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
        names: Sequence[str] = (),  # of the samples that the scenarios come from
        progress: Progress = no_progress,
    ) -> None:
        if policy.name not in TARGETS:
            raise Error(f"A study is of {' or '.join(TARGETS)}, not of {policy.name}.")
        if not abs(min_sqnr) <= EXACT_DB:
            raise Error(f"An SQNR is from -300 to 300 dB, so {min_sqnr:g} can't be the target.")
        self.model, self.policy, self.min_sqnr = model, policy, min_sqnr
        self._types = Assignment(model, policy)
        self._float32 = Float32Statistics(self._types)
        self.samples: list[Sample] = []
        self._baselines: list[Baseline] = []
        budget = memory_budget(memory) // len(scenarios)
        for done, scenario in enumerate(scenarios):
            beat = beating(progress, "Measuring ranges in float32", done, len(scenarios))
            with naming(names[done]) if names else nullcontext():
                self.samples.append(Sample(model, scenario, mask, budget, beat))
            self._baselines.append(self._float32.add(self.samples[-1], beat))
        self._stored = StoredTypes(model, self._float32.seen)
        self._keeping = Keeping(self._types, self._stored)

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
            ranges=list(self._float32.ranges.values()),
            overflows=self._overflows(runs, progress),
            in_float32_too=self._float32.in_float32_too,
            constants=changed_constants(self._types),
            culprits=rank(self.samples, self.policy, self._float32.local_db, progress),
        )

    def rescue(self, progress: Progress = no_progress, max_trials: int = MAX_TRIALS) -> Rescue:
        trials = Trials(self.samples, self._keeping, self.min_sqnr, progress)
        policy, complete = self._keeping.policy(()), True
        # The Casts that a search leaves wide are no reason to list any, if all is well as it is.
        if trials.score(policy) < self.min_sqnr or trials.rounded(frozenset()) < self.min_sqnr:
            found = self._search(trials, max_trials)
            policy = self._keeping.policy(self._keeping.with_casts(found.kept))
            complete = found.complete
            if found.sqnr_db >= self.min_sqnr > trials.score(policy):  # another Cast matters too
                policy = self._keeping.trial_policy(sorted(found.kept))
        sqnr_db = trials.score(policy, whole=True)
        reached, unable = sqnr_db >= self.min_sqnr, self._keeping.unable
        keep, nodes = self._kept(policy), sum(1 for _ in self._types.leaves())
        return Rescue(policy, keep, unable, sqnr_db, reached, trials.runs, complete, nodes)

    def mixed_model(self, policy: Policy) -> Model:
        fed = {name for sample in self.samples for name in sample.scenario.inputs}
        return rewrite(Assignment(self.model, policy), self._stored, fed)

    def _search(self, trials: Trials, max_trials: int) -> Found:
        """Find a set that is enough whether or not a runtime rounds between nodes.

        Many don't, and a rounded constant may be right only beside a result rounded the same way.
        """
        candidates, target = self._candidates(), self.min_sqnr
        first = search(candidates, trials.rounded, target, max_trials)
        if first.sqnr_db < target:
            return first

        def either_way(more: frozenset[str]) -> float:
            kept = first.kept | more
            db = trials.unrounded(self.mixed_model(self._keeping.trial_policy(sorted(kept))))
            return db if db < target else min(db, trials.rounded(kept))

        if either_way(frozenset()) >= target:
            return first
        rest = [
            each._replace(is_suspect=0 < each.weights < _SMALL_CONSTANT)
            for each in candidates
            if each.address not in first.kept
        ]
        more = search(sorted(rest, key=lambda c: not c.is_suspect), either_way, target, max_trials)
        if more.sqnr_db < target:
            return first
        return Found(first.kept | more.kept, more.sqnr_db, first.complete and more.complete)

    def _overflows(self, runs: Sequence[NarrowRun], progress: Progress) -> list[Overflow]:
        origins = [(origin, i) for i, run in enumerate(runs) for origin in run.origins.values()]
        origins.sort(key=lambda pair: pair[0].first.order)
        worst: dict[str, Overflow] = {}
        for done, (origin, index) in enumerate(origins):
            beat = beating(progress, "Following each Inf and NaN", done, len(origins))
            # Where the narrow run as a whole is good enough, nothing in it did harm.
            enough = -math.inf if runs[index].sqnr_db >= self.min_sqnr else self.min_sqnr
            found = judge(origin, self.samples[index], self._baselines[index], enough, beat)
            known = worst.get(origin.node, found)
            worst[origin.node] = min(known, found, key=lambda each: (each.harmless, each.impact_db))
        return list(worst.values())

    def _candidates(self) -> list[Candidate]:
        """Return the nodes that may be kept, those with the largest errors of their own first."""
        errors, free = self._float32.local_db, self._keeping.free
        one_step_db = -20 * math.log10(epsilon(TYPES[self.policy.name]))
        candidates = []
        for place, address in enumerate(filter(free.__contains__, errors)):
            types, node = free[address]
            weights = sum(weight.size for name in node.inputs if (weight := types.weight(name)))
            is_suspect = errors[address] < one_step_db
            candidates.append(Candidate(address, node.op, is_suspect, weights, place))
        return sorted(candidates, key=lambda each: errors[each.address])

    def _kept(self, policy: Policy) -> list[str]:
        unable = set(self._keeping.unable)
        return [
            address
            for types, node in Assignment(self.model, policy).leaves()
            if types.is_overridden(node) and types.node_type(node).itemsize > 2
            if (address := types.address(node)) not in unable
        ]
