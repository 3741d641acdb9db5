"""Every expression and slice gives a result or an onnxstep error.

Run with `pip install atheris`, then `python tests/fuzz/fuzz_expressions.py -max_total_time=60`.
"""

import contextlib
import re
import sys

import atheris
import ml_dtypes
import numpy as np

from onnxstep.errors import Error
from onnxstep.model.graph import Node

with atheris.instrument_imports(include=["onnxstep"]):
    from onnxstep.debug.expressions import Expression, Subject, functions, names
    from onnxstep.tensors.slices import as_index, parse_slice, part_text, select

MATRIX = np.array([[1, np.nan, -3], [np.inf, 0, 2]], np.float32)
VALUES = [
    MATRIX,
    np.array(-(2**63)),
    np.zeros((0, 3), bool),
    np.ones(3, ml_dtypes.int4),
    np.array([1j, 2]),
    np.array(["a", "b"], object),
    [MATRIX, MATRIX[0]],
    {1: MATRIX[0, 0]},
    None,
]
NODE = Node("node", "Add", "", 18, (), ())

LEAVES = [*names.VALUE_NAMES, *names.PLACE_NAMES, *names.CONSTANTS, *["x"] * 8, 't["m"]']
LEAVES += ["0", "-1", "2", "0.5", "10**10", "2**64", "1e308", "None", "True", "...", "'int4'", "[]"]
OPERATORS = "+ - * / // % ** @ & | ^ < == != in and or"
FORMS = [f"(_ {operator} _)" for operator in OPERATORS.split()]
FORMS += ["(-_)", "(~_)", "(not _)", "[_, _]", "(_,)", "_[_]", "_[_:_, _]", "(_ if _ else _)"]
FORMS += [f"(_).{name}" for name in functions.ATTRIBUTES]
for name, function in functions.FUNCTIONS.items():
    for extra in range(len(function.options) + 1):
        FORMS.append(f"np.{name}({', '.join('_' * (function.required + extra))})")


def grow(data, depth=0):
    """Random bytes seldom parse, so most inputs are read as choices in a grammar."""
    if depth > 4 or not data.ConsumeBool():
        return data.PickValueInList(LEAVES)
    form = data.PickValueInList(FORMS)
    return re.sub(r"\b_\b", lambda _: grow(data, depth + 1), form)


def try_slice(text):
    selection = select(parse_slice(text), MATRIX.shape)
    assert MATRIX[as_index(selection)].ndim <= 2
    again = ",".join(map(part_text, selection, MATRIX.shape))
    assert select(parse_slice(again), MATRIX.shape) == selection


def try_expression(text):
    expression = Expression(text)
    for value in VALUES:
        subject = Subject(value, "name", NODE, 3, lambda _: MATRIX)
        with contextlib.suppress(Error):
            assert isinstance(expression.holds(subject), bool)
            assert isinstance(expression.evaluate(subject), np.ndarray | list | dict | None)


def try_input(raw):
    data = atheris.FuzzedDataProvider(raw[1:])
    text = raw[1:].decode(errors="surrogateescape") if raw[:1] < b"@" else grow(data)
    for attempt in (try_slice, try_expression):
        with contextlib.suppress(Error):
            attempt(text)


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_input)
    atheris.Fuzz()
