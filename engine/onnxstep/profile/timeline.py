"""A typical run: every node at its median time, end to end, with a loop's turns merged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from onnxstep.profile.records import NodeProfile, RuntimeKernel

T = TypeVar("T", NodeProfile, RuntimeKernel)


class Span(NamedTuple, Generic[T]):
    item: T
    start: float
    seconds: float  # with those of the spans inside it
    depth: int


def spans_of(items: Sequence[T]) -> list[Span[T]]:
    """Lay out nodes or kernels, each before those that it calls."""
    inside: dict[T | None, list[T]] = defaultdict(list)
    for item in items:
        inside[item.caller].append(item)

    def lay_out(caller: T | None, start: float, depth: int) -> Iterator[Span[T]]:
        for item in inside.get(caller, ()):
            inner = list(lay_out(item, start, depth + 1))
            seconds = item.own_seconds + sum(span.item.own_seconds for span in inner)
            yield Span(item, start, seconds, depth)
            yield from inner
            start += seconds

    return list(lay_out(None, 0.0, 0))
