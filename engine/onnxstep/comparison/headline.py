"""Says that it is a mismatch as soon as that is certain, since the ranking takes far longer."""

from onnxstep.comparison.pairing import Pairing
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.experiments.scores import output_db
from onnxstep.progress import Headlined, Progress, Within
from onnxstep.tensors.metrics import RUINED_DB
from onnxstep.wording import decibels

PLAIN_DB = 60  # nearer outputs may yet match, if the node was only paired wrongly


def announce(pairing: Pairing, progress: Progress, has_culprit: bool) -> None:
    progress = progress.whole if isinstance(progress, Within) else progress
    if not isinstance(progress, Headlined) or progress.headline:
        return
    is_gate, missing = pairing.scorer.goal.target is not None, pairing.source.missing_outputs
    names = [x for x in pairing.graph.outputs if x in pairing.known and x not in missing]
    if not names or not (is_gate or has_culprit):
        return
    try:
        ours, theirs = pairing.outputs(names)
    except NodeError:
        return
    if is_gate:
        announce_gate(pairing.scorer.measured(ours, theirs), progress)
        return
    rows, matched = pairing.scorer.lists.matched(ours, theirs)
    db = min(output_db(x, matched[name], pairing.mask.over(name, x)) for name, x in rows.items())
    if db < PLAIN_DB:
        progress.headline = f"Mismatch: the outputs are {'at ' * (db > RUINED_DB)}{decibels(db)}."


def announce_gate(metric: Measured, progress: Progress) -> None:
    """Where there is a target, the outputs alone decide."""
    if isinstance(progress, Headlined):
        is_missed = metric.value is not None and not metric.is_met
        progress.headline = f"{'Mismatch: the' if is_missed else 'The'} {metric.standing}."
