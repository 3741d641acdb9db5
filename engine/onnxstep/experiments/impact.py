"""What becomes of a model's outputs when some of its tensors, or nodes, are changed."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from onnxstep.execution.failures import NodeError
from onnxstep.experiments.regions import downstream, in_order
from onnxstep.experiments.scores import RUINED, Score
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import RunNode, Side
from onnxstep.model.graph import Node
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Value

# A value, or a function from the value that the tensor would have had.
Replacement = Value | Callable[[Value], Value]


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
        side, tensors, nodes = self.side, tensors or {}, nodes or {}
        written = [name for node in nodes for name in node.outputs]
        stale = in_order(side.graph, {*downstream(side.graph, [*tensors, *written]), *nodes})

        def fetch(name: str) -> Value:
            value = side.value(name)
            return _replaced(value, tensors[name]) if name in tensors else value

        def run(node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
            made = nodes.get(node, side.run_node)(node, values)
            return made | {n: _replaced(made[n], tensors[n]) for n in made if n in tensors}

        found = side.run_nodes(stale, fetch, self.baseline, run)
        return {name: found[name] if name in found else fetch(name) for name in self.baseline}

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
    replaced = np.where(before == after, ours, after)
    if not dtypes.is_float(ours.dtype):
        return replaced
    a, b, c = (dtypes.widen(each) for each in (ours, before, after))
    with np.errstate(all="ignore"):
        moved = np.asarray(a + (c - b))
        return np.where(np.isfinite(moved), dtypes.convert(moved, ours.dtype), replaced)


def _replaced(value: Value, replacement: Replacement) -> Value:
    result = replacement(value) if callable(replacement) else replacement
    if isinstance(result, np.ndarray):
        result = result.view()  # kernels rely on read-only inputs, but the array is the caller's
        result.setflags(write=False)
    return result
