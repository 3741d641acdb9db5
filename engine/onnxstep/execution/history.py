"""One small record for each tick of a run. Columns keep a million of them to some tens of MB."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from onnxstep.execution.address import DONE, Address, Call, Order
from onnxstep.execution.machine import Machine
from onnxstep.execution.plan import Step
from onnxstep.model.graph import ValueType
from onnxstep.model.program import Driver
from onnxstep.tensors.values import DType, Shape, Value

TICK_SECONDS = 5e-6  # about what a tick costs besides its kernel

_Signature = tuple[tuple[DType, Shape] | ValueType, ...]


class Record(NamedTuple):
    """A node that has completed."""

    tick: int
    step: int  # 1 for the first node to complete, at any depth
    address: Address
    seconds: float  # in kernels, with those of the graphs that it ran
    types: tuple[ValueType, ...]  # of its outputs


class History:
    """A position is a number of ticks done, so tick `t` leads from position `t` to `t + 1`."""

    def __init__(self) -> None:
        self.calls: list[Call] = []  # the innermost call after each tick
        self.steps: list[Step] = []
        self.entered = bytearray()  # 1 where the tick entered a graph and completed no node
        self._signatures: list[_Signature] = []
        self._interned: dict[_Signature, _Signature] = {}
        self.steps_done = array("q", [0])  # by position
        self._elapsed = array("d", [0.0])  # by position

    def __len__(self) -> int:
        return len(self.entered)

    def append(self, machine: Machine) -> None:
        made, call = machine.made, machine.call
        signature: _Signature
        if len(made) == 1 and type(x := made[0]) is np.ndarray:
            signature = ((x.dtype, x.shape),)
        else:
            signature = tuple(
                [(x.dtype, x.shape) if type(x) is np.ndarray else type_of(x) for x in made]
            )
        self.calls.append(call)
        self.steps.append(machine.step)
        # Few differ, and each lasting object gives the garbage collector work.
        self._signatures.append(self._interned.setdefault(signature, signature))
        is_step = not machine.entered and type(machine.step.node) is not Driver
        self.steps_done.append(self.steps_done[-1] + is_step)
        self._elapsed.append(self._elapsed[-1] + machine.seconds)
        self.entered.append(machine.entered)  # last, as it makes the tick visible

    def before(self, tick: int) -> History:
        """Return a copy that ends just before a tick."""
        copy = History()
        copy.calls, copy.steps = self.calls[:tick], self.steps[:tick]
        copy.entered, copy._signatures = self.entered[:tick], self._signatures[:tick]
        copy.steps_done, copy._elapsed = self.steps_done[: tick + 1], self._elapsed[: tick + 1]
        return copy

    def is_step(self, tick: int) -> bool:
        """Say whether a tick completed one of the user's nodes."""
        return self.steps_done[tick + 1] > self.steps_done[tick]

    def order(self, tick: int) -> Order:
        order = self.calls[tick].order
        return order if self.entered[tick] else (*order, self.steps[tick].position, DONE)

    def first_from(self, order: Order) -> int:
        """Return the first tick at or after an order. Ticks are sorted, so no index is kept."""
        return bisect_left(range(len(self)), order, key=self.order)

    def find(self, order: Order) -> int | None:
        tick = self.first_from(order)
        return tick if tick < len(self) and self.order(tick) == order else None

    def position_of_step(self, step: int) -> int:
        """Return the first position at which so many nodes have completed."""
        return bisect_left(self.steps_done, step)

    def address(self, tick: int) -> Address:
        """Return the node that a tick completed, or whose graph it entered."""
        call = self.calls[tick]
        return (self.entered[tick] and call.caller) or Address(call, self.steps[tick].node)

    def first_tick(self, tick: int) -> int:
        """Return the tick that began the node which this one completes."""
        is_return = tick > 0 and self.calls[tick - 1].depth > self.calls[tick].depth
        return self.first_from(self.order(tick)[:-1]) if is_return else tick

    def types(self, tick: int) -> tuple[ValueType, ...]:
        return tuple(
            each if isinstance(each, ValueType) else ValueType("tensor", *each)
            for each in self._signatures[tick]
        )

    def made_bytes(self, tick: int) -> int:
        tensors = (each for each in self._signatures[tick] if isinstance(each, tuple))
        return sum(dtype.itemsize * math.prod(shape) for dtype, shape in tensors)

    def own_seconds(self, tick: int) -> float:
        return self._elapsed[tick + 1] - self._elapsed[tick]

    def record(self, tick: int) -> Record:
        seconds = self._elapsed[tick + 1] - self._elapsed[self.first_tick(tick)]
        step = self.steps_done[tick + 1]
        return Record(tick, step, self.address(tick), seconds, self.types(tick))

    def work(self, position: int) -> float:
        """Return about how long it takes to replay up to a position."""
        return self._elapsed[position] + position * TICK_SECONDS


def type_of(value: Value) -> ValueType:
    """Return a value's actual type. A sequence's or a map's length is given as its shape."""
    if isinstance(value, np.ndarray):
        return ValueType("tensor", value.dtype, value.shape)
    if value is None:
        return ValueType("optional")
    return ValueType("map" if isinstance(value, dict) else "sequence", shape=(len(value),))
