"""What becomes of a model's outputs when some of its tensors, or nodes, are changed."""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from onnxstep.execution.failures import NodeError
from onnxstep.execution.plan import last_uses
from onnxstep.experiments.regions import downstream, in_order
from onnxstep.experiments.scores import RUINED, Score
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Fetch, RunNode, Side
from onnxstep.model.graph import Graph, Node
from onnxstep.ops import registry
from onnxstep.progress import Beat
from onnxstep.tensors import dtypes, memory, threads
from onnxstep.tensors.values import Value, tensors_in

# A value, or a function from the value that the tensor would have had.
Replacement = Value | Callable[[Value], Value]


STACKED_WEIGHTS, STACKED_ROWS = 1 << 18, 128  # a product of few rows mostly reads its weights
MOST_AT_ONCE = 32
LARGE_RESULT = 128 << 10  # bytes. Between smaller ones, threads mostly wait for Python's lock


class Change(NamedTuple):
    tensors: Mapping[str, Replacement] = {}
    nodes: Mapping[Node, RunNode] = {}  # are run by these functions, whatever they read


class _WhatIf:
    """One run with a change."""

    def __init__(self, graph: Graph, change: Change) -> None:
        self._tensors, self.nodes = change
        written = [name for node in self.nodes for name in node.outputs]
        self.stale = {*downstream(graph, [*self._tensors, *written]), *self.nodes}
        self.changed: dict[str, Value] = {}  # those that are still to be read
        self.failure: NodeError | None = None

    def read(self, names: Iterable[str], fetch: Fetch) -> dict[str, Value]:
        changed = self.changed
        return {n: changed[n] if n in changed else self._unmade(n, fetch(n)) for n in names}

    def take(self, made: Mapping[str, Value]) -> None:
        for name, x in made.items():
            self.changed[name] = _replaced(x, self._tensors[name]) if name in self._tensors else x

    def _unmade(self, name: str, value: Value) -> Value:
        if name in self._tensors:
            value = self.changed[name] = _replaced(value, self._tensors[name])
        return value


