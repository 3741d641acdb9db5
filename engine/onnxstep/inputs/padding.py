"""Where a set of inputs is padded, as a mask or an input of lengths tells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.beside import settings_beside
from onnxstep.inputs.feed import frozen_copy
from onnxstep.inputs.resizing import MASKS, OpenSize, find_open_sizes
from onnxstep.inputs.roles import Purpose, Role, purpose_of
from onnxstep.inputs.sizing import is_named
from onnxstep.model.graph import Model
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor, Value


@dataclass(frozen=True)
class Padding:
    marker: Purpose  # the mask, or the lengths
    tokens: OpenSize
    batch: OpenSize | None
    zero_is_real: bool

    @property
    def name(self) -> str:
        return self.marker.name

    @property
    def real(self) -> Tensor:
        """Rows × tokens, true where a place is no padding."""
        value, length = self.tokens.inputs[self.name], self.tokens.size
        if self.marker.role == Role.LENGTH:
            return np.asarray(np.arange(length) < value[:, None])
        return np.asarray((value.reshape(len(value), -1)[:, -length:] == 0) == self.zero_is_real)

    def given(self, inputs: Mapping[str, Value]) -> "Padding":
        """Return it for other inputs of the same shapes."""
        batch = self.batch and replace(self.batch, inputs=inputs)
        return replace(self, tokens=replace(self.tokens, inputs=inputs), batch=batch)

    def inputs_with(self, real: Tensor, model: Model) -> dict[str, Value]:
        """Return the inputs with padding wherever `real` is false."""
        inputs = dict(self.tokens.inputs)
        for axis in self.tokens.axes:
            name = axis.purpose.name
            if axis.purpose.role == Role.IDS and inputs[name].shape == real.shape:
                inputs[name] = np.where(real, inputs[name], _padding_id(model, axis.purpose))
                inputs[name] = inputs[name].astype(self.tokens.inputs[name].dtype)
        frozen: dict[str, Value] = frozen_copy(inputs | {self.name: self._marking(real)})
        return frozen

    def _marking(self, real: Tensor) -> Tensor:
        old: Tensor = self.tokens.inputs[self.name]
        if self.marker.role == Role.LENGTH:
            return np.asarray(real.sum(1), old.dtype)
        is_added = self.marker.role == Role.BIAS_MASK and dtypes.is_float(old.dtype)
        hidden = dtypes.limits(old.dtype)[0] if is_added else 1
        rows = old.reshape(len(old), -1).copy()
        rows[:, -real.shape[1] :] = np.where(real, 0, hidden) if self.zero_is_real else real
        return rows.reshape(old.shape)


class FixedLengthError(InputError):
    """There is a mask, but the length that it covers can't change."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The length that '{name}' describes is fixed, so the amount of padding can't vary."
        )
        self.name = name


def find_padding(model: Model, inputs: Mapping[str, Value]) -> Padding:
    """Of several masks, one that hides something. Raises InputError to say why there is none."""
    tensors = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
    purposes = [purpose_of(model, name) for name in tensors]
    markers = [each for each in purposes if _may_mark(each, tensors[each.name])]
    if not markers:
        raise InputError("The model takes no mask and no lengths, so it has no padding to hide.")
    sizes = find_open_sizes(model, inputs)
    batch = next((size for size in sizes if size.is_batch), None)
    found = [
        Padding(marker, tokens, batch, marker.role == Role.BIAS_MASK)
        for marker in markers
        if (tokens := _size_marked_by(marker, tensors[marker.name], sizes))
    ]
    if not found:
        raise FixedLengthError(markers[0].name)
    return min(found, key=lambda each: bool(each.real.all()))


def _may_mark(purpose: Purpose, value: Tensor) -> bool:
    if purpose.role == Role.LENGTH:
        return value.ndim == 1 and value.size > 0
    has_one_row_each = value.ndim > 1 and value.size == len(value) * value.shape[-1] > 0
    return purpose.role in MASKS and has_one_row_each


def _size_marked_by(marker: Purpose, value: Tensor, sizes: list[OpenSize]) -> OpenSize | None:
    lengths = [size for size in sizes if not size.is_batch]
    if marker.role == Role.LENGTH:
        return lengths[0] if len(lengths) == 1 and value.max() <= lengths[0].size else None
    for size in lengths:
        for axis in (*size.axes, *size.spanning):
            if axis.purpose.name == marker.name and axis.place == value.ndim - 1:
                # A second sequence that is as long by chance isn't padded with this one.
                namesakes = tuple(each for each in size.axes if each.key == axis.key)
                is_told = is_named(axis) and len(namesakes) > 1
                return replace(size, axes=namesakes) if is_told else size
    return None


def _padding_id(model: Model, ids: Purpose) -> int:
    """Some models find the last token by looking for this id."""
    stated = settings_beside(model, "config.json").get("pad_token_id")
    return stated if isinstance(stated, int) and 0 <= stated < (ids.table_size or 1 << 31) else 0
