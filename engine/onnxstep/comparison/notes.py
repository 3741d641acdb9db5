"""What else the reader of a comparison should know."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Culprit, OutputResult, TensorResult
from onnxstep.comparison.rounding import ROUNDING
from onnxstep.comparison.tensor_errors import TensorErrors
from onnxstep.comparison.verdict import UNSEEN
from onnxstep.comparison.wording import MOST_SHARE, concentration
from onnxstep.execution.unrolled import address_of
from onnxstep.experiments.leaders import LEADERS
from onnxstep.experiments.regions import upstream
from onnxstep.tensors import dtypes
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import counted, decibels, listed, percent

SPREAD_FEWEST, SPREAD_SHARE = 4, 0.5
ROUNDING_DB = 125.0  # about what a few float32 roundings cost
NEAR_MISS_DB, USUAL_DB = 108.0, 120.0


def notes_on(
    pairing: Pairing,
    errors: TensorErrors,
    rows: Sequence[TensorResult],
    outputs: Sequence[OutputResult],
    culprits: Sequence[Culprit],
    is_restated: bool,
) -> list[str]:
    """Restated outputs come from another run than the tensors, which then cannot explain them."""
    apart = [x for x in outputs if x.status in ("inherited", "created") or x.name in errors.excused]
    worst = sorted(apart, key=lambda each: each.sqnr_db or 0)[: not is_restated]
    return [
        *(_amplified(pairing, errors, x) for x in worst if not culprits and x.status != "match"),
        *_liberties(errors, culprits),
        *_by_channel(culprits if pairing.scorer.goal.is_plain else ()),
        *_lists(pairing, outputs),
        *_spread(culprits),
        *(note for each in worst for note in _output_error(pairing, each.name)),
        *_rounding(errors, culprits),
        *_unchecked(pairing, errors, rows, outputs),
        *_mask(pairing),
        *_tolerance(pairing),
        *_suggestion(pairing, outputs, culprits),
    ]


def _amplified(pairing: Pairing, errors: TensorErrors, output: OutputResult) -> str:
    graph = pairing.graph
    behind = upstream(graph, [output.name])
    reached: dict[str, float] = {}  # the lowest SQNR at or before each tensor
    drops = []
    for node in (node for node in graph.steps if node in behind):
        before = min([ROUNDING_DB, *(reached.get(name, EXACT_DB) for name in node.reads)])
        for name in filter(None, node.outputs):
            after = errors.tensors[name].total_db
            reached[name] = before if after is None else min(before, after)
            drops.append((before - reached[name], node, before, reached[name]))
    _, node, before, after = max(drops, key=lambda each: each[0])
    start = "mere rounding" if before == ROUNDING_DB else decibels(before)
    return (
        f"No node is wrong, but rounding is amplified: the output '{output.name}' is at "
        f"{decibels(output.sqnr_db or 0)}, and a run that only rounds differently comes as far. "
        f"The error grows most at '{address_of(node)}' ({node.op}), "
        f"from {start} to {decibels(after)}."
    )


def _liberties(errors: TensorErrors, culprits: Sequence[Culprit]) -> Iterator[str]:
    places: dict[str, list[str]] = {}
    blamed = {node for each in culprits for node in each.nodes}
    for choice in (each for each in errors.adopted if address_of(each.node) not in blamed):
        places.setdefault(choice.what, []).append(address_of(choice.node))
    for what, nodes in places.items():
        yield f"At {listed(nodes)}, the sides differ only in {what}. Our run adopted theirs."
    shortcuts: dict[str, list[str]] = {}
    for name, what in errors.excused.items():
        shortcuts.setdefault(what, []).append(errors.tensors[name].node or name)
    for what, nodes in shortcuts.items():
        if what != ROUNDING:
            yield f"At {listed(nodes)}, the sides differ only in {what}. That is no fault."


def _by_channel(culprits: Sequence[Culprit]) -> Iterator[str]:
    for first in culprits[:1]:
        whole, own = first.impact_db, first.rank_db
        if whole is not None and own is not None and own < whole - 1:
            yield (
                "The outputs hold channels of very different sizes, and the ranking judges each by "
                f"its own scale. The first culprit brings the worst of them to {decibels(own)}."
            )


def _lists(pairing: Pairing, outputs: Sequence[OutputResult]) -> Iterator[str]:
    compared = {each.name for each in outputs if each.sqnr_db is not None}
    for group in pairing.scorer.lists.groups if compared else ():
        if names := [name for name in group.outputs if name in compared]:
            ours, theirs = (np.shape(side[names[0]]) for side in pairing.outputs(names[:1]))
            counts = [each[group.axis] for each in (ours, theirs) if len(each) > group.axis]
            yield (
                f"'{address_of(group.selector)}' ({group.selector.op}) picks the rows of "
                f"{listed(names)}, so they were matched as a set."
            ) + (f" We have {counts[0]:,}, and they have {counts[-1]:,}." * (len(set(counts)) > 1))


def _suggestion(
    pairing: Pairing, outputs: Sequence[OutputResult], culprits: Sequence[Culprit]
) -> Iterator[str]:
    scorer, names = pairing.scorer, [each.name for each in outputs if each.sqnr_db is not None]
    is_lossy = culprits and not any(each.failure for each in culprits)
    if is_lossy and not scorer.goal.is_chosen:
        yield from scorer.suggestion(pairing.outputs(names)[0])


def _spread(culprits: Sequence[Culprit]) -> Iterator[str]:
    impacts = [each.rank_db for each in culprits if each.rank_db is not None]
    if unmeasured := sum(each.impact_db is None and not each.failure for each in culprits):
        yield (
            f"The impact of {unmeasured:,} lesser culprits was measured only in groups, so the "
            f"order after the first {LEADERS} is an estimate."
        )
    if len(impacts) < SPREAD_FEWEST or not RUINED_DB < min(impacts) < EXACT_DB:
        return
    powers = 10 ** (-np.sort(impacts) / 10)
    shares = np.cumsum(powers) / powers.sum()
    if shares[0] < SPREAD_SHARE:
        yield (
            f"The loss is spread over many nodes: the worst causes {percent(shares[0])} of the "
            f"error, and it takes {np.searchsorted(shares, MOST_SHARE) + 1} of the "
            f"{len(culprits):,} culprits to make {percent(MOST_SHARE)}."
        )


def _output_error(pairing: Pairing, name: str) -> Iterator[str]:
    ours = pairing.ours.value(name)
    if where := concentration(ours, pairing.theirs(name), pairing.mask.over(name, ours)):
        yield f"The error in the output '{name}' sits in {where}."


def _rounding(errors: TensorErrors, culprits: Sequence[Culprit]) -> Iterator[str]:
    if names := [name for name, what in errors.excused.items() if what == ROUNDING]:
        yield (
            f"{counted(len(names), 'tensor')} ({listed(names)}) would be beyond "
            "tolerance, but a change of a few ULPs in the operands moves each as far."
        )
    rows = [
        (each.local_db, each.node)
        for each in errors.tensors.values()
        if each.local_db is not None and each.name not in errors.excused
        if errors.grades[each.name].dtype == dtypes.FLOAT32
    ]
    if rows and not culprits and median(db for db, _ in rows) > USUAL_DB:
        db, node = min(rows, key=lambda each: each[0])
        if db < NEAR_MISS_DB:
            yield f"The nearest miss is node '{node}', whose local error is at {decibels(db)}."


def _unchecked(
    pairing: Pairing,
    errors: TensorErrors,
    rows: Sequence[TensorResult],
    outputs: Sequence[OutputResult],
) -> Iterator[str]:
    if unseen := [each.name for each in outputs if each.reason == UNSEEN]:
        yield f"The other side doesn't hold these outputs, so they weren't seen: {listed(unseen)}."
    reasons = Counter(each.reason for each in rows if each.status == "unchecked")
    for reason, count in reasons.most_common(4):
        start = "1 tensor is unchecked," if count == 1 else f"{count:,} tensors are unchecked, each"
        yield f"{start} because {reason}."
    graph = pairing.graph
    if count := len(pairing.shown(set(graph.steps) - upstream(graph, pairing.known))):
        yield f"No compared tensor depends on {counted(count, 'node')}: nothing vouches for those."
    for failure in errors.failures[:1]:
        yield f"On the other side's values: {failure}"


def _mask(pairing: Pairing) -> Iterator[str]:
    mask, ours = pairing.mask, pairing.ours
    if not mask.name:
        return
    ends = pairing.ends(ours)
    reach = (
        ""
        if any(mask.over(n, ours.value(n)) is not None for n in ends)
        else " No output has its axes."
    )
    undo = "" if mask.is_chosen else " To count them, set --mask none."
    yield f"The places where '{mask.name}' is zero are left out of the figures.{reach}{undo}"


def _tolerance(pairing: Pairing) -> Iterator[str]:
    given = {"rtol": pairing.tolerance.rtol, "atol": pairing.tolerance.atol}
    if bounds := [f"{name} {value:g}" for name, value in given.items() if value is not None]:
        yield f"Every element is held to {' and '.join(bounds)}, not to the default tolerances."
