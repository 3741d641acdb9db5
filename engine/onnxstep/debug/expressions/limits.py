"""The bounds on an expression's cost, and the errors of expressions.

An expression has few operations, and none may make a large tensor out of smaller ones. So the
whole costs at most a fixed number of passes over the tensors that it reads.
"""

import math
from collections.abc import Sequence

from onnxstep.errors import Error
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, shape_text

MAX_LENGTH = 2000  # characters
MAX_PARTS = 300  # names, literals and operations
MAX_DEPTH = 40
MAX_INTEGER_BITS = 256
MAX_NEW_ELEMENTS = 1 << 22
MAX_FLOAT_PRODUCTS = 1 << 33  # multiplications in one matrix product
MAX_INTEGER_PRODUCTS = 1 << 28  # these have no BLAS


class ExpressionError(Error):
    """An expression isn't allowed, or can't be worked out."""


class CostError(ExpressionError):
    """An expression would take too much time or memory."""


def check_result(shape: Sequence[int], operands: Sequence[Tensor] = ()) -> None:
    """Refuse a result that is large, and larger than every operand."""
    # An empty axis counts as 1, since reducing over it would fill all the others.
    count = math.prod(size or 1 for size in shape)
    if count <= MAX_NEW_ELEMENTS:
        return
    if count > max((x.size for x in operands), default=0):
        raise CostError(
            f"The result would have the shape {shape_text(shape)}, which is too large. "
            "Take a slice first."
        )
    try:
        memory.check_fits(shape, f"u{min(8, max(x.itemsize for x in operands))}")
    except Error as error:
        raise CostError(f"The result is too large: {error}. Take a slice first.") from None


def check_integer_bits(bits: int) -> None:
    if bits > MAX_INTEGER_BITS:
        raise CostError("That whole number is too large. Write it as a float, such as 1e100.")
