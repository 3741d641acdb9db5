"""The other side's tensors, indexed so that one can be looked up by its values."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, KeysView
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.layouts import PLAIN, Layout, layouts_between
from onnxstep.tensors.dtypes import is_float
from onnxstep.tensors.values import DType, Shape, Tensor, Value

NEARBY = 128  # tensors of one shape on either side, among those that a loop makes again and again

_Form = tuple[Shape, bool, bool]  # and whether it is flat, and whether it is repeated


@dataclass(frozen=True, eq=False)
class Candidate:
    """One of their tensors. Only a sketch of it is held."""

    name: str
    read: Callable[[], Value] = field(repr=False)
    shape: Shape = ()
    dtype: DType | None = None  # None for strings, sequences and maps
    sketch: Tensor = field(default_factory=lambda: np.empty(0), repr=False)
    is_flat: bool = False  # its file doesn't say its shape

    @classmethod
    def of(
        cls, name: str, value: Value, read: Callable[[], Value], is_flat: bool = False
    ) -> Candidate:
        if not likeness.is_numeric(value):
            return cls(name, read)
        return cls(name, read, value.shape, value.dtype, likeness.sketch(value), is_flat)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_telling(self) -> bool:
        """Sizes and flags are equal by chance, so on their own they show nothing."""
        if self.dtype is None or self.size < 2 or self.sketch.min() == self.sketch.max():
            return False
        return is_float(self.dtype) or self.size > likeness.FEW

    def could_be(self, ours: Value) -> bool:
        """Small integers in place of our floats are quantised values, whose scale isn't known."""
        if not likeness.is_numeric(ours):
            return ours is None or self.dtype is None
        if self.dtype is None:
            return False
        is_stored = self.dtype.kind in "iu" and self.dtype.itemsize <= 2
        return not (is_stored and is_float(ours.dtype))

    def is_same_kind(self, ours: Tensor) -> bool:
        return self.dtype is not None and is_float(self.dtype) == is_float(ours.dtype)


@dataclass(frozen=True)
class Match:
    """One of their tensors, as it would stand in for one of ours."""

    candidate: Candidate
    layout: Layout = PLAIN
    distance: float = math.inf
    is_equal: bool = False  # but for rounding
    is_guess: bool = False  # nothing speaks for it but that it is close
    quantise: Callable[[Tensor], Tensor] | None = None  # where ours holds reals as integers

    def read(self) -> Value:
        value = self.layout.to_ours(self.candidate.read())
        return self.quantise(value) if self.quantise else value


def measure(ours: Value, candidate: Candidate, layout: Layout = PLAIN) -> Match:
    if candidate.dtype is None or not likeness.is_numeric(ours):
        return Match(candidate)
    gap = likeness.distance(ours, layout.to_ours(candidate.read()))
    return Match(candidate, layout, gap, gap <= likeness.rounding(ours.dtype, candidate.dtype))


def best_fit(ours: Value, candidate: Candidate) -> Match:
    """Measure a candidate in the layout that suits it best."""
    if candidate.dtype is None or not likeness.is_numeric(ours):
        return Match(candidate)
    best = None
    for layout in layouts_between(ours.shape, candidate.shape, candidate.is_flat):
        match = measure(ours, candidate, layout)
        if match.is_equal:
            return match
        # Between unrelated tensors, which layout is nearer is chance.
        if best is None or match.distance < best.distance * 0.8:
            best = match
    return best or Match(candidate)


