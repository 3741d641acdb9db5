"""The warm-up run, which also counts all that needs no clock."""

import weakref
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from onnxstep.execution.address import Call
from onnxstep.execution.frames import Frame
from onnxstep.execution.history import type_of
from onnxstep.execution.machine import Machine
from onnxstep.model.graph import Node, Weight
from onnxstep.profile import costs
from onnxstep.profile.records import NodeProfile
from onnxstep.tensors.constants import is_constant
from onnxstep.tensors.memory import owner
from onnxstep.tensors.sequences import unseen_tensors
from onnxstep.tensors.values import Tensor, Value, tensors_in


class NodeCounter:
    """Drives a machine, giving each node a row and noting which row each tick belongs to."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.rows: list[NodeProfile] = []
        self.tick_rows = array("i")
        self._indices: dict[tuple[NodeProfile | None, str, Node], int] = {}
        self._callers: list[int] = []  # the rows of the nodes whose graphs are running
        self._live = _LiveMemory(machine.scenario.inputs.values())

    def advance(self) -> None:
        machine, frame = self.machine, self.machine.frame
        returning = frame.position == len(frame.steps)
        index = self._callers.pop() if returning else self._index_of_next(frame)
        row = self.rows[index]
        # Holding the inputs makes them count as live beside the outputs, as they were.
        inputs = [] if returning else [frame.values.get(name) for name in row.node.inputs]
        machine.advance()
        self.tick_rows.append(index)
        self._live.add(machine.made)
        row.live_bytes = max(row.live_bytes, self._live.bytes)
        if machine.entered:
            self._callers.append(index)
            return
        row.calls += 1
        if returning:
            row.live_bytes = max([row.live_bytes, *(inner.live_bytes for inner in row.body)])
        else:
            _count(row, frame, inputs, machine.made)

    def _index_of_next(self, frame: Frame) -> int:
        call, node = frame.call, frame.steps[frame.position].node
        caller = self.rows[self._callers[-1]] if self._callers else None
        index = self._indices.setdefault((caller, call.name, node), len(self.rows))
        if index == len(self.rows):
            row = NodeProfile(call.prefix(iterations=False) + node.name, node, call.graph, caller)
            row.own_weights = frozenset(_weights_read(call, node))
            self.rows.append(row)
            if caller:
                caller.body.append(row)
        return index


def _count(row: NodeProfile, frame: Frame, inputs: list[Value], outputs: Iterable[Value]) -> None:
    node, weights = row.node, frame.values.weights
    read = [
        weights[name].type if value is None and name in weights else type_of(value)
        for name, value in zip(node.inputs, inputs, strict=True)
    ]
    made = [type_of(value) for value in outputs]
    flops = costs.flops(node, read, made)
    row.own_flops = None if flops is None or row.own_flops is None else row.own_flops + flops
    row.own_bytes += costs.bytes_moved(node, read, made)
    if row.calls == 1 and isinstance(first := next(iter(outputs), None), np.ndarray):
        row.shape = first.shape


def _weights_read(call: Call, node: Node) -> Iterator[Weight]:
    for name in filter(None, node.inputs):
        graph = next((each.graph for each in call.outwards() if each.graph.defines(name)), None)
        if graph and name in graph.weights:
            yield graph.weights[name]


class _LiveMemory:
    """The bytes of the tensors that exist. Watching them die gets views and loops right."""

    def __init__(self, inputs: Iterable[Value]) -> None:
        tensors = list(tensors_in(list(inputs)))
        self.bytes = sum(tensor.nbytes for tensor in tensors)
        self._known: dict[int, object] = {id(owner(tensor)): None for tensor in tensors}

    def add(self, values: Iterable[Value]) -> None:
        for buffer in (owner(x) for value in values for x in unseen_tensors(value, self)):
            if id(buffer) not in self._known and not is_constant(buffer):
                self._watch(buffer)

    def _watch(self, buffer: Tensor) -> None:
        key, size = id(buffer), buffer.nbytes

        def forget(_: object) -> None:
            self.bytes -= size
            del self._known[key]

        self.bytes += size
        self._known[key] = weakref.ref(buffer, forget)
