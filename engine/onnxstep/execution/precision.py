"""Running a model in another float type than the one it stores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onnxstep.errors import Error
from onnxstep.model.graph import Graph, Node
from onnxstep.ops.binder import Bound
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, convert
from onnxstep.tensors.values import DType, Value

TYPES = {"fp16": FLOAT16, "bf16": BFLOAT16, "fp32": FLOAT32, "fp64": FLOAT64}


@dataclass(frozen=True)
class Policy:
    """Says which float type each node works in. Plans are cached by policy."""

    name: str

    def __str__(self) -> str:
        """Return the text that `as_policy` reads, and that saved sessions hold."""
        return self.name

    def wrap(self, graph: Graph, node: Node, run: Bound) -> Bound:
        """Return `run` with its float inputs and results converted to the node's type."""
        dtype = TYPES[self.name]

        def converted(
            inputs: Sequence[Value], rng: np.random.RandomState | None
        ) -> Outputs | Invoke:
            result = run([_in_type(value, dtype) for value in inputs], rng)
            if isinstance(result, Invoke):
                return result
            return tuple(_in_type(value, dtype) for value in result)

        return converted


def as_policy(precision: str | Policy | None) -> Policy | None:
    if not isinstance(precision, str):
        return precision
    if precision not in TYPES:
        raise Error(f"'{precision}' is not a precision. Use one of {', '.join(TYPES)}.")
    return Policy(precision)


def _in_type(value: Value, dtype: DType) -> Value:
    if isinstance(value, np.ndarray) and value.dtype != dtype and value.dtype in TYPES.values():
        value = prepared(convert, value, dtype)
        value.setflags(write=False)
    return value
