"""The coarser kinds of arithmetic that a runtime may use for some products."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxstep.comparison import operators
from onnxstep.experiments.sides import RunNode, Side
from onnxstep.model.graph import Node
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor, Value

TF32_DROPPED_BITS = 13

Coarsen = Callable[[Node, int, Tensor], Tensor]  # takes a node, an operand's place, and its value


class Shortcut(NamedTuple):
    what: str  # which completes "The sides differ only in"
    run_node: RunNode
    # Has only the gain that it gives each operand. What is left of its error is its fingerprint,
    # which a wrong weight or bias lacks. A shortcut that the model asks for needs no such proof.
    run_gain: RunNode | None = None


def shortcuts(side: Side, nodes: Sequence[Node]) -> Iterator[Shortcut]:
    ops = {node.op for node in nodes}
    if any(
        node.op == "MatMulNBits" and node.attributes.get("accuracy_level", 0) > 1 for node in nodes
    ):
        what = "the coarser activations that MatMulNBits' accuracy_level permits"
        yield Shortcut(what, partial(_run, side, _at_accuracy_level))
    for kinds in dict.fromkeys([operators.PRODUCTS & ops, operators.CONVOLUTIONS & ops]):
        for half in (1 << TF32_DROPPED_BITS - 1, 0) if kinds else ():  # rounded, or cut off
            what = "TF32, to which GPUs round the operands of products by default"
            coarsen = partial(_in_tf32, kinds, half)
            gain = partial(_as_gain, coarsen)
            yield Shortcut(what, partial(_run, side, coarsen), partial(_run, side, gain))


def _run(side: Side, coarsen: Coarsen, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
    coarse = {
        name: coarsen(node, place, x)
        for place, name in enumerate(node.inputs)
        if isinstance(x := values.get(name), np.ndarray) and dtypes.is_float(x.dtype)
    }
    return side.run_node(node, {**values, **coarse})


def _as_gain(coarsen: Coarsen, node: Node, place: int, x: Tensor) -> Tensor:
    if (coarse := coarsen(node, place, x)) is x:
        return x
    before, after = (np.abs(y).sum(dtype=np.float64, where=np.isfinite(y)) for y in (x, coarse))
    return np.asarray(x * x.dtype.type(after / before)) if before else x


def _in_tf32(ops: frozenset[str], half: int, node: Node, place: int, x: Tensor) -> Tensor:
    is_bias = place > 1 and (x.ndim < 2 or node.op.endswith("Gemm"))
    if node.op not in ops or x.dtype != dtypes.FLOAT32 or is_bias:
        return x
    bits = (x.view(np.uint32) + np.uint32(half)) >> TF32_DROPPED_BITS << TF32_DROPPED_BITS
    return np.where(np.isfinite(x), np.asarray(bits).view(np.float32), x)


def _at_accuracy_level(node: Node, place: int, x: Tensor) -> Tensor:
    """Level 2 is float16, 3 is bfloat16, and 4 is int8 with a scale for each block."""
    level = node.attributes.get("accuracy_level", 0) if node.op == "MatMulNBits" else 0
    if place or level < 2:
        return x
    if level < 4:
        return dtypes.convert(
            dtypes.convert(x, (dtypes.FLOAT16, dtypes.BFLOAT16)[level - 2]), x.dtype
        )
    wide, block = dtypes.widen(x), node.attributes["block_size"]
    peaks = np.maximum.reduceat(np.abs(wide), np.arange(0, x.shape[-1], block), -1)
    steps = np.repeat(np.where(peaks > 0, peaks / 127, 1), block, -1)[..., : x.shape[-1]]
    return dtypes.convert(np.rint(wide / steps) * steps, x.dtype)
