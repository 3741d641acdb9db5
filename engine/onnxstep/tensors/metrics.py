"""How far one value is from another. Nothing here says how far is too far.

The first value is the reference. Where both hold NaN, or the same Inf, they agree. A mask is a
boolean tensor that broadcasts to the values' shape, and is true for the elements that count.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from onnxstep.tensors import dtypes, threads
from onnxstep.tensors.difference import difference_of
from onnxstep.tensors.values import DType, Tensor, Value, describe, dtype_name

EXACT_DB, RUINED_DB = 300.0, -300.0
CHUNK = 1 << 16

_EXPONENT_BITS = np.uint64(0x7FF << 52)
_SAFE_SQUARES = (1e-25, 1e30)  # sums that float32 holds without losing their terms


class Gap(NamedTuple):
    """The cheap summary of a difference. `noise` is infinite for a new NaN, Inf or shape."""

    signal: float = 0.0  # the reference's L2 norm
    noise: float = 0.0  # the difference's
    peak: float = 0.0  # the largest absolute difference
    size: int = 0  # the elements that count

    @property
    def db(self) -> float:
        """The SQNR. The two limits are kept for an exact match and for an infinite error."""
        if not self.noise or self.noise == math.inf:
            return RUINED_DB if self.noise else EXACT_DB
        if not self.signal:  # zeros have no scale, so take the other value's, which is all error
            return 0.0
        ratio = math.log10(self.signal) - math.log10(self.noise)
        return min(max(20 * ratio, RUINED_DB + 0.1), EXACT_DB - 0.1)


@dataclass(frozen=True)
class Metrics:
    """Every figure for a pair. They are None if the two can't be laid side by side."""

    sqnr_db: float
    differences: tuple[str, ...] = ()  # of shape, type, NaN and Inf, in words
    max_abs: float | None = None  # this and the next three leave out NaN and Inf
    max_rel: float | None = None  # where the reference is not zero
    cosine: float | None = None
    max_ulps: float | None = None  # in the coarser of the two types
    out_of_tolerance: float | None = None  # a share of the elements
    worst_index: tuple[int, ...] | None = None  # in a sequence, it starts with the entry


def sqnr(ours: Value, theirs: Value, mask: Tensor | None = None) -> float:
    return gap(ours, theirs, mask).db


def gap(ours: Value, theirs: Value, mask: Tensor | None = None) -> Gap:
    pairs = tensor_pairs(ours, theirs)
    if pairs is None:
        return Gap(0.0, math.inf, math.inf)
    if mask is None:  # two transposed weights are read in memory's order
        pairs = [(a.T, b.T) if a.flags.fnc and b.flags.fnc else (a, b) for a, b in pairs]
    with np.errstate(all="ignore"):
        return combined(_chunk_gap(a, b) for pair in pairs for a, b, _ in chunks(*pair, mask=mask))


def combined(gaps: Iterable[Gap]) -> Gap:
    signal = noise = peak = 0.0
    size = 0
    for each in gaps:
        signal, noise = math.hypot(signal, each.signal), math.hypot(noise, each.noise)
        peak, size = max(peak, each.peak), size + each.size
    return Gap(min(signal, sys.float_info.max), noise, peak, size)


def measure(
    ours: Value, theirs: Value, mask: Tensor | None = None, *, rtol: float = 0, atol: float = 0
) -> Metrics:
    """Return every metric. An element is out of tolerance beyond `atol + rtol × |ours|`."""
    pairs = tensor_pairs(ours, theirs)
    if pairs is None:
        return Metrics(RUINED_DB, (f"shape: {describe(ours)} against {describe(theirs)}",))
    tally = _Tally(rtol, atol)
    with np.errstate(all="ignore"):
        for entry, (a, b) in enumerate(pairs):
            tally.add(
                a, b, mask, () if isinstance(ours, np.ndarray) or _is_maps(ours) else (entry,)
            )
    return tally.metrics(gap(ours, theirs, mask))


