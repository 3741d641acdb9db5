"""Everything besides the model that decides what a run computes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral

from onnxstep.errors import Error
from onnxstep.execution.address import Order
from onnxstep.execution.precision import Policy
from onnxstep.tensors import memory
from onnxstep.tensors.slices import as_index, parse_slice, select
from onnxstep.tensors.values import Value

MAX_ITERATIONS = 250_000  # an endless loop gets here within seconds


@dataclass(frozen=True, eq=False)
class Edit:
    """A value that takes the place of a tensor, or of the part of it at `index`."""

    prefix: str  # of the call that holds the tensor; without iterations for a weight
    name: str
    value: Value
    index: str | None = None  # in NumPy's syntax
    order: Order = ()  # of the event that makes the tensor
    text: str = ""  # the value as the user gave it, such as "x * 2"

    @property
    def tensor(self) -> str:
        return self.prefix + self.name

    def __str__(self) -> str:
        return f"{self.tensor}{self.index or ''} = {self.text}"


def edited(value: Value, edits: Iterable[Edit]) -> Value:
    """Return a value with edits applied in turn. What they don't cover follows the run."""
    for edit in edits:
        if edit.index is None:
            value = edit.value
        else:
            value = memory.copy(value)
            value[as_index(select(parse_slice(edit.index), value.shape))] = edit.value
            value.setflags(write=False)
    return value


@dataclass(frozen=True, eq=False)
class Scenario:
    inputs: Mapping[str, Value]
    seed: int = 0
    edits: tuple[Edit, ...] = ()
    precision: Policy | None = None  # None runs every node in the types that the model stores
    max_iterations: int = MAX_ITERATIONS

    def __post_init__(self) -> None:
        if not isinstance(self.max_iterations, Integral):
            raise Error(f"max_iterations must be a whole number, not {self.max_iterations!r}.")
