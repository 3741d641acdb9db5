"""The float type of every node and value under a policy. Runs and written models both follow it."""

from __future__ import annotations

from collections.abc import Iterator

from onnxstep.execution.address import Call
from onnxstep.execution.precision import operators
from onnxstep.execution.precision.overrides import NONE, Matcher
from onnxstep.execution.precision.policy import TYPES, Policy
from onnxstep.execution.precision.rounding import FLOATS
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Graph, Model, Node, ValueType, Weight
from onnxstep.model.program import Driver, body_prefix
from onnxstep.model.shapes import inferred_types
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64
from onnxstep.tensors.values import DType


class Assignment:
    """The types in one graph. It makes those of inner graphs as they are asked for."""

    def __init__(
        self,
        model: Model,
        policy: Policy,
        within: tuple[Assignment, Node, str, Graph] | None = None,
    ) -> None:
        self.model, self.policy = model, policy
        self._inner: dict[Graph, Assignment] = {}
        self._types: dict[Node, DType] = {}
        self._outer: tuple[Assignment, Node] | None = None
        self._matcher: Matcher
        if within is None:
            self.graph, self.prefix = model.graph, ""
            self._matcher, self._inherited = Matcher(model, policy.overrides), NONE
        else:
            outer, caller, name, self.graph = within
            self.prefix = outer.prefix + body_prefix(caller, name)
            # A program's models are each typed as they would be alone.
            self._outer = None if isinstance(caller, Driver) else (outer, caller)
            self._matcher, self._inherited = outer._matcher, outer._rank(caller)

    def address(self, node: Node) -> str:
        return self.prefix + node.name

    def inner(self, node: Node, name: str, graph: Graph) -> Assignment:
        if graph not in self._inner:
            self._inner[graph] = Assignment(self.model, self.policy, (self, node, name, graph))
        return self._inner[graph]

    def inside(self, node: Node) -> list[Assignment]:
        """Return the assignments of a node's subgraphs, or of its function's body."""
        return [self.inner(node, name, body) for name, body in bodies_of(self.model, node).items()]

    def of_call(self, call: Call) -> Assignment:
        """From the main graph's assignment, find that of a graph which is running."""
        caller = call.caller
        if caller is None:
            return self
        return self.of_call(caller.call).inner(caller.node, call.name, call.graph)

    def leaves(self) -> Iterator[tuple[Assignment, Node]]:
        """Yield, in order and at any depth, the steps that have no graphs of their own."""
        for node in self.graph.steps:
            inside = self.inside(node)
            if not inside:
                yield self, node
            for each in inside:
                yield from each.leaves()

    def walk(self) -> Iterator[Assignment]:
        """Yield this assignment, and every one inside it."""
        yield self
        for node in self.graph.steps:
            for each in self.inside(node):
                yield from each.walk()

    def is_overridden(self, node: Node) -> bool:
        return self._rank(node) != NONE

    def is_call(self, node: Node) -> bool:
        """Values pass in and out of a function unchanged, as if it were inlined."""
        return isinstance(node, Driver) or self.model.function_of(node) is not None

    def node_type(self, node: Node) -> DType:
        """Return the type that a node works in. For control flow, that of the values carried."""
        if node not in self._types:
            wanted = self._wanted(node)
            choose = self._carried_type if node.subgraphs else self._possible_type
            self._types[node] = wanted if self.is_call(node) else choose(node, wanted)
        return self._types[node]

    def input_type(self, node: Node, position: int) -> DType | None:
        """Return the type that a float input is converted to, or None if any will do."""
        if self.is_call(node) or operators.ignores_values(node):
            return None
        allowed = operators.allowed_floats(node, position)
        return operators.nearest_allowed(self.node_type(node), allowed)

    def made_type(self, node: Node, position: int) -> DType:
        allowed = operators.allowed_floats(node, position, output=True)
        return operators.nearest_allowed(self.node_type(node), allowed)

    def stored_type(self, node: Node, position: int) -> DType:
        """A result is rounded at once only if every reader would round it in the same way."""
        made = self.made_type(node, position)
        if made.itemsize > 2 and len(demands := self.demands(node.outputs[position])) == 1:
            return min(made, demands.pop() or made, key=lambda dtype: dtype.itemsize)
        return made

    def demands(self, name: str) -> set[DType | None]:
        """Return the types that a value is read in. None stands for being a model's output."""
        found: set[DType | None] = set()
        for node in self.graph.consumers.get(name, ()):
            places = [position for position, each in enumerate(node.inputs) if each == name]
            found |= {self.input_type(node, position) for position in places} - {None}
            for inner in self.inside(node):
                if self.is_call(node):
                    pairs = zip(node.inputs, inner.graph.inputs, strict=False)
                    found.update(*[inner.demands(own) for given, own in pairs if given == name])
                elif name in inner.graph.captures:
                    found |= inner.demands(name)
        if name in self.graph.outputs:
            found |= self._output_demands(name)
        return found

    def weight(self, name: str) -> Weight | None:
        """Return the constant behind a name, looking through captures and function arguments."""
        if name in self.graph.weights or self._outer is None:
            return self.graph.weights.get(name)
        outer, caller = self._outer
        if outer.is_call(caller):
            given = dict(zip(self.graph.inputs, caller.inputs, strict=False)).get(name)
            return outer.weight(given) if given else None
        return None if self.graph.defines(name) else outer.weight(name)

    def _output_demands(self, name: str) -> set[DType | None]:
        if self._outer is None:
            return {None}
        outer, caller = self._outer
        if not outer.is_call(caller):
            return {outer.node_type(caller)}
        pairs = zip(self.graph.outputs, caller.outputs, strict=False)
        return {each for own, taken in pairs if own == name for each in outer.demands(taken)}

    def _rank(self, node: Node) -> int:
        return max(self._inherited, self._matcher.last(self.graph, node, self.address(node)))

    def _wanted(self, node: Node) -> DType:
        if (rank := self._rank(node)) != NONE:
            return TYPES[self.policy.overrides[rank].precision]
        name = self.policy.name
        return operators.mixed_type(node) if name == "mixed" else TYPES[name]

    def _possible_type(self, node: Node, wanted: DType) -> DType:
        if node.domain == "ai.onnx.ml":
            return operators.classical_type(node, wanted)
        if node.op == "BitCast":
            return self._stored_float(node)
        if operators.is_quantised(node):
            scales = [weight.dtype for name in node.inputs if (weight := self.weight(name))]
            return wanted if wanted in scales else FLOAT32
        return operators.nearest_allowed(wanted, operators.allowed_anywhere(node))

    def _stored_float(self, node: Node) -> DType:
        known = inferred_types(self.model).get(self.graph, {})
        stored = [known.get(name, ValueType()).dtype for name in (*node.inputs, *node.outputs)]
        return next((each for each in stored if each is not None and each in FLOATS), FLOAT32)

    def _carried_type(self, node: Node, wanted: DType) -> DType:
        """Be as wide as the nodes at a body's ends, so that a float32 sum stays float32."""
        types = {wanted}.union(*[inner._end_types() for inner in self.inside(node)])
        return types.pop() if len(types) == 1 else FLOAT64 if FLOAT64 in types else FLOAT32

    def _end_types(self) -> set[DType]:
        graph = self.graph
        nodes = [graph.producers[name] for name in graph.outputs if name in graph.producers]
        nodes += [node for name in graph.inputs for node in graph.consumers.get(name, ())]
        return {dtype for node in nodes for dtype in self._outward_types(node)}

    def _outward_types(self, node: Node) -> set[DType]:
        if self.is_call(node):
            return set().union(*[inner._end_types() for inner in self.inside(node)])
        return {self.node_type(node)}
