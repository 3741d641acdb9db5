"""Everything besides the model that decides what a run computes."""

from collections.abc import Mapping
from dataclasses import dataclass

from onnxstep.execution.address import Order
from onnxstep.execution.precision import Policy
from onnxstep.tensors.values import Value

MAX_ITERATIONS = 1_000_000


@dataclass(frozen=True, eq=False)
class Edit:
    """A value that takes the place of a tensor."""

    prefix: str  # of the call that holds the tensor; without iterations for a weight
    name: str
    value: Value
    order: Order = ()  # of the event that makes the tensor
    text: str = ""  # what the user asked for, such as "[0, 3] = 0"

    @property
    def tensor(self) -> str:
        return self.prefix + self.name


@dataclass(frozen=True, eq=False)
class Scenario:
    inputs: Mapping[str, Value]
    seed: int = 0
    edits: tuple[Edit, ...] = ()  # of two edits of one tensor, the later counts
    precision: Policy | None = None  # None runs every node in the types that the model stores
    max_iterations: int = MAX_ITERATIONS
