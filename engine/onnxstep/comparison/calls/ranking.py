"""From the culprits of single calls to those of the run, ranked by what they do to its decision."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from onnxstep.comparison.blame import severity
from onnxstep.comparison.calls.examining import Examiner
from onnxstep.comparison.calls.joining import addressed
from onnxstep.comparison.calls.lockstep import Lockstep, Results
from onnxstep.comparison.calls.transplanting import (
    Graft,
    NoTransplantError,
    walk_grafts,
    with_theirs,
)
from onnxstep.comparison.results import Culprit
from onnxstep.execution.failures import NodeError
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.metrics.base import Pair
from onnxstep.experiments.metrics.goal import METRICS
from onnxstep.experiments.scores import RUINED, Score, db_of, score
from onnxstep.experiments.scoring import Scorer
from onnxstep.model.graph import Model
from onnxstep.model.program import MAIN, WITH_PAST
from onnxstep.programs.walking import ENCODING, call_prefix, part_at
from onnxstep.tensors.values import Value

# A call costs about as much for each node as for so many of its weights' elements.
WEIGHTS_PER_STEP = 12_000
MOST_STEPS = 2_000_000  # for all the runs with one culprit each: some ten seconds
FEWEST_RUNS, MOST_RUNS = 4, 32


@dataclass(eq=False)
class Suspect:
    """A node that is wrong in some calls."""

    found: dict[int, Culprit]  # by call, as each comparison has it
    call: int = 0  # the one whose figures are given
    first_call: int = 0
    whole: Score | None = None  # the effect of its error in all calls
    flips: bool | None = None  # whether that alone changes the decision at which the sides part

    @property
    def culprit(self) -> Culprit:
        return self.found[self.call]


class Ranker:
    def __init__(
        self, both: Lockstep, scenario: Scenario, examiner: Examiner, decisive: int
    ) -> None:
        self._both, self._scenario, self._examiner = both, scenario, examiner
        self._decisive, self._progress = decisive, examiner.progress

    def rank(self, scorer: Scorer | None, outputs: Mapping[str, Value]) -> list[Suspect]:
        """With no `scorer`, rank by the results of the decisive call."""
        suspects = self._suspects()
        self._find_first_calls([each for each in suspects if self._may_start_sooner(each)])
        last = len(self._both.ours) - 1 if scorer else self._decisive
        cost = (last + 1) * _cost(self._both.program.parts[MAIN])
        tried = self._shortlist(suspects)[: min(max(MOST_STEPS // cost, FEWEST_RUNS), MOST_RUNS)]
        for done, suspect in enumerate(tried):
            self._progress("Measuring impact over the calls", done, len(tried))
            with suppress(NoTransplantError):
                self._weigh(suspect, last, scorer, outputs)
        return sorted(suspects, key=_order)

    def _suspects(self) -> list[Suspect]:
        suspects: dict[object, Suspect] = {}
        for number, found in sorted(self._examiner.calls.items()):
            for each in found.culprits:
                is_runtimes = each in self._examiner.diagnosis(number).borrowed
                place = each.nodes[-1:] or each.cause or each.tensors
                key = (number == ENCODING, is_runtimes, place)
                suspect = suspects.setdefault(key, Suspect({}, number, max(number, 0)))
                suspect.found.setdefault(number, each)
        for suspect in suspects.values():
            worst, culprit = min(suspect.found.items(), key=lambda pair: severity(pair[1]))
            is_decisive = self._decisive in suspect.found and not culprit.failure
            suspect.call = self._decisive if is_decisive else worst
        return list(suspects.values())

    def _shortlist(self, suspects: list[Suspect]) -> list[Suspect]:
        """Take in turn the worst of each call, by its decision and by all that it hands on."""
        lists = []
        for number in sorted(self._examiner.calls, key=lambda number: number != self._decisive):
            own = [x for x in suspects if number in x.found and x.found[number].rank_db is not None]
            lists.append(sorted(own, key=lambda x: severity(x.found[number])))
            lists.append(sorted(own, key=lambda x: x.found[number].impact_db or 0))
        turns = chain.from_iterable(zip_longest(*lists))
        return [each for each in dict.fromkeys(turns) if each and self._grafts(each)]

    def _grafts(self, suspect: Suspect) -> list[Graft]:
        """Return one for each of our models in which it was found."""
        grafts = {
            (part := part_at(self._both.program, number)): Graft.of(part, each.tensors, found)
            for number, each in suspect.found.items()
            if each.nodes
            and not each.failure
            and not (found := self._examiner.diagnosis(number)).runtime
            and each not in found.borrowed
        }
        return [each for each in grafts.values() if each.region.nodes]

    def _weigh(
        self, suspect: Suspect, last: int, scorer: Scorer | None, outputs: Mapping[str, Value]
    ) -> None:
        both = self._both
        given = (both.program, self._scenario, both.tokens or None)
        machine, calls = walk_grafts(*given, self._grafts(suspect), with_theirs)
        try:
            made = next(each for each in calls if each.number == last)
        except NodeError:
            suspect.whole = RUINED
            return
        if scorer:
            suspect.whole = scorer.score(outputs, machine.outputs())
            return
        results = both.results(made, made.values)
        suspect.whole = _decision_score(both.ours[last], results, bool(both.tokens))
        if last < len(both.rows) and both.rows[last].parts and suspect.whole != RUINED:
            suspect.flips = both.row(last, results).parts

    def _may_start_sooner(self, suspect: Suspect) -> bool:
        return not self._examiner.calls.keys() >= set(range(suspect.first_call))

    def _find_first_calls(self, suspects: list[Suspect]) -> None:
        """Try their version of each on our values, in the calls that weren't examined."""
        owners = {id(x): (x, each) for each in suspects for x in self._grafts(each)}

        def visit(graft: Graft, number: int | None, values: Mapping[str, Value]) -> Results:
            suspect = owners[id(graft)][1]
            is_open = number is not None and number not in self._examiner.calls
            with suppress(NoTransplantError):
                if is_open and (number or 0) < suspect.first_call and graft.is_wrong(values):
                    suspect.first_call = number or 0
            return {}

        both, grafts = self._both, [graft for graft, _ in owners.values()]
        _, calls = walk_grafts(both.program, self._scenario, both.tokens or None, grafts, visit)
        for made in calls if grafts else ():
            self._progress("Finding where each culprit starts", max(made.number, 0), None)
            if all(each.first_call <= made.number + 1 for _, each in owners.values()):
                break


