"""Gives a set of inputs a second row, or some padding, so that the effect of either can show."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.feed import frozen_copy
from onnxstep.inputs.padding import find_padding
from onnxstep.inputs.resizing import OpenSize, find_open_sizes
from onnxstep.inputs.roles import Role
from onnxstep.model.graph import Model
from onnxstep.tensors.metrics import gap
from onnxstep.tensors.values import Shape, Tensor, Value

PADDED_SHARE = 0.3  # of the places, where there was no padding


def find_batch(model: Model, inputs: Mapping[str, Value]) -> OpenSize:
    for size in find_open_sizes(model, inputs):
        if size.is_batch:
            return size
    raise InputError("The model leaves no batch size open, so a row can't be run alone.")


def has_other_rows(batch: OpenSize) -> bool:
    """Copies of one row would hide that rows are mixed."""
    values = [(batch.inputs[axis.purpose.name], axis.place) for axis in batch.axes]
    return any(gap(x, np.roll(x, 1, axis)).noise for x, axis in values)


def with_second_row(model: Model, batch: OpenSize, seed: int) -> dict[str, Value]:
    """Return the first row and a generated one, which is padded so that their masks differ too."""
    first = batch.taking([0])
    second = replace(batch, size=1, inputs=first).generated(seed + 1)
    with suppress(InputError):
        padding = find_padding(model, second)
        if padding.marker.role != Role.LENGTH and find_padding(model, first).real.all():
            second = padding.inputs_with(some_padding(padding.real.shape), model)
    axes = {axis.purpose.name: axis.place for axis in batch.axes}
    joined = {name: np.concatenate([first[name], second[name]], axes[name]) for name in axes}
    inputs: dict[str, Value] = frozen_copy(first | joined)
    return inputs


def some_padding(shape: Shape) -> Tensor:
    """Return the real places of a mask, if the end of each row were padding."""
    rows, length = shape
    if length < 2:
        raise InputError("The inputs have one token, which leaves no room for padding.")
    return np.tile(np.arange(length) < length - max(round(length * PADDED_SHARE), 1), (rows, 1))
