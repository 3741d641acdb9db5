"""From the tensors whose error is created to a ranked list of culprits."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import chain

from onnxstep.comparison.causes import Cause, cause_of
from onnxstep.comparison.operators import FORGETFUL, REDUCING
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.tensor_errors import TensorErrors
from onnxstep.comparison.tolerance import Grade, stray_channels
from onnxstep.comparison.weighing import Suspect, Weigher
from onnxstep.comparison.wording import describe_error
from onnxstep.execution.unrolled import address_of, site_of
from onnxstep.experiments.regions import upstream
from onnxstep.model.graph import Node
from onnxstep.progress import Progress
from onnxstep.tensors import metrics
from onnxstep.tensors.values import Value
from onnxstep.wording import listed


def find_culprits(
    pairing: Pairing, errors: TensorErrors, progress: Progress, weighed: Container[str] = ()
) -> list[Culprit]:
    """The impact of the nodes that are `weighed` already is not measured."""
    suspects = _suspects(pairing, errors)
    if new := [each for each in suspects if "".join(each.culprit.nodes[-1:]) not in weighed]:
        Weigher(pairing, errors, progress).weigh(new)
    for suspect in (each for each in suspects if not each.culprit.nodes):
        for name in set(suspect.names).difference(suspect.culprit.tensors):
            errors.tensors[name] = replace(errors.tensors[name], status="inherited")
    return [each.culprit for each in sorted(suspects, key=_rank)]


def severity(culprit: Culprit) -> tuple[float, ...]:
    """Sorts the worst first. What wasn't measured goes after what was."""
    figures = (culprit.rank_db, culprit.impact_db, culprit.local_db)
    return (-math.inf,) if culprit.failure else tuple(math.inf if x is None else x for x in figures)


def measure_pair(
    pairing: Pairing, errors: TensorErrors, name: str, ours: Value, theirs: Value
) -> metrics.Metrics:
    """Return every figure for a tensor, under the tolerance that it was judged by."""
    pairs, grade = metrics.tensor_pairs(ours, theirs), errors.grades.get(name)
    rtol, atol = (0.0, 0.0)
    if pairs:
        rtol, atol = pairing.tolerance.bounds(*pairs[0], grade or pairing.grade(ours, theirs))
    return metrics.measure(ours, theirs, pairing.mask.over(name, ours), rtol=rtol, atol=atol)


def blaming(culprit: Culprit, nodes: Iterable[Node]) -> Culprit:
    """Name each node once, by its first execution."""
    firsts: dict[str, Node] = {}
    for node in nodes:
        firsts.setdefault(site_of(node), node)
    ops = tuple(node.op for node in firsts.values())
    return replace(culprit, nodes=tuple(map(address_of, firsts.values())), ops=ops)


def _rank(suspect: Suspect) -> tuple[tuple[float, ...], bool]:
    culprit, leader = suspect.culprit, suspect.follows
    worst = severity(culprit) if leader is None else max(map(severity, (culprit, leader.culprit)))
    return worst, leader is not None


def _suspects(pairing: Pairing, errors: TensorErrors) -> list[Suspect]:
    """Return one for each node, however often it ran, and one for each cause that is no node."""
    sites: dict[str, dict[Node | None, list[str]]] = {}
    for name in errors.created:
        node = pairing.graph.producers.get(name)
        sites.setdefault(site_of(node) if node else f"/{name}/", {}).setdefault(node, []).append(
            name
        )
    cleared = _cleared(pairing, errors)
    owners: dict[Node, Suspect] = {}
    suspects: dict[object, Suspect] = {}
    for site, executions in sites.items():
        first, names = next(iter(executions.values())), list(chain(*executions.values()))
        cause = cause_of(pairing, errors, first[0])
        if cause and cause.subject in suspects:
            suspects[cause.subject].names += names
            continue
        doubtful = _doubtful(pairing, first, cleared)
        nodes = [node for node in doubtful if node not in owners]
        culprit = _culprit(pairing, errors, pairing.shown(nodes), list(executions.values()))
        if cause:
            suspects[cause.subject or site] = Suspect(_caused(culprit, cause), names)
            continue
        suspects[site] = suspect = Suspect(culprit, names)
        if shared := next((node for node in reversed(doubtful) if node in owners), None):
            suspect.follows = owners[shared].follows or owners[shared]
            doubt = (
                f"It may only inherit that from '{address_of(shared)}', whose result can't be seen."
            )
            suspect.culprit = replace(culprit, reason=f"{culprit.reason} {doubt}")
        owners.update(dict.fromkeys(nodes, suspect))
    return list(suspects.values())


