"""Integer matrix products fused with the scaling around them."""

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.integer_matmul import exact_product, product_scale, rescaled
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.checks import add_bias
from onnxstep.ops.quantize import dynamic_quantize_linear, per_tensor, to_codes
from onnxstep.ops.registry import op
from onnxstep.tensors.values import Tensor


@op("MatMulIntegerToFloat", domain=DOMAIN)
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
    /,
) -> Tensor:
    # The optimiser takes the two scales from a Mul, in whichever order it finds them.
    if b_scale.size == 1 and a_scale.shape[-1:] == b.shape[-1:] != (1,):
        a_scale, b_scale = b_scale, a_scale
    sums = exact_product(a, b, a_zero, b_zero)
    return add_bias(rescaled(sums, product_scale(a, b, a_scale, b_scale)), bias)


@op("DynamicQuantizeMatMul", domain=DOMAIN)
def dynamic_quantize_matmul(
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
    /,
) -> Tensor:
    codes, a_scale, a_zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(codes, b, a_scale, b_scale, a_zero, b_zero, bias)


@op("QGemm", domain=DOMAIN)
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    /,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """C is in the product's own scale, alpha included. Without `y_scale` the result is float."""
    if a.ndim != 2 or b.ndim != 2:
        raise KernelError("A and B must both be matrices")
    if (y_scale is None) != (y_zero is None):
        raise KernelError("its output needs both a scale and a zero point, or neither")
    a = a.T if transA else a
    sums = exact_product(a, b, a_zero, b_zero, transposed=bool(transB))
    factor = product_scale(a, b.T if transB else b, np.asarray(alpha * a_scale), b_scale)
    if y_scale is None or y_zero is None:
        return rescaled(sums, factor, c)
    steps = rescaled(sums, factor / per_tensor(y_scale, "the output's scale"), c)
    return to_codes(steps, per_tensor(y_zero, "the output's zero point"), y_zero.dtype)
