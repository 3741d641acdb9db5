"""Shares a large kernel's work between cores.

BLAS's own threads spin while they wait for each other, so on a busy machine a small product can
take a hundred times too long. It is held to one thread while it works for us, and large products
are cut up here. The cuts depend only on the sizes, so a replay gives the same bits.
"""

import contextvars
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ContextDecorator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from onnxstep.tensors.values import Tensor

MOST_THREADS = 16
# So many multiplications, or elements, take about as long as waking a thread.
PART_PRODUCTS, PART_ELEMENTS, PART_BYTES = 3 << 20, 512 << 10, 320 << 10
HEAD_START = 2  # parts. With less, the caller would end first, and have to be woken in turn
LEAST_WORTH = HEAD_START + 2
READ_COST = 8  # multiplications, in whose time a weight is read from memory
GRAIN = 16  # columns, that BLAS works on at once
BLOCK_BYTES = 256 << 10  # a few of these stay in the L2 cache
SHARED_BLOCK_BYTES = 1 << 20  # between shorter calls, threads mostly wait for Python's lock
BLAS_ALONE = 1 << 13  # multiplications, below which BLAS starts no thread either


class _ThisThread(threading.local):
    has_job = False


_this_thread = _ThisThread()


@cache
def _blas() -> list[tuple[Any, int]]:
    from threadpoolctl import ThreadpoolController

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [(each, each.num_threads) for each in libraries if (each.num_threads or 1) > 1]


@cache
def count() -> int:
    """As many as BLAS would use, so that OPENBLAS_NUM_THREADS and its like limit us too."""
    return min(max((threads for _, threads in _blas()), default=1), MOST_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count() - 1, "onnxstep-kernel")


class _OneBlasThread(ContextDecorator):
    """Several runs may be in a kernel at once. The last to leave gives the threads back."""

    _lock, _users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            for library, _ in _blas() if self._users == 1 else ():
                library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            for library, threads in () if self._users else _blas():
                library.set_num_threads(threads)


one_blas_thread = _OneBlasThread()


def even_slices(whole: slice, most: int) -> list[slice]:
    length = whole.stop - whole.start
    parts = max(min(most, length), 1)
    return [
        slice(*x) for x in pairwise(whole.start + length * i // parts for i in range(parts + 1))
    ]


def shares(length: int, worth: float) -> list[slice]:
    """Cut a length among threads. The first is the caller's, who needn't be woken."""
    parts = min(int(worth - HEAD_START), length, count())
    if parts < 2:
        return [slice(0, length)]
    grain = GRAIN if length >= 4 * GRAIN * parts else 1
    wanted = max(round(length * (1 - HEAD_START / worth) / parts / grain), 1) * grain
    each = min(wanted, length // parts)
    cuts = range(length - (parts - 1) * each, length + 1, each)
    return [slice(*x) for x in pairwise([0, *cuts])]


def split(work: Callable[[slice], object], length: int, worth: float) -> None:
    """Call `work` on slices that cover a length. `worth` is its size, in parts of about 50 µs."""
    first, *rest = shares(length, worth)
    if not rest or _this_thread.has_job:
        for part in (first, *rest):  # the same cuts give the same bits
            work(part)
        return
    futures = [_pool().submit(contextvars.copy_context().run, work, each) for each in rest]
    try:
        work(first)
        for future, part in zip(futures, rest, strict=True):
            if future.cancel():  # no core has been free for it
                work(part)
            else:
                future.result()
    finally:
        wait([each for each in futures if not each.cancel()])


def side_by_side(job: Callable[[int], object], number: int) -> None:
    """Call `job` with 0, 1 and so on, each on a core of its own, where its kernels then stay."""

    def work(part: slice) -> None:
        _this_thread.has_job = True
        try:
            for index in range(part.start, part.stop):
                job(index)
        finally:
            _this_thread.has_job = False

    split(work, number, sys.maxsize)


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Return `a @ b` from this thread alone. BLAS's would go on spinning, in the way of ours."""
    if a.size + b.size < BLAS_ALONE // 8 or count() == 1:
        return np.asarray(a @ b)
    with one_blas_thread:
        return np.asarray(a @ b)


def product(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    """Do `np.matmul(a, b, out=out)` for matrices or stacks of them."""
    size = out.size * a.shape[-1] + READ_COST * b.size
    if size < BLAS_ALONE or count() == 1:
        return np.asarray(np.matmul(a, b, out=out))
    (rows, columns), worth = out.shape[-2:], size / PART_PRODUCTS
    stack = next((axis for axis, x in enumerate(out.shape[:-2]) if x >= count()), None)

    def some_matrices(part: slice) -> None:
        index = (*[slice(None)] * (stack or 0), part)
        x, y = (np.broadcast_to(each, (*out.shape[:-2], *each.shape[-2:])) for each in (a, b))
        np.matmul(x[index], y[index], out=out[index])

    with one_blas_thread:
        if worth < LEAST_WORTH:
            np.matmul(a, b, out=out)
        elif stack is not None:
            split(some_matrices, out.shape[stack], worth)
        elif rows > columns:  # each part packs the other operand again, so that is the smaller
            split(lambda x: np.matmul(a[..., x, :], b, out=out[..., x, :]), rows, worth)
        else:
            split(lambda x: np.matmul(a, b[..., x], out=out[..., x]), columns, worth)
    return out


def elementwise(ufunc: np.ufunc, out: Tensor, *operands: Tensor) -> Tensor:
    if out.size < LEAST_WORTH * PART_ELEMENTS or count() == 1:
        ufunc(*operands, out=out, casting="unsafe")
        return out
    axis = next((axis for axis, size in enumerate(out.shape) if size >= 4 * count()), 0)
    whole = [np.broadcast_to(each, out.shape) for each in operands]

    def work(part: slice) -> None:
        index = (*[slice(None)] * axis, part)
        ufunc(*(each[index] for each in whole), out=out[index], casting="unsafe")

    split(work, out.shape[axis], out.size / PART_ELEMENTS)
    return out


def in_blocks(formula: Callable[[Tensor, Tensor], object], x: Tensor, out: Tensor) -> None:
    """Call `formula(x, out)` on stretches of the first axis. It must treat each place alone."""
    if out.nbytes <= BLOCK_BYTES:
        formula(x, out)
        return
    worth = out.nbytes / PART_BYTES
    size = SHARED_BLOCK_BYTES if worth >= LEAST_WORTH and count() > 1 else BLOCK_BYTES

    def work(part: slice) -> None:
        for some in even_slices(part, -(-out[part].nbytes // size)):
            formula(x[some], out[some])

    split(work, len(x), worth)
