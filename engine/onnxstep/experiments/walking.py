"""Watching a run node by node, at any depth."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onnxstep.errors import KernelError
from onnxstep.execution.address import Address
from onnxstep.execution.failures import node_error
from onnxstep.execution.machine import Machine
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Node
from onnxstep.ops.invoke import Outputs
from onnxstep.tensors.values import Value

# Given a node's execution and one of its inputs or outputs, returns the value to go on with.
Alter = Callable[[Address, str, Value], Value]


class Executed(NamedTuple):
    address: Address
    inputs: Sequence[Value]
    outputs: Outputs  # none for a node with graphs, whose own nodes come next

    @property
    def node(self) -> Node:
        return self.address.node

    @property
    def prefix(self) -> str:
        return self.address.call.prefix(iterations=False)

    @property
    def site(self) -> str:
        """The node's address without iterations."""
        return self.prefix + self.node.name

    def again(self, machine: Machine, inputs: Sequence[Value]) -> dict[str, Value]:
        """Run the node on another machine, such as one with another precision."""
        values = dict(zip(self.node.inputs, inputs, strict=True))
        return machine.run_node(self.node, values, self.address.call)


def walk(machine: Machine, alter: Alter | None = None) -> Iterator[Executed]:
    """Run to the end, yielding each node as it runs."""
    machine.plan.model.check_unchanged()
    while not machine.finished:
        frame = machine.frame
        if frame.position == len(frame.steps):
            machine.advance()
            continue
        address = Address(frame.call, frame.steps[frame.position].node)
        node = address.node
        try:
            inputs = [frame.values[name] for name in node.inputs]
        except KernelError as error:
            raise node_error(address, error, frame.values) from error
        inputs = _altered(machine, address, node.inputs, inputs, alter)
        if bodies_of(machine.plan.model, node):
            machine.advance()
            yield Executed(address, inputs, ())
        else:
            outputs = _altered(machine, address, node.outputs, machine.finish_step(), alter)
            yield Executed(address, inputs, tuple(outputs))


def _altered(
    machine: Machine,
    address: Address,
    names: Sequence[str],
    values: Sequence[Value],
    alter: Alter | None,
) -> list[Value]:
    if alter is None:
        return list(values)
    changed = {
        name: alter(address, name, x) for name, x in dict(zip(names, values, strict=True)).items()
    }
    live = machine.frame.values
    live.update({name: value for name, value in changed.items() if name in live})
    return [changed[name] for name in names]
