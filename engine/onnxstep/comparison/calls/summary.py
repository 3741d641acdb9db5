"""The verdict on many calls in words. It starts with where the sides part."""

from collections.abc import Sequence
from dataclasses import replace

from onnxstep.comparison.call_results import CallsResult
from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.comparison.summary import charge
from onnxstep.tensors.metrics import EXACT_DB
from onnxstep.wording import counted, decibels, rounded


def summarise(
    found: Comparison,
    decider: str | None,
    doubts: Sequence[str],
    is_modified: bool,
    says_metric: bool,
) -> Comparison:
    calls, metric = found.calls, found.metric
    assert calls is not None
    start = f"{found.verdict.capitalize()} with {found.against}"
    start += f", for {found.our_side}" * is_modified
    sentences = [f"{start}: {_course(calls, decider)}{_blame(found.culprits, calls, doubts)}"]
    if metric.target is not None or says_metric:
        sentences.append(f"The {metric.standing}.")
    sentences += _about(found.culprits[0], calls) if found.culprits else []
    return replace(found, summary=" ".join([*sentences, *_overall(calls)]))


def _course(calls: CallsResult, decider: str | None) -> str:
    count, unit = len(calls.rows), calls.unit
    if not count:
        return "no call could be compared"
    if (number := calls.parts_at) is not None:
        choices = f"{calls.rows[number].ours} against {calls.rows[number].theirs}"
        if calls.generation:
            return f"they part at token {number}, {choices}"
        return f"the decision flips at {unit} {number}, where '{decider}' is {choices}"
    if calls.generation:
        return f"they choose the same {counted(count, 'token') if count > 1 else 'token'}"
    if decider:
        return f"the decision holds in {'all ' * (count > 1)}{counted(count, unit)}"
    return f"{counted(count, unit)} {'were' if count > 1 else 'was'} compared"


def _blame(culprits: Sequence[Culprit], calls: CallsResult, doubts: Sequence[str]) -> str:
    parts = calls.parts_at is not None
    if culprits:
        text = charge([replace(culprits[0], impact_db=None), *culprits[1:]])
        is_plain = parts or culprits[0].failure or all(x.kl is None for x in calls.rows)
        return f", and {text}." if is_plain else f", but the numbers differ, and {text}."
    if doubts:
        return f", and no node seen differs. {doubts[0]}"
    if parts:
        return ", which was a tie: no node differs beyond rounding."
    return ", and no node differs beyond rounding."


def _about(culprit: Culprit, calls: CallsResult) -> list[str]:
    what = "token" if calls.generation else "decision"
    said = {True: [f"Its error alone changes that {what}."], None: []}
    sentences = said.get(culprit.flips, [f"Its error alone doesn't change that {what}."])
    return sentences + [f"It is first wrong in call {culprit.first_call}."] * bool(
        culprit.first_call
    )


def _overall(calls: CallsResult) -> list[str]:
    if not calls.rows:
        return []
    flips, total = sum(each.parts for each in calls.rows), counted(len(calls.rows), calls.unit)
    sentences = [f"The sides choose differently at {flips:,} of {total}."] * (flips > 1)
    worst = min(calls.rows, key=lambda each: each.severity)
    what = "logits" if calls.generation else "results"
    if all(each.sqnr_db >= EXACT_DB for each in calls.rows):
        return [*sentences, f"The {what} are exact in every call."]
    if calls.generation:
        figures = f"with a KL of {rounded(worst.kl, 2)}"
    else:
        figures = f"by up to {rounded(worst.max_abs, 3)}"
        figures += f" ({decibels(worst.sqnr_db)})" * (worst.kl is None)
    return [*sentences, f"The {what} are furthest apart in call {worst.call}, {figures}."]
