"""The whole study: what a narrow type does to a model, and what rescues it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from onnxstep.errors import Error
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.constants import ChangedConstant, changed_constants
from onnxstep.execution.precision.policy import TYPES
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.metrics.goal import Goal, Measured, goal_of
from onnxstep.model.graph import Model
from onnxstep.model.program import Program, parts_of
from onnxstep.programs.building import with_parts
from onnxstep.programs.walking import policy_for
from onnxstep.progress import Progress, no_progress
from onnxstep.repairs.float16.float32_statistics import Baseline, Float32Statistics, Nonfinite
from onnxstep.repairs.float16.keeping import Keeping
from onnxstep.repairs.float16.needed import harmful_among, without_twins
from onnxstep.repairs.float16.nonfinite_origins import NarrowRun
from onnxstep.repairs.float16.overflows import Judge, Overflow
from onnxstep.repairs.float16.ranges import Range
from onnxstep.repairs.float16.ranking import NodeImpact, Ranker
from onnxstep.repairs.float16.rewriting import rewrite
from onnxstep.repairs.float16.search import Candidate, Found, search
from onnxstep.repairs.float16.stored_types import StoredTypes
from onnxstep.repairs.float16.trials import Trials
from onnxstep.repairs.samples import beating, samples_for
from onnxstep.tensors.metrics import epsilon

TARGETS = ("fp16", "bf16")
MAX_TRIALS = 300
DEFAULT_GOAL = goal_of(needs_target=True)
_MORE_RANKED = 8  # nodes that overflow, of kinds that the ranking had no room for
_SMALL_CONSTANT = 16  # elements


@dataclass(frozen=True)
class Explanation:
    """The whole model in the narrow type. Each figure is the worst over all inputs."""

    policy: Policy
    metric: Measured
    failure: str | None  # why the narrow run did not finish
    ranges: list[Range]  # in execution order, as are the overflows
    overflows: list[Overflow]
    in_float32_too: Mapping[str, Nonfinite]
    constants: list[ChangedConstant]
    culprits: list[NodeImpact]
    notes: list[str]

    @property
    def is_degraded(self) -> bool:
        return not self.metric.is_met

    @property
    def near_misses(self) -> list[Range]:
        return sorted((each for each in self.ranges if each.is_near_miss), key=lambda r: r.headroom)

    @property
    def first_harmful(self) -> Overflow | None:
        return next((each for each in self.overflows if each.harmless is False), None)


class Rescue(NamedTuple):
    policy: Policy  # simulates the mixed model
    keep: list[str]  # the nodes in float32, by the search's choice or the user's
    unable: list[str]  # those that ONNX doesn't allow in the narrow type
    metric: Measured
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
        goal: Goal = DEFAULT_GOAL,
        mask: str | None = None,
        memory: str | int | None = None,
        names: Sequence[str] = (),  # of the samples that the scenarios come from
        progress: Progress = no_progress,
    ) -> None:
        if policy.name not in TARGETS:
            raise Error(f"A study is of {' or '.join(TARGETS)}, not of {policy.name}.")
        self.model, self.policy, self.goal = model, policy, goal
        self._types = Assignment(model, policy)
        self._float32 = Float32Statistics(self._types)
        budget = memory_budget(memory)
        self.samples = samples_for(model, scenarios, names, mask, goal, budget, progress)
        self._baselines: list[Baseline] = []
        for done, sample in enumerate(self.samples):
            beat = beating(progress, "Measuring ranges in float32", done, len(scenarios))
            self._baselines.append(self._float32.add(sample, beat))
        self._stored = StoredTypes(model, self._float32.seen)
        self._keeping = Keeping(self._types, self._stored)
        self._ranker = Ranker(self.samples, policy, self._float32.local_db)
        self._runs: list[NarrowRun] = []

    def narrowed(self, progress: Progress = no_progress) -> Measured:
        """Measure the whole model in the narrow type."""
        for done in range(len(self._runs), len(self.samples)):
            beat = beating(progress, f"Running in {self.policy.name}", done, len(self.samples))
            run = NarrowRun(self.samples[done], self._types, self._baselines[done], beat)
            self._runs.append(run)
        return self.goal.measured([run.score for run in self._runs])

    def explain(
        self, progress: Progress = no_progress, most_ranked: int | None = None
    ) -> Explanation:
        metric, runs, first = self.narrowed(progress), self._runs, self.samples[0]
        is_open = not metric.is_met and not self.goal.is_chosen
        return Explanation(
            policy=self.policy,
            metric=metric,
            notes=first.scorer.suggestion(first.impact.baseline) if is_open else [],
            failure=next((run.failure for run in runs if run.failure), None),
            ranges=list(self._float32.ranges.values()),
            overflows=self._overflows(runs, metric.is_met, progress),
            in_float32_too=self._float32.in_float32_too,
            constants=changed_constants(self._types),
            culprits=self._ranker.culprits(progress, most_ranked),
        )

    def rescue(self, progress: Progress = no_progress, max_trials: int = MAX_TRIALS) -> Rescue:
        trials = Trials(self.samples, self._keeping, self.goal, progress)
        policy, complete = self._keeping.policy(()), True
        # The Casts that a search leaves wide are no reason to list any, if all is well as it is.
        if not trials.measure(policy).is_met or not trials.rounded(frozenset()).is_met:
            found = self._search(self._candidates(progress), trials, max_trials)
            policy = self._keeping.policy(self._keeping.with_casts(found.kept))
            complete = found.complete
            if found.metric.is_met and not trials.measure(policy).is_met:  # another Cast matters
                policy = self._keeping.trial_policy(sorted(found.kept))
        metric, unable = trials.measure(policy, whole=True), self._keeping.unable
        keep, nodes = self._kept(policy), sum(1 for _ in self._types.leaves())
        return Rescue(policy, keep, unable, metric, trials.runs, complete, nodes)

    def mixed_model(self, policy: Policy) -> Model:
        fed = {name for sample in self.samples for name in sample.scenario.inputs}
        fed.update(self.model.graph.inputs if isinstance(self.model, Program) else ())
        parts = {
            name: rewrite(Assignment(part, policy_for(self.model, name, policy)), self._stored, fed)
            for name, part in parts_of(self.model).items()
        }
        return with_parts(self.model, parts)

    def _search(self, candidates: list[Candidate], trials: Trials, max_trials: int) -> Found:
        """Find a set that is enough whether or not a runtime rounds between nodes.

        Many don't, and a rounded constant may be right only beside a result rounded the same way.
        """
        limits = self.goal, max_trials
        first = search(candidates, trials.rounded, trials.overflowing, *limits)
        if not first.metric.is_met:
            return first

        @cache
        def unrounded(more: frozenset[str]) -> Measured:
            policy = self._keeping.trial_policy(sorted(first.kept | more))
            return trials.unrounded(self.mixed_model(policy))

        def either_way(more: frozenset[str]) -> Measured:
            found = unrounded(more)
            both = [found, trials.rounded(first.kept | more)] if found.is_met else [found]
            return max(both, key=lambda each: each.error)

        if either_way(frozenset()).is_met:
            return first
        rest = [
            each._replace(is_suspect=0 < each.weights < _SMALL_CONSTANT, does_harm=False)
            for each in candidates
            if each.address not in first.kept
        ]
        rest.sort(key=lambda each: not each.is_suspect)
        more = search(rest, unrounded, trials.overflowing, *limits)
        if more.metric.is_met and not either_way(more.kept).is_met:  # wider is seldom worse
            more = search(rest, either_way, trials.overflowing, *limits)
        if not more.metric.is_met:
            return first
        return Found(
            first.kept | more.kept, either_way(more.kept), first.complete and more.complete
        )

    def _overflows(
        self, runs: Sequence[NarrowRun], is_fine: bool, progress: Progress
    ) -> list[Overflow]:
        found = []
        for index, (run, baseline) in enumerate(zip(runs, self._baselines, strict=True)):
            # Where the narrow run as a whole is good enough, nothing in it did harm.
            is_excused = is_fine or self.goal.measured([run.score]).is_met
            origins = sorted(run.origins.values(), key=lambda each: each.first.order)
            judged = Judge(self.samples[index], baseline, is_excused, progress).all(origins)
            found += [
                (origin.first.order, replace(judged[origin.node], sample=index))
                for origin in origins
            ]
        worst: dict[str, Overflow] = {}
        for _, each in sorted(found, key=lambda pair: pair[0]):
            worst[each.node] = min(worst.get(each.node, each), each, key=lambda x: x.mildness)
        return list(worst.values())

    def _candidates(self, progress: Progress) -> list[Candidate]:
        """Return the nodes that may be kept, those with the largest errors of their own first."""
        errors, free = self._float32.local_db, self._keeping.free
        one_step_db = -20 * math.log10(epsilon(TYPES[self.policy.name]))
        candidates = []
        for place, address in enumerate(filter(free.__contains__, errors)):
            types, node = free[address]
            weights = sum(weight.size for name in node.inputs if (weight := types.weight(name)))
            is_suspect = errors[address] < one_step_db
            candidates.append(Candidate(address, node.op, is_suspect, weights, place))
        harmful = self._harmful(
            [x for x in candidates if x.address in self._float32.overflowing], progress
        )
        candidates.sort(key=lambda each: errors[each.address])
        return [each._replace(does_harm=each.address in harmful) for each in candidates]

    def _harmful(self, overflowing: Sequence[Candidate], progress: Progress) -> set[str]:
        ranker = self._ranker
        alone = ranker.alone(ranker.worst() & {each.address for each in overflowing}, progress)
        more = ranker.worst(_MORE_RANKED, without_twins(overflowing, alone))
        return harmful_among(overflowing, alone | ranker.alone(more, progress), self.goal)

    def _kept(self, policy: Policy) -> list[str]:
        unable = set(self._keeping.unable)
        return [
            address
            for types, node in Assignment(self.model, policy).leaves()
            if types.is_overridden(node) and types.node_type(node).itemsize > 2
            if (address := types.address(node)) not in unable
        ]
