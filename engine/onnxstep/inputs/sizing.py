"""Chooses the sizes that a model leaves open, so that they are usable and agree between inputs."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxstep.inputs.demands import declared_shape, demanded_sizes, window_of
from onnxstep.inputs.roles import RECURRENT, TOKEN_ROLES, Purpose, Role, has_word
from onnxstep.inputs.shapes import fixed_size, size_key
from onnxstep.tensors.values import Shape

SEQUENCE = 16
PICTURE_SIDE = 224
FEATURE_MAP_SIDE = 32
SAMPLES = 16_000
FRAMES = 128

_USUAL = {
    "(num_|n_)?channels?": 3,
    "height|width": PICTURE_SIDE,
    "(num|n|audio)_samples": SAMPLES,
    "frames": FRAMES,
}
_SPAN_THE_PAST = (Role.CACHE, Role.MASK, Role.BIAS_MASK)
_PRODUCT = re.compile(r"(?:(\d{1,6})\*)?([^*]+?)(?:\*(\d{1,6}))?")


class Axis(NamedTuple):
    """An axis that an input leaves open."""

    purpose: Purpose
    place: int
    key: str


class Sizing:
    """The shape of every input, given those of some and the sizes that the user asked for."""

    def __init__(
        self, purposes: Mapping[str, Purpose], given: Mapping[str, Shape], dims: Mapping[str, int]
    ) -> None:
        self._purposes, self._given = purposes, given
        self._declared = {name: declared_shape(each) for name, each in purposes.items()}
        self.axes = [axis for name in purposes for axis in self._open_axes(name)]
        # A cache's axis that other data shares, such as a batch, can't be the empty one.
        self._data_keys = {a.key for a in self.axes if a.purpose.role not in _SPAN_THE_PAST}
        self.sizes = dict(dims)
        self._take_known_sizes()
        self.batch = next(self._known_batches(), 1)
        self.sequence = next(self._known_lengths(*TOKEN_ROLES, Role.MASK), SEQUENCE)
        self.past = self._past()
        self._choose_the_rest()

    def shape(self, name: str) -> Shape:
        if name in self._given:
            return self._given[name]
        shape = [self._size(name, place) or 0 for place in range(len(self._declared[name]))]
        # Exporters often give the mask the name of the new tokens' axis, though it covers all.
        last = [axis for axis in self._open_axes(name) if axis.place == len(shape) - 1]
        if last and self._masks_the_past(name) and shape[-1] == self.sequence:
            shape[-1] += self.past
        return tuple(shape)

    def length_for(self, name: str) -> int:
        """Return the length of the sequences that an input of lengths describes."""
        data = [
            each
            for each in self._purposes.values()
            if len(self._declared[each.name]) > 1 and each.role not in (Role.LENGTH, Role.CACHE)
        ]
        if not data:
            return 1
        lead = next((each for each in data if name.startswith(each.name)), data[0])
        shape = self.shape(lead.name)
        if any(use.node.op in RECURRENT and use.axes == () for use in lead.uses):
            return shape[0]
        places = [axis.place for axis in self._open_axes(lead.name) if 0 < axis.place < len(shape)]
        return shape[places[-1]] if places else max(shape[1:], default=1)

    def _open_axes(self, name: str) -> list[Axis]:
        return [
            Axis(self._purposes[name], place, size_key(name, place, size))
            for place, size in enumerate(self._declared[name])
            if fixed_size(size) is None
        ]

    def _size(self, name: str, place: int) -> int | None:
        size = self._declared[name][place]
        return fixed_size(size) or self.sizes.get(size_key(name, place, size))

    def _take_known_sizes(self) -> None:
        for purpose, place, key in reversed(self.axes):
            if len(shape := self._given.get(purpose.name, ())) == len(self._declared[purpose.name]):
                self.sizes[key] = shape[place]
        for name, purpose in self._purposes.items():
            demanded = demanded_sizes(purpose)
            for axis in self._open_axes(name):
                if axis.place in demanded:
                    self.sizes.setdefault(axis.key, demanded[axis.place])

    def _known_batches(self) -> Iterator[int]:
        for axis in self.axes:
            if axis.key in self.sizes and self.is_batch(axis):
                yield self.sizes[axis.key]
        yield from self._known_lengths(*TOKEN_ROLES, place=0)

    def _known_lengths(self, *roles: Role, place: int = 1) -> Iterator[int]:
        for role in roles:
            for name, purpose in self._purposes.items():
                is_wanted = purpose.role == role and len(self._declared[name]) == 2
                if is_wanted and (size := self._size(name, place)) is not None:
                    yield size

    def _past(self) -> int:
        """Return how many tokens the key-value caches already hold."""
        axes = [axis for axis in self.axes if self.is_past(axis)]
        for axis in axes:
            if axis.key in self.sizes:
                return self.sizes[axis.key]
        masks = [shape[-1] for name, shape in self._given.items() if shape and self.is_mask(name)]
        return max(masks[0] - self.sequence, 0) if axes and masks else 0

    def is_mask(self, name: str) -> bool:
        role = self._purposes[name].role
        return role in (Role.MASK, Role.BIAS_MASK) and not has_word(name, "encoder|cross")

    def _masks_the_past(self, name: str) -> bool:
        return self.past > 0 and self.is_mask(name)

    def is_batch(self, axis: Axis) -> bool:
        if is_named(axis) and has_word(axis.key, "batch(size)?|bs|bsz"):
            return True
        is_sequence = is_named(axis) and has_word(axis.key, "seq(uence)?|len(gth)?|time|tokens")
        return axis.place == self._batch_place(axis.purpose) and not is_sequence

    def _batch_place(self, purpose: Purpose) -> int | None:
        """A recurrent layer has its batch second: after the time, or after a state's layers."""
        declared = self._declared[purpose.name]
        if len(declared) != 3:
            return 0 if len(declared) > 1 else None
        if _is_state(purpose):
            return 1 if fixed_size(declared[1]) is None else 0
        return 1 if _feeds_recurrence(purpose, 0) else 0

    def is_past(self, axis: Axis) -> bool:
        name = axis.purpose.name
        if axis.purpose.role != Role.CACHE or has_word(name, "encoder|cross") or "+" in axis.key:
            return False
        if self.is_batch(axis) or axis.key in self._data_keys:
            return False
        if any(map(window_of, axis.purpose.uses)):
            return False
        others = [each for each in self._open_axes(name) if each.place and each != axis]
        is_called_so = is_named(axis) and has_word(axis.key, "past")
        return is_called_so or not others or axis.place == len(self._declared[name]) - 2

    def _choose_the_rest(self) -> None:
        # A name that several inputs share is settled by the axis that says most about it.
        axes = sorted(self.axes, key=lambda axis: len(self._declared[axis.purpose.name]) < 2)
        for rule in (self._by_meaning, self._by_place, self._by_formula):
            for axis in axes:
                if axis.key not in self.sizes and (size := rule(axis)) is not None:
                    self.sizes[axis.key] = size

    def _by_meaning(self, axis: Axis) -> int | None:
        if self._declared[axis.purpose.name][axis.place] == 0:
            return 0
        if self.is_past(axis):
            return self.past
        if not is_named(axis):
            return None
        if has_word(axis.key, "total") or (has_word(axis.key, "past") and "+" in axis.key):
            return self.past + self.sequence
        if is_formula(axis):
            return None
        if has_word(axis.key, "batch(size)?|bs|bsz"):
            return self.batch
        if axis.purpose.role == Role.PICTURE and axis.place:
            return self._picture_size(axis)
        return next((size for words, size in _USUAL.items() if has_word(axis.key, words)), None)

    def _by_place(self, axis: Axis) -> int | None:
        return None if is_formula(axis) else self._usual_size(axis)

    def _usual_size(self, axis: Axis) -> int:
        role, declared = axis.purpose.role, self._declared[axis.purpose.name]
        if any(each.key == axis.key and self.is_batch(each) for each in self.axes):
            return self.batch
        if axis.place == 0 and self._batch_place(axis.purpose) == 1 and _is_state(axis.purpose):
            return 1  # of layers and directions
        if role == Role.PICTURE:
            return self._picture_size(axis)
        if role == Role.SOUND:
            return SAMPLES if axis.place == len(declared) - 1 else 1
        if len(declared) == 1 and role not in (Role.OTHER, Role.POSITIVE, Role.MASK, *TOKEN_ROLES):
            return self.batch if role in (Role.LENGTH, Role.INDEX, Role.LAST_POSITION) else 1
        if len(declared) == 3 and any(use.node.op == "Conv" for use in axis.purpose.uses):
            return FRAMES if role == Role.OTHER else self.sequence
        return self.sequence

    def _picture_size(self, axis: Axis) -> int:
        name = axis.purpose.name
        rank = len(self._declared[name])
        first, last = self._size(name, rank - 3), self._size(name, rank - 1)
        is_last = last in (1, 3, 4) and first not in (1, 3, 4)
        channel = rank - 1 if is_last else rank - 3
        if axis.place == channel:
            return 3
        return PICTURE_SIDE if (self._size(name, channel) or 3) <= 3 else FEATURE_MAP_SIDE

    def _by_formula(self, axis: Axis) -> int:
        """Work out a name such as "2*s0 + 1", which PyTorch writes for sizes that are tied."""
        total = 0
        for sign, term in re.findall(r"([+-]?)([^+-]+)", axis.key.replace(" ", "")):
            match = _PRODUCT.fullmatch(term)
            factors = [each for each in match.groups() if each] if match else [term]
            numbers = [self._factor(each) for each in factors]
            if None in numbers:
                return self._usual_size(axis)
            total += math.prod(each or 0 for each in numbers) * (-1 if sign == "-" else 1)
        return max(total, 0)

    def _factor(self, text: str) -> int | None:
        return int(text) if re.fullmatch(r"[0-9]{1,6}", text) else self.sizes.get(text)


def _is_state(purpose: Purpose) -> bool:
    return purpose.role == Role.ZERO or _feeds_recurrence(purpose, 5, 6)


def _feeds_recurrence(purpose: Purpose, *places: int) -> bool:
    """Tell whether an input goes, with its axes as they are, into a layer that has time first."""
    uses = [use for use in purpose.uses if use.node.op in RECURRENT and not use.number("layout")]
    return any(use.place in places and use.axes == () for use in uses)


def is_named(axis: Axis) -> bool:
    return axis.key != size_key(axis.purpose.name, axis.place, None)


def is_formula(axis: Axis) -> bool:
    return is_named(axis) and re.search(r"[+*]| - ", axis.key) is not None
