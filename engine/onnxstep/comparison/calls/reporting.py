"""Makes the plain results of comparing many calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxstep.comparison.call_results import CallsResult
from onnxstep.comparison.calls.examining import Examiner
from onnxstep.comparison.calls.joining import (
    addressed,
    joined_graph,
    joined_regions,
    joined_tensors,
)
from onnxstep.comparison.calls.lockstep import Lockstep
from onnxstep.comparison.calls.ranking import Suspect, reported
from onnxstep.comparison.calls.summary import summarise
from onnxstep.comparison.decision import verdict_of
from onnxstep.comparison.exclusions import exclusions
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.results import (
    Comparison,
    Culprit,
    OurRun,
    OutputResult,
    providers_of,
    run_of,
)
from onnxstep.comparison.verdict import doubts
from onnxstep.comparison.wording import our_side
from onnxstep.experiments.examples import Examples, examples_of
from onnxstep.experiments.scores import output_db
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Side
from onnxstep.model.program import MAIN
from onnxstep.programs.generation import Generation
from onnxstep.programs.progress import generated
from onnxstep.programs.walking import ENCODING, part_at
from onnxstep.tensors import dtypes
from onnxstep.wording import counted, listed


@dataclass(frozen=True)
class Findings:
    side: Side  # our whole program
    both: Lockstep
    examiner: Examiner
    scorer: Scorer
    suspects: Sequence[Suspect]  # worst first
    decisive: int
    is_ranked_by_goal: bool  # and not by the decisive call
    is_unexplained: bool  # no node was beyond rounding, and yet the sides part
    has_draws: bool


def report(found: Findings) -> Comparison:
    both, examiner, scenario = found.both, found.examiner, found.side.scenario
    culprits, unseen = _culprits(found), list(dict.fromkeys(_doubts(found)))
    firsts = [*(each.call for each in found.suspects[:1]), found.decisive, *examiner.calls]
    examiner.shown = next((number for number in firsts if number in examiner.calls), 0)
    shown = examiner.calls.get(examiner.shown)
    ours, theirs = both.shared_outputs(found.side)
    metric = found.scorer.measured(ours, theirs)
    verdict = verdict_of(metric, bool(culprits), any(x.failure for x in culprits), bool(unseen))
    adopted = (x for n, each in examiner.calls.items() for x in addressed(n, run_of(each).adopted))
    within = next((each.call for each in found.suspects[:1] if not each.whole), found.decisive)
    ranked_at = None if found.is_ranked_by_goal or within == ENCODING else within
    calls = CallsResult(
        both.rows, _unit(both), _layers(found), sorted(examiner.calls), ranked_at, _text(both)
    )
    is_asked = found.is_ranked_by_goal and not both.tokens
    comparison = Comparison(
        model=both.program,
        our_side=our_side(both.program, scenario),
        against=shown.against if shown and shown.deployment else both.partner.label,
        verdict=verdict,
        metric=metric,
        summary="",
        culprits=culprits,
        outputs=list(_outputs(found)),
        regions=list(joined_regions(examiner.calls)),
        tensors=list(joined_tensors(examiner.calls)),
        notes=list(dict.fromkeys([*unseen[int(verdict == "inconclusive") :], *_notes(found)])),
        nodes_to_exclude=_exclusions(found),
        differences=shown.differences if shown else [],
        calls=calls,
        deployment=shown.deployment if shown else None,
        _providers={
            k: x for each in examiner.calls.values() for k, x in providers_of(each).items()
        },
        _evidence=examiner,
        _worst=examples_of(found.scorer, found.side, ours, theirs) if is_asked else Examples(),
        _is_doubtful=bool(unseen),
        _run=OurRun(joined_graph(found.side.run, examiner.calls), scenario, frozenset(adopted)),
    )
    is_modified = bool(scenario.edits or scenario.precision)
    return summarise(comparison, both.decider, unseen, is_modified, found.is_ranked_by_goal)


def _culprits(found: Findings) -> list[Culprit]:
    both, goal, culprits = found.both, found.scorer.goal, []
    for each in found.suspects:
        metric = goal.measured([each.whole]).number if each.whole else None
        if each.whole is None and not found.is_ranked_by_goal and both.tokens:
            metric = None if each.call == ENCODING else each.culprit.impact_metric  # no logits
        if each.whole and goal.is_plain:
            metric = each.whole.db
        culprits.append(reported(each, part_at(both.program, each.call), metric))
        found.examiner.origins[culprits[-1]] = each.call, each.culprit
    if found.is_unexplained and not culprits:
        first = next(iter(both.apart), found.decisive)
        reason = (
            f"The sides first differ in call {first}, but no node could be found wrong there. "
            "They hand on different state, or their calls are too unlike to be laid together."
        )
        cause = "what the calls hand on"
        culprits.append(Culprit((), (), reason=reason, cause=cause, first_call=first))
    return culprits


def _doubts(found: Findings) -> Iterator[str]:
    """A branch that one call doesn't reach is no doubt if another call of that model does."""
    both, examiner = found.both, found.examiner
    if both.failure and not any(each.culprit.failure for each in found.suspects):
        yield f"The other side stops in call {max(both.failure[0], 0)}: {both.failure[1]}"
    elif len(both.theirs) < len(both.ours) and not both.failure:
        yield f"The other side makes only {counted(len(both.theirs), 'call')}."
    if found.has_draws and both.apart:
        yield "The model draws random numbers, so the two sides' calls can't be followed together."
    for name in {name for each in both.ours for name in each}:
        if any(name not in each for each in both.theirs):
            yield f"The output '{name}' couldn't be compared: {both.partner.label} has none."
    for number, own in examiner.calls.items():
        diagnosis, part = examiner.diagnosis(number), part_at(both.program, number)
        unreached = diagnosis.pairing.source.unreached_parts
        others = [
            examiner.diagnosis(each).pairing.source.unreached_parts
            for each in examiner.calls
            if part_at(both.program, each) == part
        ]
        for doubt in doubts(diagnosis.pairing, diagnosis.errors, own.outputs):
            place = doubt.partition(", ")[0]
            if doubt not in unreached or all(any(x.startswith(place) for x in o) for o in others):
                yield doubt


