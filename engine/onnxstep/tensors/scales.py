"""The scale of each channel, where a tensor holds quantities of very different sizes.

A detector's output has boxes in pixels beside scores below 1. Judged as a whole, it could lose
every score and hardly move. No file says which axis holds the channels, so the likely ones are
all tried.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor

GAP = 30  # between the scales of two bands of channels
# A band this far below the whole is dead. The second is for a few channels among many, as
# training leaves behind.
DEAD, STRAY_DEAD = 1e-6, 1e-4
FEWEST = 8  # elements; fewer may be small by chance
FEWEST_OWN = 3  # for a channel to have a scale of its own within its band
SLACK, FLOOR = 4, 1e-2  # a channel's scale is a few times its own, and a share of its band's


class Channels(NamedTuple):
    """A tensor's slices along one axis."""

    axis: int
    power: Tensor  # each one's mean square
    counts: Tensor  # of the elements that count

    def bands(self) -> list[Tensor]:
        """Return the channels in groups of like scale. The largest takes the dead ones too."""
        order = np.argsort(-self.power, kind="stable")
        ranked, whole = self.power[order], self.pooled(self.power, order)
        cuts = np.flatnonzero(ranked[:-1] > GAP**2 * ranked[1:]) + 1
        largest, *rest = np.split(order, cuts)
        apart = [band for band in rest if self._stands_alone(band, whole)]
        joining = [band for band in rest if not self._stands_alone(band, whole)]
        return [np.concatenate([largest, *joining]), *apart]

    def scales(self) -> Tensor:
        scales = np.empty_like(self.power)
        for band in self.bands():
            shared = math.sqrt(self.pooled(self.power, band))
            own = np.maximum(SLACK * np.sqrt(self.power[band]), FLOOR * shared)
            scales[band] = np.maximum(own, SLACK * shared * (self.counts[band] < FEWEST_OWN))
        return scales

    def pooled(self, power: Tensor, band: Tensor) -> float:
        """Return a band's mean of some mean squares, one for each channel."""
        counts = self.counts[band]
        return float(power[band] @ counts / max(counts.sum(), 1))

    def _stands_alone(self, band: Tensor, whole: float) -> bool:
        is_few = len(band) * FEWEST < len(self.power)
        if is_few and self.counts[band].sum() < FEWEST:
            return False
        return bool(self.power[band].max() > (STRAY_DEAD if is_few else DEAD) ** 2 * whole)


def channels_of(x: Tensor, mask: Tensor | None) -> Iterator[Channels]:
    if not dtypes.is_float(x.dtype) or not x.size:
        return
    likely = range(x.ndim) if x.ndim <= 3 else (1, x.ndim - 1)
    for axis in (each for each in likely if x.shape[each] > 1):
        counts = np.full(x.shape[axis], x.size // x.shape[axis])
        if mask is not None:
            others = tuple(each for each in range(x.ndim) if each != axis)
            repeats = math.prod(x.shape[each] // mask.shape[each] for each in others)
            counts = np.broadcast_to(mask.sum(others) * repeats, counts.shape)
        yield Channels(axis, _sums_of_squares(x, axis, mask) / np.maximum(counts, 1), counts)


def power_of(x: Tensor, channels: Channels, mask: Tensor | None) -> Tensor:
    """Return each channel's mean square in another tensor of the same shape."""
    return np.asarray(_sums_of_squares(x, channels.axis, mask) / np.maximum(channels.counts, 1))


def _sums_of_squares(x: Tensor, axis: int, mask: Tensor | None) -> Tensor:
    """NaN and Inf count as 0."""
    x = dtypes.widen(x) if mask is None else np.where(mask, dtypes.widen(x), 0)
    rows = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
    with np.errstate(all="ignore"):
        sums = np.einsum("ijk,ijk->j", rows, rows).astype(np.float64)
        if not 1e-20 < sums.max() < 1e30:
            rows = np.where(np.abs(rows) < 1e150, rows.astype(np.float64), 0)
            sums = np.einsum("ijk,ijk->j", rows, rows)
    return np.asarray(sums)
