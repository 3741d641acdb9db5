"""Ranks nodes by what each does to the outputs when it alone runs in the narrow type."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.rounding import in_type
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Graph, Node
from onnxstep.progress import Progress
from onnxstep.repairs.float16.samples import Sample
from onnxstep.tensors.metrics import EXACT_DB
from onnxstep.tensors.values import Value, tensors_in

MOST_RANKED = 64  # each costs about half a forward run


class Culprit(NamedTuple):
    node: str  # of the main graph: a loop or a function counts as one
    op: str
    impact_db: float
    local_db: float  # its own results' SQNR, given float32 inputs


def rank(
    samples: Sequence[Sample], policy: Policy, local_db: Mapping[str, float], progress: Progress
) -> list[Culprit]:
    """Measure the impact of the nodes with the largest errors of their own. Worst first."""
    graph = samples[0].model.graph
    errors = _by_outermost(graph, local_db)
    chosen = sorted(errors, key=errors.__getitem__)[:MOST_RANKED]
    narrow = [Side(each.model, each.under(policy), budget=0) for each in samples]
    culprits = []
    for done, node in enumerate(sorted(chosen, key=graph.positions.__getitem__)):
        progress("Ranking nodes by impact", done, len(chosen))
        impact = min(_impact(each, side, node) for each, side in zip(samples, narrow, strict=True))
        culprits.append(Culprit(node.name, node.op, impact, errors[node]))
    felt = [culprit for culprit in culprits if culprit.impact_db < EXACT_DB]
    return sorted(felt, key=lambda culprit: culprit.impact_db)


def _by_outermost(graph: Graph, local_db: Mapping[str, float]) -> dict[Node, float]:
    errors: dict[Node, float] = {}
    for name, db in local_db.items():
        while name and name not in graph.by_name:
            name = name.rpartition("/")[0]
        if name and db < errors.get(graph.by_name[name], EXACT_DB):
            errors[graph.by_name[name]] = db
    return errors


def _impact(sample: Sample, narrow: Side, node: Node) -> float:
    def run(node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        made = narrow.run_node(node, values)
        return {name: _like(x, sample.side.value(name)) for name, x in made.items()}

    return sample.impact.db(nodes={node: run})


def _like(value: Value, original: Value) -> Value:
    first = next(tensors_in(original), np.zeros(0, np.float32))
    return in_type(value, first.dtype)
