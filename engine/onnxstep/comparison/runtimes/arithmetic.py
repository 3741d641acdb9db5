"""A runtime that computes a float32 model in a coarser type.

Its nodes are judged with that turned off. Here its outputs are judged as it really returns them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from onnxstep.comparison.diagnosis import Diagnosis
from onnxstep.comparison.drift import KINDRED_DB
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.rounding import SHORTCUT_DB
from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision.policy import TYPES, Policy
from onnxstep.experiments.metrics.base import Outputs
from onnxstep.experiments.scores import score
from onnxstep.experiments.spill import loaded
from onnxstep.runtimes.adapter import Arithmetic
from onnxstep.runtimes.runtime import Outcome
from onnxstep.runtimes.settings import texts_of
from onnxstep.wording import decibels

MARGIN_DB = 10  # by which it may be further out than our own run in that type


def judge_arithmetic(found: Diagnosis, as_set: Outcome, look: Callable[[], Diagnosis]) -> None:
    """`look` compares every node in that arithmetic."""
    arithmetic, runtime = as_set.arithmetic, found.runtime
    assert arithmetic and runtime
    exact_db = found.output_db()
    for name in found.outputs()[0]:
        found.restate(name, partial(loaded, as_set.values[name]))
    db, option = found.output_db(), texts_of(arithmetic.off.items())
    if db is None or exact_db is None or db > exact_db - 1:
        return
    found.arithmetic = arithmetic.name
    start = (
        f"{runtime.settings.label} computes in {arithmetic.name} here, which takes the outputs "
        f"from {decibels(exact_db)} to {decibels(db)}. The option {option} turns that off, and "
        "the nodes were judged with it."
    )
    is_rounding = _is_rounding(found, arithmetic)
    found.notes.insert(0, start + " Our own run in that type comes as far." * is_rounding)
    metric = found.metric()
    if not found.culprits and (
        not is_rounding or (metric.target is not None and not metric.is_met)
    ):
        _blame(found, look(), arithmetic, db)


def _is_rounding(found: Diagnosis, arithmetic: Arithmetic) -> bool:
    pairing, (ours, theirs) = found.pairing, found.outputs()
    if not pairing.tolerance.is_default:
        return all(pairing.agrees(n, x, theirs[n], pairing.grade(x)) for n, x in ours.items())

    def decibels_of(outputs: Outputs) -> dict[str, float]:
        mine, other = pairing.scorer.lists.matched(ours, outputs)
        masks = {name: pairing.mask.over(name, x) for name, x in mine.items()}
        return {n: score({n: x}, {n: other[n]}, masks).rank_db for n, x in mine.items()}

    policy = Policy(next(name for name, dtype in TYPES.items() if dtype.name == arithmetic.dtype))
    try:
        rounded = pairing.ours.in_precision(policy).outputs()
    except NodeError:
        return False
    simulated = decibels_of({name: rounded[name] for name in ours})
    pairs = ((db, simulated[name]) for name, db in decibels_of(theirs).items())
    return all(db > max(own - MARGIN_DB, SHORTCUT_DB) for db, own in pairs)


def _blame(found: Diagnosis, coarse: Diagnosis, arithmetic: Arithmetic, db: float) -> None:
    """Name the nodes whose rounding counts most, if theirs is enough to account for the loss."""
    option = texts_of(arithmetic.off.items())
    reason = f"It is right in float32, and the option {option} cures it."
    weighed = [each for each in coarse.culprits if each.impact_db is not None]
    worst = min((each.impact_db or 0 for each in weighed), default=0)
    if not weighed or abs(worst - db) > 2 * KINDRED_DB:
        coarse.errors.local.close()
        cause, outputs = f"its {arithmetic.name} arithmetic", found.pairing.graph.outputs
        found.culprits = [
            Culprit((), outputs, impact_db=db, reason=reason, remedy=option, cause=cause)
        ]
        return
    for each in (each for each in weighed if (each.impact_db or 0) < worst + KINDRED_DB):
        culprit = replace(each, reason=f"{each.reason} {reason}", remedy=option)
        found.culprits.append(culprit)
        found.borrowed[culprit] = coarse, each
        found.take_rows(coarse, each.tensors)
