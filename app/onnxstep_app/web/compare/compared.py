"""A finished comparison, with what the page looks up in it."""

import threading
from functools import cached_property

from onnxstep.comparison import Comparison, Culprit, RegionResult, addresses_of, run_of
from onnxstep.errors import Error
from onnxstep.execution import DONE, Execution, Order, Scenario, call_of, site_of
from onnxstep.present import last_node
from onnxstep.wording import decibels
from onnxstep_app.web.compare.requests import Request
from onnxstep_app.web.page import Page, Selection

TASK = "compare"


class Compared:
    """Nodes and tensors go by address, as the comparison's flat graph names them."""

    def __init__(self, comparison: Comparison, scenario: Scenario, request: Request) -> None:
        self.comparison, self.scenario, self.request = comparison, scenario, request
        self.graph, _, self.adopted = run_of(comparison)
        # Held through an export, so that a step can see that it would have to wait.
        self.lock = threading.Lock()

    @cached_property
    def region_of(self) -> dict[str, RegionResult]:
        return {node: region for region in self.comparison.regions for node in region.nodes}

    def rank_of(self, node: str | None) -> int:
        """Return the rank, from 1, of the culprit that any execution of a node is in, or 0."""
        found = self.graph.by_name.get(node or "")
        return self._ranks.get(site_of(found), 0) if found else 0

    def sites_around(self, address: str) -> list[str]:
        """Return a node's address without iterations, and those of the nodes that it is inside."""
        call = call_of(node := self.graph.by_name[address])
        outer = (each.caller for each in call.outwards() if not each.is_model) if call else ()
        return [site_of(node), *(x.call.prefix(iterations=False) + x.node.name for x in outer if x)]

    def node_at(self, selection: Selection | None) -> str | None:
        """Return the address of the selected node."""
        if selection is None or selection.node is None:
            return None
        address = self._prefix(selection) + selection.node.name
        return address if address in self.graph.by_name else None

    def tensor_at(self, selection: Selection, name: str) -> str:
        """Return the address of a tensor that the selected graph can see."""
        holder = selection.call and selection.cursor.run.holder(selection.call, name)
        if holder:
            return holder.prefix() + name
        return self._prefix(selection) + name if selection.graph.defines(name) else name

    def order_of(self, address: str) -> Order:
        """Return when a node completes."""
        node, main = self.graph.by_name[address], self.comparison.model.graph
        return node.origin.order if isinstance(node, Execution) else (main.positions[node], DONE)

    @cached_property
    def mismatches(self) -> frozenset[Order]:
        """When each new difference shows, or an input's is first passed on."""
        culprits = self.comparison.culprits
        names = [last_node(self.graph, culprit) for culprit in culprits]
        if None in names:
            differing = (t for t in self.comparison.tensors if t.status in ("created", "inherited"))
            names.append(next((each.node for each in differing if each.node), None))
        return frozenset(self.order_of(name) for name in names if name)

    @cached_property
    def _ranks(self) -> dict[str, int]:
        ranked = reversed(list(enumerate(self.comparison.culprits, 1)))
        nodes = ((rank, self.graph.by_name[n]) for rank, x in ranked for n in addresses_of(x))
        return {site_of(node): rank for rank, node in nodes}

    @cached_property
    def _first_calls(self) -> dict[str, str]:
        calls = (call for node in reversed(self.graph.steps) if (call := call_of(node)))
        return {call.prefix(iterations=False): call.prefix() for call in dict.fromkeys(calls)}

    def _prefix(self, selection: Selection) -> str:
        """Until the run has entered a graph, its first execution is meant."""
        if selection.call:
            return selection.call.prefix()
        return self._first_calls.get(selection.prefix, selection.prefix)

    def culprit(self, rank: int) -> Culprit:
        if not 0 < rank <= len(self.comparison.culprits):
            raise Error("This comparison has no such culprit.")
        return self.comparison.culprits[rank - 1]

    def impact_of(self, culprit: Culprit) -> tuple[str, str]:
        """Return the name of what culprits are ranked by, unless it is SQNR, and one's figure."""
        metric = (goal := self.comparison.metric.goal).metric
        if goal.is_plain or culprit.impact_metric is None:
            return "", decibels(culprit.impact_db)
        return metric.name, metric.text(culprit.impact_metric)

    def place_of(self, culprit: Culprit) -> dict[str, str | None]:
        """Return the selection that shows a culprit."""
        node = last_node(self.graph, culprit)
        return {"node": node, "tensor": None if node else next(iter(culprit.tensors), None)}

    def drift(self, page: Page) -> str:
        """Say what has changed in the run since it was compared, if anything has."""
        now, then = page.run.scenario, self.scenario
        changes = {
            "edits": now.edits != then.edits,
            "precision": now.precision != then.precision,
            "seed": now.seed != then.seed,
        }
        return " and ".join(name for name, has_changed in changes.items() if has_changed)


def compared(page: Page) -> Compared | None:
    """While another is under way there is none. If that fails, the one before is back."""
    task = page.workspace.tasks.get(TASK)
    return None if task is None else task.result if task.running else task.latest


def required(page: Page) -> Compared:
    if (found := compared(page)) is None:
        raise Error("There is no comparison. Choose something under Against first.")
    return found
