"""Makes a program from a model and what the user says about its calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxstep.atomic import check_target
from onnxstep.errors import Error
from onnxstep.inputs.resolve import PathLike
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.model.loader import ModelSource, load
from onnxstep.model.program import CALL, ENCODER, MAIN, WITH_PAST, Driver, Program, parts_of
from onnxstep.model.saving import save
from onnxstep.model.weights import array_weight
from onnxstep.programs.config import Config, read_config
from onnxstep.programs.generation import Generation
from onnxstep.programs.options import Calls
from onnxstep.programs.stream import Stream
from onnxstep.tensors.values import Value

DOMAIN = "onnxstep"


def program_of(source: ModelSource, calls: Calls, like: Model | None = None) -> Model:
    """Return what makes the calls, or the model itself if there is to be only one.

    A program that is `like` another ends where that does, and borrows the settings that it lacks.
    """
    model = load(source)
    if not calls:
        return model
    if isinstance(model, Program):
        raise Error("This run has its calls already. Give the model's file with the new options.")
    parts = {MAIN: model}
    for name, other in ((WITH_PAST, calls.with_past), (ENCODER, calls.encoder)):
        if other is not None:
            with model.ledger.open():
                parts[name] = _with_own_functions(load(other), parts, name)
    if not calls.generate:
        return _assembled(parts, Stream(model, calls))
    config, script = read_config(model), script_of(like)
    borrowed = script.config if isinstance(script, Generation) else Config(config.ends)
    config = config.filled_from(borrowed)._replace(ends=borrowed.ends)
    return _assembled(parts, Generation(parts, calls, config))


def script_of(model: Model | None) -> Generation | Stream | None:
    script = model.script if isinstance(model, Program) else None
    return script if isinstance(script, Generation | Stream) else None


def calls_of(model: Model) -> Calls:
    script = script_of(model)
    return script.calls if script else Calls()


def with_parts(program: Model, parts: Mapping[str, Model]) -> Model:
    """Return the same calls, or the same one call, of other models such as repaired ones."""
    others: dict[str, Any] = {name: parts.get(name) for name in (WITH_PAST, ENCODER)}
    return program_of(parts[MAIN], replace(calls_of(program), **others), program)


def save_parts(model: Model, path: PathLike) -> Model:
    """Write a model, and reopen it. A program's other models go beside it, as OUT.encoder.onnx."""
    path = Path(path)
    paths = {name: path.with_suffix(f".{name}{path.suffix}") for name in parts_of(model)}
    paths[MAIN] = path
    for each in paths.values():
        check_target(each)
    for name, part in parts_of(model).items():
        save(part, paths[name])
    return with_parts(model, {name: load(each) for name, each in paths.items()})


def _assembled(parts: Mapping[str, Model], script: Generation | Stream) -> Program:
    main, ports, nodes = parts[MAIN], script.ports, []
    encoded: list[str] = []
    if isinstance(script, Generation) and ENCODER in parts:
        encoded = [f"{ENCODER}/{name}" for name in parts[ENCODER].graph.outputs]
        inputs, graphs = list(script.source.ports), {ENCODER: parts[ENCODER].graph}
        nodes.append(_driver(ENCODER, "Encode", inputs, encoded, graphs, script.source.encode))
    graphs = {name: part.graph for name, part in parts.items() if name != ENCODER}
    outputs = tuple(script.outputs)
    nodes.append(_driver(CALL, script.op, [*ports, *encoded], outputs, graphs, script.start))
    defaults = {
        name: array_weight(name, np.empty(0, port.type.dtype))
        for name, port in ports.items()
        if port.is_optional
    }
    types = {name: port.type for name, port in ports.items()} | script.outputs
    own: dict[str, Any] = {x.name: getattr(main, x.name) for x in fields(Model) if x.init} | {
        "graph": Graph(main.graph.name, tuple(nodes), tuple(ports), outputs, defaults, types),
        "functions": {key: f for part in parts.values() for key, f in part.functions.items()},
        "findings": tuple(
            each if name == MAIN or not each.node else replace(each, node=f"{name}/{each.node}")
            for name, part in parts.items()
            for each in part.findings
        ),
        "check_unchanged": partial(_check_unchanged, list(parts.values())),
    }
    destinations = {name: (port.part, port.name) for name, port in ports.items() if port.part}
    return Program(**own, parts=parts, script=script, destinations=destinations)


def _check_unchanged(parts: Sequence[Model]) -> None:
    for part in parts:
        part.check_unchanged()


def _driver(
    name: str,
    op: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    graphs: Mapping[str, Graph],
    start: Callable[[Sequence[Value]], object],
) -> Driver:
    return Driver(name, op, DOMAIN, 1, tuple(inputs), tuple(outputs), graphs, start=start)


def _with_own_functions(model: Model, others: Mapping[str, Model], tag: str) -> Model:
    """Two files may define different functions of one name, so this one's become overloads."""
    if not any(key in other.functions for other in others.values() for key in model.functions):
        return model

    def tagged(node: Node) -> Node:
        inner = {name: retagged(graph) for name, graph in node.subgraphs.items()}
        overload = node.overload + tag * bool(model.function_of(node))
        return replace(node, attributes={**node.attributes, **inner}, overload=overload)

    def retagged(graph: Graph) -> Graph:
        return replace(graph, nodes=tuple(map(tagged, graph.nodes)))

    functions = {
        (domain, name, overload + tag): replace(f, overload=overload + tag, body=retagged(f.body))
        for (domain, name, overload), f in model.functions.items()
    }
    return replace(model, graph=retagged(model.graph), functions=functions)
