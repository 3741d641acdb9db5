"""The verdict in words: what was found, and then where our side's outputs stand."""

from collections.abc import Sequence
from dataclasses import replace

from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.comparison.wording import subject
from onnxstep.experiments.metrics.goal import Goal
from onnxstep.experiments.scoring import PLAIN
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import counted, decibels, listed

_FAILED = {"refused": "refuses", "crashed": "crashes on", "hung": "hangs on"}


def summarise(
    comparison: Comparison, doubts: Sequence[str], is_modified: bool, arithmetic: str = ""
) -> Comparison:
    """An edit or a precision is said at once, since the verdict isn't about the file then."""
    start = f"{comparison.verdict.capitalize()} with {comparison.against}"
    start += f", for {comparison.our_side}" * is_modified
    metric, culprits = comparison.metric, comparison.culprits
    if metric.target is not None and not any(each.failure for each in culprits):
        finding = _against_the_target(comparison, doubts)
    elif culprits:
        finding = f"{charge(culprits, metric.goal)}."
    elif doubts:
        finding = f"nothing seen differs. {doubts[0]}"
    else:
        finding = _acquittal(comparison, arithmetic)
    if metric.target is None and not metric.goal.is_plain:
        finding += f" The {metric.standing}."
    return replace(comparison, summary=f"{start}: {finding} {_overall(comparison)}")


def _against_the_target(comparison: Comparison, doubts: Sequence[str]) -> str:
    metric, culprits = comparison.metric, comparison.culprits
    if comparison.verdict == "inconclusive":
        why = "It has nothing to count." if metric.scores else "Its outputs weren't seen."
        return f"the {metric.standing}. {doubts[0] if doubts else why}"
    if comparison.verdict == "mismatch" and culprits:
        return f"the {metric.standing}; {charge(culprits, metric.goal)}."
    worst = [
        f" Of {counted(len(culprits), 'culprit')}, the worst is {subject(x)}." for x in culprits
    ]
    return f"the {metric.standing}.{''.join(worst[:1])}"


def _acquittal(comparison: Comparison, arithmetic: str) -> str:
    checked = len(comparison.tensors) - comparison.counts["unchecked"]
    scope = f"{checked:,} of {counted(len(comparison.tensors), 'tensor')} checked"
    if arithmetic:
        return f"no node is wrong ({scope}), but it computes in {arithmetic}."
    if any(each.status == "inherited" for each in comparison.outputs):
        return f"no node is wrong ({scope}), but rounding is amplified."
    return f"no node differs beyond rounding ({scope})."


def _overall(comparison: Comparison) -> str:
    db, ours = comparison.output_db, comparison.our_side
    if db is None:
        return f"The outputs of {ours} were not compared.{_parts(comparison)}"
    unseen = [each.name for each in comparison.outputs if each.sqnr_db is None]
    without = f", without {listed(unseen)}" * bool(unseen)
    return f"Overall, the outputs of {ours} are {_state(db)}{without}.{_parts(comparison)}"


def _parts(comparison: Comparison) -> str:
    parts = comparison.deployment
    if parts is None or parts.file_db is None:
        return ""
    if parts.runtime_db is None:
        return f" The file alone is {_state(parts.file_db)}."
    return (
        f" The file alone is {_state(parts.file_db)}, and {parts.runtime}'s run of it is "
        f"{_state(parts.runtime_db)} against ours."
    )


def _state(db: float) -> str:
    return f"at {decibels(db)}" if RUINED_DB < db < EXACT_DB else decibels(db)


def charge(culprits: Sequence[Culprit], goal: Goal = PLAIN) -> str:
    first, rest = culprits[0], len(culprits) - 1
    if first.failure:
        text = f"it {_FAILED[first.failure]} {subject(first)}"
    else:
        are = len(first.nodes) > 1 and not first.cause
        text = f"{subject(first)} {'are' if are else 'is'} to blame{_effect(first, goal)}"
    if first.optimizers:
        text += f"; disabling {listed(first.optimizers, '')} cures it"
    elif first.remedy:
        text += f"; the option {first.remedy} cures it"
    return text + (f"; {counted(rest, 'lesser culprit')} follow{'s' * (rest == 1)}" * bool(rest))


def _effect(culprit: Culprit, goal: Goal) -> str:
    impact, value = culprit.impact_db, culprit.impact_metric
    if goal.target is not None and not goal.is_plain and value is not None and impact != RUINED_DB:
        return f", and alone it gives {goal.metric.text(value)}"
    if impact is None or impact == RUINED_DB:
        return "" if impact is None else ", and that alone ruins the outputs"
    if impact == EXACT_DB:
        return ", though the outputs don't show it"
    return f", and that alone brings the outputs to {decibels(impact)}"
