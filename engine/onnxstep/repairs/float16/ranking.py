"""Ranks nodes by what each does to the outputs when it alone runs in the narrow type."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Override, Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.rounding import in_type
from onnxstep.execution.unrolled import Caller, Execution, site_of
from onnxstep.experiments.impact import Change
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.experiments.scores import RUINED, Score
from onnxstep.model.graph import Node
from onnxstep.model.program import Program
from onnxstep.progress import Beat, Progress
from onnxstep.repairs.samples import Sample
from onnxstep.tensors.dtypes import FLOAT32
from onnxstep.tensors.metrics import EXACT_DB
from onnxstep.tensors.sequences import element_types
from onnxstep.tensors.values import Value


class NodeImpact(NamedTuple):
    node: str  # its address without iterations. A very long loop counts as one node
    op: str
    impact_db: float
    local_db: float  # its own results' SQNR, given float32 inputs
    impact_metric: float | None


class Ranker:
    """Measures the outputs with one node narrowed, and each node only once."""

    def __init__(
        self, samples: Sequence[Sample], policy: Policy, local_db: Mapping[str, float]
    ) -> None:
        kind = _NarrowedCalls if isinstance(samples[0].model, Program) else _Narrowed
        self._narrowed = [kind(each, policy) for each in samples]
        self._ops = {
            site: x[0].op for each in self._narrowed for site, x in each.executions.items()
        }
        self._goal, self._most, self._local_db = samples[0].scorer.goal, kind.most_ranked, local_db
        self._alone: dict[str, Measured] = {}

    def culprits(self, progress: Progress, most: int | None = None) -> list[NodeImpact]:
        """Rank the nodes with the largest errors of their own, the worst first."""
        errors, found = self._errors(self._local_db), self.alone(self.worst(most), progress)
        felt = [site for site in found if found[site].db < EXACT_DB]
        felt.sort(key=lambda site: (-found[site].loss, found[site].db))
        return [NodeImpact(x, self._ops[x], found[x].db, errors[x], found[x].number) for x in felt]

    def worst(self, most: int | None = None, among: Iterable[str] | None = None) -> set[str]:
        """Return those with the largest errors of their own."""
        errors = self._errors(self._local_db if among is None else among)
        return set(sorted(errors, key=errors.__getitem__)[: most or self._most])

    def alone(self, sites: Set[str], progress: Progress) -> dict[str, Measured]:
        ordered = [site for site in self._ops if site in sites]
        new = [site for site in ordered if site not in self._alone]
        scores: list[Score] = []  # one sample's after another's

        def beat() -> None:
            progress("Ranking nodes by impact", len(scores), len(new) * len(self._narrowed))

        for narrowed in self._narrowed:
            scores.extend(narrowed.impacts(new, beat))
        self._alone |= {x: self._goal.measured(scores[i :: len(new)]) for i, x in enumerate(new)}
        return {site: self._alone[site] for site in ordered}

    def _errors(self, sites: Iterable[str]) -> dict[str, float]:
        """A node that is not unrolled stands for those inside it."""
        errors: dict[str, float] = {}
        for site in sites:
            db = self._local_db[site]
            while site and site not in self._ops:
                site = site.rpartition("/")[0]
            if site and db < errors.get(site, EXACT_DB):
                errors[site] = db
        return errors


class _Narrowed:
    most_ranked = 64  # each costs about half a forward run

    def __init__(self, sample: Sample, policy: Policy) -> None:
        self._sample, self._narrow = sample, sample.side.under(sample.under(policy))
        self.executions: dict[str, list[Node]] = {}
        for node in sample.side.graph.steps:
            if not isinstance(node, Caller) and not (
                isinstance(node, Execution) and node.is_argument
            ):
                self.executions.setdefault(site_of(node), []).append(node)

    def impacts(self, sites: Iterable[str], beat: Beat) -> Iterator[Score]:
        impact, each = self._sample.impact, self.executions
        changes = (Change(nodes=dict.fromkeys(each.get(site, ()), self._run)) for site in sites)
        for outputs in impact.outputs_of_each(changes, beat):
            yield RUINED if outputs is None else impact.score(outputs)

    def _run(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        made = self._narrow.run_node(node, values)
        return {name: _like(x, self._sample.side.value(name)) for name, x in made.items()}


class _NarrowedCalls(_Narrowed):
    """A program isn't unrolled, so all its calls are run again with one node overridden."""

    most_ranked = 16

    def __init__(self, sample: Sample, policy: Policy) -> None:
        self._sample, self._policy = sample, policy
        leaves = Assignment(sample.model, policy).leaves()
        self.executions = {types.address(node): [node] for types, node in leaves}

    def impacts(self, sites: Iterable[str], beat: Beat) -> Iterator[Score]:
        sample, wide = self._sample, self._sample.scenario.precision or Policy("fp32")
        for site in sites:
            policy = wide.overridden([Override("node", site, self._policy.name)])
            try:
                yield sample.score(sample.model, policy, beat)
            except NodeError:
                yield RUINED


def _like(value: Value, original: Value) -> Value:
    return in_type(value, [*element_types(original), FLOAT32][0])
