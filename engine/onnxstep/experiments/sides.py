"""A model under a scenario, whose main graph can be read, or run again, a node at a time."""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from onnxstep.execution.machine import Machine, check_outputs_exist
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit, Scenario
from onnxstep.model.graph import Model, Node
from onnxstep.progress import Progress, no_progress
from onnxstep.tensors.values import Value

REPORTED_TICKS = 1000

Fetch = Callable[[str], Value]
# Takes a node and what it reads, and returns what it writes.
RunNode = Callable[[Node, Mapping[str, Value]], dict[str, Value]]


class Side:
    """Keeps results within `budget` bytes, and recomputes the others when they are read."""

    def __init__(
        self, model: Model, scenario: Scenario, budget: int, progress: Progress = no_progress
    ) -> None:
        check_outputs_exist(model.graph)
        self._progress = progress
        self.model, self.graph, self.budget = model, model.graph, budget
        self.run = Run(model, scenario, budget)
        self._set_scenario(scenario)

    def value(self, name: str) -> Value:
        """Return an input, a weight or a result. Raises NodeError if the run fails before it."""
        if name not in self.graph.producers:
            return self._start.values[name]
        run = self.run
        order, ticks = run.birth(run.root, name), 0
        # A long loop reports from inside, since that is where it can be cancelled.
        while not run.has_passed(order) and run.extend():
            if (ticks := ticks + 1) % REPORTED_TICKS == 0:
                self._progress(f"Running up to '{self.graph.producers[name].name}'", ticks, None)
        return run.value(run.root, name)

    def with_values(self, node: Node, values: Mapping[str, Value]) -> "Side":
        """Return this side with other results for a node. It takes over what this one holds."""
        edits = (*self.scenario.edits, *(Edit("", *each) for each in values.items()))
        other, run = copy.copy(self), self.run
        other._set_scenario(replace(self.scenario, edits=edits))
        start = run.history.first_from((self.graph.positions[node],))
        other.run, self.run = (
            run.fork(other.scenario, start),
            Run(self.model, run.scenario, self.budget),
        )
        return other

    def _set_scenario(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._machine = Machine(self.model, scenario)
        self._start = self._machine.frame.copy()

    def outputs(self) -> dict[str, Value]:
        return {name: self.value(name) for name in self.graph.outputs}

    def run_node(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        """Run one node on `values`. Inputs and weights that are not among them are our own."""
        machine = self._machine
        machine.frame = self._start.copy()
        machine.frame.values.update(values)
        machine.frame.position = self.graph.positions[node]
        made = zip(node.outputs, machine.finish_step(), strict=True)
        return {name: value for name, value in made if name}

    def run_nodes(
        self,
        nodes: Sequence[Node],
        fetch: Fetch,
        wanted: Collection[str],
        run_node: RunNode | None = None,
    ) -> dict[str, Value]:
        """Run some nodes in order, with `fetch` for whatever they read from outside."""
        walk = walk_nodes(nodes, fetch, run_node or self.run_node)
        return {name: value for made in walk for name, value in made.items() if name in wanted}


def walk_nodes(nodes: Sequence[Node], fetch: Fetch, run: RunNode) -> Iterator[dict[str, Value]]:
    """Yield each node's results, holding on only to those that a later one of `nodes` reads."""
    readers = Counter(name for node in nodes for name in node.reads)
    live: dict[str, Value] = {}
    for node in nodes:
        reads = node.reads
        made = run(node, {name: live[name] if name in live else fetch(name) for name in reads})
        live.update(made)
        readers.subtract(reads)
        for name in (*reads, *made):
            if readers[name] <= 0:
                live.pop(name, None)
        yield made
