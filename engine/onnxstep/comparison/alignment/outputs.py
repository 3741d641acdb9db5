"""Pairs our outputs with theirs where the names differ."""

from collections.abc import Sequence

from onnxstep.comparison.alignment.catalogue import Candidate, best_fit
from onnxstep.comparison.alignment.mismatch_resolution import CLOSE
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.sides import Side


def pair_outputs(
    side: Side, ours: Sequence[str], theirs: Sequence[Candidate]
) -> dict[str, Candidate]:
    """Pair those that are close, then the rest in order if as many are left on each side."""
    pairs: dict[str, Candidate] = {}
    if theirs and (len(ours), len(theirs)) != (1, 1):
        for *_, i, j in sorted(_close_pairs(side, ours, theirs)):
            if ours[i] not in pairs and theirs[j] not in pairs.values():
                pairs[ours[i]] = theirs[j]
    left = [name for name in ours if name not in pairs]
    right = [each for each in theirs if each not in pairs.values()]
    return pairs | dict(zip(left, right, strict=True)) if len(left) == len(right) else pairs


def _close_pairs(
    side: Side, ours: Sequence[str], theirs: Sequence[Candidate]
) -> list[tuple[float, bool, int, int]]:
    found = []
    for i, name in enumerate(ours):
        try:
            value = side.value(name)
        except NodeError:
            break
        fits = enumerate(best_fit(value, each) for each in theirs)
        found += [(fit.distance, i != j, i, j) for j, fit in fits if fit.distance < CLOSE]
    return found
