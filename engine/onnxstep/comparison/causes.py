"""What lies behind a difference, where that is more than one of our nodes computing otherwise."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from onnxstep.comparison.alignment.likeness import FEW, is_blank
from onnxstep.comparison.operators import is_training, only_converts
from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.tensor_errors import TensorErrors
from onnxstep.comparison.training import MODAL, agrees_in_other_mode, looks_dropped
from onnxstep.execution.failures import NodeError
from onnxstep.execution.unrolled import address_of
from onnxstep.experiments.regions import upstream
from onnxstep.model.graph import Node
from onnxstep.tensors import metrics
from onnxstep.tensors.values import Value
from onnxstep.wording import counted, listed

_ENCODERS = ("OneHotEncoder", "LabelEncoder", "CategoryMapper")
_CATEGORIES = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "keys_floats")
_EXPORT_HINT = "Put the module in evaluation mode before exporting or recording it."


class Cause(NamedTuple):
    reason: str
    nodes: Sequence[Node] | None = None  # to blame in place of the region's
    subject: str = ""  # what to call it, if not by its nodes
    tensors: tuple[str, ...] = ()


def cause_of(pairing: Pairing, errors: TensorErrors, name: str) -> Cause | None:
    if name not in pairing.graph.producers:
        if name in pairing.graph.inputs:
            return None
        return Cause("No step computes it.", (), f"the constant output '{name}'")
    inquiry = _Inquiry(pairing, errors, name)
    finders = (inquiry.other_output, inquiry.extra_step, inquiry.training, inquiry.categories)
    return next((cause for find in finders if (cause := find())), None)


class _Inquiry:
    def __init__(self, pairing: Pairing, errors: TensorErrors, name: str) -> None:
        self._pairing, self._name, self._grade = pairing, name, errors.grades[name]
        self._local, self._theirs = errors.local[name], pairing.theirs(name)
        self._region, self._label = pairing.region(name), pairing.source.label

    def other_output(self) -> Cause | None:
        pairing, name = self._pairing, self._name
        if name not in pairing.graph.outputs or not pairing.source.is_our_executor:
            return None
        their_name = pairing.source.their_name_of(name)
        namesakes = (n for n in pairing.known if pairing.source.their_name_of(n) == their_name)
        inner = sorted(n for n in namesakes if n not in pairing.graph.outputs)
        if not inner:
            return None
        reason = f"What {self._label} returns as '{their_name}' is our '{inner[0]}', not '{name}'."
        return Cause(reason, (), f"the tensor returned in place of '{name}'")

    def extra_step(self) -> Cause | None:
        """They may have one more step just after the region, or just before it."""
        pairing, name = self._pairing, self._name
        for spare in pairing.source.spare_tensors(name, self._region):
            value = spare.read()
            if _is_a_step(spare.after) and pairing.agrees(name, self._local, value, self._grade):
                last = pairing.source.their_name_of(name)
                return self._step(name, (spare.name, value), (last, self._theirs), spare.after)
            if not spare.before and is_blank(self._theirs):
                continue  # any ruined tensor would give that
            for read in self._reads_like(value) if _is_a_step(spare.before) else ():
                if self._agrees_given(read, value):
                    before = pairing.source.their_name_of(read), pairing.given(read)
                    return self._step(read, before, (spare.name, value), spare.before)
        return None

    def training(self) -> Cause | None:
        pairing = self._pairing
        switched = agrees_in_other_mode(pairing, self._name, self._grade)
        if not switched and looks_dropped(self._local, self._theirs):
            said = f"The values in {self._label} look like those of a Dropout in training mode."
            return Cause(f"{said} {_EXPORT_HINT}")
        if not switched:
            return None
        node, is_ours = next(iter(switched.items()))
        sides = ("ours", self._label)[:: 1 if is_ours else -1]
        said = f"'{address_of(node)}' runs in training mode in {sides[0]}, and not in {sides[1]}."
        return Cause(f"{said} {_EXPORT_HINT}", list(switched))

    def categories(self) -> Cause | None:
        pairing = self._pairing
        for node in (each for each in self._region.nodes if each.op in _ENCODERS):
            read = node.inputs[0]
            values = pairing.given(read) if read in pairing.known else pairing.local(read)[read]
            known = _categories(node, values)
            unknown = ~np.isin(values, known) if known else np.zeros(values.shape, bool)
            if unknown.any() and self._errs_only_in_rows(unknown):
                return _unknown_categories(pairing, node, values[unknown], known)
        return None

    def _reads_like(self, value: Value) -> Iterator[str]:
        for read in self._region.reads:
            is_weight = read in self._pairing.graph.weights
            if not is_weight and metrics.tensor_pairs(self._pairing.ours.value(read), value):
                yield read

    def _agrees_given(self, read: str, value: Value) -> bool:
        pairing, name, region = self._pairing, self._name, self._region

        def fetch(each: str) -> Value:
            return in_type_of(pairing.given(each), value) if each == read else pairing.given(each)

        with suppress(NodeError):
            result = pairing.ours.run_nodes(region.nodes, fetch, [name])[name]
            return pairing.agrees(name, result, self._theirs, self._grade)
        return False

    def _step(
        self, at: str, start: tuple[str, Value], end: tuple[str, Value], nodes: Sequence[Node]
    ) -> Cause | None:
        if start[0] != at and _are_sizes(start[1]):
            return None  # many are equal by chance
        writer = self._pairing.graph.producers.get(at)
        place = f"node '{address_of(writer)}'" if writer else f"the input '{at}'"
        steps = listed([f"'{node.name}' ({node.op})" for node in nodes], "")
        reason = (
            f"No node of ours is wrong. In {self._label}, {steps or 'a step that we lack'} "
            f"turn{'s' * (len(nodes) < 2)} '{start[0]}', which is our '{at}', into '{end[0]}'."
        )
        trains = any(node.op == MODAL[1] and is_training(node, ()) for node in nodes)
        if trains or looks_dropped(start[1], end[1]) or [each.op for each in nodes] == [MODAL[0]]:
            kind = MODAL[1] if trains else MODAL[0]
            reason += f" That is a {kind} in training mode. {_EXPORT_HINT}"
        elif not nodes:
            reason += " An export can lose an operation that is done in place."
        return Cause(reason, (), f"an extra step after {place}", (at,))

    def _errs_only_in_rows(self, unknown: Value) -> bool:
        pairs = metrics.tensor_pairs(self._local, self._theirs)
        if not pairs or not unknown.ndim or pairs[0][0].shape[:1] != unknown.shape[:1]:
            return True
        rest = ~unknown.reshape(len(unknown), -1).any(1)
        return self._pairing.tolerance.allows(
            pairs[0][0][rest], pairs[0][1][rest], None, self._grade
        )


def _are_sizes(value: Value) -> bool:
    is_list = isinstance(value, np.ndarray) and value.ndim < 2
    return is_list and value.dtype == np.int64 and value.size < FEW


def _is_a_step(nodes: Sequence[Node]) -> bool:
    """A conversion's rounding counts with the node before it."""
    return not nodes or not all(map(only_converts, nodes))


def _categories(node: Node, values: Value) -> list[Value]:
    lists = [node.attributes.get(key) for key in _CATEGORIES]
    if keys := node.attributes.get("keys_tensor"):
        lists.append(tuple(keys.load().tolist()))
    fitting = (x for x in lists if x and isinstance(x[0], str) == values.dtype.hasobject)
    return list(next(fitting, ()))


def _unknown_categories(pairing: Pairing, node: Node, values: Value, known: list[Value]) -> Cause:
    graph = pairing.graph
    read = {name for each in {node, *upstream(graph, node.inputs)} for name in each.reads}
    inputs = [name for name in graph.required_inputs if name in read] or [node.inputs[0]]
    strangers = [str(each) for each in dict.fromkeys(values.tolist())]
    reason = (
        f"{listed(inputs)} holds {counted(values.size, 'value')} that '{address_of(node)}' doesn't "
        f"know: {listed(strangers)}. It knows {listed([str(each) for each in known])}."
    )
    return Cause(reason, [node], f"an unknown category in the input {listed(inputs)}")
