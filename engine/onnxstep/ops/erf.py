"""The error function and the normal distribution, which NumPy lacks.

float64 goes through the C library. float32 uses minimax fits that NumPy can vectorise.
"""

import math
from collections.abc import Callable

import numpy as np

from onnxstep.ops.elementwise import blockwise
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, FLOAT64, convert
from onnxstep.tensors.values import Tensor


def _arrays(*numbers: float) -> tuple[Tensor, ...]:
    """NumPy would otherwise convert each number at every use."""
    return tuple(np.array(number, FLOAT32) for number in numbers)


# erf(x) = x P(x²) / Q(x²), within 4e-7 after rounding, until it reaches 1. Highest power first.
_SATURATED = 3.9
_P = _arrays(2.1418991e-05, -0.0020870909, 0.14947742, 3.8617795, 53.523308, 210.6968, 1199.5989)
_Q = _arrays(1.0, 15.105114, 121.49637, 541.09576, 1063.1168)

# erf(u) = tanh(u G(u²)) too, but NumPy's tanh is slow without AVX-512.
_G = (
    1.238052219e-07,
    -5.321773566e-06,
    8.534085437e-05,
    -6.133022576e-04,
    -1.995719814e-04,
    0.1027723449,
    1.128378999,
)
# With u = x / √2, the normal distribution is 1 / (1 + exp(x L(x²))).
_L = _arrays(*[-math.sqrt(2) * g / 2 ** (len(_G) - 1 - i) for i, g in enumerate(_G)])


@op("Erf", since=9)
def erf(x: Tensor, /) -> Tensor:
    """Return erf(x) as a new writable tensor."""
    if x.dtype == FLOAT32:
        return blockwise(_erf_float32, x)
    return blockwise(lambda x, y: _each(math.erf, x, y), convert(x, FLOAT64))


def times_normal_cdf(x: Tensor, out: Tensor) -> None:
    """Write x (1 + erf(x / √2)) / 2 for a vector, in a form that doesn't cancel for negative x."""
    if x.dtype != FLOAT32:
        _each(math.erfc, x * -math.sqrt(0.5), out)
        out *= 0.5
        out *= x
        return
    _polynomial(_L, np.square(x, out=memory.empty(x.shape, FLOAT32)), out)
    out *= x
    np.exp(out, out=out)
    out += 1
    np.divide(x, out, out=out)


def _erf_float32(x: Tensor, out: Tensor) -> None:
    held, square = memory.empty((2, len(x)), FLOAT32)
    np.square(x.clip(-_SATURATED, _SATURATED, out=held), out=square)
    _polynomial(_P, square, out)
    out *= held
    out /= _polynomial(_Q, square, held)
    out.clip(-1, 1, out=out)


def _polynomial(coefficients: tuple[Tensor, ...], x: Tensor, out: Tensor) -> Tensor:
    first, second, *rest = coefficients
    np.add(x if first.item() == 1 else np.multiply(x, first, out=out), second, out=out)
    for coefficient in rest:
        out *= x
        out += coefficient
    return out


def _each(function: Callable[[float], float], x: Tensor, out: Tensor) -> None:
    out[...] = np.fromiter(map(function, x.tolist()), FLOAT64, len(x))
