"""Judges a tensor that follows a draw, or a tie, whose outcome the other side doesn't give."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Literal

import numpy as np

from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.tolerance import Grade
from onnxstep.comparison.training import agrees_in_other_mode
from onnxstep.execution.failures import NodeError
from onnxstep.model.graph import Node
from onnxstep.tensors import metrics
from onnxstep.tensors.values import Value, tensors_in

TRIALS = 8
FEW_OUTCOMES = 3  # if the trials give no more than these, they have given all that there are
UNMOVED_SHARE = 0.1  # of the elements, which a draw may move although no trial did

# seen: one of our trials gives their value. open: another might. wrong: none would.
Finding = Literal["seen", "open", "wrong"]


def judge_hidden(
    pairing: Pairing, name: str, local: Value, theirs: Value, grade: Grade, is_drawn: bool
) -> Finding:
    trials = _trials(pairing, name)
    if any(pairing.agrees(name, trial, theirs, grade) for trial in trials):
        return "seen"
    if agrees_in_other_mode(pairing, name, grade) or _has_new_nan(theirs, [local, *trials]):
        return "wrong"
    if any(metrics.tensor_pairs(local, trial) is None for trial in trials):
        return "open"  # the choice decides the shape
    reach = max((metrics.gap(local, trial).noise for trial in trials), default=0.0)
    nearest = min((metrics.gap(each, theirs) for each in (local, *trials)), key=lambda g: g.noise)
    if nearest.noise > reach * (1.2 + 6 / math.sqrt(max(nearest.size, 1))) or not reach:
        return "wrong"
    strays = _unmoved_strays(pairing, local, theirs, trials, grade)
    if is_drawn:
        return "wrong" if strays > max(UNMOVED_SHARE * nearest.size, 2) else "open"
    outcomes = {metrics.gap(local, trial).noise for trial in (local, *trials)}
    return "wrong" if strays or (len(outcomes) <= FEW_OUTCOMES and nearest.size == 1) else "open"


def _trials(pairing: Pairing, name: str) -> list[Value]:
    def run_node(turn: int, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        made = pairing.ours.run_node(node, values)
        if (liberty := pairing.liberty(node, values, made)) is None:
            return made
        results = zip(node.outputs, liberty.other(turn), strict=False)
        return {each: in_type_of(made[each], x) for each, x in results if each}

    nodes, trials = pairing.region(name).nodes, []
    for turn in range(TRIALS):
        with suppress(NodeError):
            made = pairing.ours.run_nodes(nodes, pairing.given, [name], partial(run_node, turn))
            trials.append(made[name])
    return trials


def _has_new_nan(theirs: Value, ours: list[Value]) -> bool:
    def is_finite(value: Value) -> bool:
        return all(x.dtype.hasobject or np.isfinite(x).all() for x in tensors_in(value))

    return not is_finite(theirs) and all(map(is_finite, ours))


def _unmoved_strays(
    pairing: Pairing, local: Value, theirs: Value, trials: list[Value], grade: Grade
) -> int:
    """Count the elements that differ although no trial moved them."""
    count = 0
    moved = [metrics.tensor_pairs(local, trial) or [] for trial in trials]
    for place, (a, b) in enumerate(metrics.tensor_pairs(local, theirs) or ()):
        rtol, atol = pairing.tolerance.bounds(a, b, grade)
        flat = a.reshape(-1)
        differs = metrics.errors(flat, b.reshape(-1)) > atol + rtol * metrics.magnitudes(flat)
        for pairs in moved:
            differs &= flat == pairs[place][1].reshape(-1)
        count += int(np.count_nonzero(differs))
    return count
