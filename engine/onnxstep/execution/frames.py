"""The state of a run. It is explicit, not a stack of generators, so that it can be copied."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from onnxstep.errors import KernelError
from onnxstep.execution.address import Call
from onnxstep.execution.plan import Step
from onnxstep.model.graph import Weight
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.tensors.values import Tensor, Value

SMALL_BYTES = 16 << 10  # such a weight is never let go of, so a frame may hold it


class Values(dict[str, Value]):
    """The live values of a graph. Weights are read through it, but held only if replaced."""

    __slots__ = ("small", "weights")

    def __init__(
        self, weights: Mapping[str, Weight], small: dict[str, Tensor], values: Mapping[str, Value]
    ) -> None:
        """`small` is shared by all runs of the graph, and fills with its small weights."""
        super().__init__(values)
        self.weights, self.small = weights, small

    def __missing__(self, name: str) -> Value:
        if (array := self.small.get(name)) is not None:
            return array
        if name in self.weights:
            array = self.weights[name].load()
            if array.nbytes < SMALL_BYTES:
                self.small[name] = array
            return array
        if name:
            raise KernelError(f"no node produces '{name}'")
        return None


@dataclass(slots=True, eq=False)
class Frame:
    """A graph in the middle of running. Only the innermost frame is ever changed."""

    call: Call
    steps: tuple[Step, ...]
    values: Values
    position: int = 0
    parent: Frame | None = None
    then: Callable[[Outputs], Outputs | Invoke] = tuple  # takes the results to the calling node

    def copy(self) -> Frame:
        values = Values(self.values.weights, self.values.small, self.values)
        return Frame(self.call, self.steps, values, self.position, self.parent, self.then)

    def outwards(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def live_values(self) -> list[Value]:
        return [value for frame in self.outwards() for value in frame.values.values()]
