"""The tensors that a view sets side by side: one alone, or this, another and their difference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onnxstep.tensors import (
    Selection,
    Shape,
    Statistics,
    Tensor,
    difference_of,
    holds_numbers,
    statistics_of,
    unmasked,
)
from onnxstep_app.web.inspector.remembered import Remembered

Kind = Literal["this", "real", "other", "difference"]

_statistics: Remembered[Statistics] = Remembered(64)
_differences: Remembered[Tensor] = Remembered(1)
_unmasked: Remembered[Tensor | None] = Remembered(4)


@dataclass(frozen=True, eq=False)
class Facet:
    kind: Kind
    label: str
    tensor: Tensor
    mask: Tensor | None = None  # of a difference: where the comparison counted it
    # For one of another shape than the first facet: its part that a slice of the first stands for.
    part_for: Callable[[Selection], Selection] | None = None

    @property
    def statistics(self) -> Statistics:
        return _statistics.get([self.tensor], lambda: statistics_of(self.tensor))

    @property
    def counted(self) -> Tensor | None:
        """Where the elements aren't masked, or None if none is. Scales leave the others out."""
        if self.kind == "difference":
            return self.mask
        return _unmasked.get([self.tensor], lambda: unmasked(self.tensor, self.statistics))


def with_difference(this: Facet, other: Facet, mask: Tensor | None) -> list[Facet]:
    """Return both facets and their difference, or just the two if they can't be subtracted."""
    a, b = this.tensor, other.tensor
    if _long_axes(a.shape) != _long_axes(b.shape):
        return [this, other]
    if a.shape != b.shape:
        other = Facet("other", other.label, b.reshape(a.shape))
    if not (holds_numbers(a.dtype) and holds_numbers(b.dtype)):
        return [this, other]
    if mask is None or a.shape != b.shape:
        apart = _differences.get([a, b], lambda: difference_of(a, other.tensor))
        return [this, other, Facet("difference", "Difference", apart)]
    apart = _differences.get([a, b, mask], lambda: np.where(mask, difference_of(a, b), 0))
    return [this, other, Facet("difference", "Difference", apart, np.broadcast_to(mask, a.shape))]


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
