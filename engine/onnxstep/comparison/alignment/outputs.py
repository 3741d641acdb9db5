"""Pairs our outputs with theirs, whatever becomes of the tensors before them."""

from collections.abc import Sequence

from onnxstep.comparison.alignment.catalogue import Candidate, Match, best_fit, measure
from onnxstep.comparison.alignment.layouts import PLAIN, Layout, layouts_between
from onnxstep.comparison.alignment.likeness import is_numeric
from onnxstep.comparison.alignment.mismatch_resolution import CLOSE
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.sides import Side
from onnxstep.tensors.values import Shape, Value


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


def as_returned(ours: Value, candidate: Candidate, moves_channels: bool) -> Match:
    """Lay their output out as ours, if the difference is one that a caller can be told of."""
    if candidate.dtype is None or not is_numeric(ours):
        return Match(candidate)
    layouts = output_layouts(ours.shape, candidate, moves_channels)
    matches = [measure(ours, candidate, layout) for layout in layouts]
    # Between unrelated tensors, which layout is nearer is chance.
    near = [each for each in matches if each.distance < CLOSE] or matches[:1]
    return min(near, key=lambda each: each.distance, default=Match(candidate))


def output_layouts(ours: Shape, candidate: Candidate, moves_channels: bool) -> list[Layout]:
    """A picture's channels may be on another axis, and a batch axis of 1 may be missing.

    Where the shapes don't show such a move, it takes a side that `moves_channels` elsewhere too.
    """
    theirs = candidate.shape

    def is_allowed(layout: Layout) -> bool:
        if layout == PLAIN or candidate.is_flat:
            return True
        moved = ours if layout.order is None else tuple(ours[axis] for axis in layout.order)
        fits = theirs in (moved, (1, *moved)) or (1, *theirs) == moved
        is_picture = len(ours) >= 4 and theirs != ours
        return fits and (layout.order is None or moves_channels or is_picture)

    layouts = layouts_between(ours, theirs, candidate.is_flat)
    # With one channel, the move leaves the elements in their order.
    orders = [(0, *range(2, len(ours)), 1), (0, len(ours) - 1, *range(1, len(ours) - 1))]
    layouts += [Layout(ours, order) for order in orders if layouts and len(ours) >= 4]
    return list(filter(is_allowed, dict.fromkeys(layouts)))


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