def tensor_pairs(ours: Value, theirs: Value) -> list[tuple[Tensor, Tensor]] | None:
    """Pair the tensors inside two values, or return None if their structure or shapes differ."""
    if type(ours) is type(theirs) is np.ndarray and ours.dtype == theirs.dtype:
        return [(ours, theirs)] if ours.shape == theirs.shape else None
    ours, theirs = as_table(ours, theirs), as_table(theirs, ours, is_second=True)
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        return tensor_pairs(list(ours.values()), [theirs[key] for key in ours])
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        parts = [tensor_pairs(a, b) for a, b in zip(ours, theirs, strict=True)]
        return None if None in parts else [pair for part in parts for pair in part or ()]
    if any(each is None or isinstance(each, list | dict) for each in (ours, theirs)):
        return [] if ours is theirs else None
    a, b = np.asarray(ours), np.asarray(theirs)
    return [(a, b)] if a.shape == b.shape and _is_text(a) == _is_text(b) else None


def chunks(
    a: Tensor, b: Tensor, *, mask: Tensor | None = None
) -> Iterator[tuple[Tensor, Tensor, Tensor | range]]:
    """Yield flat, widened pieces of two tensors, with their elements' flat indices."""
    keep = None if mask is None else np.broadcast_to(mask, a.shape)
    parts = zip(pieces(a), pieces(b), pieces(a if keep is None else keep), strict=True)
    start = 0
    for x, y, kept in parts:
        if keep is None:
            yield dtypes.widen(x), dtypes.widen(y), range(start, start + x.size)
        elif (places := np.flatnonzero(kept)).size:
            yield dtypes.widen(x[places]), dtypes.widen(y[places]), places + start
        start += x.size


def errors(a: Tensor, b: Tensor) -> Tensor:
    """Return `|a - b|` in float64: infinite where only one is finite, and 1 for other text."""
    if _is_text(a):
        return np.asarray(a != b, np.float64)
    if "f" in (kinds := a.dtype.kind + b.dtype.kind) or max(a.itemsize, b.itemsize) < 8:
        if set(kinds) <= set("fiub"):
            with np.errstate(all="ignore"):
                found = np.asarray(np.subtract(a, b, dtype=np.float64))
            if np.abs(found, out=found).max(initial=0) < math.inf:
                return found
        a = a.astype(np.float64) if "f" in kinds else a
    found = np.asarray(np.abs(difference_of(a, b)), np.float64)
    found[np.isnan(found)] = np.inf
    return found


def magnitudes(x: Tensor) -> Tensor:
    """Return `|x|` in float64, with 0 for NaN and Inf, and 1 for text."""
    if _is_text(x):
        return np.ones(x.shape)
    found = np.asarray(np.abs(x if x.dtype.kind == "c" else x.astype(np.float64)), np.float64)
    if not found.max(initial=0) < math.inf:
        found[~np.isfinite(found)] = 0
    return found


def norm(x: Tensor) -> float:
    """Return the L2 norm of a float64 vector, whose squares may be beyond that type."""
    with np.errstate(all="ignore"):
        if 1e-280 < (squares := _squares(x)) < math.inf:
            return math.sqrt(squares)
    largest = float(np.abs(x).max(initial=0))
    return largest * math.sqrt(_squares(x / largest)) if 0 < largest < math.inf else largest


@lru_cache(maxsize=1024)  # a comparison asks several times for every tensor
def coarser(*types: DType) -> DType | None:
    """Return the float type with the fewest digits, if there is a float type."""
    floats = [each for each in types if dtypes.is_float(each) or each.kind == "c"]
    return max(floats, key=epsilon, default=None)


def epsilon(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def as_table(value: Value, other: Value, is_second: bool = False) -> Value:
    """A ZipMap's list of maps stands for the matrix that it was made from."""
    if not _is_maps(value) or (_is_maps(other) and value[0].keys() != other[0].keys()):
        return value
    keys = list((other if is_second and _is_maps(other) else value)[0])
    return np.array([[row[key] for key in keys] for row in value])


def _is_maps(value: Value) -> bool:
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    return all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value)


