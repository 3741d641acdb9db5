"""Cuts or tiles a set of inputs along the axes that a model leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onnxstep.inputs.demands import declared_shape, demanded_sizes
from onnxstep.inputs.feed import frozen_copy
from onnxstep.inputs.generators import choose_recipe, generate
from onnxstep.inputs.roles import TOKEN_ROLES, Purpose, Role, has_word, purpose_of
from onnxstep.inputs.sizing import Axis, Sizing, is_formula, is_named
from onnxstep.model.graph import Model
from onnxstep.tensors.values import Tensor, Value

STRIDE = 32  # by which networks shrink a picture, so that its sides must move by as much
ODD_STEP = 5  # for short sequences: it shares no factor with the sizes that people trace at
LONG = 128  # from here on a smaller size comes first: it is quicker, and within any model's limit

MASKS = (Role.MASK, Role.BIAS_MASK)


class Resized(NamedTuple):
    name: str
    before: int
    after: int
    inputs: dict[str, Value]


def resized(model: Model, inputs: Mapping[str, Value]) -> list[Resized]:
    """Return the inputs at another plausible size, once for each size that is open."""
    return [size.at(size.others[0]) for size in find_open_sizes(model, inputs)]


@dataclass(frozen=True)
class OpenSize:
    """Axes that must move together, such as the lengths of `input_ids` and `attention_mask`."""

    axes: tuple[Axis, ...]
    size: int
    is_batch: bool
    inputs: Mapping[str, Value]
    purposes: Mapping[str, Purpose]
    followers: tuple[Axis, ...]  # axes whose sizes are worked out from others

    @property
    def name(self) -> str:
        return next(filter(is_named, self.axes), self.axes[0]).key

    @property
    def is_of_tokens(self) -> bool:
        return not self.is_batch and any(axis.purpose.role in TOKEN_ROLES for axis in self.axes)

    @property
    def others(self) -> list[int]:
        """A larger size and, if one is plausible, a smaller. The likelier to be meant is first."""
        size = self.size
        if self.is_batch:
            return [size + 1] if size < 3 else [2, size + 1]
        is_picture = any(axis.purpose.role == Role.PICTURE for axis in self.axes)
        if size < 2 * STRIDE and not is_picture:
            return [size + ODD_STEP, *[size - ODD_STEP] * (size > 2 * ODD_STEP)]
        step = max(STRIDE, 1 << (size // 4).bit_length() >> 1)
        if size < 2 * step or self._is_indexed:
            return [size + step]
        return [size - step, size + step] if size >= LONG else [size + step, size - step]

    @property
    def _is_indexed(self) -> bool:
        """Another input may point into this one, as edges do into the nodes of a graph."""
        pointers = (x for x in self.purposes.values() if x.role in (Role.IDS, Role.INDEX))
        return not self.is_of_tokens and any(each.table_size is None for each in pointers)

    def at(self, size: int) -> Resized:
        inputs = dict(self.inputs)
        lengths = dict.fromkeys(_places(self.axes), size) | self._following(size)
        for (name, axis), length in lengths.items():
            role = Role.OTHER if self.is_batch else self.purposes[name].role
            inputs[name] = _with_length(inputs[name], axis, length, role)
        return Resized(self.name, self.size, size, self._finished(inputs, size))

    def taking(self, places: Sequence[int] | Tensor) -> dict[str, Value]:
        """Return the inputs with only these places, such as one row or the real tokens."""
        inputs = dict(self.inputs)
        for name, axis in _places(self.axes):
            inputs[name] = np.take(inputs[name], places, axis)
        for name, axis in _places(self.spanning):
            past = inputs[name].shape[axis] - self.size
            inputs[name] = np.take(inputs[name], [*range(past), *np.add(places, past)], axis)
        return self._finished(inputs, len(places))

    def generated(self, seed: int) -> dict[str, Value]:
        """Return the inputs with new values in all that have this size."""
        inputs, rng = dict(self.inputs), np.random.default_rng([seed % 2**64, self.size])
        sizing = Sizing(self.purposes, {name: inputs[name].shape for name in self.purposes}, {})
        for name, purpose in {axis.purpose.name: axis.purpose for axis in self.axes}.items():
            recipe = choose_recipe("auto", purpose, sizing)
            made = generate(purpose.tensor, purpose, inputs[name].shape, recipe, rng)
            inputs[name] = made.astype(inputs[name].dtype)
        return inputs

    @property
    def spanning(self) -> list[Axis]:
        """The axes of masks that cover a cache and then these tokens."""
        return [x for x in self.followers if x.purpose.role in MASKS and self.is_of_tokens]

    def _finished(self, inputs: Mapping[str, Value], size: int) -> dict[str, Value]:
        roles = {} if self.is_batch else {name: x.role for name, x in self.purposes.items()}
        return {
            name: frozen_copy(self._recounted(value, roles.get(name), size))
            for name, value in inputs.items()
        }

    def _following(self, size: int) -> dict[tuple[str, int], int]:
        """A mask that also covers a cache grows with the tokens, and "2*s0" with "s0"."""
        before = _sizing_of_formulas(self.purposes, self.inputs, {})
        after = _sizing_of_formulas(self.purposes, self.inputs, {x.key: size for x in self.axes})
        lengths = {}
        for axis, place in zip(self.followers, _places(self.followers), strict=True):
            if axis.purpose.role in MASKS:
                change = (size - self.size) * self.is_of_tokens
            else:
                change = after.sizes[axis.key] - before.sizes[axis.key]
            lengths[place] = max(_length(self.inputs, axis) + change, 0)
        return lengths

    def _recounted(self, value: Tensor, role: Role | None, size: int) -> Tensor:
        """Some inputs hold a length as their value."""
        if role in (Role.TOTAL_LENGTH, Role.LAST_POSITION) and self.is_of_tokens:
            return np.asarray(value + (size - self.size), value.dtype)
        if role == Role.LENGTH and value.size and value.max() <= self.size:
            return np.where(value == self.size, size, value.clip(max=size)).astype(value.dtype)
        return value


def find_open_sizes(model: Model, inputs: Mapping[str, Value]) -> list[OpenSize]:
    """Return the sizes that a caller may choose. Channels and a cache's length aren't such."""
    tensors = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
    purposes = {name: purpose_of(model, name) for name in tensors}
    purposes = {n: x for n, x in purposes.items() if len(declared_shape(x)) == tensors[n].ndim}
    sizing = Sizing(purposes, {name: tensors[name].shape for name in purposes}, {})
    axes = [axis for axis in sizing.axes if _length(inputs, axis) and not sizing.is_past(axis)]
    settled = {axis.key for axis in axes if _is_channels(axis, tensors[axis.purpose.name])}
    followers = tuple(axis for axis in axes if _follows(axis, sizing, inputs))
    axes = [axis for axis in axes if axis.key not in settled and axis not in followers]
    return [
        OpenSize(
            tuple(group),
            _length(inputs, group[0]),
            any(map(sizing.is_batch, group)),
            inputs,
            purposes,
            followers,
        )
        for group in _grouped(axes, sizing, inputs)
    ]


def _places(axes: Sequence[Axis]) -> list[tuple[str, int]]:
    return [(axis.purpose.name, axis.place) for axis in axes]


def _length(inputs: Mapping[str, Value], axis: Axis) -> int:
    return int(inputs[axis.purpose.name].shape[axis.place])


def _is_channels(axis: Axis, value: Tensor) -> bool:
    """The first layer's weights settle some axes, whatever the declaration says."""
    purpose = axis.purpose
    if axis.place in demanded_sizes(purpose, by_layers=True):
        return True
    if is_named(axis) and has_word(axis.key, "channels?|features?|hidden|heads?"):
        return True
    if purpose.role == Role.PICTURE and axis.place in (value.ndim - 3, value.ndim - 1):
        return axis.place > 0 and value.shape[axis.place] <= 4
    is_table = any(use.node.domain == "ai.onnx.ml" for use in purpose.uses)
    return is_table and axis.place == 1


