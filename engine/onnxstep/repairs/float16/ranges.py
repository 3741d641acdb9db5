"""Where a tensor's float32 values lie in the range of a narrower type."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from onnxstep.execution.precision.rounding import overflow_point
from onnxstep.tensors.dtypes import limits
from onnxstep.tensors.statistics import chunks
from onnxstep.tensors.values import DType, Tensor

NEAR_MISS_HEADROOM = 4  # other inputs easily double a value, and so quadruple its square


@dataclass
class Range:
    """Sums up the finite values of one tensor, over all iterations and all inputs."""

    tensor: str  # an address without iterations
    node: str | None  # what makes it; None for an input of the model
    dtype: DType  # the narrow type
    size: int = 0
    largest: float = 0.0  # this and the next two are of magnitudes
    smallest: float = math.inf  # that is not zero
    total: float = 0.0
    overflowing: int = 0
    subnormal: int = 0
    flushed: int = 0  # not zero, but rounded to zero
    inherited: bool = False  # its node only passes on the largest magnitude of an input

    @property
    def headroom(self) -> float:
        """The factor by which it may grow before it reaches the limit."""
        return limits(self.dtype)[1] / self.largest if self.largest else math.inf

    @property
    def mean(self) -> float:
        return self.share(self.total)

    @property
    def is_near_miss(self) -> bool:
        return self.headroom < NEAR_MISS_HEADROOM and not self.overflowing and not self.inherited

    def share(self, count: float) -> float:
        return count / self.size if self.size else 0.0

    def add(self, x: Tensor) -> None:
        self.size += x.size
        for chunk in chunks(x):
            sizes = np.abs(chunk)
            if not sizes.max() < np.inf:
                sizes = sizes[np.isfinite(sizes)]
            if not sizes.all():
                sizes = sizes[sizes > 0]
            if sizes.size:
                self._add_magnitudes(sizes)

    def _add_magnitudes(self, sizes: Tensor) -> None:
        high, low = float(sizes.max()), float(sizes.min())
        self.largest, self.smallest = max(self.largest, high), min(self.smallest, low)
        with np.errstate(over="ignore"):
            self.total += float(sizes.sum(dtype=np.float64))
        if high >= overflow_point(self.dtype):
            self.overflowing += int(np.count_nonzero(sizes >= overflow_point(self.dtype)))
        info = ml_dtypes.finfo(self.dtype)
        if low < float(info.smallest_normal):
            half_step = float(info.smallest_subnormal) / 2
            flushed = int(np.count_nonzero(sizes <= half_step))
            small = int(np.count_nonzero(sizes < float(info.smallest_normal) - half_step))
            self.flushed += flushed
            self.subnormal += small - flushed
