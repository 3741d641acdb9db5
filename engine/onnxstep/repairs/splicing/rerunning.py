"""Runs variants of one model, recomputing only what differs from a run that is kept."""

from collections.abc import Mapping

import numpy as np

from onnxstep.execution.machine import Machine
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.regions import downstream, in_order
from onnxstep.experiments.sides import walk_nodes
from onnxstep.model.graph import Model, Node
from onnxstep.progress import Beat
from onnxstep.repairs.splicing.tidying import Contents
from onnxstep.tensors.values import Value


class KeptRun:
    """A name must mean the same weight in every variant, as it does in those of one `Splicer`."""

    def __init__(self, model: Model, scenario: Scenario, contents: Contents, budget: int) -> None:
        self._run, self._contents = Run(model, scenario, budget), contents
        self._nodes = {(contents.of_node(node), node.outputs) for node in model.graph.steps}

    def outputs(self, beat: Beat) -> dict[str, Value]:
        while self._run.extend():
            beat()
        return {name: self._value(name) for name in self._run.model.graph.outputs}

    def outputs_of(self, variant: Model, scenario: Scenario, beat: Beat) -> dict[str, Value]:
        """Raises NodeError."""
        graph, machine, kept = variant.graph, Machine(variant, scenario), self._run.model.graph
        changed = {
            x for x in graph.steps if (self._contents.of_node(x), x.outputs) not in self._nodes
        }
        moved: set[str] = set()

        def fetch(name: str) -> Value:
            if name in scenario.inputs:
                return scenario.inputs[name]
            return graph.weights[name].load() if name in graph.weights else self._value(name)

        def run(node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
            beat()
            if node not in changed and moved.isdisjoint(values):
                return {name: self._value(name) for name in node.outputs if name}
            made = machine.run_node(node, values)
            may_heal = moved.isdisjoint(values) or node in changed
            is_same = {
                n: may_heal and n in kept.producers and _equal(x, self._value(n))
                for n, x in made.items()
            }
            moved.update(name for name in made if not is_same[name])
            return made

        stale = changed | downstream(graph, [name for node in changed for name in node.outputs])
        walk = walk_nodes(in_order(graph, stale), fetch, run)
        found = {name: x for made in walk for name, x in made.items() if name in graph.outputs}
        return {name: found[name] if name in found else fetch(name) for name in graph.outputs}

    def _value(self, name: str) -> Value:
        return self._run.value(self._run.root, name)


def _equal(a: Value, b: Value) -> bool:
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and bool(np.array_equal(a, b))
