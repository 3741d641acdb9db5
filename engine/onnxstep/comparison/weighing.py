"""What each culprit's error alone does to the outputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.tensor_errors import TensorErrors
from onnxstep.experiments.impact import Change, Impact, Replacement, plus_error
from onnxstep.experiments.leaders import LINEAR, Group, find_leaders
from onnxstep.experiments.scores import RUINED, Score, db_of, loss_of
from onnxstep.progress import Progress
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Value

MOST_RUNS = 128  # each costs up to a whole run
FEW_SUSPECTS = 48  # are measured one by one, since groups would save little
MANY_ELEMENTS = 256  # in fewer, two errors may cancel, and a group then hides both


@dataclass(eq=False)
class Suspect:
    culprit: Culprit
    names: list[str]  # the tensors that show its error, in all of its executions
    follows: "Suspect | None" = None  # an earlier one, whose hidden results this one reads


class Weigher:
    def __init__(self, pairing: Pairing, errors: TensorErrors, progress: Progress) -> None:
        self._pairing, self._errors, self._progress = pairing, errors, progress
        # An adopted result is fixed, and would stop every error from before it.
        passing = [each for each in errors.adopted if not each.node.op.startswith("Random")]
        side = pairing.own if passing or errors.undecided else pairing.ours
        self._impact = Impact(side, pairing.scorer, pairing.ends(side))
        self._runs = 0
        self._total: int | None = None  # of runs, if each suspect gets one
        self._kept: dict[Group[Suspect], Mapping[str, Value]] = {}  # the outputs with its errors

    def weigh(self, suspects: list[Suspect]) -> None:
        """Of many, only those that could lead are measured alone."""
        if len(suspects) <= (FEW_SUSPECTS if self._errors_add_up else MOST_RUNS):
            self._total = len(suspects)
            self._measure([(each,) for each in suspects])
            return
        hints = {each: loss_of(min(max(each.culprit.local_db or 0, 0), 200)) for each in suspects}
        estimates = find_leaders(hints, self._measure, self._infer, self._kept, MOST_RUNS)
        for suspect, loss in estimates.items():
            suspect.culprit = replace(suspect.culprit, rank_db=db_of(loss))

    @cached_property
    def _errors_add_up(self) -> bool:
        return self._pairing.scorer.goal.is_plain and all(
            isinstance(x, np.ndarray) and dtypes.is_float(x.dtype) and x.size >= MANY_ELEMENTS
            for x in self._impact.baseline.values()
        )

    def _measure(self, groups: Sequence[Group[Suspect]]) -> dict[Group[Suspect], float]:
        losses = {x: self._note(x, RUINED) for x in groups if any(map(self._overflows, x))}
        left = [each for each in groups if each not in losses]
        runs = self._impact.outputs_of_each(map(self._change, left), self._beat)
        for group, outputs in zip(left, runs, strict=True):
            self._runs += 1
            found = RUINED if outputs is None else self._score(group, outputs)
            losses[group] = self._note(group, found)
        return losses

    def _beat(self) -> None:
        self._progress("Measuring impact", self._runs, self._total)

    def _note(self, group: Group[Suspect], found: Score) -> float:
        for suspect in group if len(group) == 1 else ():
            value = self._pairing.scorer.goal.measured([found]).number
            figures = {"impact_db": found.db, "rank_db": found.rank_db, "impact_metric": value}
            suspect.culprit = replace(suspect.culprit, **figures)  # type: ignore[arg-type]
        return loss_of(found.rank_db)

    def _infer(
        self, whole: Group[Suspect], part: Group[Suspect], rest: Group[Suspect]
    ) -> float | None:
        both = self._kept.pop(whole, None)
        one = self._kept.get(part) if len(part) > 1 else self._kept.pop(part, None)
        if both is None or one is None:
            return None
        outputs = {n: plus_error(x, one[n], both[n]) for n, x in self._impact.baseline.items()}
        return loss_of(self._score(rest, outputs).rank_db)

    def _score(self, group: Group[Suspect], outputs: Mapping[str, Value]) -> Score:
        found = (impact := self._impact).score(outputs)
        is_linear = self._total is None and self._errors_add_up and loss_of(found.db) < LINEAR
        if is_linear and len(self._kept) * impact.output_bytes < impact.side.budget / 2:
            self._kept[group] = outputs
        return found

    def _overflows(self, suspect: Suspect) -> bool:
        """Our side can't hold their value, so no experiment on it shows what that spoils."""
        pairing, name = self._pairing, suspect.names[0]
        rows = (self._errors.tensors.get(each) for each in self._impact.baseline)
        if not any(each and each.total_db == RUINED.db for each in rows):
            return False
        return metrics.gap(pairing.given(name), pairing.theirs(name)).noise == math.inf

    def _change(self, group: Group[Suspect]) -> Change:
        names = [name for each in group for name in each.names]
        is_alone = len(group) == group[0].culprit.executions == 1
        added = {n: partial(with_their_error, self._pairing, self._errors, n) for n in names}
        return Change(added | (self._rerun(names) if is_alone else {}))

    def _rerun(self, names: list[str]) -> dict[str, Replacement]:
        ours, region = self._impact.side, self._pairing.region(*names)
        made = self._pairing.source.rerun(region, ours.value) if region.nodes else None
        return {n: in_type_of(ours.value(n), made[n]) for n in names if made and n in made}


def with_their_error(pairing: Pairing, errors: TensorErrors, name: str, ours: Value) -> Value:
    """Return a value of ours, moved as theirs is from what we make of their inputs."""
    return plus_error(ours, errors.local[name], pairing.given(name))
