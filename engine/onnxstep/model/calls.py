"""How a model's functions call each other, and which calls would never finish expanding."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from onnx import AttributeProto, FunctionProto, NodeProto

from onnxstep.model.fields import read_domain, text
from onnxstep.model.graph import Function, Graph
from onnxstep.model.ordering import components

MAX_CALL_DEPTH = 100  # counting the subgraphs on the way
MAX_EXPANDED_NODES = 1_000_000  # in one call, with every call inside it written out

FunctionKey: TypeAlias = tuple[str, str, str]  # domain, name, overload


class CallLimits(NamedTuple):
    """The reasons why functions can't be called."""

    too_large: dict[FunctionKey, str]
    # By caller. A recursive function can still be entered, and stops where it would recur.
    recursive: dict[FunctionKey, dict[FunctionKey, str]]


def function_key(proto: FunctionProto) -> FunctionKey:
    return read_domain(proto.domain), text(proto.name), text(proto.overload)


def call_limits(functions: Mapping[FunctionKey, FunctionProto]) -> CallLimits:
    keys = list(functions)
    places = {key: place for place, key in enumerate(keys)}
    uses = [[*_uses(f.node, 1), *_nested_uses(f.attribute_proto, 1)] for f in functions.values()]
    needs = [[places[key] for key, _ in each if key in places] for each in uses]
    limits = CallLimits({}, {})
    depths: dict[FunctionKey, int] = {}
    sizes: dict[FunctionKey, int] = {}
    for group in components(needs):
        if len(group) > 1 or group[0] in needs[group[0]]:
            reasons = {keys[place]: _recursion(keys[place]) for place in group}
            limits.recursive.update(dict.fromkeys(reasons, reasons))
        for place in group:
            key = keys[place]
            depths[key] = max((depth + depths.get(k, 0) for k, depth in uses[place]), default=0)
            size = sum(1 + sizes.get(callee, 0) for callee, _ in uses[place])
            sizes[key] = min(size, MAX_EXPANDED_NODES + 1)
            if reason := _excess(key, depths[key], size):
                limits.too_large[key] = reason
    return limits


def first_calls(graph: Graph, functions: Mapping[FunctionKey, Function]) -> dict[FunctionKey, str]:
    """Return, for each function that is used, what the addresses in one of its calls start with."""
    prefixes: dict[FunctionKey, str] = {}
    pending = [("", graph)] if functions else []
    for prefix, each in pending:
        for node in each.nodes:
            pending += [(f"{prefix}{node.name}/{name}/", g) for name, g in node.subgraphs.items()]
            key = node.domain, node.op, node.overload
            function = functions.get(key)
            if function and key not in prefixes and not (node.fault and function.is_unbounded):
                prefixes[key] = f"{prefix}{node.name}/{node.op}/"
                pending.append((prefixes[key], function.body))
    return prefixes


def _uses(nodes: Iterable[NodeProto], depth: int) -> Iterator[tuple[FunctionKey, int]]:
    """Yield the operator of every node, and how deeply the node is nested."""
    for node in nodes:
        yield (read_domain(node.domain), text(node.op_type), text(node.overload)), depth
        yield from _nested_uses(node.attribute, depth)


def _nested_uses(
    attributes: Iterable[AttributeProto], depth: int
) -> Iterator[tuple[FunctionKey, int]]:
    for attribute in attributes:
        if attribute.HasField("g"):
            yield from _uses(attribute.g.node, depth + 1)


def _recursion(key: FunctionKey) -> str:
    return (
        f"the function '{key[1]}' is recursive, which ONNX doesn't allow. "
        "Write the repetition as a Loop"
    )


def _excess(key: FunctionKey, depth: int, size: int) -> str | None:
    if depth > MAX_CALL_DEPTH:
        return (
            f"calls in the function '{key[1]}' are nested more than {MAX_CALL_DEPTH} deep. "
            "Inline some of the functions"
        )
    if size > MAX_EXPANDED_NODES:
        return (
            f"the function '{key[1]}' expands to more than {MAX_EXPANDED_NODES:,} nodes. "
            "Write the repetition as a Loop"
        )
    return None
