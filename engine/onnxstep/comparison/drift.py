"""Where no node is wrong but the outputs are apart: does rounding really come that far?"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from onnxstep.comparison.blame import find_culprits
from onnxstep.comparison.envelopes import Envelope
from onnxstep.comparison.operators import SPECTRAL
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.rounding import SHAKES, widen
from onnxstep.comparison.shaking import Shaker, is_narrow
from onnxstep.comparison.tensor_errors import TensorErrors
from onnxstep.comparison.tolerance import Grade
from onnxstep.comparison.weighing import with_their_error
from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision.policy import TYPES, Policy
from onnxstep.experiments.impact import Impact
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.model.graph import Node
from onnxstep.progress import Progress
from onnxstep.tensors import metrics
from onnxstep.tensors.values import Value

# Together they are the margin that one region gets. A threshold needs the first, and a model that
# amplifies until nothing is left needs the second.
STRENGTH, MARGIN = 2, 2
KINDRED_DB = 10  # culprits this near the worst one's impact share the blame


def unexplained_ends(pairing: Pairing, errors: TensorErrors, progress: Progress) -> list[str]:
    """Return the outputs, or else the last tensors seen, that are out beyond rounding."""
    apart = [name for name in pairing.last_known() if _is_apart(pairing, errors, name)]
    if not apart or not pairing.tolerance.is_default:
        return apart
    impact = Impact(pairing.ours, pairing.scorer, apart)
    envelopes = {name: _envelopes(pairing, errors, name) for name in apart}
    for done, runs in enumerate(_other_roundings(pairing, errors, impact)):
        progress("Rounding in other ways", done, None)
        for name, some in list(envelopes.items()):
            trials, theirs = [each[name] for each in runs], pairing.theirs(name)
            widen(some, impact.baseline[name], trials)
            is_reached = bool(some) and all(each.reaches(MARGIN) for each in some)
            # Another shape is explained by a run that has it too.
            if is_reached or (not some and any(metrics.tensor_pairs(x, theirs) for x in trials)):
                del envelopes[name]
        if not envelopes:
            break
    return list(envelopes)


def blame_small_errors(
    pairing: Pairing, errors: TensorErrors, ends: list[str], progress: Progress
) -> list[Culprit]:
    """Weigh every local error before some tensors, however small, and wherever it lies."""
    graph, rows = pairing.graph, errors.tensors
    before = dict(rows)
    behind = (name for node in in_order(graph, upstream(graph, ends)) for name in node.outputs)
    for name in (
        each for each in behind if each in pairing.known and rows[each].local_db is not None
    ):
        local = pairing.local(name)[name]
        if (gap := metrics.gap(local, pairing.theirs(name))).noise:
            errors.local[name] = local
            rows[name] = replace(rows[name], status="created", local_db=gap.db)
    for name in ends if not errors.created else ():
        errors.local[name] = pairing.ours.value(name)
        rows[name] = replace(rows[name], status="created", local_db=rows[name].total_db)
    found = find_culprits(pairing, errors, progress)
    limit = (found[0].rank_db or 0) + KINDRED_DB
    culprits = [each for each in found if each.rank_db is not None and each.rank_db <= limit]
    for name in set(errors.created).difference(*(each.tensors for each in culprits)):
        rows[name] = before[name]
    return culprits


def _is_apart(pairing: Pairing, errors: TensorErrors, name: str) -> bool:
    row = errors.tensors[name]
    if row.status == "unchecked" and row.total_db is not None:
        ours, grade = pairing.ours.value(name), errors.grades[name]
        return not pairing.agrees(name, ours, pairing.theirs(name), grade)
    return row.status == "inherited"


def _envelopes(pairing: Pairing, errors: TensorErrors, name: str) -> list[Envelope]:
    pairs = metrics.tensor_pairs(pairing.ours.value(name), pairing.theirs(name)) or ()
    grade = Grade(errors.grades[name].dtype)
    return [Envelope(a, b, pairing.mask.over(name, a), grade) for a, b in pairs]


def _other_roundings(
    pairing: Pairing, errors: TensorErrors, impact: Impact
) -> Iterator[list[dict[str, Value]]]:
    """Yield whole runs, one or a mirrored pair at a time. Each has the errors already excused."""
    nodes = in_order(pairing.graph, upstream(pairing.graph, impact.baseline))
    grades = _grades_by_node(pairing, errors, nodes)
    excused = {name: partial(with_their_error, pairing, errors, name) for name in errors.excused}

    def shaken(seed: int, some: Sequence[Node] = nodes) -> Iterator[dict[str, Value]]:
        for strength in (STRENGTH, -STRENGTH):
            shaker = Shaker(pairing.ours, grades.__getitem__, seed, strength)
            with suppress(NodeError):
                yield impact.outputs(excused, dict.fromkeys(some, shaker.run_node))

    yield list(shaken(0))
    # In a vocoder, shaking all else changes the sound's length, and hides what its phases do.
    if spectral := [node for node in nodes if node.op in SPECTRAL]:
        yield list(shaken(0, spectral))
    # Only these round the weights too, or round nothing.
    narrow = {grade.dtype for grade in grades.values() if is_narrow(grade)}
    for name in [*(name for name, dtype in TYPES.items() if dtype in narrow), "fp64"]:
        side = pairing.ours.in_precision(Policy(name))
        with suppress(NodeError):
            yield [side.run_nodes(nodes, pairing.ours.value, impact.baseline)]
    yield from (list(shaken(seed)) for seed in range(1, SHAKES))


def _grades_by_node(
    pairing: Pairing, errors: TensorErrors, nodes: tuple[Node, ...]
) -> Mapping[Node, Grade]:
    """A hidden node rounds as coarsely as the tensors that it leads to."""
    grades: dict[Node, Grade] = {}
    for node in reversed(nodes):
        grade = Grade()
        for name in filter(None, node.outputs):
            readers = pairing.graph.consumers.get(name, ())
            later = [errors.grades.get(name)] if name in pairing.known else map(grades.get, readers)
            for each in filter(None, later):
                grade = grade.joined(Grade(each.dtype))
        grades[node] = grade
    return grades
