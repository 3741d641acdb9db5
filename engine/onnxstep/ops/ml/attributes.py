"""Reading the attributes and inputs that the ai.onnx.ml operators have in common."""

from collections.abc import Sequence, Sized
from typing import TypeAlias

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.tensors import threads
from onnxstep.tensors.dtypes import STRING
from onnxstep.tensors.values import Tensor, describe

ML = "ai.onnx.ml"

Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]
Strings: TypeAlias = Sequence[str]


def as_tensor(values: Ints | Floats | Strings | Tensor) -> Tensor:
    """Return a list attribute as a vector of the type that the file stores it in."""
    if isinstance(values, np.ndarray):
        return values.reshape(-1)
    if values and isinstance(values[0], str):
        return np.array(values, STRING)
    return np.array(values, np.int64 if values and isinstance(values[0], int) else np.float32)


def one_of(**alternatives: Ints | Floats | Strings | Tensor | None) -> Tensor:
    """Return the one attribute that is set, of several that differ only in type."""
    given = [as_tensor(values) for values in alternatives.values() if values is not None]
    filled = [values for values in given if values.size]
    if len(filled) != 1:
        raise KernelError(f"exactly one of the attributes {', '.join(alternatives)} must be set")
    return filled[0]


def check_lengths(**lists: Sized) -> None:
    """Refuse attributes that should run in parallel, but don't."""
    (first, reference), *others = lists.items()
    for name, values in others:
        if len(values) != len(reference):
            raise KernelError(
                f"'{first}' has {len(reference)} values, but '{name}' has {len(values)}"
            )


def as_rows(x: Tensor) -> Tensor:
    """Return samples by features. A vector is one sample."""
    if x.ndim not in (1, 2):
        raise KernelError(f"its input must have one or two axes, but is {describe(x)}")
    return np.atleast_2d(x)


def matrix(values: Floats, rows: int, name: str) -> Tensor:
    """Return a flat attribute as a float64 matrix."""
    if rows < 1 or not values or len(values) % rows:
        raise KernelError(f"'{name}' has {len(values)} values, which don't make {rows} equal rows")
    return np.array(values, np.float64).reshape(rows, -1)


def times_rows(x: Tensor, weights: Tensor) -> Tensor:
    """Return each sample's dot product with each row of weights."""
    x = as_rows(x)
    if x.shape[1] != weights.shape[1]:
        raise KernelError(f"it needs {weights.shape[1]} features, but was given {x.shape[1]}")
    return threads.dot(x, weights.T)
