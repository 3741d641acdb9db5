"""An LSTM with 8-bit weights, whose products quantise their inputs as they go."""

from typing import Any

from onnxstep.ops.arguments import check_shape
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.microsoft.integer_matmul import dynamic_quantize_matmul
from onnxstep.ops.recurrent import Product, Recurrence, lstm_cell, unroll
from onnxstep.ops.registry import op, passes_on
from onnxstep.tensors import memory
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.values import Tensor


def _one_direction(weights: Tensor, index: int) -> Tensor:
    """Copy it, since what products derive from a weight is kept only for whole weights."""
    return memory.copy(weights[index, ...])


def _products(name: str, weights: Tensor, scale: Tensor, zero_point: Tensor) -> list[Product]:
    count, _, width = weights.shape
    check_shape(scale, f"{name}'s scale", (count,), (count, width))
    check_shape(zero_point, f"{name}'s zero point", (count,), (count, width))

    def product(index: int) -> Product:
        parts = [prepared(_one_direction, each, index) for each in (weights, scale, zero_point)]
        return lambda rows: dynamic_quantize_matmul(rows, *parts)

    return [product(index) for index in range(count)]


@op("DynamicQuantizeLSTM", domain=DOMAIN)
@passes_on(Recurrence, but=["layout"])
def dynamic_quantize_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    /,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    """W and R are LSTM's, transposed. The input is quantised whole, the state at each step."""
    layer = Recurrence(**attributes)
    count, hidden = layer.sizes(x, r, 1)
    b = memory.full((count, 8 * hidden), 0, x.dtype) if b is None else b
    check_shape(w, "W", (count, x.shape[2], 4 * hidden))
    check_shape(r, "R", (count, hidden, 4 * hidden))
    check_shape(b, "B", (count, 8 * hidden))
    if p is not None:
        check_shape(p, "P", (count, 3 * hidden))
    peepholes = [None] * count if p is None else list(p)
    project, recur = _products("W", w, w_scale, w_zero), _products("R", r, r_scale, r_zero)
    cells = [
        lstm_cell(project[i], recur[i], b[i], peepholes[i], gates, layer.clip, input_forget)
        for i, gates in enumerate(layer.gates("Sigmoid", "Tanh", "Tanh"))
    ]
    return unroll(x, cells, lengths, [h, c], hidden, layer)
