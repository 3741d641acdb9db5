"""Finds two inputs that have each other's names."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice

from onnxstep.comparison.alignment.likeness import is_blank, is_distinctive
from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.tensor_errors import TensorErrors
from onnxstep.comparison.tolerance import Grade
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.impact import Impact
from onnxstep.experiments.regions import upstream
from onnxstep.tensors import metrics
from onnxstep.tensors.values import tensors_in

SWAPS_TRIED = 6  # each costs a run
MOST_ELSEWHERE = 32  # culprits that read no input. More come from no misled alignment


def with_swap(pairing: Pairing, errors: TensorErrors, culprits: list[Culprit]) -> list[Culprit]:
    """If the sides agree once two inputs are exchanged, that is the only culprit."""
    ends = [name for name in pairing.last_known() if errors.tensors[name].status != "unchecked"]
    if all(errors.tensors[name].status == "match" for name in ends):
        return culprits
    inputs = set(pairing.graph.inputs)
    if sum(inputs.isdisjoint(pairing.region(*x.tensors).reads) for x in culprits) > MOST_ELSEWHERE:
        return culprits
    # A NaN, or a label, may come out alike by chance.
    if not any(is_distinctive(x) for name in ends for x in tensors_in(pairing.theirs(name))):
        ends += [name for name in errors.created if name in pairing.graph.producers]
    if all(is_blank(pairing.theirs(name)) for name in ends):
        return culprits
    for a, b in islice(_candidates(pairing, culprits), SWAPS_TRIED):
        x, y, impact = (
            pairing.ours.value(a),
            pairing.ours.value(b),
            Impact(pairing.ours, pairing.scorer, ends),
        )
        with suppress(NodeError):
            results = impact.outputs({a: in_type_of(x, y), b: in_type_of(y, x)})
            grades = {name: Grade(errors.grades[name].dtype) for name in ends}
            if all(pairing.agrees(n, results[n], pairing.theirs(n), grades[n]) for n in ends):
                return [_swapped(pairing, errors, culprits, a, b, impact.score(results).db)]
    return culprits


def _candidates(pairing: Pairing, culprits: Sequence[Culprit]) -> Iterator[tuple[str, str]]:
    """Yield the inputs behind the culprits that could be mixed up, those that they read first."""
    graph, tensors = pairing.graph, [name for each in culprits for name in each.tensors]
    near = {*tensors, *pairing.region(*tensors).reads}
    behind = {*near, *(name for node in upstream(graph, tensors) for name in node.reads)}
    inputs = sorted((n for n in graph.required_inputs if n in behind), key=lambda n: n not in near)
    pairs = sorted(combinations(inputs, 2), key=lambda pair: -len(near.intersection(pair)))
    for a, b in pairs:
        x, y = pairing.ours.value(a), pairing.ours.value(b)
        is_alike = metrics.tensor_pairs(x, y) and pairing.grade(x) == pairing.grade(y)
        if is_alike and metrics.gap(x, y).noise:
            yield a, b


def _swapped(
    pairing: Pairing,
    errors: TensorErrors,
    culprits: list[Culprit],
    a: str,
    b: str,
    impact_db: float,
) -> Culprit:
    reason = f"With the values of '{a}' and '{b}' exchanged, the two sides agree."
    first = culprits[0]
    if len(culprits) == len(first.nodes) == 1 and {a, b} <= set(
        pairing.region(*first.tensors).reads
    ):
        # That node having its operands the other way round is the same thing.
        return replace(first, reason=f"{first.reason} {reason}")
    for name in errors.created:
        errors.tensors[name] = replace(errors.tensors[name], status="inherited")
    return Culprit(
        nodes=(),
        tensors=(a, b),
        cause=f"a swap of the inputs '{a}' and '{b}'",
        reason=f"{reason} Check the order of the inputs' names where the model is exported.",
        impact_db=impact_db,
        rank_db=impact_db,
    )
