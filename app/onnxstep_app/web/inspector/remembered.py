"""Keeps what was worked out from tensors, so that moving a slider doesn't repeat it."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

from onnxstep.tensors import Tensor

T = TypeVar("T")


class Remembered(Generic[T]):
    """The latest few results, by the identity of read-only tensors. Each goes when they do."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._results: OrderedDict[Hashable, tuple[T, list[weakref.ref[Any]]]] = OrderedDict()
        # Reentrant, since a tensor can die, and call back, while its thread holds the lock.
        self._lock = threading.RLock()

    def get(self, tensors: Sequence[Tensor], work_out: Callable[[], T], *detail: Hashable) -> T:
        key = (*map(id, tensors), *detail)
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                return self._results[key][0]
        result = work_out()
        with self._lock:
            self._results[key] = (
                result,
                [weakref.ref(x, lambda _: self._drop(key)) for x in tensors],
            )
            while len(self._results) > self._most:
                self._results.popitem(last=False)
        return result

    def _drop(self, key: Hashable) -> None:
        with self._lock:
            self._results.pop(key, None)
