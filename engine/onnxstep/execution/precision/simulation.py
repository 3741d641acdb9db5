"""Runs a node in its assigned types."""

from collections.abc import Sequence

import numpy as np

from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.operators import is_control_flow, retargeted
from onnxstep.execution.precision.rounding import in_type
from onnxstep.model.graph import Node
from onnxstep.ops.binder import Bound, bind
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.tensors.dtypes import compute_dtype
from onnxstep.tensors.values import Value


def bind_rounding(types: Assignment, node: Node) -> Bound:
    """Return what runs a node with its float inputs and results really converted."""
    if types.is_call(node):
        return bind(types.model, node)
    own = types.node_type(node)
    run = bind(types.model, retargeted(node, own))
    reads = [
        (types.input_type(node, position), types.weight(name) is not None)
        for position, name in enumerate(node.inputs)
    ]
    stores = [types.stored_type(node, position) for position in range(len(node.outputs))]
    returned = own if is_control_flow(node) else compute_dtype(own)

    def finish(result: Outputs | Invoke) -> Outputs | Invoke:
        if isinstance(result, Invoke):
            then = result.then
            return result._replace(
                then=lambda results: finish(then(tuple([in_type(x, returned) for x in results])))
            )
        return tuple([in_type(x, dtype) for x, dtype in zip(result, stores, strict=False)])

    def rounding(inputs: Sequence[Value], rng: np.random.RandomState | None) -> Outputs | Invoke:
        return finish(run([in_type(x, *how) for x, how in zip(inputs, reads, strict=True)], rng))

    return rounding
