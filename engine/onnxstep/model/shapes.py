"""The types and symbolic shapes of a model's values, before any run."""

import subprocess
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from google.protobuf.message import DecodeError, EncodeError
from onnx import GraphProto, ModelProto, onnx_cpp2py_export

from onnxstep.model import inference_worker
from onnxstep.model.fields import read_types
from onnxstep.model.graph import Graph, Model, ValueType, Weight
from onnxstep.model.outline import Outline
from onnxstep.model.program import Program
from onnxstep.model.symbols import Size, find_meanings, restated

TIME_LIMIT = 20  # seconds for each attempt

Types: TypeAlias = Mapping[Graph, Mapping[str, ValueType]]


def inferred_types(model: Model) -> Types:
    """Return what is known of each value, in the main graph, subgraphs and functions as called.

    Values of which nothing is known are absent. Declared types fill the gaps that inference
    leaves, unless it contradicts one of them: then the model was edited, and any may be stale.
    """
    if inferred_types not in model.derived:
        model.derived[inferred_types] = _infer(model)
    types: Types = model.derived[inferred_types]
    return types


def _infer(model: Model) -> Types:
    if isinstance(model, Program):
        parts = map(inferred_types, model.parts.values())
        return ChainMap({model.graph: model.graph.types}, *map(dict, parts))
    outline = Outline(model, trust_shapes=True)
    types = _types_by_graph(outline)
    declared = [(_declared(graph), found) for graph, found in types.items()]
    if any(_contradicts(found[n], own[n]) for own, found in declared for n in own if n in found):
        if outline.uses_declarations:
            return _types_by_graph(Outline(model, trust_shapes=False))
        return types
    for own, found in declared:
        found.update({name: _completed(found.get(name), restated(own[name], {})) for name in own})
    return types


def _declared(graph: Graph) -> dict[str, ValueType]:
    """Leave out Constant nodes, which some exporters declare as scalars whatever they hold."""
    constants = graph.weights.keys() - graph.initializers.keys()
    return {name: kind for name, kind in graph.types.items() if name not in constants}


def _types_by_graph(outline: Outline) -> dict[Graph, dict[str, ValueType]]:
    graphs = list(_walk(_run_inference(outline.proto).graph))
    found = read_types(info for graph in graphs for info in (*graph.input, *graph.value_info))
    meanings = find_meanings(graphs, found)
    tidied = {each: restated(each, meanings) for each in set(found.values())}
    types: dict[Graph, dict[str, ValueType]] = {}
    for graph, scope in outline.scopes.items():
        captured = graph.captures if len(scope.maps) > 1 else ()
        values = {name: scope[name] for name in captured if name in scope} | dict(scope.maps[0])
        types[graph] = {
            name: value.type if isinstance(value, Weight) else tidied[found[value]]
            for name, value in values.items()
            if isinstance(value, Weight) or value in found
        }
    return types


def _run_inference(proto: ModelProto) -> ModelProto:
    """Return the model with its types, or as it is if onnx can't cope with it."""
    script = [sys.executable, "-I", "-S", inference_worker.__file__, onnx_cpp2py_export.__file__]
    for mode in ("data", "plain"):
        try:
            result = subprocess.run(
                [*script, mode],
                input=proto.SerializeToString(),
                capture_output=True,
                timeout=TIME_LIMIT,
                check=True,
            )
            return ModelProto.FromString(result.stdout)
        except (OSError, subprocess.SubprocessError, EncodeError, DecodeError):
            continue
    return proto


def _walk(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _walk(attribute.g)


def _contradicts(found: ValueType, declared: ValueType) -> bool:
    dtypes = found.dtype, declared.dtype
    if found.kind != declared.kind or (all(d is not None for d in dtypes) and len({*dtypes}) > 1):
        return True
    if found.shape is None or declared.shape is None:
        return False
    return len(found.shape) != len(declared.shape) or any(
        map(_size_differs, found.shape, declared.shape)
    )


def _size_differs(found: Size, declared: Size) -> bool:
    """A number where inference has a name is left over from before that size was made free."""
    return found is not None and isinstance(declared, int) and declared not in (0, found)


def _completed(found: ValueType | None, declared: ValueType) -> ValueType:
    if found is None:
        return declared
    if found.shape is None or declared.shape is None:
        return found if declared.shape is None else replace(found, shape=declared.shape)
    pairs = zip(found.shape, declared.shape, strict=True)
    return replace(
        found, shape=tuple(other or None if own is None else own for own, other in pairs)
    )
