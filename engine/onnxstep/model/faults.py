"""What can be wrong with how a graph's nodes are connected.

A fault is a clause about its node, which can follow "Node 'x' can't run:".
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from onnxstep.model.graph import AttributeRef, Finding, Node, Weight

_LISTED = 4  # nodes of a cycle that are named


class Fault(NamedTuple):
    nodes: Sequence[Node]
    message: str
    tensor: str | None = None


def marked(nodes: Sequence[Node], faults: Sequence[Fault]) -> tuple[Node, ...]:
    """Return the nodes, each with the first of its faults."""
    messages = {node: fault.message for fault in reversed(faults) for node in fault.nodes}
    return tuple(
        replace(node, fault=node.fault or messages[node]) if node in messages else node
        for node in nodes
    )


def in_cycles(cycles: Sequence[Sequence[Node]]) -> Iterator[Fault]:
    for cycle in cycles:
        written = {name for node in cycle for name in node.outputs}
        tensor = next(name for name in cycle[0].reads if name in written)
        names = ", ".join(f"'{node.name}'" for node in cycle[:_LISTED])
        more = f" and {len(cycle) - _LISTED:,} more" if len(cycle) > _LISTED else ""
        message = (
            f"it is in a cycle ({names}{more}), so '{tensor}' depends on itself. "
            "Check the tool that last rewired the graph"
        )
        yield Fault(cycle, message, tensor)


def undefined_inputs(nodes: Sequence[Node], scopes: Sequence[set[str]]) -> Iterator[Fault]:
    """`scopes` are the values of the nodes' own graph, then those of the graphs around it."""
    for node in nodes:
        if scopes[0].issuperset(node.inputs):
            continue
        if missing := _undefined(node.inputs, scopes):
            message = (
                f"it reads '{missing[0]}', which no node produces and which is not a graph input "
                "or a weight. Check whether an edit renamed or removed it"
            )
            yield Fault([node], message, missing[0])


def second_writers(nodes: Sequence[Node], given: set[str]) -> Iterator[Fault]:
    """The first to write a value is fine, so that the run gets as far as the second."""
    writers: dict[str, Node | None] = dict.fromkeys(given)
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in writers:
                first = writers[name]
                other = f"node '{first.name}' writes it too" if first else "the graph is given it"
                message = f"it defines '{name}' twice, since {other}. Rename one of the two"
                yield Fault([node], message, name)
            else:
                writers[name] = node


def undefined_outputs(
    outputs: Sequence[str], scopes: Sequence[set[str]], prefix: str
) -> Iterator[Finding]:
    owner = f"'{prefix.rstrip('/')}'" if prefix else "the graph"
    for name in _undefined(outputs, scopes):
        message = (
            f"No node produces '{name}', an output of {owner}. "
            "Check whether an edit renamed or removed it."
        )
        yield Finding("error", message, tensor=name)


def repeated_weights(weights: Sequence[Weight]) -> Iterator[Finding]:
    for name, count in Counter(weight.name for weight in weights).items():
        if count > 1:
            message = f"{count} weights are named '{name}'. The last one is used."
            yield Finding("warning", message, tensor=name)


def stray_reference(attributes: Mapping[str, Any]) -> str | None:
    """Return the fault of a node that is outside any function, if it refers to a caller."""
    for name, value in attributes.items():
        if isinstance(value, AttributeRef):
            return (
                f"its attribute '{name}' refers to a caller's '{value.name}', "
                "but the node is not in a function. Give the attribute a value"
            )
    return None


def _undefined(names: Sequence[str], scopes: Sequence[set[str]]) -> list[str]:
    return [name for name in names if name and not any(name in scope for scope in scopes)]
