"""What becomes of a model's outputs when some of its tensors, or nodes, are changed."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from onnxstep.execution.failures import NodeError
from onnxstep.experiments.regions import downstream, in_order
from onnxstep.experiments.scores import RUINED, Score
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Live, RunNode, Side
from onnxstep.model.graph import Node
from onnxstep.tensors import dtypes, memory
from onnxstep.tensors.values import Value

# A value, or a function from the value that the tensor would have had.
Replacement = Value | Callable[[Value], Value]


STACKED_WEIGHTS, STACKED_ROWS = 1 << 18, 128  # a product of few rows mostly reads its weights


class _WhatIf:
    """One run with some tensors replaced, and some nodes run again whatever they read."""

    def __init__(
        self,
        side: Side,
        tensors: Mapping[str, Replacement],
        nodes: Collection[Node],
        watched: Collection[str],
    ) -> None:
        written = [name for node in nodes for name in node.outputs]
        self.stale = {*downstream(side.graph, [*tensors, *written]), *nodes}
        self.live = Live(self.stale, partial(_fetched, side, tensors))
        self._side, self._tensors, self._watched = side, tensors, watched
        self._found: dict[str, Value] = {}

    def take(self, node: Node, made: dict[str, Value]) -> None:
        made = made | {n: _replaced(made[n], self._tensors[n]) for n in made if n in self._tensors}
        self._found.update((name, x) for name, x in made.items() if name in self._watched)
        self.live.take(node, made)

    def outputs(self) -> dict[str, Value]:
        found, own = self._found, partial(_fetched, self._side, self._tensors)
        return {name: found[name] if name in found else own(name) for name in self._watched}


class Impact:
    """Recomputes only what depends on a change, and takes the rest from the side's own run."""

    def __init__(self, side: Side, scorer: Scorer, watched: Collection[str] | None = None) -> None:
        """`watched` are the tensors that take the outputs' place."""
        self.side, self._scorer = side, scorer
        self.baseline = side.outputs() if watched is None else {n: side.value(n) for n in watched}

    def outputs(
        self,
        tensors: Mapping[str, Replacement] | None = None,
        nodes: Mapping[Node, RunNode] | None = None,
    ) -> dict[str, Value]:
        """Return the outputs with `tensors` replaced, and `nodes` run by other functions.

        Raises NodeError if a node can't work on what it then gets.
        """
        side, nodes = self.side, nodes or {}
        what_if = _WhatIf(side, tensors or {}, nodes, self.baseline)
        for node in in_order(side.graph, what_if.stale):
            what_if.take(node, nodes.get(node, side.run_node)(node, what_if.live.read_by(node)))
        return what_if.outputs()

    def outputs_of_each(
        self, changes: Sequence[Mapping[str, Replacement]]
    ) -> list[dict[str, Value] | None]:
        """Run several at once, so that a weight is read and expanded once. None is a failure."""
        side, failed = self.side, set[_WhatIf]()
        what_ifs = [_WhatIf(side, each, (), self.baseline) for each in changes]
        for node in in_order(side.graph, (node for each in what_ifs for node in each.stale)):
            given = {
                x: x.live.read_by(node) for x in what_ifs if node in x.stale and x not in failed
            }
            stacked = _stacked(side, node, list(given.values()))
            for place, (what_if, values) in enumerate(given.items()):
                try:
                    what_if.take(node, stacked[place] if stacked else side.run_node(node, values))
                except NodeError:
                    failed.add(what_if)
        return [None if each in failed else each.outputs() for each in what_ifs]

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
        or not 0 < math.prod(rows[0].shape[:-1]) <= STACKED_ROWS
    ):
        return []
    with suppress(NodeError):
        ((name, products),) = side.run_node(node, {**first, left: np.stack(rows)}).items()
        return [{name: each} for each in products]
    return []


def _fetched(side: Side, tensors: Mapping[str, Replacement], name: str) -> Value:
    value = side.value(name)
    return _replaced(value, tensors[name]) if name in tensors else value


def _replaced(value: Value, replacement: Replacement) -> Value:
    result = replacement(value) if callable(replacement) else replacement
    if isinstance(result, np.ndarray):
        result = result.view()  # kernels rely on read-only inputs, but the array is the caller's
        result.setflags(write=False)
    return result
