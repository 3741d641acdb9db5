"""Compares our side with one opened source, and keeps both for looking at afterwards."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnxstep.comparison.blame import find_culprits, measure_pair
from onnxstep.comparison.drift import blame_small_errors, unexplained_ends
from onnxstep.comparison.headline import announce
from onnxstep.comparison.observed import Observed
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.reproducers.cases import reproduce
from onnxstep.comparison.results import Culprit, Deployment
from onnxstep.comparison.source import Context
from onnxstep.comparison.swaps import with_swap
from onnxstep.comparison.tensor_errors import TensorErrors, measure_errors
from onnxstep.comparison.verdict import compared_outputs, output_results
from onnxstep.errors import Error, suggestion
from onnxstep.experiments.metrics.base import Outputs
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.experiments.regions import downstream
from onnxstep.model.graph import Node
from onnxstep.progress import Progress
from onnxstep.runtimes.runtime import Runtime
from onnxstep.tensors.metrics import Metrics, gap
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import listed

CULPRITS_SHARE = 0.1  # of the source's budget again, for the local results that differ
CONTRADICTION_DB = 10  # by which one culprit alone would be worse than all of them together
SLIGHT_DB = 60  # an impact above this contradicts nothing
RETRIES = 3


@dataclass
class Diagnosis:
    pairing: Pairing
    errors: TensorErrors
    culprits: list[Culprit]
    runtime: Runtime | None = None  # if that is what the other side is
    # Of the runtime's unoptimised run, for the tensors that fusions hide from this one.
    fallback: "Diagnosis | None" = None
    notes: list[str] = field(default_factory=list)
    # Their values as deployed, where those that were compared come from another run.
    returned: dict[str, Callable[[], Value]] = field(default_factory=dict)
    arithmetic: str = ""  # the coarser type that those were computed in, if that shows
    providers: dict[Node, str] = field(default_factory=dict)
    # Culprits that another diagnosis has found, as it knows them.
    borrowed: dict[Culprit, tuple["Diagnosis", Culprit]] = field(default_factory=dict)
    helpers: list["Diagnosis"] = field(default_factory=list)  # which are closed with this one
    deployment: Deployment | None = None
    _speakers: dict[str, "Diagnosis"] = field(default_factory=dict)

    def ours(self, name: str) -> Value:
        graph, name = self.pairing.graph, self._resolved(name)
        if not graph.defines(name):
            raise Error(f"There is no tensor '{name}'.{suggestion(name, graph.producers)}")
        return self._holder(name).pairing.ours.value(name)

    def theirs(self, name: str) -> Value:
        name = self._resolved(name)
        if name in self.returned:
            return self.returned[name]()
        return self._holder(name).pairing.theirs(name)

    def outputs(self) -> tuple[Outputs, Outputs]:
        """Return those that both sides have."""
        ours, theirs = compared_outputs(self.pairing, self.errors)
        return ours, {n: self.returned[n]() if n in self.returned else x for n, x in theirs.items()}

    def output_db(self) -> float | None:
        results = output_results(self.pairing, self.errors, *self.outputs())
        return min((each.sqnr_db for each in results if each.sqnr_db is not None), default=None)

    def metric(self) -> Measured:
        return self.pairing.scorer.measured(*self.outputs())

    def restate(self, name: str, read: Callable[[], Value]) -> None:
        """Take another value of theirs for a tensor, and measure its total error again."""
        pairing, rows, ours, theirs = self.pairing, self.errors.tensors, self.ours(name), read()
        self.returned[name] = read
        found = gap(ours, theirs, pairing.mask.over(name, ours))
        rows[name] = replace(rows[name], total_db=found.db, max_abs=found.peak)
        agrees = pairing.agrees(name, ours, theirs, pairing.grade(ours, theirs), found)
        if rows[name].status == "match" and not agrees:
            rows[name] = replace(rows[name], status="inherited")

    def take_rows(self, other: "Diagnosis", names: Iterable[str]) -> None:
        """Let another look at the same run speak for some tensors."""
        for name in names:
            self.errors.tensors[name], self._speakers[name] = other.errors.tensors[name], other

    def local(self, name: str) -> Value:
        self.ours(name := self._resolved(name))
        holder = self._holder(name)
        kept = holder.errors.local
        return kept[name] if name in kept else holder.pairing.local(name)[name]

    def metrics(self, name: str, local: bool) -> Metrics:
        holder, theirs = self._holder(name := self._resolved(name)), self.theirs(name)
        ours = self.local(name) if local else self.ours(name)
        return measure_pair(holder.pairing, holder.errors, name, ours, theirs)

    def mask(self, name: str) -> Tensor | None:
        name = self._resolved(name)
        return self._holder(name).pairing.mask.over(name, self.ours(name))

    def reproduce(self, culprit: Culprit | None, folder: Path) -> str:
        if culprit is None:
            raise Error("No node is to blame, so there is nothing to reproduce.")
        if culprit in self.borrowed:
            other, original = self.borrowed[culprit]
            return other.reproduce(original, folder)
        holder = self.fallback if self.fallback and culprit in self.fallback.culprits else self
        return reproduce(holder.pairing, culprit, self.errors.grades, self.runtime, folder)

    def close(self) -> None:
        self.errors.local.close()
        self.pairing.source.close()
        if self.fallback:
            self.fallback.close()
        for other in (*self.helpers, *(each for each, _ in self.borrowed.values())):
            other.close()
        if self.runtime:
            self.runtime.close()

    def _resolved(self, name: str) -> str:
        return self.pairing.ours.unrolling.aliases.get(name, name)

    def _holder(self, name: str) -> "Diagnosis":
        usual = self if name in self.pairing.known else self.fallback or self
        return self._speakers.get(name, usual)


def diagnose(pairing: Pairing, context: Context) -> Diagnosis:
    """Look again without the pairs whose errors contradict the outputs', if that resolves it."""
    source, first = pairing.source, _look(pairing, context)
    found, withdrawn = first, list[str]()
    for _ in range(RETRIES):
        names = source.withdraw_pairs([*withdrawn, *_contradicting(found)])
        if len(names) == len(withdrawn):
            break
        found, withdrawn = (
            _look(Pairing(pairing.own, source, pairing.scorer, pairing.tolerance), context),
            names,
        )
    if not withdrawn:
        return first
    if _contradicting(found):
        source.withdraw_pairs(())
        found = first
    outcome = "The pairs are doubtful, or later steps undo the difference"
    if found is not first:
        outcome = (
            "They are other tensors, or later steps undo the difference, so they were left out"
        )
    found.notes.append(
        f"Alone, the counterparts of {listed(withdrawn)} would do far more harm than the outputs "
        f"show. {outcome}."
    )
    return found