def _notes(found: Findings) -> Iterator[str]:
    both, examiner = found.both, found.examiner
    if found.is_unexplained and found.suspects:
        yield (
            "No node is beyond rounding on its own, but the sides part. The culprits are the "
            "small errors that count most."
        )
    numbers = [str(number) for number in sorted(examiner.calls) if number != ENCODING]
    if numbers:
        places = f"call{'s' * (len(numbers) > 1)} {listed(numbers, '', most=12)}"
        places = f"the encoder and {places}" if ENCODING in examiner.calls else places
        yield (
            f"Every call was compared by its outputs, and {places} node by node, with both sides "
            "starting from the same state."
        )
    whole = sum(each.whole is not None for each in found.suspects)
    if 0 < whole < len(found.suspects):
        yield (
            f"The impact of {whole:,} of the culprits is that of their error in every call. That "
            "of the others is within one call."
        )
    yield from both.partner.notes
    if shown_call := examiner.calls.get(examiner.shown):
        diagnosis = examiner.diagnosis(examiner.shown)
        told = set(doubts(diagnosis.pairing, diagnosis.errors, shown_call.outputs))
        where = "the encoder" if examiner.shown == ENCODING else f"call {examiner.shown}"
        yield from (f"In {where}: {note}" for note in shown_call.notes if note not in told)


def _outputs(found: Findings) -> Iterator[OutputResult]:
    both, ours = found.both, found.side.outputs()
    for name in ["logits"] if both.tokens else ours:
        their_name = name if both.tokens else both.partner.their_name(MAIN, name)
        if name in both.their_outputs:
            pair = {name: ours[name]}, both.their_outputs
            db = output_db(ours[name], both.their_outputs[name], None)
            yield OutputResult(name, their_name, "match" if both.agree(*pair) else "inherited", db)
        elif name in both.ours[0]:
            yield OutputResult(name, None, "unchecked", reason="the other side doesn't give it")


def _exclusions(found: Findings) -> list[str]:
    """Each call names its own culprits, which are then put in the run's order."""
    names: list[str] = []
    for number in dict.fromkeys(each.call for each in found.suspects):
        pairing = found.examiner.diagnosis(number).pairing
        source = pairing.source if isinstance(pairing.source, SecondModel) else None
        culprits = [each.culprit for each in found.suspects if each.call == number]
        names += exclusions(pairing.ours.model, source, culprits).names
    return list(dict.fromkeys(names))


def _unit(both: Lockstep) -> str:
    if isinstance(both.script, Generation):
        return "token"
    return "call" if both.script.input is None else "chunk"


def _layers(found: Findings) -> dict[str, list[float | None]]:
    """Two exports may use one name for two things, so a name counts if a comparison pairs it."""
    both, calls = found.both, found.examiner.calls.values()
    paired = {
        tail
        for call in calls
        for row in call.tensors
        if row.their_name is not None
        for tail in _tails(row.name) & _tails(row.their_name)
    }
    paired.update(name for part in both.program.parts.values() for name in part.graph.outputs)
    layers: dict[str, list[float | None]] = {}
    for name, label in both.labels.items():
        for number, db in both.tensors.get(name, {}).items() if name in paired else ():
            row = layers.setdefault(label, [None] * len(both.rows))
            row[number] = min(db, db if (known := row[number]) is None else known)
    last = "logits" if both.tokens else "results"
    return layers | {last: [each.sqnr_db for each in both.rows]}


def _tails(address: str) -> set[str]:
    """Return what a tensor's name in its own graph may be."""
    return {address, *(address[i + 1 :] for i, letter in enumerate(address) if letter == "/")}


def _text(both: Lockstep) -> Mapping[str, Any] | None:
    if not isinstance(both.script, Generation):
        return None
    ours = generated(both.script, np.stack(both.tokens, axis=1))
    chosen = [dtypes.widen(each["logits"]).argmax(axis=1).tolist() for each in both.theirs]
    theirs = [[call[i] for call in chosen[: len(row)]] for i, row in enumerate(ours["tokens"])]
    parts_at = next((each.call for each in both.rows if each.parts), None)
    return {**ours, "their_tokens": theirs, "parts_at": parts_at}
