"""What an operator's type constraints mean for one set of input types.

This is the one place where storage and compute precision meet: narrow inputs are widened before
a kernel runs, and its results are rounded to their storage types afterwards.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from onnx import defs

from onnxstep.errors import KernelError
from onnxstep.model.schemas import find_schema
from onnxstep.tensors.dtypes import FLOAT32, compute_dtype, is_float
from onnxstep.tensors.values import DType, dtype_name

InputTypes = tuple[DType | None, ...]  # None for an omitted input, a sequence or a map

_COMMON = frozenset(map(np.dtype, ("float32", "int64", "int32", "bool")))
_NEWEST = 1 << 30  # any later opset finds the newest schema


class Typing(NamedTuple):
    widens: bool
    outputs: tuple[DType | None, ...]  # each output's type, where the inputs decide it
    floats: DType | None  # without a schema: the type that every float32 result is stored in
    unconverted: frozenset[DType] = frozenset()  # in which a lone result is stored as it is


@cache
def typing_for(
    domain: str, op: str, opset: int, widen: bool, inputs: InputTypes, output_count: int
) -> Typing:
    """Check the inputs' types against each other, and say what they make of the outputs'."""
    known = [dtype for dtype in inputs if dtype is not None]
    widens = widen and any(compute_dtype(dtype) != dtype for dtype in known)
    schema = find_schema(domain, op, opset)
    if schema is None:
        first = next(filter(is_float, known), FLOAT32)
        narrow = first if widens and first.itemsize < 4 else None
        return Typing(widens, (None,) * output_count, narrow)
    _check_floats(schema, inputs)
    bound = _bind_variables(schema, inputs)
    outputs = [bound.get(type_variable(schema.outputs, i)) for i in range(output_count)]
    if output_count != 1:
        return Typing(widens, tuple(outputs), None)
    unconverted = _COMMON if outputs[0] is None else frozenset([outputs[0]])
    return Typing(widens, tuple(outputs), None, unconverted)


def type_variable(formals: Sequence[defs.OpSchema.FormalParameter], position: int) -> str:
    """Return the type, such as "T" or "tensor(float)", at a position; "" if any may stand there."""
    if not formals:
        return ""
    formal = formals[min(position, len(formals) - 1)]
    if formal.option == defs.OpSchema.FormalParameterOption.Variadic:
        return formal.type_str if formal.is_homogeneous else ""
    return formal.type_str if position < len(formals) else ""


def _check_floats(schema: defs.OpSchema, inputs: InputTypes) -> None:
    """Refuse integers where no version takes them: the result would be cut to whole numbers.

    Other type constraints are not enforced, since a model that breaks one still has a meaning.
    """
    versions = [schema, find_schema(schema.domain, schema.name, _NEWEST) or schema]
    allowed = [name for each in versions for first in each.inputs[:1] for name in first.types]
    only_floats = allowed and all("float" in name or "double" in name for name in allowed)
    if only_floats and inputs and inputs[0] is not None and not is_float(inputs[0]):
        raise KernelError(f"its input must be of a float type, not {dtype_name(inputs[0])}")


def _bind_variables(schema: defs.OpSchema, inputs: InputTypes) -> dict[str, DType]:
    variables = {constraint.type_param_str for constraint in schema.type_constraints}
    bound: dict[str, DType] = {}
    for position, dtype in enumerate(inputs):
        variable = type_variable(schema.inputs, position)
        if dtype is None or variable not in variables:
            continue
        first = bound.setdefault(variable, dtype)
        if first != dtype:
            raise KernelError(
                f"its inputs must have one type, but {dtype_name(first)} and {dtype_name(dtype)} "
                "don't match; a Cast is missing"
            )
    return bound