def _look(pairing: Pairing, context: Context) -> Diagnosis:
    def say(has_culprit: bool = True) -> None:
        if not isinstance(pairing.source, Observed):  # which may not be the run as deployed
            announce(pairing, context.progress, has_culprit)

    say(has_culprit=False)
    errors = measure_errors(pairing, int(context.budget * CULPRITS_SHARE), context.progress, say)
    culprits = find_culprits(pairing, errors, context.progress, context.weighed)
    return Diagnosis(pairing, errors, culprits)


def settle(found: Diagnosis, progress: Progress) -> None:
    """Give the outputs the last word, and look for one cause behind all the culprits."""
    pairing, rows = found.pairing, found.errors
    if found.culprits and not any(each.failure for each in found.culprits) and not found.runtime:
        found.culprits = with_swap(pairing, rows, found.culprits)
    elif not found.culprits and (ends := unexplained_ends(pairing, rows, progress)):
        found.culprits = blame_small_errors(pairing, rows, ends, progress)
        beyond = "than the given tolerances allow"
        if pairing.tolerance.is_default:
            beyond = "than in any run that only rounds differently"
        found.notes.append(
            f"No node is beyond tolerance on its own, but the sides are further apart at "
            f"{listed(ends)} {beyond}. The culprits are the small errors that count most."
        )
    elif not found.culprits and pairing.scorer.goal.target is not None:
        metric = found.metric()
        if metric.value is not None and not metric.is_met:
            ends = [name for name in pairing.scorer.needed if name in pairing.known]
            found.culprits = blame_small_errors(pairing, rows, ends, progress)
            found.notes.append(
                "No node is beyond tolerance. The culprits are the roundings that count most."
            )


def _contradicting(found: Diagnosis) -> list[str]:
    """Return the tensors of such culprits, and those after them that are as far out."""
    outputs = [
        each.sqnr_db for each in output_results(found.pairing, found.errors, *found.outputs())
    ]
    if None in outputs or not outputs:
        return []
    limit = min(SLIGHT_DB, *(db - CONTRADICTION_DB for db in outputs if db is not None))
    graph, rows, names = found.pairing.graph, found.errors.tensors, list[str]()
    for culprit in (each for each in found.culprits if not each.cause):
        # One whose result is back near ours only undoes the difference, and is rightly paired.
        if culprit.impact_db is not None and max(culprit.impact_db, culprit.total_db or 0) < limit:
            near = min((culprit.total_db or 0) + CONTRADICTION_DB, limit)
            after = (
                rows[n] for node in downstream(graph, culprit.tensors) for n in node.outputs if n
            )
            names += culprit.tensors
            names += [x.name for x in after if x.status == "inherited" and (x.total_db or 0) < near]
    return list(dict.fromkeys(names))
