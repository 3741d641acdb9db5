"""Reads a detector's outputs as boxes. The layout is worked out from shapes and values."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxstep.experiments.metrics.base import Outputs, is_floats
from onnxstep.experiments.metrics.classes import log_softmax
from onnxstep.tensors.values import Tensor

CONFIDENT = 0.25  # the score from which a candidate counts as a box
SLACK = 0.02  # by which a quantised score may leave the range from 0 to 1
ROUND_LENGTH = 50  # a list of a multiple of this holds the best so many candidates, however poor

# For each width of a list's rows, the usual columns of its box, its score and its class.
_COLUMNS: dict[int, list[tuple[int, int, int | None]]] = {
    5: [(0, 4, None)],
    6: [(0, 4, 5), (2, 1, 0), (0, 5, 4)],
    7: [(1, 6, 5), (3, 2, 1), (1, 5, 6)],  # after the picture's number
}


class Boxes(NamedTuple):
    """Of one picture."""

    corners: Tensor  # x1, y1, x2, y2
    scores: Tensor
    classes: Tensor

    def taking(self, index: Tensor) -> "Boxes":
        return Boxes(*(each[index] for each in self))


class Layout(NamedTuple):
    outputs: tuple[str, ...]
    decode: Callable[..., list[Boxes]]  # takes those outputs, and gives each picture's candidates
    threshold: float = CONFIDENT
    overlaps: bool = False  # candidates repeat one another until they are suppressed

    def candidates(self, outputs: Outputs) -> list[Boxes]:
        return self.decode(*(np.asarray(outputs[name], np.float64) for name in self.outputs))


def layout_of(outputs: Outputs) -> Layout | None:
    numbers = {
        name: x for name, x in outputs.items() if isinstance(x, np.ndarray) and x.dtype.kind != "O"
    }
    return next(_layouts(numbers), None)


def _layouts(outputs: Outputs) -> Iterator[Layout]:
    floats = {
        name: x.astype(np.float64) for name, x in outputs.items() if is_floats(x) and x.ndim > 1
    }
    # With four classes, logits have the shape of boxes.
    for name, x in sorted(
        floats.items(), key=lambda each: ("box" not in each[0].lower(), each[1].min(initial=0) < 0)
    ):
        if x.shape[-1] in (4, 5) and x.ndim <= 3:
            yield from _beside_boxes(name, x, {n: y for n, y in outputs.items() if n != name})
    for name, x in floats.items():
        yield from _lists(name, x)
    for name, x in floats.items():
        yield from _heads(name, x)


def _beside_boxes(name: str, boxes: Tensor, others: Outputs) -> Iterator[Layout]:
    """Scores and classes are outputs of their own."""
    rows, corners = boxes.shape[:-1], _corners_for(boxes[..., :4], name)
    each_row = {n: x for n, x in others.items() if x.shape in (rows, (*rows, 1))}
    labels = sorted((n for n, x in each_row.items() if _is_whole(x)), key=_is_named_scores)[:1]
    if boxes.shape[-1] == 5 and labels and _is_chance(boxes[..., 4]):
        yield Layout((name, name, *labels), partial(_apart, corners, -1), _threshold(rows))
    for other, x in others.items() if boxes.shape[-1] == 4 else ():
        if other in each_row and is_floats(x) and _is_chance(x):
            classes = [n for n in each_row if n != other and _is_whole(each_row[n])][:1]
            if other not in labels or _is_named_scores(other):
                yield Layout((name, other, *classes), partial(_apart, corners, 0), _threshold(rows))
        elif is_floats(x) and x.ndim == boxes.ndim and rows in (x.shape[:-1], x.mT.shape[:-1]):
            is_turned = x.shape[:-1] != rows
            scores = _scores_for((x.mT if is_turned else x).astype(np.float64))
            decode = partial(_by_class, corners, scores, is_turned)
            yield Layout((name, other), decode, overlaps=_is_chance(x))


def _lists(name: str, x: Tensor) -> Iterator[Layout]:
    """One row for each box that the model has chosen."""
    for first, score, label in _COLUMNS.get(x.shape[-1], ()):
        is_numbered = x.shape[-1] == 7
        whole = [each for each in (label, 0 if is_numbered else None) if each is not None]
        used = x[x[..., score] != 0]
        boxes = used[..., first : first + 4]
        is_plain = label is not None or _are_corners(boxes)  # or it is a raw head of one class
        if is_plain and _is_chance(used[..., score]) and _is_whole(used[..., whole]):
            decode = partial(_listed, _corners_for(boxes, name), first, score, label, is_numbered)
            yield Layout((name,), decode, _threshold(x.shape[:-1]))


def _heads(name: str, x: Tensor) -> Iterator[Layout]:
    """YOLO's raw head: a box, perhaps its objectness, and a score for each class."""
    if x.ndim != 3:
        return
    for is_turned in sorted((False, True), key=lambda each: x.shape[1 if each else 2]):
        rows = x.mT if is_turned else x
        # Mask coefficients or keypoints may follow the scores.
        others = (i for i in range(4, rows.shape[-1]) if not _is_chance(rows[..., i]))
        end = next(others, rows.shape[-1])
        if end > 4 and np.mean(rows[..., 2:4] >= 0) > 0.99:
            has_objectness = not is_turned and _has_objectness(rows[..., 4:end])
            corners = _corners_for(rows[..., :4], name)
            decode = partial(_raw, corners, is_turned, end, has_objectness)
            yield Layout((name,), decode, overlaps=True)


