"""An option that cures some nodes alone is tried on the whole model before it is advised."""

from collections.abc import Callable
from dataclasses import replace

from onnxstep.comparison.diagnosis import Diagnosis
from onnxstep.experiments.scores import output_db
from onnxstep.experiments.spill import loaded
from onnxstep.runtimes.runtime import Outcome
from onnxstep.wording import decibels


def try_remedies(found: Diagnosis, run_with: Callable[[str], Outcome]) -> None:
    for option in dict.fromkeys(each.remedy for each in found.culprits if each.remedy):
        outcome = run_with(option)
        if outcome.failure:
            found.notes.insert(
                0,
                f"The option {option} is no cure for the whole model, which it then "
                f"{outcome.failure}: {outcome.message}.",
            )
            _withdraw(found, option)
        elif ours := found.outputs()[0]:
            mask, lists = found.pairing.mask, found.pairing.scorer.lists
            ours, theirs = lists.matched(ours, {n: loaded(outcome.values[n]) for n in ours})
            db = min(output_db(x, theirs[n], mask.over(n, x)) for n, x in ours.items())
            found.notes.insert(0, f"With {option}, the outputs are at {decibels(db)}.")
        outcome.discard()


def _withdraw(found: Diagnosis, option: str) -> None:
    for place, culprit in enumerate(found.culprits):
        if culprit.remedy == option:
            found.culprits[place] = without = replace(culprit, remedy=None)
            if culprit in found.borrowed:
                found.borrowed[without] = found.borrowed.pop(culprit)
