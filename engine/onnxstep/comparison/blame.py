"""From the tensors whose error is created to a ranked list of culprits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onnxstep.comparison.operators import FORGETFUL
from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.survey import Survey
from onnxstep.comparison.wording import describe_error
from onnxstep.experiments.impact import Impact, Replacement
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.model.graph import Node
from onnxstep.progress import Progress
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Value

IMPACTS_MEASURED = 128  # each costs up to a whole run
UNDOING_DB = 60


@dataclass(eq=False)
class _Suspect:
    culprit: Culprit
    follows: "_Suspect | None" = None  # an earlier one, whose hidden results this one reads


def find_culprits(pairing: Pairing, survey: Survey, progress: Progress) -> list[Culprit]:
    suspects = _suspects(pairing, survey)
    if suspects:
        _Weigher(pairing, survey, progress).weigh(suspects)
    return [each.culprit for each in sorted(suspects, key=_rank)]


def severity(culprit: Culprit) -> tuple[float, float]:
    """Sorts the worst first. What wasn't measured goes after what was."""
    if culprit.failure:
        return -math.inf, -math.inf
    impact, local = culprit.impact_db, culprit.local_db
    return math.inf if impact is None else impact, math.inf if local is None else local


def measure_pair(
    pairing: Pairing, survey: Survey, name: str, ours: Value, theirs: Value
) -> metrics.Metrics:
    """Return every figure for a tensor, under the tolerance that it was judged by."""
    pairs, grade = metrics.tensor_pairs(ours, theirs), survey.grades.get(name)
    rtol, atol = (0.0, 0.0)
    if pairs:
        rtol, atol = pairing.tolerance.bounds(*pairs[0], grade or pairing.grade(ours, theirs))
    return metrics.measure(ours, theirs, pairing.mask.over(ours), rtol=rtol, atol=atol)


def _rank(suspect: _Suspect) -> tuple[bool, tuple[float, float], bool]:
    culprit, leader = suspect.culprit, suspect.follows
    worst = severity(culprit) if leader is None else max(map(severity, (culprit, leader.culprit)))
    # One whose result is far nearer ours than its inputs explain only undoes an earlier error.
    undoes = (culprit.total_db or 0) > max(culprit.local_db or 0, 0) + UNDOING_DB
    return undoes and not culprit.failure, worst, leader is not None


def _suspects(pairing: Pairing, survey: Survey) -> list[_Suspect]:
    by_writer: dict[object, list[str]] = {}
    for name in survey.local:
        by_writer.setdefault(pairing.graph.producers.get(name, name), []).append(name)
    cleared = _cleared(pairing, survey)
    owners: dict[Node, _Suspect] = {}
    suspects = []
    for names in by_writer.values():
        *hidden, last = pairing.region(*names).nodes or [None]
        doubtful = [node for node in hidden if node and node not in cleared]
        nodes = [node for node in (*doubtful, last) if node and node not in owners]
        leader = next((owners[node] for node in doubtful if node in owners), None)
        suspect = _Suspect(
            _culprit(pairing, survey, nodes, names), leader and (leader.follows or leader)
        )
        if leader:
            shared = next(node for node in reversed(doubtful) if node in owners)
            doubt = f" It may only inherit that from '{shared.name}', whose result can't be seen."
            suspect.culprit = replace(suspect.culprit, reason=suspect.culprit.reason + doubt)
        owners.update(dict.fromkeys(nodes, suspect))
        suspects.append(suspect)
    return suspects


def _cleared(pairing: Pairing, survey: Survey) -> set[Node]:
    """Return the hidden nodes whose whole result went into a tensor that is locally right."""

    def follow(node: Node) -> Iterable[str]:
        return () if node.op in FORGETFUL else (n for n in node.reads if n not in pairing.known)

    sound = [each.name for each in survey.tensors.values() if each.status in ("match", "inherited")]
    return upstream(pairing.graph, sound, follow)


def _culprit(pairing: Pairing, survey: Survey, nodes: Sequence[Node], names: list[str]) -> Culprit:
    worst = min((survey.tensors[name] for name in names), key=lambda each: each.local_db or 0)
    local, theirs = survey.local[worst.name], pairing.theirs(worst.name)
    figures = measure_pair(pairing, survey, worst.name, local, theirs)
    nearer = survey.nearer.get(worst.name)
    nodes = in_order(pairing.graph, nodes)
    return Culprit(
        nodes=tuple(node.name for node in nodes),
        tensors=tuple(names),
        ops=tuple(node.op for node in nodes),
        local_db=worst.local_db,
        total_db=worst.total_db,
        reason=describe_error(worst.name, local, theirs, figures, pairing.mask.over(local), nearer),
        metrics=figures,
        nearer=nearer,
    )


class _Weigher:
    def __init__(self, pairing: Pairing, survey: Survey, progress: Progress) -> None:
        self._pairing, self._survey, self._progress = pairing, survey, progress
        self._impact = Impact(pairing.ours, pairing.mask)
        self._runs = 0

    def weigh(self, suspects: list[_Suspect]) -> None:
        """Of too many, measure groups first, and then the members of the worst groups."""
        total = min(len(suspects), IMPACTS_MEASURED)
        if len(suspects) > IMPACTS_MEASURED:
            size = max(math.isqrt(len(suspects)), 2 * len(suspects) // IMPACTS_MEASURED + 1)
            groups = [suspects[start : start + size] for start in range(0, len(suspects), size)]
            groups.sort(key=lambda group: self._db(group, total))
            suspects = [each for group in groups for each in group][: total - self._runs]
        for suspect in suspects:
            suspect.culprit = replace(suspect.culprit, impact_db=self._db([suspect], total))

    def _db(self, suspects: list[_Suspect], total: int) -> float:
        self._progress("Measuring impact", self._runs, total)
        self._runs += 1
        names = [name for each in suspects for name in each.culprit.tensors]
        rerun = self._rerun(names) if len(suspects) == 1 else {}
        added = {name: partial(self._with_error, name) for name in names}
        return self._impact.db(added | rerun)

    def _rerun(self, names: list[str]) -> dict[str, Replacement]:
        pairing = self._pairing
        ours, region = pairing.ours, pairing.region(*names)
        made = pairing.source.rerun(region, ours.value) if region.nodes else None
        return {n: in_type_of(ours.value(n), made[n]) for n in names if made and n in made}

    def _with_error(self, name: str, ours: Value) -> Value:
        return _plus_error(ours, self._survey.local[name], self._pairing.given(name))


def _plus_error(ours: Value, local: Value, theirs: Value) -> Value:
    """Return our value, moved as theirs is from what we make of their inputs."""
    if not all(isinstance(each, np.ndarray) for each in (ours, local, theirs)):
        return theirs
    if not ours.shape == local.shape == theirs.shape or theirs.dtype != ours.dtype:
        return theirs
    replaced = np.where(local == theirs, ours, theirs)
    if not dtypes.is_float(ours.dtype):
        return replaced
    a, b, c = (dtypes.widen(each) for each in (ours, local, theirs))
    with np.errstate(all="ignore"):
        moved = np.asarray(a + (c - b))
        return np.where(np.isfinite(moved), dtypes.convert(moved, ours.dtype), replaced)