@dataclass(eq=False)
class Catalogue:
    """Their tensors, and what names and structure suggest before any value is compared."""

    candidates: list[Candidate]  # in the order that they were made, as far as that is known
    # By our tensor's name:
    fixed: dict[str, Candidate] = field(default_factory=dict)  # outputs, and the user's mapping
    named: dict[str, list[Candidate]] = field(default_factory=dict)
    placed: dict[str, Candidate] = field(default_factory=dict)  # at the same place in their graph
    twins: set[str] = field(default_factory=set)  # placed, with the same neighbours on all sides
    labelled: set[str] = field(default_factory=set)  # a dump has an entry under this very name
    excluded: set[str] = field(default_factory=set)  # by the user's mapping
    inputs: dict[str, Candidate] = field(default_factory=dict)
    # Of a second model: the tensors that are made from each tensor.
    followers: dict[Candidate, list[Candidate]] | None = None
    repeated: set[Candidate] = field(default_factory=set)  # made in a loop's later iterations
    focus: int = 0  # the position of the latest pair. Of repeated ones, only those near it count

    def near(self, ours: Tensor, limit: float) -> list[Match]:
        """Return the candidates whose sketches are within a distance of ours, nearest first."""
        found: list[Match] = []
        sketches: dict[tuple[int, ...] | None, Tensor] = {}
        for form, (group, rows) in self._shelves.get(_shelf(ours), {}).items():
            shape, is_flat, is_repeated = form
            if is_repeated:
                middle = bisect_left(group, self.focus, key=self.positions.__getitem__)
                window = slice(max(middle - NEARBY, 0), middle + NEARBY)
                group, rows = group[window], rows[window]
            for layout in layouts_between(ours.shape, shape, is_flat):
                if layout.order not in sketches:
                    sketches[layout.order] = likeness.sketch(layout.to_their_order(ours))
                gaps = likeness.sketch_distances(sketches[layout.order], rows)
                within = np.flatnonzero(gaps <= limit)
                found += [Match(group[row], layout, float(gaps[row])) for row in within]
        return sorted(found, key=lambda match: match.distance)

    def after(self, sources: Iterable[Candidate]) -> Iterator[Candidate]:
        """Yield the tensors that were made from these, or else saved after them, nearest first."""
        queue = list(dict.fromkeys(sources))
        if self.followers is None:
            start = max((self.positions.get(source, -1) + 1 for source in queue), default=0)
            yield from (self.candidates[index] for index in range(start, len(self.candidates)))
            return
        seen = set(queue)
        for source in queue:
            for follower in self.followers.get(source, ()):
                if follower not in seen:
                    seen.add(follower)
                    queue.append(follower)
                    yield follower

    def copies_of(self, candidate: Candidate) -> KeysView[Candidate]:
        """Return the candidates that hold this one's elements, in any shape, itself among them."""
        return self._copies.get(_fingerprint(candidate), {candidate: None}).keys()

    @cached_property
    def _copies(self) -> dict[tuple[int, bytes], dict[Candidate, None]]:
        groups: dict[tuple[int, bytes], dict[Candidate, None]] = {}
        for each in self.candidates:
            if each.is_telling:
                groups.setdefault(_fingerprint(each), {})[each] = None
        return groups

    @cached_property
    def positions(self) -> dict[Candidate, int]:
        return {candidate: position for position, candidate in enumerate(self.candidates)}

    @cached_property
    def _shelves(
        self,
    ) -> dict[tuple[int, bool], dict[_Form, tuple[list[Candidate], Tensor]]]:
        """The candidates and their stacked sketches, by size and kind, then by shape."""
        groups: dict[tuple[int, bool], dict[_Form, list[Candidate]]] = {}
        for each in self.candidates:
            if each.dtype is not None:
                shelf = groups.setdefault((each.size, is_float(each.dtype)), {})
                shelf.setdefault((each.shape, each.is_flat, each in self.repeated), []).append(each)
        return {
            key: {
                form: (group, np.stack([c.sketch for c in group])) for form, group in shelf.items()
            }
            for key, shelf in groups.items()
        }


def _fingerprint(candidate: Candidate) -> tuple[int, bytes]:
    return candidate.size, candidate.sketch.tobytes()


def _shelf(x: Tensor) -> tuple[int, bool]:
    return x.size, is_float(x.dtype)
