"""Feeds our inputs to a second model, which may name, order, type and lay them out otherwise."""

from collections.abc import Mapping
from difflib import SequenceMatcher

import numpy as np

from onnxstep.comparison.alignment.layouts import channel_orders
from onnxstep.comparison.alignment.likeness import is_numeric
from onnxstep.comparison.alignment.mapping import Pairs
from onnxstep.errors import InputError
from onnxstep.inputs.fitting import fit_value
from onnxstep.inputs.matching import listed, plain_name
from onnxstep.model.graph import Graph, ValueType
from onnxstep.tensors.dtypes import convert, is_float
from onnxstep.tensors.values import Shape, Value, shape_text

ALIKE_NAMES = 0.5


def pair_inputs(
    ours: Graph, theirs: Graph, values: Mapping[str, Value], mapping: Pairs, label: str
) -> dict[str, str]:
    """Return which of our inputs feeds each of theirs, by their name."""
    pairs = {name: name for name in theirs.inputs if name in values}
    pairs |= {b: a for a, b in mapping.items() if a in values and b and b in theirs.inputs}
    spare = [name for name in values if name not in pairs.values()]
    wanted = [name for name in theirs.required_inputs if name not in pairs]
    ranked = sorted(
        (_unlikeness(ours, theirs, a, b, values[a]), i != j, i, j)
        for i, a in enumerate(spare)
        for j, b in enumerate(wanted)
    )
    for *_, i, j in ranked:
        if wanted[j] not in pairs and spare[i] not in pairs.values():
            pairs[wanted[j]] = spare[i]
    if missing := [name for name in wanted if name not in pairs]:
        raise InputError(
            f"The first model has no input to match {listed(missing)} of {label}. "
            "Swap the two models, or name the input to use in a mapping file."
        )
    return pairs


def fit_input(value: Value, declared: ValueType, subject: str, notes: list[str]) -> Value:
    if is_numeric(value):
        if declared.dtype is not None and is_float(declared.dtype) and is_float(value.dtype):
            value = convert(value, declared.dtype)
        if (moved := channels_as_declared(value, declared)) is not value:
            before, after = shape_text(value.shape), shape_text(moved.shape)
            notes.append(f"{subject} has its channels on another axis: {before} became {after}.")
            value = moved
    fitted = fit_value(value, declared, subject, [])
    if isinstance(fitted, np.ndarray):
        fitted = fitted.view()
        fitted.setflags(write=False)
    return fitted


def channels_as_declared(value: Value, declared: ValueType) -> Value:
    """Move a tensor's channels to the other end if only that makes it fit."""
    order = _channel_order(value.shape, declared) if is_numeric(value) else None
    return np.ascontiguousarray(value.transpose(order)) if order else value


def _channel_order(shape: Shape, declared: ValueType) -> tuple[int, ...] | None:
    if _fits(shape, declared):
        return None
    orders = channel_orders(shape)
    return next((o for o in orders if _fits(tuple(shape[axis] for axis in o), declared)), None)


def _fits(shape: Shape, declared: ValueType) -> bool:
    if declared.shape is None:
        return True
    return len(shape) == len(declared.shape) and all(
        size == wanted or not isinstance(wanted, int) or wanted < 0
        for size, wanted in zip(shape, declared.shape, strict=True)
    )


def _unlikeness(ours: Graph, theirs: Graph, a: str, b: str, value: Value) -> tuple[float, ...]:
    """Rank a pairing by type and shape, then by what reads the inputs, then by their names."""
    declared = theirs.type_of(b)
    misfit = other_kind = False
    if is_numeric(value):
        misfit = not _fits(value.shape, declared) and not _channel_order(value.shape, declared)
        other_kind = declared.dtype is not None and is_float(declared.dtype) != is_float(
            value.dtype
        )
    names = SequenceMatcher(None, plain_name(a)[:100], plain_name(b)[:100]).ratio()
    uses = _uses(ours, a) != _uses(theirs, b)
    return misfit, other_kind, names < 1, uses, -names if names > ALIKE_NAMES else 0


def _uses(graph: Graph, name: str) -> set[tuple[object, ...]]:
    """Return the operators that read an input, past any Casts, with their weights' shapes."""
    uses: set[tuple[object, ...]] = set()
    pending, seen = [name], {name}
    while pending:
        read = pending.pop()
        for node in graph.consumers.get(read, ()):
            if node.op in ("Cast", "Identity", "QuantizeLinear", "DequantizeLinear"):
                pending += [each for each in node.outputs if each not in seen]
                seen.update(node.outputs)
            elif node.op != "Shape":
                shapes = [graph.weights[n].shape for n in node.inputs if n in graph.weights]
                is_ordered = node.op not in ("Add", "Mul") and read in node.inputs
                uses.add((node.op, is_ordered and node.inputs.index(read), *shapes))
    return uses
