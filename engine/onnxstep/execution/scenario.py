"""Everything besides the model that decides what a run computes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from onnxstep.errors import Error, ModelChangedError, ModelError
from onnxstep.execution.address import Order
from onnxstep.execution.precision import Policy
from onnxstep.model.graph import Weight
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

    def value_for(self, old: Value) -> Value:
        """Return what replaces the old part. That is None if its node or its file gave none."""
        return self.value


class EditError(Error):
    """An edit doesn't fit the value that it has met."""


def edited(value: Value, edits: Iterable[Edit]) -> Value:
    """Return a value with edits applied in turn. What they don't cover follows the run."""
    for edit in edits:
        try:
            value = apply_edit(value, edit)
        except Error as error:
            reason = str(error).removesuffix(".")
            raise EditError(f"The edit '{edit}' no longer fits. {reason}. Undo it.") from error
    return value


def edited_weight(weight: Weight | None, edits: Sequence[Edit]) -> Value:
    """A weight that can't be read may be one that is replaced whole."""
    try:
        stored = weight.load() if weight else None
    except ModelError as error:
        if not edits or edits[0].index or isinstance(error, ModelChangedError):
            raise
        stored = None
    return edited(stored, edits)


def apply_edit(value: Value, edit: Edit) -> Value:
    if edit.index is None:
        return edit.value_for(value)
    if not isinstance(value, np.ndarray):
        raise Error(f"'{edit.name}' has no tensor to take a slice of. Give its whole value.")
    index = as_index(select(parse_slice(edit.index), value.shape))
    patched = memory.copy(value)
    patched[index] = edit.value_for(value[index])
    patched.setflags(write=False)
    return patched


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
