"""Ranks nodes by what each does to the outputs when it alone runs in the narrow type."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Override, Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.rounding import in_type
from onnxstep.execution.unrolled import Caller, Execution, site_of
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.experiments.scores import RUINED, Score
from onnxstep.model.graph import Node
from onnxstep.model.program import Program
from onnxstep.progress import Progress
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


class Ranking(NamedTuple):
    culprits: list[NodeImpact]  # worst first
    alone: dict[str, Measured]  # the outputs with a node narrowed, also where they don't change


def rank(
    samples: Sequence[Sample],
    policy: Policy,
    local_db: Mapping[str, float],
    progress: Progress,
    most: int | None = None,
) -> Ranking:
    """Measure the impact of the nodes with the largest errors of their own."""
    kind = _NarrowedCalls if isinstance(samples[0].model, Program) else _Narrowed
    narrowed = [kind(each, policy) for each in samples]
    ops = {site: nodes[0].op for each in narrowed for site, nodes in each.executions.items()}
    errors: dict[str, float] = {}
    for site, db in local_db.items():
        while site and site not in ops:
            site = site.rpartition("/")[0]
        if site and db < errors.get(site, EXACT_DB):
            errors[site] = db
    worst = set(sorted(errors, key=errors.__getitem__)[: most or kind.most_ranked])
    found: dict[str, Measured] = {}
    goal = samples[0].scorer.goal

    def severity(site: str) -> tuple[float, float]:
        return -found[site].loss, found[site].db

    for site in filter(worst.__contains__, ops):
        progress("Ranking nodes by impact", len(found), len(worst))
        found[site] = goal.measured([each.impact(site) for each in narrowed])
    felt = sorted((site for site in found if found[site].db < EXACT_DB), key=severity)
    culprits = [NodeImpact(x, ops[x], found[x].db, errors[x], found[x].number) for x in felt]
    return Ranking(culprits, found)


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

    def impact(self, site: str) -> Score:
        return self._sample.impact.of(nodes=dict.fromkeys(self.executions.get(site, ()), self._run))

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

    def impact(self, site: str) -> Score:
        sample, wide = self._sample, self._sample.scenario.precision or Policy("fp32")
        policy = wide.overridden([Override("node", site, self._policy.name)])
        try:
            return sample.score(sample.model, policy, lambda: None)
        except NodeError:
            return RUINED


def _like(value: Value, original: Value) -> Value:
    return in_type(value, [*element_types(original), FLOAT32][0])
