"""FlexAttention: attention whose scores and probabilities each pass through a graph."""

from collections.abc import Callable
from typing import Literal

from onnxstep.errors import KernelError
from onnxstep.model.graph import Graph
from onnxstep.ops.attention import mix_heads, scaled_scores, score_shape
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.ops.registry import op
from onnxstep.ops.softmax import softmax
from onnxstep.tensors.dtypes import compute_dtype, convert, from_onnx, widen
from onnxstep.tensors.values import Tensor, describe


def _through(
    name: str, graph: Graph | None, x: Tensor, then: Callable[[Tensor], Outputs | Invoke]
) -> Outputs | Invoke:
    def resume(results: Outputs) -> Outputs | Invoke:
        if list(map(describe, results)) != [describe(x)]:
            raise KernelError(f"its {name} must return one tensor like its input, {describe(x)}")
        return then(results[0])

    x.setflags(write=False)
    return then(x) if graph is None else Invoke(name, graph, [x], resume)


@op("FlexAttention", domain="ai.onnx.preview")
def flex_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    /,
    *,
    prob_mod: Graph | None = None,
    scale: float | None = None,
    score_mod: Graph | None = None,
    softmax_precision: Literal[1, 10, 11, 16, None] = None,
) -> Outputs | Invoke:
    if not q.ndim == k.ndim == v.ndim == 4:
        raise KernelError("its query, key and value need 4 axes each")
    score_shape(q, k, v)
    dtype = from_onnx(softmax_precision) if softmax_precision else q.dtype

    def normalise(scores: Tensor) -> Outputs | Invoke:
        return _through("prob_mod", prob_mod, convert(softmax(widen(scores), axis=3), dtype), mix)

    def mix(weights: Tensor) -> Outputs:
        return (mix_heads(widen(weights), convert(v, compute_dtype(dtype))),)

    return _through("score_mod", score_mod, convert(scaled_scores(q, k, scale), dtype), normalise)
