"""Runs a node in its assigned types."""

from collections.abc import Hashable, Sequence

import numpy as np

from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.operators import is_control_flow, retargeted
from onnxstep.execution.precision.rounding import FLOATS, in_type
from onnxstep.model.graph import Node
from onnxstep.ops.binder import Bound, bind
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.ops.registry import find_kernel
from onnxstep.tensors.dtypes import compute_dtype
from onnxstep.tensors.values import DType, Value

_READ_IN_PARTS = {"Gather": 0, "MatMul": 1, "Gemm": 1}


def bind_rounding(types: Assignment, node: Node, known: dict[Hashable, Bound]) -> Bound:
    """Return what runs a node with its float inputs and results really converted.

    `known` is shared by a model's policies, since a search changes few nodes' types at a time.
    """
    if types.is_call(node):
        return bind(types.model, node)
    stores = tuple([types.stored_type(node, position) for position in range(len(node.outputs))])
    key = types.prefix, node, types.node_type(node), stores
    if key not in known:
        known[key] = _bind(types, node, stores)
    return known[key]


def _bind(types: Assignment, node: Node, stores: tuple[DType, ...]) -> Bound:
    own = types.node_type(node)
    as_stored = _widened_in_parts(types, node)
    run = bind(types.model, retargeted(node, own), untyped=as_stored)
    reads = [
        (None if place == as_stored else types.input_type(node, place), bool(types.weight(name)))
        for place, name in enumerate(node.inputs)
    ]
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


def _widened_in_parts(types: Assignment, node: Node) -> int | None:
    """Return the place of a weight that our kernel widens without ever holding all of it."""
    place = _READ_IN_PARTS.get(node.op, len(node.inputs))
    weight = types.weight(node.inputs[place]) if place < len(node.inputs) else None
    if weight is None or weight.dtype not in FLOATS:
        return None
    kernel = find_kernel(node.domain, node.op, node.opset)
    is_widened = weight.dtype.itemsize < types.node_type(node).itemsize
    return place if is_widened and kernel and kernel.is_built_in else None
