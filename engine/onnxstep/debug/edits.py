"""Turns what a user asks for into an edit, which is fitted to its tensor each time that is made."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from onnxstep.debug.cursor import Cursor
from onnxstep.debug.expressions import Expression, Subject
from onnxstep.debug.known_types import known_type
from onnxstep.errors import Error, InputError, ModelError
from onnxstep.execution.address import Address, Call, locate_tensor
from onnxstep.execution.failures import NodeError
from onnxstep.execution.findings import contradicts
from onnxstep.execution.history import type_of
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit, apply_edit
from onnxstep.inputs.feed import frozen_copy
from onnxstep.inputs.fitting import fit_value
from onnxstep.model.graph import ValueType
from onnxstep.tensors.dtypes import is_float
from onnxstep.tensors.files.reader import read_tensors
from onnxstep.tensors.slices import as_index, parse_slice, select
from onnxstep.tensors.values import Shape, Tensor, Value, describe, shape_text


@dataclass(frozen=True)
class Described:
    """A value that belongs to this run, such as another runtime's, and what to call it."""

    value: Value
    text: str


@dataclass(frozen=True, eq=False)
class UserEdit(Edit):
    """Its `value` is as it was given. An expression is worked out whenever its tensor is made."""

    expression: Expression | None = None
    addresses: Mapping[str, str] = field(default_factory=dict)  # of the names in `t[...]`
    operands: Mapping[str, Value] = field(default_factory=dict)  # their values; see reruns.py
    declared: ValueType = field(default_factory=ValueType)
    is_input: bool = False  # then any shape will do that the model declares
    is_supplied: bool = False  # its node or its file gave no value
    reshapes: bool = False  # any shape will do
    is_of_run: bool = False  # its value means nothing on other inputs, or in another model
    key: object = field(default_factory=object)  # stays the same when the edit is renewed

    def value_for(self, old: Value) -> Value:
        value = self.value
        if self.expression is not None:
            value = self.expression.evaluate(Subject(old, self.name, lookup=self._operand))
        value = _fit(value, old, self.declared, f"The new value of '{self.name}'")
        if isinstance(old, np.ndarray) and value.shape != old.shape:
            free = self.reshapes or (
                self.is_input and not contradicts(self.declared, type_of(value))
            )
            if self.index is not None or not value.ndim or not free:
                value = _spread(value, old.shape, self.name)
        return value if value is self.value else frozen_copy(value)

    def _operand(self, name: str) -> Value:
        if name not in self.operands:
            raise Error(f"'{name}' has no value in this run.")
        return self.operands[name]


def key_of(edit: Edit) -> object:
    return edit.key if isinstance(edit, UserEdit) else edit


def make_edit(
    cursor: Cursor, text: str, given: object, index: str | None, reshape: bool
) -> UserEdit:
    """Return an edit without its operands. `check_fit` says whether it fits."""
    run = cursor.run
    call, name = find_tensor(cursor, text)
    old = current_value(run, call, name)
    if index is not None:
        if isinstance(old, np.ndarray):
            old = old[as_index(select(parse_slice(index), old.shape))]
        index = f"[{index.strip().removeprefix('[').removesuffix(']')}]"
    edit = UserEdit("", name, None, index, reshapes=reshape, is_of_run=isinstance(given, Described))
    edit = placed(edit, run, call, is_supplied=old is None)
    if not isinstance(given, str):
        value = _given_value(given, old, edit.declared, name)
        return replace(edit, value=value, text=_spelling(given, value))
    expression = Expression(given)
    addresses = {each: _address(cursor, call, each) for each in expression.tensor_names}
    return replace(
        edit, value=given, text=expression.text, expression=expression, addresses=addresses
    )


def placed(edit: UserEdit, run: Run, call: Call, is_supplied: bool) -> UserEdit:
    """Return an edit with all that it needs to know of its place in a run."""
    is_weight, order = edit.name in call.graph.weights, run.made_at(call, edit.name)
    if is_weight and order:
        order = (order[0], 0)  # an inner graph's weight changes for every call, from the first on
    prefix = call.prefix(iterations=not is_weight)
    return typed(replace(edit, prefix=prefix, order=order, is_supplied=is_supplied), run)


def typed(edit: UserEdit, run: Run) -> UserEdit:
    """Inference takes a while, so it is asked only where there is no old value to go by."""
    model, name = run.model, edit.name
    location = locate_tensor(model, edit.tensor)
    graph, inputs = location.graph, run.scenario.inputs
    declared = known_type(model, location, inputs) if edit.is_supplied else graph.type_of(name)
    is_input = not location.hops and name in graph.inputs and name not in graph.weights
    return replace(edit, declared=declared, is_input=is_input)


def check_fit(edit: UserEdit, run: Run) -> None:
    """Raise Error if an edit can't be applied to its tensor, as a run has it."""
    apply_edit(current_value(run, *find_tensor(Cursor(run), edit.tensor)), edit)


def find_tensor(cursor: Cursor, text: str) -> tuple[Call, str]:
    """Find a tensor, running ahead to its graph if that has not been entered yet."""
    run = cursor.run
    try:
        return run.resolve(cursor.call, text, cursor.position)
    except Error:
        position = run.extend_to(locate_tensor(run.model, text).order)
        return run.resolve(run.root, text, position)


def current_value(run: Run, call: Call, name: str) -> Value:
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


def _address(cursor: Cursor, call: Call, text: str) -> str:
    """A name is first looked for where the edited tensor is."""
    holder = cursor.run.holder(call, text)
    holder, name = (holder, text) if holder else find_tensor(cursor, text)
    return holder.prefix() + name


def _given_value(given: object, old: Value, declared: ValueType, name: str) -> Value:
    """Return a value in its tensor's type, but in its own shape, so that it can fit another."""
    if isinstance(given, Described):
        given = given.value
    elif isinstance(given, os.PathLike):
        given = _read(given, old, name)
    subject = f"The new value of '{name}'"
    # A narrower type may be only the precision's, so floats keep their digits.
    fitted = _fit(given, old, replace(declared, shape=None), subject)
    if isinstance(fitted, np.ndarray) and is_float(fitted.dtype) and fitted.itemsize < 4:
        is_wider = np.asarray(given).dtype in (np.float32, np.float64)
        fitted = np.asarray(given) if is_wider else fitted
    return frozen_copy(fitted)


def _read(path: os.PathLike[str], old: Value, name: str) -> Value:
    tensors = read_tensors(path)
    if name not in tensors and len(tensors) != 1:
        raise InputError(f"{Path(path).name} holds {len(tensors)} tensors, and none is '{name}'.")
    entry = tensors.entries[name if name in tensors else next(iter(tensors))]
    return entry.read_like(old.dtype, old.shape) if isinstance(old, np.ndarray) else entry.read()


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
    return str(given) if isinstance(given, int | float) else describe(value)
