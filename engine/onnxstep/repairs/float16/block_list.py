"""The nodes that onnxruntime's float16 converter must be told to leave, to match a policy.

They are more than the kept nodes, because of how that converter works:

- It narrows every Constant that is not listed, and every initializer that an unlisted node reads.
- It raises a constant that is too small to 6e-8, where rounding gives zero.
- It puts all of its Casts in the main graph, so an inner graph stays wide as a whole or not at all.
- It wraps each listed node in Casts, and then joins Casts that follow one another. That leaves a
  listed Cast reading float16, whereas one that is not listed goes away.
"""

from collections.abc import Iterator

import numpy as np

from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.constants import changed_constants
from onnxstep.execution.precision.rounding import FLOATS, overflowing, rounded
from onnxstep.model.graph import Model, Node
from onnxstep.model.program import MAIN, parts_of
from onnxstep.programs.walking import policy_for
from onnxstep.repairs.float16.stored_types import StoredTypes
from onnxstep.tensors.dtypes import FLOAT16, FLOAT32


def block_list(model: Model, policy: Policy) -> list[Node]:
    """Return nodes of the main graph, in its order."""
    model, policy = parts_of(model)[MAIN], policy_for(model, MAIN, policy)
    types, graph, stored = Assignment(model, policy), model.graph, StoredTypes(model, {})
    wide = {node for node in graph.steps if _is_wide(types, stored, node)}
    listed = {node for node in wide if node.op != "Cast" or node.inputs[0] in graph.initializers}
    constants = {node.outputs[0]: node for node in graph.nodes if node.is_constant}
    for name in _spoilt_constants(types, wide):
        listed.update([constants[name]] if name in constants else [])
        # A listed Constant reaches its narrow readers through a Cast, which doesn't clamp.
        if name not in constants or overflowing(graph.weights[name].load(), FLOAT16).any():
            listed.update(graph.consumers.get(name, ()))
    return [node for node in graph.nodes if node in listed]


def plain_constants(model: Model) -> list[Node]:
    """Return the Constants that the file may hold as `value_float` or `value_floats`.

    The converter leaves those in float32 but takes them for float16, unless they are listed.
    """
    values = {node: node.attributes["value"] for node in model.graph.nodes if node.is_constant}
    return [
        node
        for node, value in values.items()
        if value.dtype == FLOAT32 and len(value.shape) < 2
        if not overflowing(value.load(), FLOAT16).any()
    ]


def _is_wide(types: Assignment, stored: StoredTypes, node: Node) -> bool:
    if inside := [each for inner in types.inside(node) for each in inner.walk()]:
        weights = [weight for each in inside for weight in each.graph.weights.values()]
        if types.is_call(node) and any(weight.dtype == FLOAT32 for weight in weights):
            return True  # it never looks into a function
        return any(
            step.op != "Cast" and _is_wide_step(each, stored, step)
            for each in inside
            for step in each.graph.steps
        )
    return _is_wide_step(types, stored, node)


def _is_wide_step(types: Assignment, stored: StoredTypes, node: Node) -> bool:
    dtypes = (stored.of(types.graph, name).dtype for name in (*node.inputs, *node.outputs) if name)
    return types.node_type(node).itemsize > 2 and any(x is None or x in FLOATS for x in dtypes)


def _spoilt_constants(types: Assignment, wide: set[Node]) -> Iterator[str]:
    """Yield the constants that some reader would get otherwise than under the policy."""
    zeroed = {each.name for each in changed_constants(types) if each.change == "zeroed"}
    for name, weight in types.graph.weights.items():
        readers = wide.intersection(types.graph.consumers.get(name, ()))
        if weight.dtype != FLOAT32 or not (
            readers or name in zeroed or FLOAT32 in types.demands(name)
        ):
            continue
        is_captured = any(name not in node.inputs for node in readers)  # so no Cast widens it
        if is_captured or not np.array_equal(rounded(weight.load(), FLOAT16), weight.load(), True):
            yield name
