"""Where the tensor of one row, or of its real tokens, lies in that of the whole padded batch.

Only the shapes are known, so there may be several ways: heads are folded into the batch, and
tokens into the rows of a matrix, in any order. The caller chooses by the values.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, product
from typing import Any, NamedTuple

import numpy as np

from onnxstep.tensors.values import Shape, Tensor

MOST_LAYOUTS = 24

_ROW, _TOKEN = "row", "token"
_Factors = tuple[int | str, ...]  # what an axis is folded from, the outermost first


class Part(NamedTuple):
    """The places of the whole that one smaller run has."""

    rows: Tensor
    tokens: Tensor


class Whole(NamedTuple):
    rows: int
    tokens: int
    parts: Sequence[Part]


class _Axis(NamedTuple):
    places: Sequence[Tensor] | None  # of each part; None if every part has the whole axis
    has_rows: bool = False


class Layout(NamedTuple):
    shape: Shape
    axes: Sequence[_Axis]

    @property
    def has_rows(self) -> bool:
        return any(axis.has_rows for axis in self.axes)

    def place_of(self, part: int) -> tuple[Any, ...]:
        places = [axis.places and _as_slice(axis.places[part]) for axis in self.axes]
        index = tuple(slice(None) if each is None else each for each in places)
        if sum(isinstance(each, np.ndarray) for each in index) < 2:
            return index
        return np.ix_(*(np.arange(size)[x] for size, x in zip(self.shape, index, strict=True)))

    def owners(self, count: int) -> Tensor:
        """Return which part has each place, or −1. Axes that every part has whole are 1 long."""
        sizes = zip(self.shape, self.axes, strict=True)
        thin = self._replace(shape=tuple(size if axis.places else 1 for size, axis in sizes))
        owners = np.full(thin.shape, -1)
        for part in range(count):
            owners[thin.place_of(part)] = part
        return owners


def layouts(whole: Whole, shape: Shape, shapes: Sequence[Shape]) -> list[Layout]:
    """Return the ways in which the parts' shapes fit the whole's, the likeliest first."""
    if any(len(each) != len(shape) for each in shapes):
        return []
    choices = [list(_axes(whole, size, sizes)) for size, *sizes in zip(shape, *shapes, strict=True)]
    ways = (each for each in product(*choices) if sum(axis.has_rows for axis in each) < 2)
    found = [Layout(shape, each) for each in islice(ways, MOST_LAYOUTS)]
    return sorted(found, key=lambda each: not each.has_rows)


def _axes(whole: Whole, size: int, sizes: list[int]) -> Iterator[_Axis]:
    if all(each == size for each in sizes):
        yield _Axis(None)
    elif exact := list(_folded(whole, size, sizes)):
        yield from exact
    elif sum(sizes) == size and len(sizes) == whole.rows > 1:  # as many as each row finds
        ends = list(accumulate(sizes))
        yield _Axis([np.arange(end - n, end) for end, n in zip(ends, sizes, strict=True)], True)
    elif max(sizes) <= size and any(len(part.tokens) < whole.tokens for part in whole.parts):
        # A length that is worked out from the tokens', as after a stride or with a cache.
        yield _Axis([np.arange(each) for each in sizes])
        yield _Axis([np.arange(size - each, size) for each in sizes])


def _folded(whole: Whole, size: int, sizes: list[int]) -> Iterator[_Axis]:
    full = {_ROW: whole.rows, _TOKEN: whole.tokens}
    own = [{_ROW: part.rows, _TOKEN: part.tokens} for part in whole.parts]
    cut = {kind for kind in full if any(len(each[kind]) < full[kind] for each in own)}
    for kinds in filter(cut.issuperset, [(_ROW,), (_TOKEN,), (_ROW, _TOKEN), (_TOKEN, _ROW)]):
        rest, spare = divmod(size, math.prod(full[kind] for kind in kinds))
        if spare or sizes != [rest * math.prod(len(x[kind]) for kind in kinds) for x in own]:
            continue
        for factors in _orders(kinds, rest):
            grid = np.arange(size).reshape([full[x] if isinstance(x, str) else x for x in factors])
            taken = ([each[x] if isinstance(x, str) else range(x) for x in factors] for each in own)
            yield _Axis([grid[np.ix_(*each)].reshape(-1) for each in taken], _ROW in kinds)


def _orders(kinds: tuple[str, ...], rest: int) -> Iterator[_Factors]:
    yield (*kinds, rest)
    if rest > 1:
        yield (rest, *kinds)
        if len(kinds) > 1:
            yield kinds[0], rest, kinds[1]
        outer = (each for each in range(2, min(rest, 65)) if not rest % each)
        for each in islice(outer, 6):
            yield (each, *kinds, rest // each)


def _as_slice(places: Tensor) -> slice | Tensor:
    """Copying through a slice is many times quicker."""
    if places.size and places[-1] - places[0] == places.size - 1:
        return slice(int(places[0]), int(places[-1]) + 1)
    return places
