"""What can be worked out before any run: each node's kernel, and when each value dies."""

from collections import defaultdict
from dataclasses import dataclass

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
        self._steps: dict[Graph, tuple[Step, ...]] = {}

    def steps(self, graph: Graph) -> tuple[Step, ...]:
        if graph not in self._steps:
            self._steps[graph] = _plan_steps(graph)
        return self._steps[graph]

    def bind(self, call: Call, step: Step) -> Bound:
        node = step.node
        step.random = takes_rng(node)
        if self.types is None or (isinstance(node, Execution) and node.is_argument):
            run = bind(self.model, node)
        else:
            origin = node.origin if isinstance(node, Execution) else Address(call, node)
            run = bind_rounding(self.types.of_call(origin.call), origin.node)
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


def _plan_steps(graph: Graph) -> tuple[Step, ...]:
    needed = set(graph.outputs)
    steps = []
    for position in reversed(range(len(graph.steps))):
        node = graph.steps[position]
        touched = dict.fromkeys((*node.reads, *node.outputs))
        dead = tuple(n for n in touched if n not in needed and n not in graph.weights)
        # An omitted output is written under "", and must be gone before it passes for an input.
        needed.update(name for name in dead if name)
        steps.append(Step(node, position, dead))
    return tuple(reversed(steps))
