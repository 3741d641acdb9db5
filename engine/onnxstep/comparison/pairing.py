"""Our side and theirs, laid together."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from onnxstep.comparison.operators import is_random
from onnxstep.comparison.source import Source
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.errors import Error, suggestion
from onnxstep.execution.precision import as_policy
from onnxstep.experiments.masks import Mask
from onnxstep.experiments.regions import Region, region_behind
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Node
from onnxstep.ops.binder import is_known
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Value, tensors_in

DRAWN = "it holds random numbers"
NO_KERNEL = "onnxstep can't run its operator"


class Pairing:
    """Where we can't know a node's result (a draw, an unknown operator), we go on from theirs."""

    def __init__(self, ours: Side, source: Source, mask: Mask, tolerance: Tolerance) -> None:
        self.ours, self.source, self.mask, self.tolerance = ours, source, mask, tolerance
        self.graph = graph = ours.graph
        self.known = {n for n in source.names() if n in graph.producers or n in graph.inputs}
        self.exempt: dict[Node, str] = {}  # the nodes that are never blamed, with the reason
        for node in graph.steps:
            if not is_known(ours.model, node):
                self._exempt(node, NO_KERNEL)
            elif is_random(ours.model, node, self.ours.value):
                self._exempt(node, DRAWN)

    @cached_property
    def precise(self) -> Side:
        """Our side in float64, for running single regions."""
        scenario = replace(self.ours.scenario, precision=as_policy("fp64"))
        return Side(self.ours.model, scenario, 0)

    def theirs(self, name: str) -> Value:
        if name not in self.known:
            hint = "" if self.graph.defines(name) else suggestion(name, self.known)
            raise Error(f"There is no value of '{name}' from {self.source.label}.{hint}")
        return _as_value(self.source.tensor(name), name)

    def given(self, name: str) -> Value:
        """Return what a region is fed for a tensor: their value, in our type, or else ours."""
        ours = self.ours.value(name)
        return in_type_of(ours, self.theirs(name)) if name in self.known else ours

    def region(self, *outputs: str) -> Region:
        return region_behind(self.graph, outputs, self.known)

    def local(self, *outputs: str) -> dict[str, Value]:
        """Return what we compute for some tensors from their values of those before."""
        made = self.ours.run_nodes(self.region(*outputs).nodes, self.given, outputs)
        return {name: made[name] if name in made else self.ours.value(name) for name in outputs}

    def grade(self, *values: Value) -> Grade:
        """Return the grade of some values. A float8 is only ever stored, never computed in."""
        types = [x.dtype for value in values for x in tensors_in(value) if x.itemsize > 1]
        if self.source.precision is not None:
            types.append(np.dtype(self.source.precision))
        return Grade(metrics.coarser(*types))

    def _exempt(self, node: Node, reason: str) -> None:
        self.exempt[node] = reason
        theirs = {name: self.theirs(name) for name in node.outputs if name in self.known}
        if reason == DRAWN:
            theirs = self._fitting(theirs)
        held = {edit.name: edit.value for edit in self.ours.scenario.edits if not edit.prefix}
        if any(n not in held or metrics.gap(held[n], x).noise for n, x in theirs.items()):
            self.ours = self.ours.with_values(node, theirs)

    def _fitting(self, draws: Mapping[str, Value]) -> dict[str, Value]:
        pairs = ((name, self.ours.value(name), value) for name, value in draws.items())
        return {n: in_type_of(a, b) for n, a, b in pairs if metrics.tensor_pairs(a, b) is not None}


def in_type_of(ours: Value, theirs: Value) -> Value:
    if isinstance(ours, list) and isinstance(theirs, list) and ours:
        return [in_type_of(ours[0], item) for item in theirs]
    are_tensors = isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)
    if not are_tensors or ours.dtype.hasobject or theirs.dtype.hasobject:
        return theirs
    converted = dtypes.convert(theirs, ours.dtype)
    converted.setflags(write=False)
    return converted


def _as_value(value: object, name: str) -> Value:
    """Take what a user's source may give: nested lists, NumPy scalars, a framework's tensors."""
    if value is None or isinstance(value, dict):
        return value
    if isinstance(value, list | tuple) and all(isinstance(x, np.ndarray | dict) for x in value):
        return [_as_value(item, name) for item in value]
    try:
        tensor = np.asarray(value).view()
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"The other side's '{name}' can't be made an array: {error}") from error
    if tensor.dtype.kind in "UST":
        tensor = tensor.astype(str).astype(object)
    elif not tensor.dtype.isnative:
        tensor = tensor.astype(tensor.dtype.newbyteorder("="))
    tensor.setflags(write=False)
    return tensor