# What `decode` is made of. Each takes what was worked out from our side, and then the outputs.

_Convert = Callable[[Tensor], Tensor]


def _apart(
    corners: _Convert, column: int, boxes: Tensor, scores: Tensor, labels: Tensor | None = None
) -> list[Boxes]:
    rows = boxes.shape[:-1]
    scores = scores.reshape(*rows, scores.shape[-1] if scores.ndim > len(rows) else 1)[..., column]
    return _pictures(
        corners(boxes[..., :4]), scores, 0 * scores if labels is None else labels.reshape(rows)
    )


def _by_class(
    corners: _Convert, scores: _Convert, is_turned: bool, boxes: Tensor, x: Tensor
) -> list[Boxes]:
    chances = scores(x.mT if is_turned else x)
    return _pictures(corners(boxes), chances.max(-1), chances.argmax(-1))


def _listed(
    corners: _Convert, first: int, score: int, label: int | None, is_numbered: bool, x: Tensor
) -> list[Boxes]:
    classes = 0 * x[..., 0] if label is None else x[..., label]
    found = _pictures(corners(x[..., first : first + 4]), x[..., score], classes)
    if not is_numbered or len(found) > 1:
        return found
    numbers = x[..., 0].reshape(-1)
    return [
        found[0].taking(numbers == i) for i in range(int(min(numbers.max(initial=0), 4096)) + 1)
    ]


def _raw(
    corners: _Convert, is_turned: bool, end: int, has_objectness: bool, x: Tensor
) -> list[Boxes]:
    rows = x.mT if is_turned else x
    chances = rows[..., 5:end] * rows[..., 4:5] if has_objectness else rows[..., 4:end]
    return _pictures(corners(rows[..., :4]), chances.max(-1), chances.argmax(-1))


def _pictures(corners: Tensor, scores: Tensor, classes: Tensor) -> list[Boxes]:
    if scores.ndim == 1:
        return [Boxes(corners, scores, classes.round())]
    return [x for each in zip(corners, scores, classes, strict=True) for x in _pictures(*each)]


def _corners_for(boxes: Tensor, name: str) -> _Convert:
    def from_centres(x: Tensor) -> Tensor:
        return np.concatenate([x[..., :2] - x[..., 2:] / 2, x[..., :2] + x[..., 2:] / 2], -1)

    return np.asarray if _are_corners(boxes) and name != "pred_boxes" else from_centres


def _scores_for(x: Tensor) -> _Convert:
    """A softmax has a class for the background: DETR's last, or SSD's first."""
    winners, last = x.argmax(-1), x.shape[-1] - 1
    if _is_chance(x):
        is_softmax = last > 0 and bool((abs(x.sum(-1) - 1) < SLACK).all())
        background = max((0, last), key=lambda each: int((winners == each).sum()))
        return lambda y: y * (np.arange(y.shape[-1]) != background) if is_softmax else y
    if not last or (np.median(x.max(-1)) < 0 and np.mean(winners == last) < 0.5):
        return lambda y: np.asarray((1 + np.tanh(y / 2)) / 2)
    return lambda y: np.exp(log_softmax(y))[..., :-1]


def _has_objectness(scores: Tensor) -> bool:
    """If the first score is only a class's, a row that is sure of it has no other."""
    if scores.shape[-1] < 2:
        return False
    others, is_sure = scores[..., 1:].max(-1), scores[..., 0] > CONFIDENT
    if is_sure.any():
        return bool(np.median(others[is_sure]) > CONFIDENT)
    return bool(np.median(others) > CONFIDENT / 5)


def _threshold(rows: tuple[int, ...]) -> float:
    return CONFIDENT if rows[-1] and rows[-1] % ROUND_LENGTH == 0 else 0.0


def _are_corners(boxes: Tensor) -> bool:
    return not boxes.size or bool(np.mean(boxes[..., 2:] >= boxes[..., :2]) > 0.98)


def _is_chance(x: Tensor) -> bool:
    return bool(((x >= -SLACK) & (x <= 1 + SLACK)).all())


def _is_whole(x: Tensor) -> bool:
    return not is_floats(x) or bool((x == np.round(x)).all())


def _is_named_scores(name: str) -> bool:
    return bool(re.search("score|conf|prob", name, re.I))