def _decision_score(ours: Results, theirs: Results, by_divergence: bool) -> Score:
    real = dict.fromkeys(ours)
    whole = score(ours, theirs, real)
    if not by_divergence or whole.db == RUINED.db:
        return whole
    reading = METRICS["kl"].measure(Pair(ours, theirs, real))
    return Score(db_of(reading.loss), whole.db, reading.sums)


def _order(suspect: Suspect) -> tuple[float, ...]:
    """After what ruins the run come those that flip the decision alone, by their SQNR."""
    whole, own = suspect.whole, severity(suspect.culprit)
    figures = own if whole is None else (whole.rank_db, whole.db, *own[2:])
    if figures[0] <= RUINED.db:
        return 0, *figures
    return (1, *figures[1:]) if suspect.flips else (2, *figures)


def _cost(model: Model) -> int:
    graphs = list(model.graph.walk())
    weights = sum(weight.size for graph in graphs for weight in graph.weights.values())
    return 1 + sum(len(graph.steps) for graph in graphs) + weights // WEIGHTS_PER_STEP


def reported(suspect: Suspect, part: str, metric: float | None) -> Culprit:
    culprit, whole = suspect.culprit, suspect.whole
    where = "the encoder" if suspect.call == ENCODING else f"call {suspect.call}"
    where += ", in the model for later tokens" * (part == WITH_PAST)
    reason = f"In {where}: {culprit.reason}"
    culprit = replace(
        culprit,
        tensors=addressed(suspect.call, culprit.tensors),
        reason=reason,
        worst=culprit.worst and call_prefix(suspect.call) + culprit.worst,
        first_call=suspect.first_call,
        call=None if suspect.call == ENCODING else suspect.call,
        part=part,
        flips=suspect.flips,
    )
    figures = {"impact_db": whole.db, "rank_db": whole.rank_db} if whole else {}
    return replace(culprit, impact_metric=metric, **figures)  # type: ignore[arg-type]
