"""Mathematical functions of one input."""

import numpy as np

from onnxstep.ops.elementwise import unary
from onnxstep.ops.registry import op
from onnxstep.tensors.values import Tensor

# Each operator's first opset, and the NumPy function that has its meaning.
_FUNCTIONS: dict[str, tuple[int, np.ufunc]] = {
    "Abs": (1, np.absolute),
    "Acos": (7, np.arccos),
    "Acosh": (9, np.arccosh),
    "Asin": (7, np.arcsin),
    "Asinh": (9, np.arcsinh),
    "Atan": (7, np.arctan),
    "Atanh": (9, np.arctanh),
    "BitwiseNot": (18, np.invert),
    "Ceil": (1, np.ceil),
    "Cos": (7, np.cos),
    "Cosh": (9, np.cosh),
    "Exp": (1, np.exp),
    "Expm1": (29, np.expm1),
    "Floor": (1, np.floor),
    "Log": (1, np.log),
    "Log1p": (29, np.log1p),
    "Neg": (1, np.negative),
    "Reciprocal": (1, np.reciprocal),
    "Round": (11, np.rint),
    "Sign": (9, np.sign),
    "Sin": (7, np.sin),
    "Sinh": (9, np.sinh),
    "Sqrt": (1, np.sqrt),
    "Tan": (7, np.tan),
    "Tanh": (1, np.tanh),
}


def _register(name: str, since: int, ufunc: np.ufunc) -> None:
    @op(name, since=since)
    def kernel(x: Tensor, /) -> Tensor:
        return unary(ufunc, x)


for _name, _entry in _FUNCTIONS.items():
    _register(_name, *_entry)
