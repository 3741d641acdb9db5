"""A value that goes from call to call. The calls of a growing one share its memory."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, Value

FEWEST_POSITIONS = 16


@dataclass
class _Room:
    """Positions are only ever added, so that every view of the earlier ones stays as it was."""

    buffer: Tensor
    axis: int
    filled: int = 0

    def take(self, whole: Tensor) -> Tensor | None:
        """Return a view that equals `whole`, unless it is too long or begins in another way."""
        before, length = (slice(None),) * self.axis, whole.shape[self.axis]
        view = self.buffer[(*before, slice(length))]
        if view.shape != whole.shape or view.dtype != whole.dtype:
            return None
        shared, new = (*before, slice(self.filled)), (*before, slice(self.filled, None))
        if view[shared].tobytes() != whole[shared].tobytes():
            return None
        view[new] = whole[new]
        self.filled = max(self.filled, length)
        view.setflags(write=False)
        return view


class Carried(NamedTuple):
    value: Value
    room: _Room | None = None

    def followed_by(self, value: Value) -> "Carried":
        """Return the next call's value, as a view of this one's memory if it only adds to it."""
        axis = growth_axis(self.value, value)
        if axis is None or value.dtype.hasobject:
            return Carried(value)
        room = self.room
        if room and room.axis == axis and (view := room.take(value)) is not None:
            return Carried(view, room)
        # The capacity depends on the length alone, so a replay sees the same strides.
        shape = list(value.shape)
        shape[axis] = max(FEWEST_POSITIONS, 1 << (shape[axis] - 1).bit_length())
        room = _Room(memory.empty(shape, value.dtype), axis)
        return Carried(room.take(value), room)


def growth_axis(before: Value, after: Value) -> int | None:
    """Return the only axis along which a tensor has changed its size, if it has grown."""
    if not (isinstance(before, np.ndarray) and isinstance(after, np.ndarray)):
        return None
    if before.ndim != after.ndim:
        return None
    axes = [axis for axis in range(after.ndim) if before.shape[axis] != after.shape[axis]]
    return axes[0] if len(axes) == 1 and after.shape[axes[0]] > before.shape[axes[0]] else None