def pieces(x: Tensor) -> Iterator[Tensor]:
    """Yield a tensor in C order, cut where any other of its shape is, and never copied whole."""
    if x.size <= CHUNK:
        yield from [x.reshape(-1)] if x.size else []
    elif (rows := CHUNK // (x.size // len(x))) == 0:
        for row in x:
            yield from pieces(row)
    else:
        for start in range(0, len(x), rows):
            yield x[start : start + rows].reshape(-1)


def _chunk_gap(a: Tensor, b: Tensor) -> Gap:
    if a.dtype == b.dtype and a.dtype.kind == "f":
        d = a - b
        signal, noise = _squares(a), _squares(d)
        low, high = _SAFE_SQUARES
        if low < signal < high and (low < noise < high or not d.any()):
            peak = max(float(d.max()), -float(d.min()), 0.0) if noise else 0.0
            return Gap(math.sqrt(signal), math.sqrt(noise), peak, a.size)
    found = errors(a, b)
    return Gap(norm(magnitudes(a)), norm(found), float(found.max()), a.size)


def _squares(x: Tensor) -> float:
    """BLAS shares a long float64 sum among its threads, which then spin for a tenth of a second."""
    return float(threads.dot(x, x) if x.itemsize > 4 else x @ x)


def _is_text(x: Tensor) -> bool:
    return x.dtype.kind in "OUST"


class _Tally:
    def __init__(self, rtol: float, atol: float) -> None:
        self._rtol, self._atol = rtol, atol
        self._abs = self._rel = self._ulps = self._worst = 0.0
        self._index: tuple[int, ...] | None = None
        self._their_norm = self._finite_noise = self._our_norm = 0.0
        self._outside = 0
        self._odd = {"NaN": [0, 0], "Inf": [0, 0]}  # where only we have one, and only they
        self._types: dict[str, None] = {}

    def add(self, a: Tensor, b: Tensor, mask: Tensor | None, entry: tuple[int, ...]) -> None:
        if (ours := dtype_name(a.dtype)) != (theirs := dtype_name(b.dtype)):
            self._types[f"type: {ours} against {theirs}"] = None
        for x, y, places in chunks(a, b, mask=mask):
            found, sizes = errors(x, y), magnitudes(x)
            self._outside += int(np.count_nonzero(found > self._atol + self._rtol * sizes))
            if found[worst := int(found.argmax())] > self._worst:
                self._worst = float(found[worst])
                self._index = (*entry, *map(int, np.unravel_index(places[worst], a.shape)))
            other = magnitudes(y)
            if found[worst] == math.inf:
                finite = np.isfinite(found)
                self._count_odd(x[~finite], y[~finite])
                found, sizes, other = found[finite], sizes[finite], other[finite]
            self._add_finite(found, sizes, other, coarser(a.dtype, b.dtype))

    def _count_odd(self, a: Tensor, b: Tensor) -> None:
        for name, test in (("NaN", np.isnan), ("Inf", np.isinf)):
            for side, x in enumerate((a, b)):
                self._odd[name][side] += int(np.count_nonzero(test(x)))

    def _add_finite(self, found: Tensor, sizes: Tensor, other: Tensor, dtype: DType | None) -> None:
        self._abs = max(self._abs, float(found.max(initial=0)))
        ratios = found / sizes
        ratios[sizes == 0] = 0
        self._rel = max(self._rel, float(ratios.max(initial=0)))
        steps = 1.0 if dtype is None else _spacing(np.maximum(sizes, other), dtype)
        self._ulps = max(self._ulps, float((found / steps).max(initial=0)))
        self._our_norm = math.hypot(self._our_norm, norm(sizes))
        self._their_norm = math.hypot(self._their_norm, norm(other))
        self._finite_noise = math.hypot(self._finite_noise, norm(found))

    def _cosine(self) -> float | None:
        """Use the law of cosines, which keeps its digits when the two are nearly parallel."""
        a, b, d = self._our_norm, self._their_norm, self._finite_noise
        if not a or not b:
            return None if d else 1.0
        return min(max(1 - (d - a + b) / a * ((d + a - b) / b) / 2, -1.0), 1.0)

    def metrics(self, whole: Gap) -> Metrics:
        odd = [
            f"{name}: {ours:,} only in ours, {theirs:,} only in theirs"
            for name, (ours, theirs) in self._odd.items()
            if ours or theirs
        ]
        share = self._outside / whole.size if whole.size else 0.0
        figures = (self._abs, self._rel, self._cosine(), self._ulps, share, self._index)
        return Metrics(whole.db, (*self._types, *odd), *figures)


def _spacing(sizes: Tensor, dtype: DType) -> Tensor:
    normal = np.maximum(sizes, float(ml_dtypes.finfo(dtype).smallest_normal))
    powers_of_two = (normal.view(np.uint64) & _EXPONENT_BITS).view(np.float64)
    return np.asarray(powers_of_two * epsilon(dtype))
