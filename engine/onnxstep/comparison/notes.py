"""The summary of a comparison, and what else its reader should know."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from onnxstep.comparison.pairing import DRAWN, Pairing
from onnxstep.comparison.results import Culprit, TensorResult
from onnxstep.comparison.survey import Survey
from onnxstep.comparison.wording import (
    MOST_SHARE,
    concentration,
    counted,
    db_text,
    listed,
    squared_errors,
    subject,
)
from onnxstep.experiments.masks import Mask
from onnxstep.experiments.regions import downstream, upstream
from onnxstep.tensors import dtypes
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB

SPREAD_FEWEST, SPREAD_SHARE = 4, 0.5
ROUNDING_DB = 125.0  # about what a few float32 roundings cost
NEAR_MISS_DB, USUAL_DB = 108.0, 120.0
_FAILED = {"refused": "refuses", "crashed": "crashes on", "hung": "hangs on"}


def summarise(pairing: Pairing, survey: Survey, culprits: Sequence[Culprit]) -> str:
    label = pairing.source.label
    if culprits:
        return f"Mismatch with {label}: {_charge(culprits)}."
    checked = sum(each.status != "unchecked" for each in survey.tensors.values())
    scope = f"{checked:,} of {counted(len(survey.tensors), 'tensor')} checked"
    if drifted := _drifted_outputs(pairing, survey):
        drift = f"rounding is amplified to {db_text(drifted[0].total_db or 0)} at the outputs"
        return f"Match with {label}: no node is wrong ({scope}), but {drift}."
    return f"Match with {label}: no node differs beyond rounding ({scope})."


def notes_on(pairing: Pairing, survey: Survey, culprits: Sequence[Culprit]) -> list[str]:
    return [
        *(() if culprits else _amplified(pairing, survey)),
        *_spread(culprits),
        *_output_error(pairing, survey),
        *_random(pairing),
        *_rounding(survey, culprits),
        *_unchecked(pairing, survey),
        *_mask(pairing),
        *_tolerance(pairing),
    ]


def inside_note(culprit: Culprit) -> str:
    start = f"Inside '{culprit.nodes[0]}'"
    if not culprit.inside:
        return (
            f"{start}, no node differs beyond rounding where it was tried. The cause may be "
            "rounding that adds up, another iteration, or how the node runs its graph."
        )
    worst, count = culprit.inside[0], len(culprit.inside)
    rank = f"the worst of {count:,} culprits" if count > 1 else "the only culprit"
    return f"{start}, {rank} is {subject(worst)}. {worst.reason}"


def _charge(culprits: Sequence[Culprit]) -> str:
    first, rest = culprits[0], len(culprits) - 1
    if first.failure:
        charge = f"it {_FAILED[first.failure]} {subject(first)}"
    else:
        charge = f"{subject(first)} {'are' if len(first.nodes) > 1 else 'is'} to blame"
        charge += _effect(first.impact_db)
    if first.inside:
        charge += f"; inside it, the worst is {subject(first.inside[0])}"
    if first.optimizers:
        charge += f"; disabling {listed(first.optimizers, '')} cures it"
    return charge + (f"; {counted(rest, 'lesser culprit')} follow{'s' * (rest == 1)}" * bool(rest))


def _effect(impact: float | None) -> str:
    if impact is None:
        return ""
    if impact in (EXACT_DB, RUINED_DB):
        return (
            ", though the outputs don't show it" if impact > 0 else ", and the outputs are ruined"
        )
    return f", and that alone brings the outputs to {db_text(impact)}"


def _drifted_outputs(pairing: Pairing, survey: Survey) -> list[TensorResult]:
    """Return the outputs that are beyond tolerance, worst first."""
    rows = [survey.tensors[name] for name in pairing.graph.outputs if name in survey.tensors]
    apart = [
        each
        for each in rows
        if each.status in ("inherited", "created") or each.name in survey.excused
    ]
    drawn = downstream(pairing.graph, _missing_draws(pairing))
    apart = [each for each in apart if pairing.graph.producers.get(each.name) not in drawn]
    return sorted(apart, key=lambda each: each.total_db or 0)


def _amplified(pairing: Pairing, survey: Survey) -> Iterator[str]:
    drifted = _drifted_outputs(pairing, survey)
    if not drifted:
        return
    graph, output = pairing.graph, drifted[0]
    behind = upstream(graph, [output.name])
    reached: dict[str, float] = {}  # the lowest SQNR at or before each tensor
    drops = []
    for node in (node for node in graph.steps if node in behind):
        before = min([ROUNDING_DB, *(reached.get(name, EXACT_DB) for name in node.reads)])
        for name in filter(None, node.outputs):
            after = survey.tensors[name].total_db
            reached[name] = before if after is None else min(before, after)
            drops.append((before - reached[name], node, before, reached[name]))
    _, node, before, after = max(drops, key=lambda each: each[0])
    start = "mere rounding" if before == ROUNDING_DB else db_text(before)
    yield (
        f"No node is wrong, but rounding is amplified: the output '{output.name}' is at "
        f"{db_text(output.total_db or 0)}. The error grows most at '{node.name}' ({node.op}), "
        f"from {start} to {db_text(after)}."
    )


def _spread(culprits: Sequence[Culprit]) -> Iterator[str]:
    impacts = [each.impact_db for each in culprits if each.impact_db is not None]
    if unmeasured := sum(each.impact_db is None and not each.failure for each in culprits):
        yield f"The impact of {unmeasured:,} lesser culprits was measured only in groups."
    if len(impacts) < SPREAD_FEWEST or not RUINED_DB < min(impacts) < EXACT_DB:
        return
    powers = 10 ** (-np.sort(impacts) / 10)
    shares = np.cumsum(powers) / powers.sum()
    if shares[0] < SPREAD_SHARE:
        yield (
            f"The loss is spread over many nodes: the worst causes {shares[0]:.0%} of the error, "
            f"and it takes {np.searchsorted(shares, MOST_SHARE) + 1} of the {len(culprits):,} "
            f"culprits to make {MOST_SHARE:.0%}."
        )


def _output_error(pairing: Pairing, survey: Survey) -> Iterator[str]:
    for output in _drifted_outputs(pairing, survey)[:1]:
        ours, theirs = pairing.ours.value(output.name), pairing.theirs(output.name)
        squares = None if pairing.mask.name else squared_errors(ours, theirs, None)
        for name in () if squares is None else _likely_masks(pairing):
            real = Mask(pairing.ours, name).over(ours)
            if real is not None and squares is not None:
                share = 1 - float(squares.sum(where=real) / squares.sum())
                if share >= MOST_SHARE:
                    yield (
                        f"{share:.0%} of the squared error in '{output.name}' is in the rows where "
                        f"'{name}' is zero. If those are padding, leave them out with --mask."
                    )
                    return
        if where := concentration(ours, theirs, pairing.mask.over(ours)):
            yield f"The error in the output '{output.name}' sits in {where}."


def _likely_masks(pairing: Pairing) -> Iterator[str]:
    for name in pairing.graph.required_inputs:
        value = pairing.ours.value(name)
        is_numbers = isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf"
        if is_numbers and "mask" in name.lower() and value.any():
            yield name


def _missing_draws(pairing: Pairing) -> list[str]:
    drawing = [node for node, reason in pairing.exempt.items() if reason == DRAWN]
    return [name for node in drawing for name in node.outputs if name and name not in pairing.known]


def _random(pairing: Pairing) -> Iterator[str]:
    graph, missing = pairing.graph, _missing_draws(pairing)
    drawing = [node for node, reason in pairing.exempt.items() if reason == DRAWN]
    if adopted := [node.name for node in drawing if set(node.outputs).isdisjoint(missing)]:
        yield f"Our run adopted the other side's random draws at {listed(adopted)}."
    if missing:
        after = downstream(graph, missing)
        outputs = [n for n in graph.outputs if n in missing or graph.producers.get(n) in after]
        yield (
            f"The other side doesn't give the random draws {listed(missing)}, so total errors mean "
            f"nothing for the {counted(len(after), 'node')} after them"
            + (f", nor for {listed(outputs)}." if outputs else ".")
        )


def _rounding(survey: Survey, culprits: Sequence[Culprit]) -> Iterator[str]:
    if survey.excused:
        yield (
            f"{counted(len(survey.excused), 'tensor')} ({listed(survey.excused)}) would be beyond "
            "tolerance, but a change of a few ULPs in the operands moves each as far."
        )
    rows = [
        (each.local_db, each.node)
        for each in survey.tensors.values()
        if each.local_db is not None and each.name not in survey.excused
        if survey.grades[each.name].dtype == dtypes.FLOAT32
    ]
    if rows and not culprits and median(db for db, _ in rows) > USUAL_DB:
        db, node = min(rows, key=lambda each: each[0])
        if db < NEAR_MISS_DB:
            yield f"The nearest miss is node '{node}', whose local error is at {db_text(db)}."


def _unchecked(pairing: Pairing, survey: Survey) -> Iterator[str]:
    reasons = Counter(each.reason for each in survey.tensors.values() if each.status == "unchecked")
    for reason, count in reasons.most_common(4):
        start = "1 tensor is unchecked," if count == 1 else f"{count:,} tensors are unchecked, each"
        yield f"{start} because {reason}."
    graph = pairing.graph
    if unseen := len(graph.steps) - len(upstream(graph, pairing.known)):
        yield f"No compared tensor depends on {counted(unseen, 'node')}: nothing vouches for those."
    for failure in survey.failures[:1]:
        yield f"On the other side's values: {failure}"


def _mask(pairing: Pairing) -> Iterator[str]:
    mask = pairing.mask
    if mask.name and all(mask.over(value) is None for value in pairing.ours.outputs().values()):
        yield f"No output has the axes of the mask '{mask.name}', so it doesn't change any impact."
    elif mask.name:
        yield f"The places where '{mask.name}' is zero are left out of the figures."


def _tolerance(pairing: Pairing) -> Iterator[str]:
    given = {"rtol": pairing.tolerance.rtol, "atol": pairing.tolerance.atol}
    if bounds := [f"{name} {value:g}" for name, value in given.items() if value is not None]:
        yield f"Every element is held to {' and '.join(bounds)}, not to the default tolerances."
