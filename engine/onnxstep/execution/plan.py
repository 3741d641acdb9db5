"""What can be worked out before any run: each node's kernel, and when each value dies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from onnxstep.execution.address import Address, Call
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.simulation import bind_rounding
from onnxstep.execution.unrolled import Caller, Execution, UnrolledModel
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.ops import registry
from onnxstep.ops.binder import Bound, bind, takes_rng
from onnxstep.tensors.values import Tensor

PLANS_KEPT = 4  # a precision search makes a new policy for every try


@dataclass(slots=True, eq=False)
class Step:
    node: Node
    position: int
    dead: tuple[str, ...]  # the values that nothing reads after this step
    run: Bound | None = None  # bound when first reached, so that opening a model stays quick
    random: bool = False


class Plan:
    """The steps of a model's graphs under one precision policy."""

    def __init__(self, model: Model, policy: Policy | None) -> None:
        self.model = model
        # A policy names nodes as the file has them.
        original = model.original if isinstance(model, UnrolledModel) else model
        self.types = Assignment(original, policy) if policy else None
        self.small_weights: dict[Graph, dict[str, Tensor]] = defaultdict(dict)
        self._roundings = model.derived.setdefault((bind_rounding, registry.revision()), {})
        self._steps: dict[Graph, tuple[Step, ...]] = {}

    def steps(self, graph: Graph) -> tuple[Step, ...]:
        if graph not in self._steps:
            deaths = self.model.derived.setdefault(last_uses, {})  # the same under every policy
            if graph not in deaths:
                deaths[graph] = last_uses(graph.steps, (*graph.outputs, *graph.weights))
            self._steps[graph] = tuple(map(Step, graph.steps, count(), deaths[graph]))
        return self._steps[graph]

    def bind(self, call: Call, step: Step) -> Bound:
        node = step.node
        step.random = takes_rng(node)
        if self.types is None or (isinstance(node, Execution) and node.is_argument):
            run = bind(self.model, node)
        else:
            origin = node.origin if isinstance(node, Execution) else Address(call, node)
            run = bind_rounding(self.types.of_call(origin.call), origin.node, self._roundings)
        step.run = node.gathering(run) if isinstance(node, Caller) else run
        return step.run


def plan_for(model: Model, policy: Policy | None = None) -> Plan:
    """Return the model's plan, made anew only for another policy or after a kernel is added."""
    plans: dict[object, Plan] = model.derived.setdefault(Plan, {})
    key = (policy, registry.revision())
    plans[key] = plan = plans.pop(key, None) or Plan(model, policy)
    for oldest in list(plans)[:-PLANS_KEPT]:
        plans.pop(oldest, None)
    return plan


def last_uses(nodes: Sequence[Node], lasting: Iterable[str] = ()) -> list[tuple[str, ...]]:
    """Return, for each node, the values that no later one reads."""
    needed, deaths = set(lasting), []
    for node in reversed(nodes):
        touched = dict.fromkeys((*node.reads, *node.outputs))
        deaths.append(tuple([name for name in touched if name not in needed]))
        # An omitted output is written under "", and must be gone before it passes for an input.
        needed.update(filter(None, deaths[-1]))
    return deaths[::-1]
