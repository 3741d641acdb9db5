"""Which arrays are a model's weights, and what kernels have derived from them."""

import threading
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from onnxstep.tensors.memory import owner
from onnxstep.tensors.values import Tensor, tensors_in

T = TypeVar("T")

# Derived forms may take this share of the largest run's budget, or so many bytes if there is none.
# Beyond that they are made again at each use.
PREPARED_SHARE, UNBUDGETED_BYTES = 0.6, 768 << 20
SMALL_BYTES = 64 << 10  # is always kept

# By id. Every result is looked up here, which a WeakValueDictionary would do ten times as slowly.
_constants: dict[int, weakref.ref[Tensor]] = {}
_droppable: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
_fleeting: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
_prepared: dict[Hashable, Any] = {}
_prepared_sizes: dict[Hashable, int] = {}
_watched: set[Hashable] = set()  # the keys that go when one of their arrays does
_budgets: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
_lock = threading.RLock()  # an array may die, and abandon its key, while this is held


class _Usage:
    size = 0  # of all that is prepared
    passing: Hashable = None  # the latest that had no room. The same node may run again at once


def add_budget(run: object, budget: int) -> None:
    """Let derived forms share a budget for as long as its run lives."""
    _budgets[run] = budget


def prepared_bytes() -> int:
    return _Usage.size


def mark_constant(x: Tensor) -> Tensor:
    """Make a weight read-only, and note that it lives as long as its model."""
    x.setflags(write=False)
    for each in (x, owner(x)):
        if id(each) not in _constants:
            # The callback's argument, the dead reference, becomes the default of `pop`.
            _constants[id(each)] = weakref.ref(each, partial(_constants.pop, id(each)))
    return x


def is_constant(x: Tensor) -> bool:
    return id(x) in _constants


def mark_droppable(buffer: Tensor) -> None:
    """Note that a model doesn't keep this weight, so that whoever holds a view of it pays."""
    _droppable[id(buffer)] = buffer


def mark_fleeting(x: Tensor, is_fleeting: bool) -> None:
    """Note that a weight goes after this use, so that what is derived from it needs no room."""
    if is_fleeting:
        _fleeting[id(x)] = x
    else:
        _fleeting.pop(id(x), None)


def is_kept_by_model(buffer: Tensor) -> bool:
    return id(buffer) in _constants and id(buffer) not in _droppable


def prepared(make: Callable[..., T], *arguments: Any) -> T:
    """Return `make(*arguments)`, computed only once if every array among them is a weight.

    `make` is a module-level function, and its result is new memory that nobody writes to.
    """
    if isinstance(arguments[0], np.ndarray) and id(arguments[0]) not in _constants:
        return make(*arguments)
    key = (make, *[id(each) if isinstance(each, np.ndarray) else each for each in arguments])
    known: T | None = _prepared.get(key)  # an entry goes when its arrays do, so no id is stale
    if known is not None:
        return known
    result = make(*arguments)
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    if arrays and all(map(is_constant, arrays)):
        with _lock:
            _remember(key, result, arrays)
    return result


def _remember(key: Hashable, result: Any, sources: list[Tensor]) -> None:
    parts = list(tensors_in(result))
    size = sum(part.nbytes for part in parts)
    # A view of a weight would keep that weight, and so this entry, alive for good.
    is_view = any(owner(part) is owner(source) for part in parts for source in sources)
    if is_view:
        return
    is_fleeting = id(sources[0]) in _fleeting
    if size > SMALL_BYTES and (is_fleeting or _Usage.size + size > _limit()):
        _forget(_Usage.passing)
        _Usage.passing = key if is_fleeting or _Usage.size + size > _limit() else None
    for part in parts:
        mark_constant(part)
    _forget(key)  # another thread may have made it too
    _prepared[key], _prepared_sizes[key] = result, size
    _Usage.size += size
    if key not in _watched:
        _watched.add(key)
        for source in sources:
            weakref.finalize(source, _abandon, key)


def _limit() -> float:
    return max(list(_budgets.values()), default=UNBUDGETED_BYTES / PREPARED_SHARE) * PREPARED_SHARE


def _forget(key: Hashable) -> None:
    _prepared.pop(key, None)
    _Usage.size -= _prepared_sizes.pop(key, 0)


def _abandon(key: Hashable) -> None:
    with _lock:
        _forget(key)
        _watched.discard(key)
