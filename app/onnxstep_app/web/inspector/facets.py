"""The tensors that a view sets side by side: one alone, or this, another and their difference."""

from dataclasses import dataclass
from typing import Literal

from onnxstep.tensors import Shape, Statistics, Tensor, difference_of, holds_numbers, statistics_of
from onnxstep_app.web.inspector.remembered import Remembered

Kind = Literal["this", "real", "other", "difference"]

_statistics: Remembered[Statistics] = Remembered(64)
_differences: Remembered[Tensor] = Remembered(1)


@dataclass(frozen=True, eq=False)
class Facet:
    kind: Kind
    label: str
    tensor: Tensor

    @property
    def statistics(self) -> Statistics:
        return _statistics.get([self.tensor], lambda: statistics_of(self.tensor))


def with_difference(this: Facet, other: Facet) -> list[Facet]:
    """Return both facets and their difference, or just the two if they can't be subtracted."""
    a, b = this.tensor, other.tensor
    if _long_axes(a.shape) != _long_axes(b.shape):
        return [this, other]
    if a.shape != b.shape:
        other = Facet("other", other.label, b.reshape(a.shape))
    if not (holds_numbers(a.dtype) and holds_numbers(b.dtype)):
        return [this, other]
    apart = _differences.get([a, b], lambda: difference_of(a, other.tensor))
    return [this, other, Facet("difference", "Difference", apart)]


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
