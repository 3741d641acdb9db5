"""Sequences that know how they were made.

A loop that grows a sequence makes a new one in every iteration. So whatever is worked out from a
sequence is carried over from the one before it, and only the tensor that changed is looked at.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from onnxstep.tensors.values import DType, Tensor, Value, tensors_in

Counts = tuple[int, ...]


class _Change(NamedTuple):
    known: dict[Hashable, Any]  # of the sequence before, which itself may be let go of
    place: int
    item: Tensor
    sign: int  # 1 if it was inserted, and -1 if it was erased


class Sealed(list[Any]):
    """A sequence that nobody changes, of read-only tensors of one type."""

    __slots__ = ("_change", "_known", "_narrower", "nbytes")

    def __init__(self, items: Iterable[Any], nbytes: int, change: _Change | None = None) -> None:
        super().__init__(items)
        self.nbytes, self._change = nbytes, change
        self._known: dict[Hashable, Any] = {}
        self._narrower: Sealed | None = None  # what it was widened from

    def __reduce__(self) -> tuple[Any, ...]:
        return sealed, (list(self),)

    @property
    def inserted_at(self) -> int | None:
        return self._change.place if self._change and self._change.sign > 0 else None

    def added_to(self, before: Value) -> list[int] | None:
        """Return the places of its new items, if it is known to hold all of another's in order."""
        if self is before:
            return []
        change = self._change
        is_next = change and isinstance(before, Sealed) and change.known is before._known
        return [change.place] if change and is_next and change.sign > 0 else None

    def inserted(self, place: int, item: Tensor) -> "Sealed":
        longer = Sealed(self, self.nbytes + item.nbytes, _Change(self._known, place, item, 1))
        longer.insert(place, item)
        return longer

    def erased(self, place: int) -> "Sealed":
        item = self[place]
        shorter = Sealed(self, self.nbytes - item.nbytes, _Change(self._known, place, item, -1))
        del shorter[place]
        return shorter

    def total(self, count: Callable[[Value], Counts]) -> Counts:
        """Return the sums of some counts over the items. It must have at least one."""
        if count not in self._known:
            change = self._change
            if change and count in change.known:
                pairs = zip(change.known[count], count(change.item), strict=True)
                self._known[count] = tuple(before + change.sign * own for before, own in pairs)
            else:
                self._known[count] = tuple(map(sum, zip(*map(count, self), strict=True)))
        found: Counts = self._known[count]
        return found

    def unseen(self, reader: Hashable) -> Iterable[Tensor]:
        """Return its tensors, less those that the reader got from it or from the one before."""
        is_seen, self._known[reader], change = reader in self._known, True, self._change
        if is_seen:
            return ()
        if change and reader in change.known:
            return [change.item] if change.sign > 0 else []
        return tensors_in(self)

    def converted(self, dtype: DType, convert: Callable[[Tensor, DType], Tensor]) -> "Sealed":
        """Return it in another float type. It must have at least one item."""
        if self._narrower and self._narrower[0].dtype == dtype:
            return self._narrower
        if dtype not in self._known:
            self._known[dtype] = self._convert(dtype, convert)
        found: Sealed = self._known[dtype]
        if dtype.itemsize <= self[0].itemsize:
            return found
        # Only a copy points back, or each sequence would keep all earlier ones alive.
        wider = Sealed(found, found.nbytes, found._change)
        wider._known, wider._narrower = found._known, self
        return wider

    def _convert(self, dtype: DType, convert: Callable[[Tensor, DType], Tensor]) -> "Sealed":
        if not (change := self._change) or dtype not in change.known:
            return sealed([convert(item, dtype) for item in self])
        before: Sealed = change.known[dtype]
        if change.sign < 0:
            return before.erased(change.place)
        return before.inserted(change.place, convert(change.item, dtype))


def sealed(items: list[Any]) -> Sealed:
    """Make a sequence's tensors read-only."""
    if isinstance(items, Sealed):
        return items
    tensors = list(tensors_in(items))
    for tensor in tensors:
        tensor.setflags(write=False)
    return Sealed(items, sum(tensor.nbytes for tensor in tensors))


def unseen_tensors(value: Value, reader: Hashable) -> Iterable[Tensor]:
    return value.unseen(reader) if isinstance(value, Sealed) else tensors_in(value)


def element_types(value: Value) -> list[DType]:
    return [x.dtype for x in tensors_in(value[:1] if isinstance(value, Sealed) else value)]
