"""Our side and theirs, laid together."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from onnxstep.comparison.liberties import Liberty, liberty_of
from onnxstep.comparison.source import Source
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.errors import Error, suggestion
from onnxstep.execution.address import Call
from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import as_policy
from onnxstep.execution.unrolled import Caller, Execution, call_of, site_of
from onnxstep.experiments.regions import Region, in_order, region_behind, upstream
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Node
from onnxstep.ops.binder import is_known
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.sequences import Sealed, element_types
from onnxstep.tensors.values import Value


class Pairing:
    """Where we can't know a node's result (a draw, an unknown operator), we go on from theirs."""

    def __init__(self, ours: Side, source: Source, scorer: Scorer, tolerance: Tolerance) -> None:
        self.ours, self.source, self.tolerance = ours, source, tolerance
        self.scorer, self.mask = scorer, scorer.mask
        self.graph = graph = ours.graph
        ends = {*graph.inputs, *graph.outputs}
        self.known = {name for name in source.names() if name in graph.producers or name in ends}
        if (places := source.real_places()) is not None:
            self.mask.confine(places)
        self.unknown = {node for node in graph.steps if not is_known(ours.model, node)}
        for node in in_order(graph, self.unknown):
            self._adopt(
                node, {name: self.theirs(name) for name in node.outputs if name in self.known}
            )
        self.own = self.ours  # which never takes their draws or picks
        changes = (each for each in source.differences if each.kind in ("changed", "weight"))
        self._changed = {site_of(graph.by_name[name]) for each in changes for name in each.nodes}

    @cached_property
    def precise(self) -> Side:
        """Our side in float64, for running single regions."""
        return self.ours.in_precision(as_policy("fp64"))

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

    def last_known(self) -> list[str]:
        """Return the outputs that they have, and the tensors that nothing else vouches for."""
        graph = self.graph
        read = {name for node in upstream(graph, self.known) for name in node.reads}
        last = (name for name in graph.producers if name not in read or name in graph.outputs)
        return sorted(name for name in last if name in self.known)

    def ends(self, side: Side) -> list[str]:
        """Return the outputs, or the last tensors that they have if we can't compute those."""
        try:
            return list(side.outputs())
        except NodeError:
            return self.last_known()

    def grade(self, *values: Value) -> Grade:
        """Return the grade of some values. A float8 is only ever stored, never computed in."""
        types = [each for value in values for each in element_types(value) if each.itemsize > 1]
        if self.source.precision is not None:
            types.append(np.dtype(self.source.precision))
        return Grade(metrics.coarser(*types))

    def agrees(
        self, name: str, ours: Value, theirs: Value, grade: Grade, gap: metrics.Gap | None = None
    ) -> bool:
        return self.tolerance.allows(ours, theirs, self.mask.over(name, ours), grade, gap)

    def agrees_as_a_set(self, name: str, grade: Grade) -> bool:
        """Say whether an output is a list that they have only ranked in another order."""
        lists = self.scorer.lists
        for group in lists.groups if name in self.graph.outputs else ():
            if name in group.outputs and group.is_ranked:
                ours, theirs = lists.matched(*self.outputs(self.known.intersection(group.outputs)))
                return all(self.agrees(n, x, theirs[n], grade) for n, x in ours.items())
        return False

    def outputs(self, names: Iterable[str]) -> tuple[dict[str, Value], dict[str, Value]]:
        ours = {name: self.ours.value(name) for name in names}
        return ours, {name: self.theirs(name) for name in ours}

    def is_changed(self, node: Node) -> bool:
        """Say whether a second model is known to have this node with other settings or weights."""
        return bool(self._changed) and site_of(node) in self._changed

    def liberty(
        self, node: Node, values: Mapping[str, Value], made: Mapping[str, Value]
    ) -> Liberty | None:
        """Return the freedom that the other side has at a node, given what that reads and makes."""
        inputs, results = [values.get(n) for n in node.inputs], [made.get(n) for n in node.outputs]
        if not all(node.outputs[:1]) or self.is_changed(node) or node in self.unknown:
            return None
        found = liberty_of(self.ours.model, node, inputs, results)
        return found if found and (found.is_draw or not self.source.is_our_executor) else None

    def follow(self, node: Node, results: Mapping[str, Value]) -> None:
        """Make our own run go on from their choice at a node, unless its size would stop us."""
        before = self.ours
        is_alike = all(metrics.tensor_pairs(before.value(n), x) for n, x in results.items())
        self._adopt(node, results)
        try:
            for name in () if is_alike else self.last_known():
                self.ours.value(name)
        except NodeError:
            self.ours = before

    def _adopt(self, node: Node, results: Mapping[str, Value]) -> None:
        held = {edit.name: edit.value for edit in self.ours.scenario.edits if not edit.prefix}
        if any(n not in held or metrics.gap(held[n], x).noise for n, x in results.items()):
            self.ours = self.ours.with_values(node, results)

    def shown(self, nodes: Iterable[Node]) -> list[Node]:
        """Return the nodes to name. A caller among them stands for its calls that aren't seen."""
        ordered = in_order(self.graph, nodes)
        callers = {node.origin for node in ordered if isinstance(node, Caller)}

        def is_shown(node: Node) -> bool:
            if not isinstance(node, Execution):
                return True
            unseen = (x.caller for x in node.origin.call.outwards() if x not in self._seen_calls)
            return not node.is_argument and callers.isdisjoint(unseen)

        return list(filter(is_shown, ordered))

    @cached_property
    def _seen_calls(self) -> set[Call]:
        writers = (self.graph.producers.get(name) for name in self.known)
        calls = {call for node in writers if node and (call := call_of(node))}
        return {each for call in calls for each in call.outwards()}


def in_type_of(ours: Value, theirs: Value) -> Value:
    if isinstance(theirs, Sealed) and element_types(theirs) == element_types(ours):
        return theirs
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
    if value is None or isinstance(value, dict | Sealed):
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
