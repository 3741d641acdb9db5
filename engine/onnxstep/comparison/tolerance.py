"""How far apart two values may be before anyone looks closer."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from onnxstep.errors import Error
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.metrics import Gap
from onnxstep.tensors.scales import channels_of, power_of
from onnxstep.tensors.values import DType, Tensor, Value

# Of the whole tensor's L2 norm. Any coarser type gets NARROW_RTOL.
RTOL = {"float64": 1e-7, "complex128": 1e-7, "float32": 1e-4, "complex64": 1e-4, "float16": 2e-3}
NARROW_RTOL = 1.6e-2
STRICT_EPSILONS = 4
ELEMENT_FACTOR = 10  # one element may be this much further out than the whole
FLOAT16_FLUSHED = 2**-14  # converters and devices may flush what is smaller
SENTINEL_FACTOR = 100  # what is this far below all else is a mask's "minus infinity"


@dataclass(frozen=True)
class Grade:
    """What is known of the arithmetic behind a tensor."""

    dtype: DType | None = None  # the coarsest float type on the way
    strict: bool = False  # a node on the way is known to have been changed

    def joined(self, other: "Grade") -> "Grade":
        types = [each for each in (self.dtype, other.dtype) if each is not None]
        return Grade(metrics.coarser(*types), self.strict or other.strict)

    def rtol(self, a: Tensor, b: Tensor) -> float:
        if (own := metrics.coarser(a.dtype, b.dtype)) is None:
            return 0.0
        dtype = metrics.coarser(own, own if self.dtype is None else self.dtype) or own
        usual = RTOL.get(dtype.name, NARROW_RTOL)
        return min(usual, STRICT_EPSILONS * metrics.epsilon(dtype)) if self.strict else usual


@dataclass(frozen=True)
class Tolerance:
    """With neither figure given it follows type and scale. With either, every element must fit."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            is_number = isinstance(value, int | float | np.number)
            if value is not None and not (is_number and 0 <= value < math.inf):
                raise Error(f"{name} must be a number of 0 or more, not {value!r}.")

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def bounds(self, a: Tensor, b: Tensor, grade: Grade) -> tuple[float, float]:
        """Return the `rtol` and `atol` that each element is held to."""
        rtol = ELEMENT_FACTOR * grade.rtol(a, b) if self.rtol is None else self.rtol
        if self.atol is not None:
            return rtol, self.atol
        return rtol, rtol * scale(a) + _floor(a, b) if rtol else 0.0

    def allows(
        self, ours: Value, theirs: Value, mask: Tensor | None, grade: Grade, gap: Gap | None = None
    ) -> bool:
        pairs = metrics.tensor_pairs(ours, theirs)
        known = gap if isinstance(ours, np.ndarray) else None
        return pairs is not None and all(
            self._allows(a, b, mask, grade, known or metrics.gap(a, b, mask)) for a, b in pairs
        )

    def allows_errors(
        self, a: Tensor, b: Tensor, errors: Tensor, mask: Tensor | None, grade: Grade
    ) -> bool:
        """Judge absolute errors that have been worked out, and perhaps reduced, elsewhere."""
        rtol, atol = self.bounds(a, b, grade)
        signal = noise = 0.0
        for x, found, _ in metrics.chunks(a, errors, mask=mask):
            sizes = metrics.magnitudes(x)
            if (found > atol + rtol * sizes).any():
                return False
            signal = math.hypot(signal, metrics.norm(sizes))
            noise = math.hypot(noise, metrics.norm(found.astype(np.float64)))
        if noise > grade.rtol(a, b) * signal + _floor(a, b) * math.sqrt(a.size):
            return False
        return not noise or stray_channels(a, b, mask, grade, errors) is None

    def _allows(self, a: Tensor, b: Tensor, mask: Tensor | None, grade: Grade, gap: Gap) -> bool:
        if not gap.noise or gap.noise == math.inf:
            return not gap.noise
        if self.is_default:
            limit = grade.rtol(a, b) * gap.signal + _floor(a, b) * math.sqrt(gap.size)
            if gap.noise > limit:
                return False
        rtol, atol = self.bounds(a, b, grade)
        with np.errstate(all="ignore"):
            if gap.peak > atol and any(
                (metrics.errors(x, y) > atol + rtol * metrics.magnitudes(x)).any()
                for x, y, _ in metrics.chunks(a, b, mask=mask)
            ):
                return False
        return not self.is_default or stray_channels(a, b, mask, grade, peak=gap.peak) is None


def stray_channels(
    a: Tensor,
    b: Tensor,
    mask: Tensor | None,
    grade: Grade,
    errors: Tensor | None = None,
    peak: float = math.inf,
) -> tuple[int, Tensor] | None:
    """Return an axis, and the channels along it that are too far out for their own scale."""
    flushed = max(_floor(a, b), FLOAT16_FLUSHED * (grade.dtype == dtypes.FLOAT16))
    for channels in channels_of(a, mask):
        limits = grade.rtol(a, b) * channels.scales() + flushed
        if peak > limits.min():
            with np.errstate(all="ignore"):
                errors = dtypes.widen(a) - dtypes.widen(b) if errors is None else errors
            if (stray := np.flatnonzero(np.sqrt(power_of(errors, channels, mask)) > limits)).size:
                return channels.axis, stray
    return None


def scale(x: Tensor) -> float:
    """Return the root mean square of a tensor's ordinary elements."""
    if x.dtype.hasobject:
        return 0.0
    whole = metrics.gap(x, x, ordinary(x))
    return whole.signal / math.sqrt(whole.size) if whole.size else 0.0


def ordinary(x: Tensor) -> Tensor | None:
    """Return where a tensor is not a huge negative mask, whose size would hide any error."""
    if not dtypes.is_float(x.dtype) or not x.size:
        return None
    x = dtypes.widen(x)
    lowest, highest = float(np.fmin.reduce(x, None)), float(np.fmax.reduce(x, None))
    cutoff = -SENTINEL_FACTOR * max(abs(highest), 10.0)
    return np.asarray(x > cutoff) if lowest < cutoff else None


def _floor(a: Tensor, b: Tensor) -> float:
    """Runtimes may flush subnormals to zero. Those of narrow types are too large to ignore."""
    dtype = metrics.coarser(a.dtype, b.dtype)
    if dtype is None or dtype.itemsize < 2:
        return 0.0
    info = ml_dtypes.finfo(dtype)
    return float(info.smallest_subnormal if dtype == dtypes.FLOAT16 else info.smallest_normal)
