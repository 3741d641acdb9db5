"""Where tensors get their memory.

A debugger keeps every result, so plain allocation pays a page fault for each 4 KB written, which
costs more than most kernels do. Large tensors are instead carved from slabs of huge pages, and a
block is reused once no array refers to it.
"""

import contextlib
import math
import mmap
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from onnxstep.errors import KernelError
from onnxstep.tensors.system import available_memory
from onnxstep.tensors.values import Tensor, shape_text
from onnxstep.wording import size_text

SMALLEST_POOLED = 64 << 10  # malloc already recycles anything smaller
SLAB_BYTES = 32 << 20
IDLE_SLACK = 32 << 20  # idle memory that may be kept while new memory is being taken
ALWAYS_FITS = 256 << 20  # not worth asking the system about


def free_memory() -> int:
    """Return the bytes that this process can still take."""
    return available_memory() + _pool.idle_bytes


def check_fits(shape: Sequence[int], dtype: npt.DTypeLike) -> int:
    """Return a tensor's size in bytes, or refuse it before it is allocated."""
    if any(size < 0 for size in shape):
        raise KernelError(f"the shape {shape_text(shape)} has a negative size")
    needed = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if needed > ALWAYS_FITS and needed > (free := free_memory()):
        raise KernelError(
            f"a tensor of shape {shape_text(shape)} needs {size_text(needed)} of memory, "
            f"and only {size_text(free)} is free"
        )
    return needed


def empty(shape: Sequence[int], dtype: npt.DTypeLike) -> Tensor:
    """Return an uninitialised C-contiguous tensor, for a result or for scratch."""
    if not isinstance(dtype, np.dtype):
        dtype = np.dtype(dtype)
    needed = math.prod(map(int, shape)) * dtype.itemsize
    if 0 < needed < SMALLEST_POOLED:
        return np.empty(shape, dtype)
    if not 0 < needed <= ALWAYS_FITS or min(shape) < 0:
        check_fits(shape, dtype)
    if not needed or dtype.hasobject:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, _pool.take(needed))


def full(shape: Sequence[int], value: object, dtype: npt.DTypeLike) -> Tensor:
    result = empty(shape, dtype)
    result[...] = value
    return result


def copy(x: Tensor, dtype: npt.DTypeLike | None = None) -> Tensor:
    """Return a writable C-contiguous copy, converted as `astype` would."""
    result = empty(x.shape, x.dtype if dtype is None else dtype)
    np.copyto(result, x, casting="unsafe")
    return result


def contiguous(x: Tensor) -> Tensor:
    return x if x.flags.c_contiguous else copy(x)


def owner(x: Tensor) -> Tensor:
    """Return the array whose memory a view keeps alive."""
    while isinstance(base := x.base, np.ndarray):
        x = base
    return x


class _Block(NamedTuple):
    slab: mmap.mmap
    start: int
    size: int


class _Pool:
    """Hands out blocks as byte arrays. Every view of one refers to it, so it dies last."""

    def __init__(self) -> None:
        self.idle_bytes = 0
        self._idle: dict[int, list[_Block]] = {}
        self._lent: dict[int, tuple[weakref.ref[Tensor], _Block]] = {}
        # Arrays die on any thread, even inside `take`, so their callback only queues them.
        self._returned: deque[weakref.ref[Tensor]] = deque()
        self._rest: _Block | None = None
        self._lock = threading.Lock()

    def take(self, needed: int) -> Tensor:
        size = _size_class(needed)
        with self._lock:
            if self._returned:
                self._collect()
            if blocks := self._idle.get(size):
                block = blocks.pop()
                self.idle_bytes -= size
            else:
                self._release(min(size, self.idle_bytes - IDLE_SLACK))
                block = self._carve(size)
            array = np.frombuffer(block.slab, np.uint8, needed, block.start)
            reference = weakref.ref(array, self._returned.append)
            self._lent[id(reference)] = reference, block
        return array

    def trim(self) -> None:
        with self._lock:
            self._collect()
            self._release(self.idle_bytes)

    def _collect(self) -> None:
        while self._returned:
            _, block = self._lent.pop(id(self._returned.popleft()))
            # Moving the size to the end keeps `_idle` ordered by last use.
            blocks = self._idle[block.size] = self._idle.pop(block.size, [])
            blocks.append(block)
            self.idle_bytes += block.size

    def _release(self, count: int) -> None:
        """Give the longest idle memory back to the system, so that the pool's peak doesn't grow."""
        while count > 0:
            size, blocks = next(iter(self._idle.items()))
            if not blocks:
                del self._idle[size]
                continue
            _advise(blocks.pop(), "MADV_DONTNEED")
            self.idle_bytes -= size
            count -= size

    def _carve(self, size: int) -> _Block:
        # Where pages can't be given back singly (Windows), one tensor would pin a whole slab.
        if size > SLAB_BYTES // 4 or not hasattr(mmap, "MADV_DONTNEED"):
            return _map(size)
        rest = self._rest if self._rest and self._rest.size >= size else _map(SLAB_BYTES)
        self._rest = _Block(rest.slab, rest.start + size, rest.size - size)
        return _Block(rest.slab, rest.start, size)


def _size_class(needed: int) -> int:
    """Round up by at most a sixteenth, so that tensors of nearly one size share blocks."""
    grain = max(mmap.PAGESIZE, 1 << (needed.bit_length() - 5))
    return -(-needed // grain) * grain


def _map(size: int) -> _Block:
    try:
        block = _Block(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), 0, size)
    except (OSError, OverflowError) as error:
        raise KernelError(f"the system refused to allocate {size_text(size)} of memory") from error
    _advise(block, "MADV_HUGEPAGE")
    return block


def _advise(block: _Block, advice: str) -> None:
    if hasattr(mmap, advice):
        with contextlib.suppress(OSError):
            block.slab.madvise(getattr(mmap, advice), block.start, block.size)


_pool = _Pool()


def release_idle() -> None:
    """Give all unused memory back to the system."""
    _pool.trim()
