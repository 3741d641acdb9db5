"""Finds the branches and bodies that never ran, and those of them in which two models differ."""

import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from onnxstep.comparison.operators import COMMUTATIVE
from onnxstep.execution.failures import NodeError
from onnxstep.execution.unrolled import Execution, call_of, site_of
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.experiments.sides import Side
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Graph, Model, Node, Weight
from onnxstep.model.schemas import attribute_defaults, schema_of
from onnxstep.tensors.values import Value
from onnxstep.wording import listed

MOST_TRIED = 64  # nodes before a condition, for other values of an input to be tried on them

_Token = Callable[[str], Hashable]


class _Part(NamedTuple):
    node: Node
    name: str  # of its graph
    signature: Hashable


def unreached_parts(ours: Side, theirs: Side, names: Mapping[str, str], label: str) -> list[str]:
    """`names` holds their names for our tensors, as far as those are known."""
    paired = set(names.values())
    left = list(_parts(ours, lambda name: names.get(name, "")))
    right = list(_parts(theirs, lambda name: name if name in paired else ""))
    mine, others = _unmatched(left, right), _unmatched(right, left)
    found = [_describe(ours, part, "") for part in mine]
    found += [_describe(theirs, part, f" of {label}") for part in others[len(mine) :]]
    return [sentence for sentence in found if sentence]


def never_reached(side: Side) -> Iterator[tuple[str, str]]:
    """Yield each node with a graph that never ran, though it could, and a sentence on that."""
    for node, name in _unentered(side):
        advice = _advice(side, node, name, "Check")
        if node.subgraphs[name] not in side.unrolling.entered and advice is not None:
            yield site_of(node), f"These inputs never reach '{site_of(node)}/{name}'.{advice}"


def _parts(side: Side, identity: _Token) -> Iterator[_Part]:
    weights, fingerprint = side.graph.weights, cache(_fingerprint)

    def outer(name: str) -> Hashable:
        return fingerprint(weights[name]) if name in weights else identity(name)

    for node, name in _unentered(side):
        yield _Part(node, name, _signature(side.model, node.subgraphs[name], outer))


def _unentered(side: Side) -> Iterator[tuple[Node, str]]:
    seen = set()
    for node in side.graph.steps:
        origin = node.origin.node if isinstance(node, Execution) else node
        if not node.subgraphs or site_of(node) in seen:
            continue
        seen.add(site_of(node))
        for name, graph in origin.subgraphs.items():
            # What ran inside an unrolled node is listed on its own.
            inside = [graph] if isinstance(node, Execution) else graph.walk()
            if not side.unrolling.entered.issuperset(inside):
                yield node, name


def _unmatched(parts: list[_Part], others: list[_Part]) -> list[_Part]:
    spare, found = Counter(each.signature for each in others), []
    for part in parts:
        spare[part.signature] -= 1
        found += [part] * (spare[part.signature] < 0)
    return found


def _signature(model: Model, graph: Graph, outer: _Token) -> int:
    """Hash what a graph computes, whatever its names and the order of its nodes."""
    tokens: dict[str, Hashable] = {"": None, **{name: i for i, name in enumerate(graph.inputs)}}
    tokens |= {name: _fingerprint(weight) for name, weight in graph.weights.items()}

    def token(name: str) -> Hashable:
        return tokens[name] if name in tokens else outer(name)

    def setting(value: Any) -> Hashable:
        if isinstance(value, tuple):
            return tuple(map(setting, value))
        if isinstance(value, Graph):
            return _signature(model, value, token)
        return _fingerprint(value) if isinstance(value, Weight) else repr(value)

    for node in graph.steps:
        settings = {**attribute_defaults(node), **node.attributes, **bodies_of(model, node)}
        version = schema.since_version if (schema := schema_of(node)) else None
        content = sorted((key, hash(setting(value))) for key, value in settings.items())
        operands = [hash(token(name)) for name in node.inputs]
        operands = sorted(operands) if node.op in COMMUTATIVE else operands
        key = hash((node.domain, node.op, version, *content, *operands))
        tokens |= {name: (key, slot) for slot, name in enumerate(node.outputs) if name}
    return hash(tuple(map(token, graph.outputs)))


def _fingerprint(weight: Weight) -> Hashable:
    value = weight.load()
    content = tuple(value.flat) if value.dtype.hasobject else zlib.crc32(value.tobytes())
    return value.dtype.name, value.shape, content


def _describe(side: Side, part: _Part, owner: str) -> str | None:
    start = f"The files differ in '{site_of(part.node)}/{part.name}'{owner}"
    if part.node.subgraphs[part.name] in side.unrolling.entered:
        return f"{start}, and some of that never ran."
    advice = _advice(side, part.node, part.name, "Compare")
    return None if advice is None else f"{start}, which these inputs never reach.{advice}"


def _advice(side: Side, node: Node, name: str, verb: str) -> str | None:
    """Return what would make a node's graph run, or None if no input can."""
    graph = side.graph
    deciding = [each for each in (node.inputs[:2] if node.op == "Loop" else node.inputs) if each]
    nodes = in_order(graph, upstream(graph, deciding))
    read = {*deciding, *(tensor for each in nodes for tensor in each.reads)}
    if not (inputs := [each for each in graph.inputs if each in read]):
        return "" if call_of(node) else None
    is_simple = node.op == "If" and len(nodes) <= MOST_TRIED
    if is_simple and (way := _way_in(side, node.inputs[0], name, nodes, inputs)):
        return f" {verb} again with {way}."
    return f" Whether it runs depends on {listed(inputs)}."


def _way_in(
    side: Side, condition: str, branch: str, nodes: tuple[Node, ...], inputs: list[str]
) -> str | None:
    """Try the numbers that the condition is made with, for each input that is one number."""
    weights = side.graph.weights
    scalars = (weights[n] for each in nodes for n in each.reads if n in weights)
    constants = [w.load().item() for w in scalars if w.size == 1 and w.dtype.kind in "iuf"]
    numbers = [1, 0, *(each + step for each in constants for step in (0, 1, -1))]
    for name in inputs:
        value = side.value(name)
        if not isinstance(value, np.ndarray) or value.size != 1 or value.dtype.kind not in "biuf":
            continue
        others = [np.full(value.shape, number).astype(value.dtype) for number in numbers]
        others = [each for each in others if each != value]
        wanted = branch == "then_branch"
        ways = [x for x in others if _holds(side, nodes, condition, {name: x}) == wanted]
        if len(ways) == len(others) > 2 and value.dtype.kind != "b":
            return f"'{name}' other than {value.item()}"
        if ways:
            return f"'{name}' set to {str(ways[0].item()).lower()}"
    return None


def _holds(
    side: Side, nodes: tuple[Node, ...], condition: str, inputs: Mapping[str, Value]
) -> bool | None:
    def fetch(name: str) -> Value:
        return inputs[name] if name in inputs else side.value(name)

    with suppress(NodeError):
        made = side.run_nodes(nodes, fetch, [condition])
        return bool((made[condition] if made else fetch(condition)).any())
    return None
