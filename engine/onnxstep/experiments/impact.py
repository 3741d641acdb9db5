"""What becomes of a model's outputs when some of its tensors, or nodes, are changed."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from onnxstep.execution.failures import NodeError
from onnxstep.experiments.masks import Mask
from onnxstep.experiments.regions import downstream
from onnxstep.experiments.sides import RunNode, Side, walk_nodes
from onnxstep.model.graph import Node
from onnxstep.tensors import metrics
from onnxstep.tensors.values import Value

# A value, or a function from the value that the tensor would have had.
Replacement = Value | Callable[[Value], Value]


class Impact:
    """Recomputes only what depends on a change, and takes the rest from the side's own run."""

    def __init__(self, side: Side, mask: Mask | None = None) -> None:
        self.side = side
        self.mask = mask or Mask(side)
        self.baseline = side.outputs()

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
        stale = {*downstream(side.graph, [*tensors, *written]), *nodes}

        def fetch(name: str) -> Value:
            value = side.value(name)
            return _replaced(value, tensors[name]) if name in tensors else value

        def run(node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
            made = nodes.get(node, side.run_node)(node, values)
            return made | {n: _replaced(made[n], tensors[n]) for n in made if n in tensors}

        found = {}
        for made in walk_nodes(sorted(stale, key=side.graph.positions.__getitem__), fetch, run):
            found.update({name: made[name] for name in made if name in self.baseline})
        return {name: found[name] if name in found else fetch(name) for name in self.baseline}

    def db(
        self,
        tensors: Mapping[str, Replacement] | None = None,
        nodes: Mapping[Node, RunNode] | None = None,
    ) -> float:
        """Return the outputs' SQNR after a change. One that stops the run has ruined them."""
        try:
            return self.sqnr(self.outputs(tensors, nodes))
        except NodeError:
            return metrics.RUINED_DB

    def sqnr(self, outputs: Mapping[str, Value]) -> float:
        """Return the SQNR of the worst output, so that a large one can't hide a small one."""
        return worst_sqnr(((self.baseline[name], outputs[name]) for name in outputs), self.mask)


def worst_sqnr(pairs: Iterable[tuple[Value, Value]], mask: Mask) -> float:
    found = (metrics.sqnr(ours, theirs, mask.over(ours)) for ours, theirs in pairs)
    return min(found, default=metrics.EXACT_DB)


def _replaced(value: Value, replacement: Replacement) -> Value:
    result = replacement(value) if callable(replacement) else replacement
    if isinstance(result, np.ndarray):
        result = result.view()  # kernels rely on read-only inputs, but the array is the caller's
        result.setflags(write=False)
    return result
