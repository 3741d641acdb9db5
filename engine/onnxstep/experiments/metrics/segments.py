"""The overlap of segmentation masks."""

from collections.abc import Iterator

import numpy as np

from onnxstep.experiments.metrics.base import (
    MOST_EXAMPLES,
    Example,
    Metric,
    Names,
    Outputs,
    Pair,
    Reading,
    is_floats,
)
from onnxstep.experiments.metrics.classes import log_softmax
from onnxstep.experiments.scores import Sum
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import percent

NARROWEST = 2  # pixels


class Overlap(Metric):
    """A picture's value is the mean over the classes that either side sees in it.

    A mask of one class counts only its foreground.
    """

    name = "iou"
    needs = "a mask: N×C×H×W or N×H×W×C scores, or N×H×W scores or labels"

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        return [name for name, x in outputs.items() if _is_mask(x, is_focused)]

    def measure(self, pair: Pair) -> Reading:
        sums, loss = [], 0.0
        for name, ours in pair.ours.items():
            a, b = _chances(ours, ours), _chances(pair.theirs[name], ours)
            overlaps = [_overlap(*each) for each in _pictures(a, b)]
            seen = [each for each in overlaps if each is not None]
            sums.append(Sum(name, sum(seen), len(seen)))
            if is_floats(ours):
                noise = np.nansum(np.square(a - b)) / max(np.nansum(np.square(a)), 1)
                loss = max(loss, float(noise))
            elif seen:
                loss = max(loss, 1 - sum(seen) / len(seen))
        return Reading(tuple(sums), loss)

    def examples(self, pair: Pair, names: Names) -> list[Example]:
        found = []
        for name, ours in pair.ours.items():
            pictures = _pictures(_chances(ours, ours), _chances(pair.theirs[name], ours))
            for index, (a, b, is_binary) in enumerate(pictures):
                if (overlap := _overlap(a, b, is_binary)) is not None:
                    sides = (_coverage(each, names, is_binary) for each in (a, b))
                    found.append((overlap, Example(f"{name}[{index}]", *sides)))
        return [example for _, example in sorted(found)[:MOST_EXAMPLES]]


def _is_mask(value: Value, is_focused: bool) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        return False
    lowest = 2 if is_focused or not is_floats(value) else 3
    return (
        lowest <= value.ndim <= 5
        and sum(n >= NARROWEST for n in value.shape[-3:]) >= 2
        and (value.ndim > 2 or is_focused or min(value.shape) >= 8)
    )


def _chances(x: Tensor, ours: Tensor) -> Tensor:
    """Return pictures × classes × pixels: probabilities, or one plane of labels."""
    if x.ndim < 4:
        x = x.reshape(-1, 1, *x.shape[-2:])
    elif x.shape[-1] < min(x.shape[1:-1]) and x.shape[1] > 1:
        x = np.moveaxis(x, -1, 1)
    x = x.reshape(*x.shape[:2], -1)
    if not is_floats(ours):
        return x
    x, lowest, highest = x.astype(np.float32), ours.min(initial=0), ours.max(initial=0)
    if lowest >= 0 and highest <= 1:
        return x
    if x.shape[1] > 1:
        return np.asarray(np.exp(log_softmax(x, 1)))
    is_labels = lowest >= 0 and bool((ours == np.round(ours)).all())
    return x.round().astype(np.int64) if is_labels else np.asarray((1 + np.tanh(x / 2)) / 2)


def _pictures(a: Tensor, b: Tensor) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """Yield each picture's labels on both sides, and whether they only tell the foreground."""
    if a.shape[1] > 1:
        a, b, is_binary = a.argmax(1), b.argmax(1), False
    elif is_floats(a):
        a, b, is_binary = a[:, 0] > 0.5, b[:, 0] > 0.5, True
    else:
        a, b, is_binary = a[:, 0], b[:, 0], bool(np.isin(a, (0, 1)).all())
    yield from ((x, y, is_binary) for x, y in zip(a, b, strict=True))


def _overlap(a: Tensor, b: Tensor, is_binary: bool) -> float | None:
    classes = [each for each in np.union1d(a, b) if each or not is_binary]
    shares = [((a == c) & (b == c)).sum() / ((a == c) | (b == c)).sum() for c in classes]
    return float(np.mean(shares)) if shares else None


def _coverage(labels: Tensor, names: Names, is_binary: bool) -> str:
    if is_binary:
        return f"{percent(float(np.mean(labels != 0)))} of the pixels"
    classes, counts = np.unique(labels, return_counts=True)
    largest = ((int(classes[i]), counts[i] / labels.size) for i in np.argsort(-counts)[:3])
    return "; ".join(f"{names.get(c, f'class {c}')} {percent(share)}" for c, share in largest)
