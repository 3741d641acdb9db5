"""Write the built-in pair of models: `python tools/make_transformer_example.py`.

One is a transformer block. The other is what a faulty converter might make of it: it spells the
first RMSNormalization out correctly, but lowers the second to LayerNormalization, which also
subtracts the mean.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(__file__).parents[1] / "assets" / "examples"
TOKENS, WIDTH, HEADS, HIDDEN = 24, 48, 4, 96
EPSILON = 1e-5


class Builder:
    """Both models draw their weights in the same order, so they get the same ones."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.RandomState(0)

    def weight(self, name: str, value: ArrayLike, dtype: type = np.float32) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, scope: str, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"/{scope}/{op}"
        output = output or f"{name}_output"
        self.nodes.append(helper.make_node(op, inputs, [output], name, **attributes))
        return output

    def linear(self, scope: str, x: str, rows: int, columns: int) -> str:
        matrix = self.random.randn(rows, columns) / np.sqrt(rows)
        return self.node(scope, "MatMul", x, self.weight(f"{scope}.weight", matrix))

    def gain(self, scope: str) -> str:
        return self.weight(f"{scope}.weight", 1 + self.random.randn(WIDTH) / 5)


Norm = Callable[[Builder, str, str], str]


def rms_norm(b: Builder, scope: str, x: str) -> str:
    gain, output = b.gain(scope), f"/{scope}/output"
    return b.node(scope, "RMSNormalization", x, gain, output=output, epsilon=EPSILON)


def layer_norm(b: Builder, scope: str, x: str) -> str:
    gain, output = b.gain(scope), f"/{scope}/output"
    return b.node(scope, "LayerNormalization", x, gain, output=output, epsilon=EPSILON)


def spelt_out_rms_norm(b: Builder, scope: str, x: str) -> str:
    squares = b.node(scope, "Pow", x, b.weight("two", 2))
    mean = b.node(scope, "ReduceMean", squares, b.weight("last_axis", [-1], np.int64))
    root = b.node(scope, "Sqrt", b.node(scope, "Add", mean, b.weight("epsilon", EPSILON)))
    unit = b.node(scope, "Div", x, root)
    return b.node(scope, "Mul", unit, b.gain(scope), output=f"/{scope}/output")


def attention(b: Builder, x: str) -> str:
    by_head = b.weight("by_head", [1, TOKENS, HEADS, WIDTH // HEADS], np.int64)

    def heads(scope: str, order: list[int]) -> str:
        split = b.node(scope, "Reshape", b.linear(scope, x, WIDTH, WIDTH), by_head)
        return b.node(scope, "Transpose", split, perm=order)

    query = heads("attention/query", [0, 2, 1, 3])
    key = heads("attention/key", [0, 2, 3, 1])
    value = heads("attention/value", [0, 2, 1, 3])
    scope = "attention/scores"
    scores = b.node(scope, "MatMul", query, key)
    scaled = b.node(scope, "Mul", scores, b.weight("scale", (WIDTH // HEADS) ** -0.5))
    causal = b.weight("causal_mask", np.triu(np.full((TOKENS, TOKENS), -30), 1))
    shares = b.node(scope, "Softmax", b.node(scope, "Add", scaled, causal))
    mixed = b.node("attention", "MatMul", shares, value)
    by_token = b.node("attention", "Transpose", mixed, perm=[0, 2, 1, 3])
    whole = b.weight("by_token", [1, TOKENS, WIDTH], np.int64)
    return b.linear("attention/out", b.node("attention", "Reshape", by_token, whole), WIDTH, WIDTH)


def feed_forward(b: Builder, x: str) -> str:
    up = b.linear("feed_forward/up", x, WIDTH, HIDDEN)
    return b.linear("feed_forward/down", b.node("feed_forward", "Gelu", up), HIDDEN, WIDTH)


def block(first_norm: Norm, second_norm: Norm, about: str) -> onnx.ModelProto:
    b = Builder()
    attended = attention(b, first_norm(b, "attention_norm", "hidden"))
    middle = b.node("first_residual", "Add", "hidden", attended)
    fed = feed_forward(b, second_norm(b, "feed_forward_norm", middle))
    b.node("second_residual", "Add", middle, fed, output="next_hidden")
    given, made = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, TOKENS, WIDTH])
        for name in ("hidden", "next_hidden")
    )
    return helper.make_model(
        helper.make_graph(b.nodes, "block", [given], [made], b.weights),
        opset_imports=[helper.make_opsetid("", 23)],
        ir_version=11,
        producer_name="onnxstep",
        doc_string=about,
    )


def hidden_states() -> ArrayLike:
    """Each token has a mean of its own, which only LayerNormalization takes away."""
    random = np.random.RandomState(1)
    channels, tokens = random.randn(WIDTH), np.sin(np.arange(TOKENS) / 2.5)[:, None]
    return (channels + 0.6 * tokens + random.randn(1, TOKENS, WIDTH) / 2).astype(np.float32)


def main() -> None:
    original = block(rms_norm, rms_norm, "A transformer block with random weights.")
    converted = block(spelt_out_rms_norm, layer_norm, "The same block, wrongly converted.")
    onnx.save(original, FOLDER / "transformer.onnx")
    onnx.save(converted, FOLDER / "converted.onnx")
    np.savez(FOLDER / "transformer.npz", hidden=hidden_states())


if __name__ == "__main__":
    main()
