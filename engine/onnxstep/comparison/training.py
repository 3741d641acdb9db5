"""Tells when one side runs a Dropout or a BatchNormalization in training mode."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from onnxstep.comparison.operators import is_training
from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.tolerance import Grade
from onnxstep.errors import Error
from onnxstep.model.graph import Node
from onnxstep.ops.binder import bind
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Value

MODAL = ("Dropout", "BatchNormalization")


def agrees_in_other_mode(pairing: Pairing, name: str, grade: Grade) -> dict[Node, bool]:
    """Return the nodes that give their value in the other mode, and if each is training here."""
    nodes, switched = pairing.region(name).nodes, dict[Node, bool]()
    if not any(node.op in MODAL for node in nodes):
        return {}

    def run_node(node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        made, inputs = pairing.ours.run_node(node, values), [values.get(n) for n in node.inputs]
        training = is_training(node, inputs)
        if training == from_training and (training or node.op == "BatchNormalization"):
            switched[node], first = training, node.outputs[0]
            made[first] = in_type_of(made[first], _in_mode(pairing, node, inputs, not training))
        return made

    for from_training in (True, False):  # noqa: B007 (run_node reads it)
        try:
            result = pairing.ours.run_nodes(nodes, pairing.given, [name], run_node)[name]
        except Error:
            return {}
        if switched and pairing.agrees(name, result, pairing.theirs(name), grade):
            return switched
        switched.clear()
    return {}


def looks_dropped(before: Value, after: Value) -> bool:
    """Say whether some values were zeroed, and all the others scaled up alike."""
    if not all(isinstance(x, np.ndarray) and dtypes.is_float(x.dtype) for x in (before, after)):
        return False
    if before.shape != after.shape:
        return False
    before, after = dtypes.widen(before), dtypes.widen(after)
    with np.errstate(all="ignore"):
        some = slice(None, None, before.size // 64 + 1)  # which mostly settle it
        for a, b in (before.flat[some], after.flat[some]), (before, after):
            gains = b[b != 0] / a[b != 0]
            if gains.size and not (gains.min() > 1.005 and gains.max() < 1.02 * gains.min()):
                return False
    return bool(gains.size and (after[before != 0] == 0).any())


def _in_mode(pairing: Pairing, node: Node, inputs: list[Value], training: bool) -> Value:
    if node.op == "Dropout":
        return inputs[0]
    attributes = {"epsilon": node.attributes.get("epsilon", 1e-5), "training_mode": int(training)}
    outputs = ("y", "mean", "variance")[: 3 if training else 1]
    other = replace(node, opset=15, attributes=attributes, outputs=outputs)
    return bind(pairing.ours.model, other)(inputs, None)[0]
