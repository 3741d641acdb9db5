"""How far runs that round differently have moved a tensor, and whether that covers an error."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from onnxstep.comparison.tolerance import Grade, Tolerance, ordinary
from onnxstep.tensors import dtypes, memory, metrics
from onnxstep.tensors.scales import FEWEST, channels_of, power_of
from onnxstep.tensors.values import Tensor

OUTLIER = 10  # times the upper quartile of all moves: such a one is a threshold's jump
HOPELESS = 100  # times a typical move
BIASED_FEWEST, BIASED_SHARE = 16, 0.7  # elements, and the bias's share of the error's norm
ALIKE, SURELY_ALIKE = 0.3, 0.85  # cosines between two errors


class Envelope:
    def __init__(self, ours: Tensor, theirs: Tensor, mask: Tensor | None, grade: Grade) -> None:
        self.ours, self.theirs, self._mask, self._grade = ours, theirs, mask, grade
        self._errors = self._counting(_errors(ours, theirs))
        self._nearest = self._errors.copy()  # from theirs to any value that was seen
        self._spread = np.zeros_like(self._errors)
        self._smooth = np.zeros_like(self._errors)  # moves that went both ways, unlike a jump
        self._bias = 0.0

    def widen(self, *mirrored: Tensor) -> None:
        """Take in one run, or two that were shaken in opposite ways."""
        moves = [self._counting(_errors(self.ours, trial)) for trial in mirrored]
        for trial, move in zip(mirrored, moves, strict=True):
            move[np.isinf(move)] = 0
            np.maximum(self._spread, move, out=self._spread)
            np.minimum(self._nearest, _errors(trial, self.theirs), out=self._nearest)
            self._bias = max(self._bias, self._bias_of(trial))
        if len(moves) == 2:
            np.maximum(self._smooth, np.minimum(*moves), out=self._smooth)

    @property
    def is_hopeless(self) -> bool:
        """Say whether most elements are so far out that no other run will get there."""
        far = self._errors > HOPELESS * (self._spread + self._typical(self._spread))
        return dtypes.is_float(self.ours.dtype) and np.count_nonzero(far) > far.size / 2

    def covers(self, margin: float, is_exacting: bool = True) -> bool:
        """Judge each element. Where one jumped, an exacting judge accepts only a value seen."""
        if np.isinf(self._errors).any():
            return False
        if not dtypes.is_float(self.ours.dtype):
            is_index = self.ours.itemsize > 4 and is_exacting
            left = self._nearest if is_index else self._errors - self._spread
        elif is_exacting:
            left = self._nearest - margin * (self._smooth + self._typical(self._smooth))
        else:
            left = self._errors - margin * (self._spread + self._typical(self._spread))
        left = np.asarray(np.maximum(left, 0))
        fits = Tolerance().allows_errors(self.ours, self.theirs, left, self._mask, self._grade)
        return fits and not self._is_biased(margin)

    def reaches(self, margin: float) -> bool:
        """Judge the size of the whole, for runs so long that no element's move can be foretold."""
        if np.isinf(self._errors).any():
            return False
        if not dtypes.is_float(self.ours.dtype):
            wrong, moved = (int(np.count_nonzero(x)) for x in (self._errors, self._spread))
            return wrong <= margin**2 * moved
        rtol = self._grade.rtol(self.ours, self.theirs)
        for channels in channels_of(self.ours, self._mask):
            errors, moves = (
                power_of(x, channels, self._mask) for x in (self._errors, self._spread)
            )
            for band in channels.bands():
                error, move, signal = (
                    math.sqrt(channels.pooled(each, band))
                    for each in (errors, moves, channels.power)
                )
                if error > margin * move + rtol * signal:
                    return False
        is_near = _norm(self._errors) <= margin * _norm(self._spread) + rtol * self._signal
        return is_near and not self._is_biased(margin)

    def resembles(self, centre: Tensor, trial: Tensor, decoys: Iterable[Tensor]) -> bool:
        """Say whether one run leaves a centre in the same places and the same way as they do.

        After many layers, all errors may look alike. Runs with unrelated noise show how much.
        """
        theirs, moved = (self._signed(each, centre) for each in (self.theirs, trial))
        likeness, has_peak = _cosine(theirs, moved), np.abs(theirs).max() > 4 * np.abs(moved).max()
        if has_peak or likeness <= max(ALIKE, min(4 / math.sqrt(theirs.size), 0.99)):
            return False
        chances = (abs(_cosine(moved, self._signed(each, self.ours))) for each in decoys)
        return likeness > SURELY_ALIKE or all(likeness > ALIKE + each for each in chances)

    @cached_property
    def _signal(self) -> float:
        return metrics.gap(self.ours, self.ours, self._ordinary).signal

    @cached_property
    def _ordinary(self) -> Tensor | None:
        usual = ordinary(self.ours)
        return self._mask if usual is None else usual if self._mask is None else usual & self._mask

    def _counting(self, x: Tensor) -> Tensor:
        return x if self._mask is None else np.where(self._mask, x, 0)

    def _typical(self, moves: Tensor) -> Tensor:
        """A few runs leave some elements unmoved by chance, so each gets its channel's move."""
        usual = self._ordinary
        counted = moves if usual is None else moves[np.broadcast_to(usual, moves.shape)]
        if not counted.any():
            return np.zeros((), moves.dtype)
        cap = OUTLIER * np.quantile(counted[counted > 0], 0.75) * (np.mean(counted > 0) > 0.25)
        typical = np.asarray(_norm(np.minimum(counted, cap)) / math.sqrt(counted.size))
        for channels in channels_of(np.minimum(moves, cap), self._mask):
            if channels.counts.max() >= FEWEST:
                shape = [-1 if axis == channels.axis else 1 for axis in range(moves.ndim)]
                typical = np.minimum(typical, 4 * np.sqrt(channels.power).reshape(shape))
        return typical.astype(moves.dtype)

    def _is_biased(self, margin: float) -> bool:
        """Rounding scatters. An error that is mostly one gain or one offset needs a run with it."""
        bias, allowed = self._bias_of(self.theirs), self._grade.rtol(self.ours, self.theirs)
        is_mostly = bias > BIASED_SHARE * _norm(self._errors)
        return is_mostly and bias > margin * self._bias + allowed * self._signal

    def _bias_of(self, other: Tensor) -> float:
        """Return the norm of the part of an error that a gain, or an offset, accounts for."""
        if not dtypes.is_float(self.ours.dtype) or self.ours.size < BIASED_FEWEST:
            return 0.0
        error = self._signed(other, self.ours)
        with np.errstate(all="ignore"):
            gain = abs(float(error @ self._direction))
            # Each column on its own, since two classes' probabilities are biased opposite ways.
            rows = error.reshape(-1, self.ours.shape[-1])
            rows = rows if len(rows) >= BIASED_FEWEST else error.reshape(-1, 1)
            return max(gain, _norm(rows.sum(0)) / math.sqrt(len(rows)))

    @cached_property
    def _direction(self) -> Tensor:
        x = self._finite(self.ours.astype(np.float64))
        return x / (_norm(x) or 1)

    def _signed(self, other: Tensor, centre: Tensor) -> Tensor:
        with np.errstate(all="ignore"):
            error = memory.copy(other, np.float64)
            error -= dtypes.widen(centre)
            return self._finite(error)

    def _finite(self, x: Tensor) -> Tensor:
        """Overwrites `x`."""
        counts = np.isfinite(x) & (True if self._ordinary is None else self._ordinary)
        if not counts.all():
            x[~counts] = 0
        return x.reshape(-1)


def _cosine(a: Tensor, b: Tensor) -> float:
    scale = _norm(a) * _norm(b)
    return float(a @ b) / scale if 0 < scale < math.inf else 0.0


def _norm(x: Tensor) -> float:
    return metrics.norm(np.asarray(x, np.float64).reshape(-1))


def _errors(a: Tensor, b: Tensor) -> Tensor:
    """Return `|a - b|` in the smallest type that will do, since several are held at once."""
    found = memory.empty(a.shape, np.float64 if a.itemsize > 4 else np.float32)
    with np.errstate(all="ignore"):
        for x, y, places in metrics.chunks(a, b):
            found.reshape(-1)[places[0] : places[-1] + 1] = metrics.errors(x, y)
    return found
