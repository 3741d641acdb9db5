"""Figures that sum up a tensor. They are taken a chunk at a time, so no temporary is large."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType, Shape, Tensor, Value, tensors_in

CHUNK = 1 << 16  # elements; a chunk's temporaries stay in the processor's cache

Number = int | float


@dataclass(frozen=True, slots=True)
class Statistics:
    """Complex numbers count as their magnitudes. A figure is None if no value is finite."""

    size: int
    min: Number | None = None  # this and the next three are over the finite values
    max: Number | None = None
    mean: float | None = None
    std: float | None = None
    nans: int = 0
    positive_infs: int = 0
    negative_infs: int = 0
    zeros: int = 0
    min_at: Shape | None = None
    max_at: Shape | None = None
    first_nan: Shape | None = None
    first_inf: Shape | None = None

    @property
    def infs(self) -> int:
        return self.positive_infs + self.negative_infs

    @property
    def largest_at(self) -> Shape | None:
        """Where the finite value of the largest magnitude is."""
        if self.min is None or self.max is None:
            return None
        return self.min_at if -self.min > self.max else self.max_at


@cache
def holds_numbers(dtype: DType) -> bool:
    return dtype.kind in "bc" or dtypes.is_float(dtype) or dtypes.is_integer(dtype)


def real_numbers(x: Tensor) -> Tensor:
    """Return numbers in a type that NumPy orders and adds correctly."""
    if x.dtype.kind == "b":
        return x.astype(np.uint8)
    return np.asarray(np.abs(x)) if x.dtype.kind == "c" else dtypes.widen(x)


def chunks(x: Tensor) -> Iterator[Tensor]:
    """Yield a tensor's real numbers in row-major order, as flat pieces that aren't empty."""
    if x.size <= CHUNK:
        if x.size:
            yield real_numbers(x).reshape(-1)
        return
    x = x.reshape(-1) if x.flags.c_contiguous else x
    rows = CHUNK // (x.size // len(x))
    for start in range(0, len(x), rows or 1):
        yield from chunks(x[start : start + rows] if rows else x[start])


def peak(value: Value) -> float:
    """Return the largest magnitude in a value: NaN if it holds one, and 0 if it has no numbers."""
    if isinstance(value, np.ndarray):
        return _tensor_peak(value)
    peaks = [_tensor_peak(x) for x in tensors_in(value)]
    return math.nan if any(map(math.isnan, peaks)) else max(peaks, default=0.0)


def _tensor_peak(x: Tensor) -> float:
    if not holds_numbers(x.dtype):
        return 0.0
    if x.size == 1:
        return float(abs(x.item()))
    largest = 0.0
    for chunk in chunks(x):
        # Unlike max, argmax has almost no cost a call. It too stops at a NaN.
        high = float(chunk[chunk.argmax()])
        if math.isnan(high):
            return high
        largest = max(largest, high, -float(chunk[chunk.argmin()]))
    return largest


def statistics_of(x: Tensor) -> Statistics:
    """Return a tensor's figures. For integers, the extremes and the sum are exact."""
    if not holds_numbers(x.dtype):
        return Statistics(x.size)
    tally = _Tally()
    with np.errstate(all="ignore"):
        for chunk in chunks(x):
            tally.add(chunk)
        mean, std = None, None
        if tally.low is not None and tally.high is not None:
            mean, std = _moments(x, tally.low, tally.high)

    def place(name: str) -> Shape | None:
        offset = tally.offsets.get(name)
        return None if offset is None else tuple(map(int, np.unravel_index(offset, x.shape)))

    return Statistics(
        size=x.size,
        min=tally.low,
        max=tally.high,
        mean=mean,
        std=std,
        nans=tally.counts["nan"],
        positive_infs=tally.counts["+inf"],
        negative_infs=tally.counts["inf"] - tally.counts["+inf"],
        zeros=tally.counts["zero"],
        min_at=place("min"),
        max_at=place("max"),
        first_nan=place("nan"),
        first_inf=place("inf"),
    )


class _Tally:
    """Extremes and counts of the chunks so far, and the flat offset where each was first met."""

    def __init__(self) -> None:
        self.low: Number | None = None
        self.high: Number | None = None
        self.counts = dict.fromkeys(["nan", "inf", "+inf", "zero"], 0)
        self.offsets: dict[str, int] = {}
        self._seen = 0

    def add(self, chunk: Tensor) -> None:
        self.counts["zero"] += int(np.count_nonzero(chunk == 0))
        lowest, highest = chunk.argmin(), chunk.argmax()
        if not (math.isfinite(chunk[lowest]) and math.isfinite(chunk[highest])):
            self._count("nan", np.isnan(chunk))
            self._count("inf", np.isinf(chunk))
            self._count("+inf", chunk == np.inf)
            finite = np.isfinite(chunk)
            lowest = np.where(finite, chunk, np.inf).argmin()
            highest = np.where(finite, chunk, -np.inf).argmax()
        low, high = chunk[lowest].item(), chunk[highest].item()
        if math.isfinite(low) and (self.low is None or low < self.low):
            self.low, self.offsets["min"] = low, self._seen + int(lowest)
        if math.isfinite(high) and (self.high is None or high > self.high):
            self.high, self.offsets["max"] = high, self._seen + int(highest)
        self._seen += chunk.size

    def _count(self, name: str, found: Tensor) -> None:
        if count := int(np.count_nonzero(found)):
            self.counts[name] += count
            self.offsets.setdefault(name, self._seen + int(found.argmax()))


def _moments(x: Tensor, low: Number, high: Number) -> tuple[float, float]:
    """Return the mean and standard deviation of the finite values, which span low to high."""
    if low == high:
        return float(low), 0.0
    spread = _Spread()
    if isinstance(low, int):
        total = 0
        for chunk in chunks(x):
            total += _exact_sum(chunk)
            # Distances from the minimum fit uint64, and keep the digits that floats would drop.
            spread.add((chunk.astype(np.uint64) - np.uint64(low % 2**64)).astype(np.float64))
        return total / x.size, spread.std
    # Scaling by a power of two is exact, and keeps squares from overflowing or vanishing.
    scale = math.ldexp(1, math.frexp(max(-low, high))[1] - 1)
    for chunk in chunks(x):
        finite = np.isfinite(chunk)
        spread.add(np.divide(chunk if finite.all() else chunk[finite], scale, dtype=np.float64))
    return spread.mean * scale, spread.std * scale


def _exact_sum(chunk: Tensor) -> int:
    if chunk.itemsize < 8:
        return int(chunk.sum(dtype=np.int64))
    return (int((chunk >> 32).sum()) << 32) + int((chunk & 0xFFFFFFFF).sum())


class _Spread:
    """A running mean and variance, merged by Chan's formula so that nothing cancels."""

    def __init__(self) -> None:
        self.mean = 0.0
        self._count = 0
        self._squares = 0.0

    def add(self, scratch: Tensor) -> None:
        if not scratch.size:
            return
        mean = float(scratch.sum()) / scratch.size
        scratch -= mean
        shift, share = mean - self.mean, scratch.size / (self._count + scratch.size)
        self._squares += float(np.square(scratch, out=scratch).sum())
        self._squares += shift * shift * self._count * share
        self.mean += shift * share
        self._count += scratch.size

    @property
    def std(self) -> float:
        return math.sqrt(self._squares / self._count)
