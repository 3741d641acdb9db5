"""The F1 of boxes that are matched by overlap and class, in any order and number."""

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from onnxstep.experiments.matching import cheapest_pairs
from onnxstep.experiments.metrics.base import (
    MOST_EXAMPLES,
    Example,
    Metric,
    Names,
    Outputs,
    Pair,
    Reading,
)
from onnxstep.experiments.metrics.boxes import Boxes, Layout, layout_of
from onnxstep.experiments.scores import Sum
from onnxstep.tensors.values import Tensor
from onnxstep.wording import listed

SAME_BOX, SUPPRESSED = 0.5, 0.45  # overlaps
MOST_BOXES = 300  # that suppression leaves, and that the loss looks at
LEAST_SCORE = 0.01

_NO_BOXES = Boxes(np.zeros((0, 4)), np.zeros(0), np.zeros(0))


class Scene(NamedTuple):
    """Both sides' boxes in one picture."""

    picture: int  # in the batch
    ours: Boxes
    theirs: Boxes
    is_found: Tensor  # for each of ours
    is_wanted: Tensor  # for each of theirs

    @property
    def misses(self) -> int:
        return int((~self.is_found).sum() + (~self.is_wanted).sum())


class Detections(Metric):
    name, noun, takes_any_shape = "detections", "F1", True
    needs = "a detector's outputs: a raw YOLO head, logits and boxes, or a list of boxes and scores"

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        layout = layout_of(outputs)
        return list(dict.fromkeys(layout.outputs)) if layout else []

    def measure(self, pair: Pair) -> Reading:
        if (found := _candidates(pair)) is None:
            return Reading((), np.inf)
        scenes = scenes_of(pair)
        matched = sum(2 * int(each.is_found.sum()) for each in scenes)
        count = sum(len(each.is_found) + len(each.is_wanted) for each in scenes)
        noise, signal = np.sum([(0, 0), *(_soft_errors(*each) for each in found[1])], 0)
        return Reading((Sum("", matched, count),), float(noise / max(signal, LEAST_SCORE)))

    def examples(self, pair: Pair, names: Names) -> list[Example]:
        worst = sorted(scenes_of(pair), key=lambda each: -each.misses)[:MOST_EXAMPLES]
        return [
            Example(
                f"picture {each.picture}",
                _told(each.ours, each.is_found, names, "missed"),
                _told(each.theirs, each.is_wanted, names, "extra"),
            )
            for each in worst
        ]


def scenes_of(pair: Pair) -> list[Scene]:
    if (found := _candidates(pair)) is None:
        return []
    scenes = []
    for index, sides in enumerate(found[1]):
        ours, theirs = (_chosen(each, found[0]) for each in sides)
        overlaps = _overlaps(ours, theirs)
        rows, columns = cheapest_pairs(np.where(overlaps >= SAME_BOX, 1 - overlaps, np.inf))
        paired = np.isin(range(len(ours.scores)), rows), np.isin(range(len(theirs.scores)), columns)
        scenes.append(Scene(index, ours, theirs, *paired))
    return scenes


def _candidates(pair: Pair) -> tuple[Layout, list[tuple[Boxes, Boxes]]] | None:
    """Return None if their outputs aren't laid out as ours are, or hold a NaN of their own."""
    is_empty = not any(x.size for x in pair.ours.values())  # then only theirs show the columns
    layout = layout_of(pair.theirs if is_empty else pair.ours)
    for name, ours in pair.ours.items():
        theirs = pair.theirs[name]
        if not isinstance(theirs, np.ndarray) or theirs.ndim != ours.ndim:
            return None
        if np.isfinite(ours).all() and not np.isfinite(theirs).all():
            return None
    try:
        sides = [layout.candidates(each) for each in pair[:2]] if layout else []
    except (ValueError, IndexError):  # their shapes don't go together
        return None
    return layout and (layout, list(zip_longest(sides[0], sides[1], fillvalue=_NO_BOXES)))


def _chosen(boxes: Boxes, layout: Layout) -> Boxes:
    order = np.argsort(-boxes.scores, kind="stable")
    left = order[boxes.scores[order] > layout.threshold]
    if not layout.overlaps:
        return boxes.taking(left)
    kept: list[int] = []
    while len(left) and len(kept) < MOST_BOXES:
        kept.append(left[0])
        left = left[1:][_overlaps(boxes.taking(left[:1]), boxes.taking(left[1:]))[0] <= SUPPRESSED]
    return boxes.taking(np.array(kept, np.int64))


def _overlaps(a: Boxes, b: Boxes) -> Tensor:
    """Return each pair's intersection over union, or 0 if their classes differ."""
    x, y = a.corners[:, None], b.corners[None]
    sides = np.minimum(x[..., 2:], y[..., 2:]) - np.maximum(x[..., :2], y[..., :2])
    shared = np.maximum(sides, 0).prod(-1)
    whole = (x[..., 2:] - x[..., :2]).prod(-1) + (y[..., 2:] - y[..., :2]).prod(-1) - shared
    overlaps = np.where(whole > 0, shared / np.where(whole > 0, whole, 1), (x == y).all(-1))
    return np.asarray(overlaps * (a.classes[:, None] == b.classes))


def _soft_errors(ours: Boxes, theirs: Boxes) -> tuple[float, float]:
    """Return the noise and the signal of the candidates, before any threshold or suppression.

    A score counts from a floor, so that nothing jumps when a candidate enters or leaves.
    """
    floor = max([LEAST_SCORE, *np.sort(ours.scores)[::-1][MOST_BOXES : MOST_BOXES + 1]])
    a, b = (
        each.taking(np.argsort(-each.scores)[: min((each.scores > floor).sum(), 2 * MOST_BOXES)])
        for each in (ours, theirs)
    )
    x, y = a.scores[:, None] - floor, b.scores[None] - floor
    overlaps = _overlaps(a, b)
    costs = np.square(x - y) + 2 * x * y * np.square(1 - overlaps)
    rows, columns = cheapest_pairs(np.where(overlaps > 0, costs, np.inf))
    alone = np.square(np.delete(x, rows)).sum() + np.square(np.delete(y, columns)).sum()
    return float(costs[rows, columns].sum() + alone), float(np.square(x).sum())


def _told(boxes: Boxes, is_paired: Tensor, names: Names, word: str) -> str:
    count = len(is_paired)
    whole = f"{count:,} box{'es' * (count != 1)}"
    alone = [names.get(int(c), f"class {int(c)}") for c in boxes.classes[~is_paired]]
    return f"{whole}, {len(alone):,} {word}: {listed(dict.fromkeys(alone), '')}" if alone else whole
