"""A finished comparison, with what the page looks up in it."""

import threading
from functools import cached_property

from onnxstep.comparison.results import Comparison, Culprit, RegionResult, scenario_of
from onnxstep.errors import Error
from onnxstep.execution.address import locate_node
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.regions import downstream
from onnxstep.model.graph import Node
from onnxstep_app.report.error_curve import last_node
from onnxstep_app.web.compare.requests import Request
from onnxstep_app.web.page import Page

TASK = "compare"
EARLIER = "compared before"  # shown in its place if it fails or is cancelled


class Compared:
    def __init__(self, comparison: Comparison, scenario: Scenario, request: Request) -> None:
        self.comparison, self.scenario, self.request = comparison, scenario, request
        self.graph = comparison.model.graph
        # Held through an export, so that a step can see that it would have to wait.
        self.lock = threading.Lock()

    @cached_property
    def region_of(self) -> dict[str, RegionResult]:
        return {node: region for region in self.comparison.regions for node in region.nodes}

    @cached_property
    def rank_of(self) -> dict[str, int]:
        """The rank of each culprit's nodes, from 1."""
        ranked = reversed(list(enumerate(self.comparison.culprits, 1)))
        return {node: rank for rank, culprit in ranked for node in culprit.nodes}

    @cached_property
    def inner_culprits(self) -> dict[str, Culprit]:
        """Those inside the culprits' graphs, by their nodes' addresses without iterations."""
        found = {}
        for culprit in (each for outer in self.comparison.culprits for each in outer.inside):
            for address in culprit.nodes:
                place = locate_node(self.comparison.model, address)
                found[place.static_prefix + place.name] = culprit
        return found

    @cached_property
    def mismatches(self) -> frozenset[Node]:
        """The nodes after which a new difference shows, or that first pass on an input's."""
        culprits, nodes = self.comparison.culprits, self.graph.by_name
        names = [last_node(self.graph, culprit) for culprit in culprits]
        if any(not culprit.nodes for culprit in culprits):
            differing = (t for t in self.comparison.tensors if t.status in ("created", "inherited"))
            names.append(next((each.node for each in differing if each.node), None))
        return frozenset(nodes[n] for n in names if n and nodes[n] in self.graph.positions)

    @cached_property
    def redrawn(self) -> frozenset[str]:
        """The tensors that were compared on the other side's random draws, not on this run's."""
        edits = scenario_of(self.comparison).edits
        drawn = [edit.name for edit in edits if edit not in self.scenario.edits]
        after = (name for node in downstream(self.graph, drawn) for name in node.outputs)
        return frozenset((*drawn, *after))

    def culprit(self, rank: int) -> Culprit:
        if not 0 < rank <= len(self.comparison.culprits):
            raise Error("This comparison has no such culprit.")
        return self.comparison.culprits[rank - 1]

    def place_of(self, culprit: Culprit) -> dict[str, str | None]:
        """Return the selection that shows a culprit."""
        node = last_node(self.graph, culprit)
        return {"node": node, "tensor": None if node else culprit.tensors[0]}

    def drift(self, page: Page) -> str:
        """Say what has changed in the run since it was compared, if anything has."""
        now, then = page.cursor.main.run.scenario, self.scenario
        changes = {
            "edits": now.edits != then.edits,
            "precision": now.precision != then.precision,
            "seed": now.seed != then.seed,
        }
        return " and ".join(name for name, has_changed in changes.items() if has_changed)


def compared(page: Page) -> Compared | None:
    tasks = page.workspace.tasks
    task, earlier = tasks.get(TASK), tasks.get(EARLIER)
    if task and (task.running or task.result):
        return task.result
    return earlier.result if earlier else None


def required(page: Page) -> Compared:
    if (found := compared(page)) is None:
        raise Error("There is no comparison. Choose something under Against first.")
    return found
