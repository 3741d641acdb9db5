"""One pass over the float32 run: each tensor's range, and each node's own error when narrowed."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from onnxstep.execution.failures import NodeError
from onnxstep.execution.history import type_of
from onnxstep.execution.machine import Machine
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.operators import ignores_values
from onnxstep.execution.precision.policy import TYPES
from onnxstep.execution.precision.rounding import FLOATS, in_type, overflow_point, overflowing
from onnxstep.experiments.masks import Mask
from onnxstep.experiments.scores import output_db
from onnxstep.experiments.walking import Executed, walk
from onnxstep.model.graph import Graph, ValueType
from onnxstep.progress import Beat
from onnxstep.repairs.float16.ranges import Range
from onnxstep.repairs.samples import Sample
from onnxstep.tensors.constants import is_constant
from onnxstep.tensors.dtypes import is_float
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.tensors.sequences import Sealed, unseen_tensors
from onnxstep.tensors.statistics import peak, statistics_of
from onnxstep.tensors.values import DType, Tensor, Value, tensors_in


class Nonfinite(NamedTuple):
    nans: int = 0
    infs: int = 0

    def beyond(self, other: "Nonfinite") -> int:
        """Count those that `other` doesn't have. An Inf that has turned NaN is a new one."""
        return max(self.nans - other.nans, sum(self) - sum(other), 0)


# The NaNs and Infs of a float32 run, by a node's address and its input's or output's name.
Baseline = dict[tuple[str, str], Nonfinite]


def nonfinite(value: Value) -> Nonfinite:
    """Count a value's NaNs and Infs. Those of weights are the same in every run, and left out."""
    if isinstance(value, Sealed) and value:
        return Nonfinite(*value.total(nonfinite))
    floats = [x for x in tensors_in(value) if is_float(x.dtype) and not is_constant(x)]
    found = [statistics_of(x) for x in floats if not math.isfinite(peak(x))]
    return Nonfinite(sum(each.nans for each in found), sum(each.infs for each in found))


def is_float_tensor(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype in FLOATS


def reads_too_large(step: Executed, dtype: DType) -> bool:
    """Say whether an input overflows on its way in. Weights are clamped, and never do."""
    floats = (x for x in step.inputs if is_float_tensor(x) and not is_constant(x))
    large = (x for x in floats if not peak(x) < overflow_point(dtype))
    return not ignores_values(step.node) and any(overflowing(x, dtype).any() for x in large)


class Float32Statistics:
    """Gathers its figures over any number of samples. Nodes are in the order that they ran."""

    def __init__(self, types: Assignment) -> None:
        self.ranges: dict[str, Range] = {}
        self.local_db: dict[str, float] = {}  # of every node that reads or makes floats
        self.overflowing: set[str] = set()  # nodes whose inputs or results don't fit the type
        self.in_float32_too: dict[str, Nonfinite] = {}  # nodes that make a NaN or Inf anyway
        self.seen: dict[Graph, dict[str, ValueType]] = {}
        self._dtype = TYPES[types.policy.name]
        self._policy = types.policy

    def add(self, sample: Sample, beat: Beat) -> Baseline:
        for name, value in sample.scenario.inputs.items():
            self._add_range(name, None, tensors_in(value))
        baseline: Baseline = {}
        narrow = Machine(sample.model, sample.under(self._policy))
        for step in walk(Machine(sample.model, sample.scenario)):
            baseline |= self._count_nonfinite(step)
            named = [*zip(step.node.inputs, step.inputs, strict=True), *_results(step)]
            known = self.seen.setdefault(step.address.call.graph, {})
            known.update({name: type_of(value) for name, value in named if name not in known})
            self._follow_sequences(step)
            if step.outputs and any(is_float_tensor(x) for _, x in named):
                self._add_node(step, _local_db(step, narrow, sample.scorer.mask))
            beat()
        return baseline

    def _follow_sequences(self, step: Executed) -> None:
        """Each builds on what is known of the one before it, so none may be skipped."""
        for value in step.inputs:
            if isinstance(value, Sealed):
                in_type(value, self._dtype)
                value.unseen(self)

    def _add_node(self, step: Executed, local_db: float) -> None:
        is_repeated = step.address.call.innermost_iteration is not None
        for name, value in _results(step):
            tensors = unseen_tensors(value, self) if is_repeated else tensors_in(value)
            found = self._add_range(step.prefix + name, step.site, tensors)
            if found and found.headroom < 16:  # no other is worth a pass over the inputs
                peaks = [peak(x) for x in step.inputs if is_float_tensor(x) and not is_constant(x)]
                found.inherited = found.largest in peaks
        if local_db == RUINED_DB or reads_too_large(step, self._dtype):
            self.overflowing.add(step.site)
        known = self.local_db.get(step.site, EXACT_DB)
        self.local_db[step.site] = min(known, local_db)

    def _add_range(self, tensor: str, node: str | None, tensors: Iterable[Tensor]) -> Range | None:
        for x in filter(is_float_tensor, tensors):
            self.ranges.setdefault(tensor, Range(tensor, node, self._dtype)).add(x)
        return self.ranges.get(tensor)

    def _count_nonfinite(self, step: Executed) -> Baseline:
        pairs = zip(step.node.inputs, step.inputs, strict=True)
        read = {name: found for name, x in pairs if any(found := nonfinite(x))}
        made = {name: found for name, x in _results(step) if any(found := nonfinite(x))}
        if made and not read:
            self.in_float32_too.setdefault(step.site, next(iter(made.values())))
        return {(str(step.address), name): found for name, found in (read | made).items()}


def _local_db(step: Executed, narrow: Machine, mask: Mask) -> float:
    try:
        made = step.again(narrow, step.inputs)
    except NodeError:
        return RUINED_DB  # a rounded size or index that the kernel refuses
    prefix = step.address.call.prefix()
    wide = {prefix + name: value for name, value in _results(step)}
    rounded = {prefix + name: value for name, value in made.items()}
    if step.node.op == "SequenceInsert":  # the other tensors are the work of other executions
        place = step.outputs[0].inserted_at or 0
        wide, rounded = ({name: x[place] for name, x in each.items()} for each in (wide, rounded))
    real = mask.over_each(wide)
    return min((output_db(wide[n], x, real[n]) for n, x in rounded.items()), default=EXACT_DB)


def _results(step: Executed) -> list[tuple[str, Value]]:
    return [(name, x) for name, x in zip(step.node.outputs, step.outputs, strict=False) if name]
