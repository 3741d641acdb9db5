"""The policy of a model that is to be written: which nodes are free to choose, and which not."""

from collections.abc import Iterable, Iterator

from onnxstep.execution.precision import Override, Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.operators import allowed_floats, is_control_flow
from onnxstep.execution.precision.policy import TYPES
from onnxstep.execution.precision.rounding import FLOATS
from onnxstep.model.graph import Node
from onnxstep.repairs.float16.stored_types import StoredTypes


def is_cast(node: Node) -> bool:
    return not node.domain and node.op in ("Cast", "CastLike") and len(node.outputs) == 1


class Keeping:
    """Makes policies from the user's own and a set of nodes to keep in float32."""

    def __init__(self, types: Assignment, stored: StoredTypes) -> None:
        self._types, self._stored = types, stored
        self.unable = list(self._unable())  # ONNX doesn't let these take the narrow type
        leaves = [(inner, node) for inner, node in types.leaves() if not inner.is_overridden(node)]
        # The written model has Casts only where types meet, so the old ones never round.
        self._casts = [inner.address(node) for inner, node in leaves if _is_free_cast(inner, node)]
        fixed = {*self._casts, *self.unable}
        self.free = {
            address: (inner, node)
            for inner, node in leaves
            if (address := inner.address(node)) not in fixed and inner.node_type(node).itemsize == 2
        }

    def trial_policy(self, kept: Iterable[str]) -> Policy:
        """Return the policy that computes what the written model would."""
        return self.policy([*kept, *self._casts])

    def policy(self, kept: Iterable[str]) -> Policy:
        own = self._types.policy
        wide = [Override("node", address) for address in kept]
        return Policy(own.name, (*wide, *own.overrides)).keeping(self.unable)

    def with_casts(self, kept: frozenset[str]) -> list[str]:
        """Return `kept` in the model's order, with the Casts that would round its values."""
        types, casts = Assignment(self._types.model, self.trial_policy(kept)), set(self._casts)
        return [
            address
            for inner, node in types.leaves()
            if (address := inner.address(node)) in kept
            or (address in casts and self._is_between_wide(inner, node))
        ]

    def _is_between_wide(self, types: Assignment, cast: Node) -> bool:
        if not self._is_float(types, cast.inputs[0]) and not self._is_float(types, cast.outputs[0]):
            return False
        return self._comes_wide(types, cast.inputs[0]) and self._goes_wide(types, cast.outputs[0])

    def _comes_wide(self, types: Assignment, name: str) -> bool:
        maker = types.graph.producers.get(name)
        if maker is None or types.is_call(maker) or not self._is_float(types, name):
            return True
        if is_cast(maker):
            return self._comes_wide(types, maker.inputs[0])
        return types.node_type(maker).itemsize > 2

    def _goes_wide(self, types: Assignment, name: str) -> bool:
        if name in types.graph.outputs or not self._is_float(types, name):
            return True
        readers = types.graph.consumers.get(name, [])
        if any(is_cast(node) for node in readers):
            return any(
                self._goes_wide(types, node.outputs[0])
                if is_cast(node)
                else bool(types.inside(node)) or types.node_type(node).itemsize > 2
                for node in readers
            )
        return any(dtype is None or dtype.itemsize > 2 for dtype in types.demands(name))

    def _is_float(self, types: Assignment, name: str) -> bool:
        kind = self._stored.of(types.graph, name)
        return kind.dtype is None or kind.dtype in FLOATS

    def _unable(self) -> Iterator[str]:
        for types in self._types.walk():
            for node in types.graph.steps:
                if not types.is_call(node) and not self._can_be_written(types, node):
                    yield types.address(node)

    def _can_be_written(self, types: Assignment, node: Node) -> bool:
        dtype = types.node_type(node)
        if dtype == TYPES["fp32"]:
            return True
        if node.subgraphs and (node.op == "SequenceMap" or not is_control_flow(node)):
            return False
        # No Cast converts a sequence, so those keep the type that they have.
        if not node.subgraphs and self._stored.holds_container(types.graph, node):
            return False
        inputs = [(i, name) for i, name in enumerate(node.inputs) if name]
        outputs = [(i, name) for i, name in enumerate(node.outputs) if name]
        uses = [(types.input_type(node, i), allowed_floats(node, i), n) for i, n in inputs]
        uses += [(types.made_type(node, i), allowed_floats(node, i, True), n) for i, n in outputs]
        return all(
            used is None or not allowed or used in allowed or not self._is_float(types, name)
            for used, allowed, name in uses
        )


def _is_free_cast(types: Assignment, node: Node) -> bool:
    """A Cast of a constant is not: it is where that constant is clamped."""
    return is_cast(node) and bool(node.inputs) and types.weight(node.inputs[0]) is None