def _cleared(pairing: Pairing, errors: TensorErrors) -> set[str]:
    """Return the hidden tensors that went, whole, into a tensor that is locally right."""

    def follow(node: Node) -> Iterable[str]:
        is_blind = node.op in FORGETFUL or node.op in REDUCING
        return () if is_blind else (name for name in node.reads if name not in pairing.known)

    sound = _witnesses(pairing, errors)
    return {name for node in upstream(pairing.graph, sound, follow) for name in follow(node)}


def _witnesses(pairing: Pairing, errors: TensorErrors) -> list[str]:
    """Return the tensors that are locally right, and would have shown a fault before them.

    One that is right although it came through a wrong node doesn't, and nor does a NaN.
    """
    wrong, past_wrong, found = set(errors.created), set[str](), []
    for node in pairing.graph.steps if wrong else ():
        if not wrong.isdisjoint(node.outputs) or not past_wrong.isdisjoint(node.reads):
            past_wrong.update(name for name in node.outputs if name not in pairing.known)
            continue
        rows = (errors.tensors[name] for name in node.outputs if name)
        sound = (x for x in rows if x.status in ("match", "inherited"))
        found += [x.name for x in sound if x.total_db != metrics.RUINED_DB]
    return [name for name in found if name not in errors.excused]


def _doubtful(pairing: Pairing, names: list[str], cleared: set[str]) -> list[Node]:
    """Return a region's nodes, but for those whose results have proved right elsewhere."""
    nodes = pairing.region(*names).nodes
    needed = {*names, *(name for node in nodes for name in node.reads)} - cleared
    return [node for node in nodes if not needed.isdisjoint(node.outputs)]


def _culprit(
    pairing: Pairing, errors: TensorErrors, nodes: Sequence[Node], executions: list[list[str]]
) -> Culprit:
    rows = [errors.tensors[name] for names in executions for name in names]
    worst = min(rows, key=lambda each: each.local_db or 0)
    name, local, theirs = worst.name, errors.local[worst.name], pairing.theirs(worst.name)
    figures, nearer = measure_pair(pairing, errors, name, local, theirs), errors.nearer.get(name)
    reason = describe_error(name, local, theirs, figures, pairing.mask.over(name, local), nearer)
    reason += _by_channel(pairing, name, local, theirs, errors.grades[name], figures)
    if len(executions) > 1:
        reason = (
            f"It is wrong in {len(executions):,} executions, and worst in '{worst.node}'. {reason}"
        )
    culprit = Culprit(
        nodes=(),
        tensors=tuple(executions[0]),
        local_db=worst.local_db,
        total_db=worst.total_db,
        reason=reason,
        metrics=figures,
        nearer=nearer,
        executions=len(executions),
        worst=worst.node,
    )
    return blaming(culprit, nodes)


def _by_channel(
    pairing: Pairing, name: str, ours: Value, theirs: Value, grade: Grade, figures: metrics.Metrics
) -> str:
    """Say so if only the channels' own scales show the error."""
    pairs = metrics.tensor_pairs(ours, theirs)
    if not pairs or not pairing.tolerance.is_default or figures.out_of_tolerance:
        return ""
    stray = stray_channels(*pairs[0], pairing.mask.over(name, ours), grade)
    if stray is None or 10 ** (-figures.sqnr_db / 20) > grade.rtol(*pairs[0]):
        return ""
    channels = listed([str(each) for each in stray[1]], "")
    return (
        " The tensor as a whole is within tolerance, but judged by their own scale, "
        f"these channels along axis {stray[0]} are not: {channels}."
    )


def _caused(culprit: Culprit, cause: Cause) -> Culprit:
    tensors = cause.tensors or culprit.tensors
    reason = f"{cause.reason} {culprit.reason}" if tensors[0] in culprit.tensors else cause.reason
    culprit = replace(culprit, cause=cause.subject, reason=reason, tensors=tensors, nearer=None)
    return culprit if cause.nodes is None else blaming(culprit, cause.nodes)