class Impact:
    """Recomputes only what depends on a change, and takes the rest from the side's own run."""

    def __init__(self, side: Side, scorer: Scorer, watched: Collection[str] | None = None) -> None:
        """`watched` are the tensors that take the outputs' place."""
        self.side, self._scorer = side, scorer
        self.baseline = side.outputs() if watched is None else {n: side.value(n) for n in watched}
        self._lock = threading.RLock()  # for all but kernels: a Run isn't thread-safe

    def outputs(
        self,
        tensors: Mapping[str, Replacement] | None = None,
        nodes: Mapping[Node, RunNode] | None = None,
    ) -> dict[str, Value]:
        """Return the outputs after a change. Raises NodeError if a node can't work on it."""
        self._run([what_if := _WhatIf(self.side.graph, Change(tensors or {}, nodes or {}))])
        if what_if.failure:
            raise what_if.failure
        return what_if.read(self.baseline, self.baseline.__getitem__)

    def outputs_of_each(
        self, changes: Iterable[Change], beat: Beat
    ) -> Iterator[dict[str, Value] | None]:
        """Run several at once, so that a weight is read and expanded once. None is a failure."""
        waiting, fetch = iter(changes), self.baseline.__getitem__
        while what_ifs := [_WhatIf(self.side.graph, x) for x in islice(waiting, self._at_once)]:
            self._run_on_all_cores(what_ifs, beat)
            yield from (None if x.failure else x.read(self.baseline, fetch) for x in what_ifs)

    @cached_property
    def output_bytes(self) -> int:
        return sum(x.nbytes for x in tensors_in(list(self.baseline.values())))

    @cached_property
    def _activation_bytes(self) -> list[int]:
        graph, history = self.side.graph, self.side.run.history
        active = downstream(graph, graph.inputs)
        return [history.made_bytes(i) for i, x in enumerate(history.steps) if x.node in active]

    @cached_property
    def _at_once(self) -> int:
        """Each run holds some of the largest activations, and its outputs."""
        each = 4 * max(self._activation_bytes, default=0) + self.output_bytes + 1
        return min(max(self.side.budget // 2 // each, 1), MOST_AT_ONCE)

    @cached_property
    def _suits_threads(self) -> bool:
        """Each would work out again what isn't kept. A user's kernels may not be thread-safe."""
        sizes, weights = self._activation_bytes, self.side.graph.weights.values()
        all_kept = sum(sizes) + sum(4 * each.size for each in weights)
        is_large = sum(sizes) > LARGE_RESULT * len(sizes)
        return is_large and all_kept <= self.side.budget and not registry.revision()

    def of(
        self,
        tensors: Mapping[str, Replacement] | None = None,
        nodes: Mapping[Node, RunNode] | None = None,
    ) -> Score:
        """Score the outputs after a change. One that stops the run has ruined them."""
        try:
            return self.score(self.outputs(tensors, nodes))
        except NodeError:
            return RUINED

    def score(self, outputs: Mapping[str, Value]) -> Score:
        return self._scorer.score(self.baseline, outputs)

    def _run_on_all_cores(self, what_ifs: Sequence[_WhatIf], beat: Beat) -> None:
        """Whole runs share the cores better than each kernel does, if there are enough of them."""
        number = min(len(what_ifs), threads.count())
        if number <= max(threads.count() // 2, 1) or not self._suits_threads:
            self._run(what_ifs, beat)
            return
        longest_first = sorted(what_ifs, key=lambda each: -len(each.stale))
        caller, stopped = threading.current_thread(), threading.Event()

        def shared_beat() -> None:
            if stopped.is_set():
                raise _StoppedError
            if threading.current_thread() is caller:
                beat()

        def job(index: int) -> None:
            try:
                self._run(longest_first[index::number], shared_beat)
            except _StoppedError:
                pass
            except BaseException:
                stopped.set()
                raise

        threads.side_by_side(job, number)

    def _run(self, what_ifs: Sequence[_WhatIf], beat: Beat = lambda: None) -> None:
        nodes = in_order(self.side.graph, set().union(*(each.stale for each in what_ifs)))
        for node, dead in zip(nodes, last_uses(nodes, self.baseline), strict=True):
            going = [each for each in what_ifs if node in each.stale and not each.failure]
            self._step(node, going)
            beat()
            for each, name in product(going, dead):
                each.changed.pop(name, None)

    def _step(self, node: Node, what_ifs: Sequence[_WhatIf]) -> None:
        side = self.side
        fetch = _Fetched(side).__getitem__
        with self._lock:
            given = {each: each.read(node.reads, fetch) for each in what_ifs}
        plain = {x: values for x, values in given.items() if node not in x.nodes}
        stacked = dict(zip(plain, _stacked(side, node, list(plain.values())), strict=False))
        for each, values in given.items():
            try:
                if each in plain:
                    made = stacked.get(each) or side.run_node(node, values)
                else:
                    with self._lock:
                        made = each.nodes[node](node, values)
                with self._lock:
                    each.take(made)
            except NodeError as error:
                each.failure = error


class _StoppedError(Exception):
    """Another thread's run was cancelled, or has failed."""


class _Fetched(dict[str, Value]):
    """A side's values, each fetched once for all the runs that read it."""

    def __init__(self, side: Side) -> None:
        self._side = side

    def __missing__(self, name: str) -> Value:
        self[name] = value = self._side.value(name)
        return value


def plus_error(ours: Value, before: Value, after: Value) -> Value:
    """Return our value, moved as `after` is from `before`."""
    if not all(isinstance(each, np.ndarray) for each in (ours, before, after)):
        return after
    if not ours.shape == before.shape == after.shape or after.dtype != ours.dtype:
        return after
    if not dtypes.is_float(ours.dtype):
        return np.where(before == after, ours, after)
    a, b, c = (dtypes.widen(each) for each in (ours, before, after))
    with np.errstate(all="ignore"):
        moved = np.subtract(c, b, out=memory.empty(a.shape, np.result_type(a, b, c)))
        moved += a
        is_finite, moved = np.isfinite(moved), dtypes.convert(moved, ours.dtype)
    if is_finite.all():
        return moved
    return np.where(is_finite, moved, np.where(before == after, ours, after))


def _stacked(side: Side, node: Node, given: list[dict[str, Value]]) -> list[dict[str, Value]]:
    """Multiply several runs' few rows by one large weight at once, if that is the node's work."""
    if node.op not in ("MatMul", "MatMulNBits") or len(given) < 2 or side.scenario.edits:
        return []
    (left, right, *rest), first = filter(None, node.inputs), given[0]
    rows, weight = [each[left] for each in given], first[right]
    if (
        any(each[name] is not first[name] for each in given for name in (right, *rest))
        or any((x.shape, x.dtype) != (rows[0].shape, rows[0].dtype) for x in rows)
        or (node.op == "MatMul" and weight.ndim != 2)
        or weight.size < STACKED_WEIGHTS
        or not rows[0].size
        # A narrow weight may have to be expanded again for each product.
        or (weight.itemsize >= 4 and math.prod(rows[0].shape[:-1]) > STACKED_ROWS)
    ):
        return []
    stack = np.stack(rows, out=memory.empty((len(rows), *rows[0].shape), rows[0].dtype))
    with suppress(NodeError):
        ((name, products),) = side.run_node(node, {**first, left: stack}).items()
        return [{name: each} for each in products]
    return []


def _replaced(value: Value, replacement: Replacement) -> Value:
    result = replacement(value) if callable(replacement) else replacement
    if isinstance(result, np.ndarray):
        result = result.view()  # kernels rely on read-only inputs, but the array is the caller's
        result.setflags(write=False)
    return result
