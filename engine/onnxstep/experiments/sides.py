"""A model under a scenario, whose tensors can be read, or its nodes run again, by address."""

import copy
import threading
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from onnxstep.execution.machine import Machine, check_outputs_exist
from onnxstep.execution.plan import last_uses
from onnxstep.execution.precision import Policy
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit, Scenario
from onnxstep.experiments.unrolling import REPORTED_TICKS, flat_scenario, unroll
from onnxstep.model.graph import Model, Node
from onnxstep.model.weights import keep_weights
from onnxstep.progress import Progress, no_progress
from onnxstep.tensors.values import Value

Fetch = Callable[[str], Value]
# Takes a node and what it reads, and returns what it writes.
RunNode = Callable[[Node, Mapping[str, Value]], dict[str, Value]]


class Side:
    """Keeps results within `budget` bytes, and recomputes the others when they are read.

    `model`, `graph` and `scenario` are those of the unrolled run, and `original` is the file's.
    """

    def __init__(
        self,
        model: Model,
        scenario: Scenario,
        budget: int,
        progress: Progress = no_progress,
        opened: Container[str] = (),
    ) -> None:
        check_outputs_exist(model.graph)
        if budget:
            keep_weights(model)
        self._progress, self.budget = progress, budget
        self.original, self.original_scenario = model, scenario
        self.unrolling = unroll(model, scenario, progress, opened)
        self.model, self.graph = self.unrolling.model, self.unrolling.model.graph
        self._set_scenario(flat_scenario(scenario, self.graph))

    def value(self, name: str) -> Value:
        """Return an input, a weight or a result. Raises NodeError if the run fails before it."""
        run = self.run
        if name in self.graph.producers:
            order, ticks = run.made_at(run.root, name), 0
            # A long loop reports from inside, since that is where it can be cancelled.
            while not run.has_passed(order) and run.extend():
                if (ticks := ticks + 1) % REPORTED_TICKS == 0:
                    writer = self.graph.producers[name]
                    self._progress(f"Running up to '{writer.name}'", ticks, None)
        return run.value(run.root, name)

    def outputs(self) -> dict[str, Value]:
        return {name: self.value(name) for name in self.graph.outputs}

    def under(self, scenario: Scenario) -> "Side":
        """Return a side with the same flat graph and another scenario."""
        other = copy.copy(self)
        other._set_scenario(scenario)
        return other

    def in_precision(self, policy: Policy | None) -> "Side":
        return self.under(replace(self.scenario, precision=policy))

    def with_values(self, node: Node, values: Mapping[str, Value]) -> "Side":
        """Return this side with other results for a node. It takes over what this one holds."""
        edits = (*self.scenario.edits, *(Edit("", *each) for each in values.items()))
        other, run = self.under(replace(self.scenario, edits=edits)), self.run
        start = run.history.first_from((self.graph.positions[node],))
        other.run = run.fork(other.scenario, start)
        self._set_scenario(self.scenario)
        return other

    def run_node(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        """Several threads may call this at once."""
        if not hasattr(own := self._of_thread, "machine"):
            own.machine = Machine(self.model, self.scenario)
        return cast(Machine, own.machine).run_node(node, values)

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

    def _set_scenario(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.run = Run(self.model, scenario, self.budget)
        self._of_thread = threading.local()


def walk_nodes(nodes: Sequence[Node], fetch: Fetch, run: RunNode) -> Iterator[dict[str, Value]]:
    """Hold just the results that a later one of the nodes reads."""
    live: dict[str, Value] = {}
    for node, dead in zip(nodes, last_uses(nodes), strict=True):
        live |= (made := run(node, {n: live[n] if n in live else fetch(n) for n in node.reads}))
        for name in dead:
            live.pop(name, None)
        yield made
