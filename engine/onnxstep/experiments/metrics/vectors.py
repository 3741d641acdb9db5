"""The cosine of rows, and of sentence embeddings."""

import numpy as np

from onnxstep.experiments.metrics.base import (
    Metric,
    Outputs,
    Pair,
    Reading,
    is_floats,
    real_rows,
    without_trailing_ones,
)
from onnxstep.experiments.scores import Sum
from onnxstep.tensors.values import Tensor


class Cosine(Metric):
    name, needs, worst = "cosine", "an output of floats whose last axis is longer than 1", -1.0

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        vectors = (name for name, x in outputs.items() if is_floats(x) and x.ndim)
        return [name for name in vectors if without_trailing_ones(outputs[name]).shape[-1] > 1]

    def measure(self, pair: Pair) -> Reading:
        gaps = {
            name: self._gaps(x, pair.theirs[name], pair.real[name]) for name, x in pair.ours.items()
        }
        sums = tuple(Sum(name, float(x.size - x.sum()), x.size) for name, x in gaps.items())
        return Reading(sums, max((2 * float(x.mean()) for x in gaps.values() if x.size), default=0))

    def _gaps(self, ours: Tensor, theirs: Tensor, real: Tensor | None) -> Tensor:
        blocks = [_one_less_cosine(a, b) for a, b, _ in real_rows(ours, theirs, real, 0)]
        return np.concatenate([np.zeros(0), *blocks])


class Embedding(Cosine):
    name, needs = "embedding", "an output of floats that is batch×tokens×width or batch×width"
    noun = "cosine"

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        vectors = super().reads(outputs, is_focused)
        return [name for name in vectors if without_trailing_ones(outputs[name]).ndim <= 3]

    def _gaps(self, ours: Tensor, theirs: Tensor, real: Tensor | None) -> Tensor:
        if without_trailing_ones(ours).ndim < 3:
            return super()._gaps(ours, theirs, real)
        keep = np.broadcast_to(True if real is None else real, ours.shape)
        a, b = (np.where(keep, x, 0).sum(1, np.float64) for x in (ours, theirs))
        return super()._gaps(a, b, np.asarray(keep.any(1)))


def _one_less_cosine(a: Tensor, b: Tensor) -> Tensor:
    """From the distance of the directions, which keeps its digits where they nearly agree."""
    (x, is_zero), (y, is_other_zero) = _directions(a), _directions(b)
    return np.where(is_zero != is_other_zero, 1.0, np.square(x - y).sum(1) / 2)


def _directions(rows: Tensor) -> tuple[Tensor, Tensor]:
    rows = np.where(np.isfinite(rows), rows, 0)  # both sides have the same Infs and NaNs
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths, lengths, 1), lengths[:, 0] == 0
