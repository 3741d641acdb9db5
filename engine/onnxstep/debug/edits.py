"""Turns what a user asks for into an edit that fits its tensor."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onnxstep.debug.cursor import Cursor
from onnxstep.debug.expressions import Expression, Subject
from onnxstep.errors import Error, InputError, ModelError
from onnxstep.execution.address import Address, Call, locate_tensor
from onnxstep.execution.failures import NodeError
from onnxstep.execution.findings import contradicts
from onnxstep.execution.history import type_of
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit
from onnxstep.inputs.feed import frozen_copy
from onnxstep.inputs.fitting import fit_value
from onnxstep.model.graph import ValueType
from onnxstep.tensors.files.reader import read_tensors
from onnxstep.tensors.slices import as_index, parse_slice, select
from onnxstep.tensors.values import Shape, Tensor, Value, describe, shape_text


@dataclass(frozen=True)
class Described:
    """A value, and what the list of edits calls it."""

    value: Value
    text: str


def make_edit(cursor: Cursor, text: str, given: object, index: str | None, reshape: bool) -> Edit:
    run = cursor.run
    call, name = _target(cursor, text)
    is_weight = name in call.graph.weights
    old = _current_value(run, call, name)
    if index is not None:
        if not isinstance(old, np.ndarray):
            raise Error(f"'{name}' has no tensor to take a slice of. Give its whole value.")
        old = old[as_index(select(parse_slice(index), old.shape))]
        index = f"[{index.strip().removeprefix('[').removesuffix(']')}]"
    value = _evaluate(given, old, name, lambda other: run.read(call, other, len(run.history)))
    declared = call.graph.type_of(name)
    is_input = call.depth == 0 and name in call.graph.inputs
    value = _fit(value, old, declared, f"The new value of '{name}'")
    if isinstance(old, np.ndarray) and value.shape != old.shape:
        free = reshape or (is_input and not is_weight and not contradicts(declared, type_of(value)))
        if index is not None or not value.ndim or not free:
            value = _spread(value, old.shape, name)
    order = run.made_at(call, name)
    if is_weight and order:
        order = (order[0], 0)  # an inner graph's weight changes for every call, from the first on
    prefix = call.prefix(iterations=not is_weight)
    return Edit(prefix, name, frozen_copy(value), index, order, _spelling(given, value))


def _target(cursor: Cursor, text: str) -> tuple[Call, str]:
    """Find the tensor, running ahead to its graph if that has not been entered yet."""
    run = cursor.run
    try:
        return run.resolve(cursor.call, text, cursor.position)
    except Error:
        position = run.extend_to(locate_tensor(run.model, text).order)
        return run.resolve(run.root, text, position)


def _current_value(run: Run, call: Call, name: str) -> Value:
    """Return None where there is none: the user is supplying what a node or a file can't."""
    producer = call.graph.producers.get(name)
    try:
        run.extend_to(run.made_at(call, name))
        return run.value(call, name)
    except NodeError as error:
        if producer is None or error.address.order != Address(call, producer).order:
            raise
    except ModelError:
        if name not in call.graph.weights:
            raise
    return None


def _evaluate(given: object, old: Value, name: str, lookup: Callable[[str], Value]) -> Value:
    if isinstance(given, Described):
        return given.value
    if isinstance(given, os.PathLike):
        tensors = read_tensors(given)
        if name not in tensors and len(tensors) != 1:
            raise InputError(
                f"{Path(given).name} holds {len(tensors)} tensors, and none is '{name}'."
            )
        entry = tensors.entries[name if name in tensors else next(iter(tensors))]
        return (
            entry.read_like(old.dtype, old.shape) if isinstance(old, np.ndarray) else entry.read()
        )
    if isinstance(given, str):
        return Expression(given).evaluate(Subject(value=old, name=name, lookup=lookup))
    return given


def _fit(value: Value, old: Value, declared: ValueType, subject: str) -> Value:
    if isinstance(old, np.ndarray):
        return fit_value(value, ValueType("tensor", old.dtype), subject, [])
    if declared.kind != "tensor":
        return fit_value(value, declared, subject, [])
    value = fit_value(value, ValueType("tensor", declared.dtype), subject, [])
    sizes = [size for size in declared.shape or () if isinstance(size, int) and size > 0]
    is_fixed = len(sizes) == len(declared.shape or ())
    return np.broadcast_to(value, sizes) if is_fixed and not value.ndim else value


def _spread(value: Tensor, shape: Shape, name: str) -> Tensor:
    try:
        return np.broadcast_to(value, shape)
    except ValueError:
        raise InputError(
            f"The new value of '{name}' has shape {shape_text(value.shape)}, "
            f"which doesn't fit {shape_text(shape)}."
        ) from None


def _spelling(given: object, value: Value) -> str:
    if isinstance(given, Described):
        return given.text
    if isinstance(given, os.PathLike):
        return Path(given).name
    return str(given).strip() if isinstance(given, str | int | float) else describe(value)
