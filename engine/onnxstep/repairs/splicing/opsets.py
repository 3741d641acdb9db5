"""Brings two models to one opset, since a file can import only one."""

from dataclasses import replace

from onnx import TensorProto, version_converter

from onnxstep.errors import Error
from onnxstep.model.export import external, inline, model_to_proto
from onnxstep.model.graph import Model, Node, Weight
from onnxstep.model.loader import load
from onnxstep.model.saving import SMALLEST_EXTERNAL
from onnxstep.model.schemas import find_schema


def in_one_opset(ours: Model, theirs: Model) -> tuple[Model, Model]:
    version = max(each.opsets.get("", 0) for each in (ours, theirs))
    return _raised(ours, version), _raised(theirs, version)


def _raised(model: Model, version: int) -> Model:
    if model.opsets.get("", version) == version:
        return model
    nodes = (node for graph in model.graph.walk() for node in graph.nodes)
    opsets = {**model.opsets, "": version}
    functions = {
        k: replace(x, opsets={**x.opsets, "": version}) for k, x in model.functions.items()
    }
    if not any(_changes(node, version) for node in nodes):
        return replace(model, opsets=opsets, functions=functions)
    large = {x: name for name, x in model.graph.initializers.items() if x.size >= SMALLEST_EXTERNAL}

    def write(weight: Weight, proto: TensorProto) -> None:
        """The converter needs no large weight's values, and can't take more than 2 GB."""
        external(weight, proto, location="unread") if weight in large else inline(weight, proto)

    try:
        graph = load(version_converter.convert_version(model_to_proto(model, write), version)).graph
    except (RuntimeError, ValueError, version_converter.ConvertError) as error:
        raise Error(
            f"The models are of different opsets, and ONNX's converter can't bring {model.name} "
            f"to {version}: {str(error).splitlines()[0]}. Export both for one opset."
        ) from error
    weights = {**graph.initializers, **{name: x for x, name in large.items()}}
    graph = replace(graph, initializers=weights, types=model.graph.types)
    return replace(model, graph=graph, opsets=opsets, functions=functions)


def _changes(node: Node, version: int) -> bool:
    old, new = (find_schema(node.domain, node.op, each) for each in (node.opset, version))
    if node.domain or old is None or new is None:
        return False
    return bool(old.since_version != new.since_version)