def _follows(axis: Axis, sizing: Sizing, inputs: Mapping[str, Value]) -> bool:
    name = axis.purpose.name
    has_tokens = any(each.purpose.role in TOKEN_ROLES for each in sizing.axes)
    has_cache = any(map(sizing.is_past, sizing.axes))
    if has_tokens and has_cache and sizing.is_mask(name) and axis.place == inputs[name].ndim - 1:
        return axis.place > 0
    return is_formula(axis) and not sizing.is_batch(axis)


def _sizing_of_formulas(
    purposes: Mapping[str, Purpose], inputs: Mapping[str, Value], changed: Mapping[str, int]
) -> Sizing:
    axes = Sizing(purposes, {}, {}).axes
    plain = {axis.key: _length(inputs, axis) for axis in axes if not is_formula(axis)}
    return Sizing(purposes, {}, plain | dict(changed))


def _grouped(axes: list[Axis], sizing: Sizing, inputs: Mapping[str, Value]) -> list[list[Axis]]:
    """Names don't always say what is tied, so equal sizes of different inputs are taken to be."""
    named: dict[tuple[str, int], list[Axis]] = {}
    for axis in sorted(axes, key=lambda axis: inputs[axis.purpose.name].ndim < 2):
        named.setdefault((axis.key, _length(inputs, axis)), []).append(axis)

    def are_tied(group: list[Axis], new: list[Axis]) -> bool:
        if _length(inputs, group[0]) != _length(inputs, new[0]):
            return False
        shared = {x.purpose.name for x in group} & {x.purpose.name for x in new}
        if any(x.purpose.name in shared and x.purpose.role not in MASKS for x in new):
            return False
        is_list = all(inputs[axis.purpose.name].ndim == 1 for axis in new)
        if is_list and new[0].purpose.role not in TOKEN_ROLES:
            return True
        return any(map(sizing.is_batch, group)) == any(map(sizing.is_batch, new))

    groups: list[list[Axis]] = []
    for new in named.values():
        if (group := next((each for each in groups if are_tied(each, new)), None)) is None:
            groups.append(new)
        else:
            group += new
    return groups


def _with_length(value: Tensor, axis: int, length: int, role: Role) -> Tensor:
    places, last = np.arange(length), value.shape[axis] - 1
    if role not in (*MASKS, Role.SEGMENTS, Role.POSITIONS):
        return np.take(value, places, axis, mode="wrap")
    grown = np.take(value, places, axis, mode="clip")  # so that padding stays at the end
    if role == Role.POSITIONS:
        beyond = (places - last).clip(0).reshape(-1, *[1] * (value.ndim - axis - 1))
        grown += beyond.astype(value.dtype)
    return grown
