"""The ways in which the other side may hold the same elements in another arrangement."""

import math
from dataclasses import dataclass

import numpy as np

from onnxstep.tensors.values import Shape, Tensor, Value


@dataclass(frozen=True)
class Layout:
    """Their elements, read in order, are ours transposed by `order`."""

    shape: Shape | None = None  # ours; None takes their tensor as it is
    order: tuple[int, ...] | None = None

    @property
    def kind(self) -> str:
        return f"axes {self.order}" if self.order else "plain" if self.shape is None else "reshaped"

    def to_ours(self, theirs: Value) -> Value:
        if self.shape is None:
            return theirs
        if self.order is None:
            return theirs.reshape(self.shape)
        stored = theirs.reshape([self.shape[axis] for axis in self.order])
        return stored.transpose(np.argsort(self.order))

    def to_their_order(self, ours: Tensor) -> Tensor:
        return ours if self.order is None else ours.transpose(self.order)


PLAIN = Layout()


def channel_orders(shape: Shape) -> list[tuple[int, ...]]:
    """Return the transpositions to and from channels-last that move any element."""
    rank = len(shape)
    if not 3 <= rank <= 5:
        return []
    orders = dict.fromkeys([(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))])
    return [order for order in orders if _moves_elements(order, shape)]


def layouts_between(ours: Shape, theirs: Shape, is_flat: bool = False) -> list[Layout]:
    """Return the layouts that give their tensor our shape, plainest first.

    A flat tensor comes from a file that doesn't say its shape.
    """
    if math.prod(ours) != math.prod(theirs):
        return []
    layouts = [PLAIN if ours == theirs else Layout(ours)]
    for order in channel_orders(ours):
        if is_flat or _squeezed(tuple(ours[axis] for axis in order)) == _squeezed(theirs):
            layouts.append(Layout(ours, order))
    return layouts


def _moves_elements(order: tuple[int, ...], shape: Shape) -> bool:
    long_axes = [axis for axis in order if shape[axis] > 1]
    return long_axes != sorted(long_axes)


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
