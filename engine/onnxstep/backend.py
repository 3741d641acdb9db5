"""The executor as a standard `onnx.backend` Backend, for ONNX's test runner and similar tools."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper
from onnx.backend import base

import onnxstep
from onnxstep.errors import Error, InputError
from onnxstep.model.graph import Model
from onnxstep.tensors.values import Value

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A loaded model that can be run many times."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._outputs = base.namedtupledict("Outputs", model.graph.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Value, ...]:
        """Run on a dict of inputs, or a list in the graph's order. Index the result either way."""
        graph = self._model.graph
        if not isinstance(inputs, Mapping):
            values = _as_list(inputs)
            # A list leaves out the inputs that have a default, unless it is long enough for all.
            names = graph.inputs if len(values) == len(graph.inputs) else graph.required_inputs
            inputs = _by_name(names, values)
        feed = {name: _plain(value) for name, value in inputs.items()}
        outputs = onnxstep.run(self._model, feed)
        return self._outputs(*(outputs[name] for name in graph.outputs))


class Backend(base.Backend):
    """Runs models on the CPU, whether or not they pass `onnx.checker`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise Error(f"onnxstep can't run on the device '{device}'. Use 'CPU'.")
        return BackendRep(onnxstep.load(model))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Value, ...]:
        """Run one node, at the newest opset of its domain unless `opset_version` is given."""
        if not isinstance(inputs, Mapping):
            inputs = _by_name([name for name in node.input if name], _as_list(inputs))
        return cls.run_model(_model_of(node, kwargs.get("opset_version")), inputs, device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


def _as_list(inputs: Any) -> list[Value]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]


def _by_name(names: Sequence[str], values: list[Value]) -> dict[str, Value]:
    if len(values) != len(names):
        raise InputError(f"{len(values)} inputs were given for {list(names)}. Give one for each.")
    return dict(zip(names, values, strict=True))


def _plain(value: Any) -> Value:
    """ONNX's test cases give narrow tensors as protos, and 0-d tensors as NumPy scalars."""
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _model_of(node: onnx.NodeProto, opset: int | None) -> onnx.ModelProto:
    inputs, outputs = (
        [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
        for names in (node.input, node.output)
    )
    opsets = {"": defs.onnx_opset_version(), defs.ONNX_ML_DOMAIN: defs.onnx_ml_opset_version()}
    domain = "" if node.domain == "ai.onnx" else node.domain
    opsets[domain] = opset or opsets.get(domain, 1)
    return helper.make_model(
        helper.make_graph([node], node.op_type, inputs, outputs),
        opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
    )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
