"""Leaves padding out, by an input that is zero where the padding is."""

import numpy as np

from onnxstep.errors import Error, suggestion
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Graph
from onnxstep.tensors.values import Shape, Tensor, Value, describe


class Mask:
    """With no name, it leaves nothing out."""

    def __init__(self, side: Side, name: str | None = None) -> None:
        self.name = name
        self._real = None if name is None else _real_places(side, name)

    def over(self, value: Value) -> Tensor | None:
        """Return where a value's elements count, or None if it has no axes like the mask's."""
        real = self._real
        if real is None or not isinstance(value, np.ndarray):
            return None
        shape = _laid_out(real.shape, value.shape)
        return None if shape is None else real.reshape(shape)


def check_mask_name(graph: Graph, name: str) -> None:
    inputs = graph.inputs
    if name not in inputs:
        hint = suggestion(name, inputs) or f" Its inputs are {', '.join(inputs) or 'none'}."
        raise Error(f"The mask '{name}' is not an input of the model.{hint}")


def _real_places(side: Side, name: str) -> Tensor:
    check_mask_name(side.graph, name)
    value = side.value(name)
    if not isinstance(value, np.ndarray) or value.dtype.kind == "O" or not value.ndim:
        raise Error(f"The mask '{name}' must be a tensor of numbers, but is {describe(value)}.")
    real: Tensor = value != 0
    if not real.any():
        raise Error(f"The mask '{name}' is all zeros, which would leave nothing to compare.")
    # An axis of one that follows the batch, as in batch×1×length, is only there to broadcast.
    return real.reshape(len(real), *[size for size in real.shape[1:] if size != 1])


def _laid_out(mask: Shape, shape: Shape) -> Shape | None:
    """Find the mask's axes: the batch first, and the others side by side anywhere after it."""
    batch, rest = mask[0], mask[1:]
    if shape[:1] == (batch,):
        for start in range(1, len(shape) - len(rest) + 1):
            if shape[start : start + len(rest)] == rest:
                return (batch, *[1] * (start - 1), *rest, *[1] * (len(shape) - start - len(rest)))
    if len(shape) == 2 and shape[0] == np.prod(mask):  # tokens as the rows of a matrix
        return (shape[0], 1)
    return None
