"""Finds where a narrow run makes an Inf or NaN that float32 doesn't."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.execution.address import Address
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.rounding import in_type
from onnxstep.experiments.scores import RUINED
from onnxstep.experiments.walking import Executed, walk
from onnxstep.progress import Beat
from onnxstep.repairs.float16.float32_statistics import (
    Baseline,
    Nonfinite,
    is_float_tensor,
    nonfinite,
)
from onnxstep.repairs.samples import Sample
from onnxstep.tensors.dtypes import widen
from onnxstep.tensors.statistics import peak
from onnxstep.tensors.values import Shape, Tensor, Value

# result: it is too large. input: a wider value is, as the node reads it. undefined: rounded
# inputs leave no finite answer in any type, as when a divisor has become zero.
Cause = Literal["result", "input", "undefined"]

_SPECIALS = (np.inf, -np.inf, np.nan)


class Marks(NamedTuple):
    """Where a tensor holds each of +Inf, -Inf and NaN, at a bit an element."""

    shape: Shape
    bits: tuple[Tensor, ...]

    @staticmethod
    def of(x: Tensor, where: Tensor) -> "Marks":
        kinds = (x == np.inf, x == -np.inf, np.isnan(x))
        return Marks(x.shape, tuple(np.packbits(kind & where) for kind in kinds))

    def onto(self, x: Value) -> Value:
        if not is_float_tensor(x) or x.shape != self.shape:
            return x
        marked = x.copy()
        for bits, special in zip(self.bits, _SPECIALS, strict=True):
            marked[np.unpackbits(bits, count=x.size).reshape(x.shape) == 1] = special
        marked.setflags(write=False)
        return marked


@dataclass
class NonfiniteOrigin:
    """The Infs and NaNs that one node makes, in all of its executions."""

    node: str
    first: Address
    tensor: str
    cause: Cause
    made: str  # "Inf", "-Inf" or "NaN"
    elements: int = 0
    largest: float | None = None  # the magnitude that did not fit
    marks: dict[tuple[str, str], Marks] = field(default_factory=dict)  # keyed like a Baseline


class NarrowRun:
    """Runs a sample under a policy, and notes the origins in the order that they happen."""

    def __init__(self, sample: Sample, types: Assignment, baseline: Baseline, beat: Beat) -> None:
        self.origins: dict[str, NonfiniteOrigin] = {}
        self.failure: str | None = None
        self.score = RUINED
        self._types, self._baseline = types, baseline
        self._exactly = Machine(sample.model, sample.under(Policy("fp64")))
        self._converted: set[tuple[str, str]] = set()
        machine = Machine(sample.model, sample.under(types.policy))
        try:
            for step in walk(machine):
                self._check_results(step, list(self._narrowed_inputs(step)))
                beat()
            self.score = sample.impact.score(machine.outputs())
        except NodeError as error:
            self.failure = str(error)

    def _narrowed_inputs(self, step: Executed) -> Iterator[Value]:
        """Yield the inputs as the node reads them, noting those that overflow on the way in."""
        types, node = self._types.of_call(step.address.call), step.node
        for position, (name, x) in enumerate(zip(node.inputs, step.inputs, strict=True)):
            is_weight = types.weight(name) is not None
            narrow = in_type(x, types.input_type(node, position), is_weight)
            key = step.address.call.prefix(), name
            is_new = narrow is not x and not is_weight and key not in self._converted
            if is_new and is_float_tensor(x) and self._add_overflow(step, name, narrow, x, "input"):
                self._converted.add(key)
            yield narrow

    def _check_results(self, step: Executed, inputs: list[Value]) -> None:
        pairs = zip(step.node.outputs, step.outputs, strict=False)
        blamed = [
            (name, x)
            for name, x in pairs
            if is_float_tensor(x) and excess(self._baseline, step.address, name, x)
        ]
        if not blamed:
            return
        exact = step.again(self._exactly, inputs)
        read = zip(step.node.inputs, inputs, strict=True)
        inherits = any(excess(self._baseline, step.address, name, x) for name, x in read)
        for name, x in blamed:
            if exact and self._add_overflow(step, name, x, exact[name], "result"):
                continue
            if not inherits:
                self._add(step, name, widen(x), ~np.isfinite(widen(x)), "undefined")

    def _add_overflow(
        self, step: Executed, name: str, narrow: Tensor, wide: Tensor, cause: Cause
    ) -> bool:
        if narrow.shape != wide.shape or not any(nonfinite(narrow)):
            return False
        narrow, wide = widen(narrow), widen(wide)
        where = np.asarray(~np.isfinite(narrow) & np.isfinite(wide))
        if where.any():
            origin = self._add(step, name, narrow, where, cause)
            origin.largest = max(origin.largest or 0.0, peak(wide[where]))
        return bool(where.any())

    def _add(
        self, step: Executed, name: str, x: Tensor, where: Tensor, cause: Cause
    ) -> NonfiniteOrigin:
        values = x[where]
        made = "NaN" if np.isnan(values).any() else "Inf" if (values > 0).any() else "-Inf"
        new = NonfiniteOrigin(step.site, step.address, step.prefix + name, cause, made)
        origin = self.origins.setdefault(step.site, new)
        origin.elements += min(values.size, excess(self._baseline, step.address, name, x))
        origin.marks[str(step.address), name] = Marks.of(x, where)
        return origin


def excess(baseline: Baseline, address: Address, name: str, value: Value) -> int:
    """Count a value's NaNs and Infs beyond those that it has in float32."""
    found = nonfinite(value)
    return found.beyond(baseline.get((str(address), name), Nonfinite())) if any(found) else 0
