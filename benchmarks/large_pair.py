"""A decoder with Llama 3.2 3B's sizes and random weights, in float16 and in 4 bits."""

from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper

WIDTH, INNER, HEADS, KEY_HEADS, WORDS, LAYERS = 3072, 8192, 24, 8, 128_256, 28
BLOCK, TOKENS = 32, 16
SPOILT = "layers.9/down"  # its 4-bit scales are too large by a half


@cache
def _matrix(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return float16 weights, the packed codes that round them, and their scale."""
    rng, scale = np.random.default_rng(rows + columns), 1 / (4 * np.sqrt(rows))
    steps = rng.uniform(-7.5, 7.5, (rows, min(columns, INNER))).astype(np.float32)
    codes = (np.rint(steps).T + 8).astype(np.uint8)
    packed = codes[:, 0::2] | codes[:, 1::2] << 4
    order = np.arange(columns) % steps.shape[1]
    return (steps * scale).astype(np.float16).take(order, 1), packed[order], scale


class _Writer:
    def __init__(self, data: BinaryIO, is_quantised: bool) -> None:
        self._data, self._is_quantised = data, is_quantised
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def weight(self, name: str, value: np.ndarray) -> str:
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        proto = TensorProto(name=name, dims=value.shape, data_type=kind, data_location=1)
        place = {"location": Path(self._data.name).name, "offset": self._data.tell()}
        for key, text in (place | {"length": value.nbytes}).items():
            proto.external_data.add(key=key, value=str(text))
        self._data.write(np.ascontiguousarray(value).data)
        self.weights.append(proto)
        return name

    def node(self, name: str, op: str, *inputs: str, **attributes: object) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    def norm(self, name: str, x: str) -> str:
        gain = self.weight(f"{name}.gain", np.ones(WIDTH, np.float16))
        return self.node(name, "RMSNormalization", x, gain)

    def product(self, name: str, x: str, rows: int, columns: int) -> str:
        (full, packed, scale), shift = _matrix(rows, columns), 7 * len(self.nodes)
        if not self._is_quantised:
            return self.node(name, "MatMul", x, self.weight(f"{name}.w", np.roll(full, shift, 1)))
        codes = np.roll(packed, shift, 0).reshape(columns, rows // BLOCK, BLOCK // 2)
        scales = np.full(codes.shape[:2], scale * (1.5 if name == SPOILT else 1), np.float16)
        inputs = x, self.weight(f"{name}.codes", codes), self.weight(f"{name}.scales", scales)
        sizes = {"K": rows, "N": columns, "bits": 4, "block_size": BLOCK}
        return self.node(name, "MatMulNBits", *inputs, domain="com.microsoft", **sizes)

    def layer(self, name: str, x: str) -> str:
        normed, keys = self.norm(f"{name}/norm1", x), WIDTH // HEADS * KEY_HEADS
        sizes = {"q": WIDTH, "k": keys, "v": keys}
        qkv = [self.product(f"{name}/{each}", normed, WIDTH, n) for each, n in sizes.items()]
        heads = {"q_num_heads": HEADS, "kv_num_heads": KEY_HEADS, "is_causal": 1}
        mixed = self.node(f"{name}/attention", "Attention", *qkv, **heads)
        x = self.node(f"{name}/add1", "Add", x, self.product(f"{name}/o", mixed, WIDTH, WIDTH))
        normed = self.norm(f"{name}/norm2", x)
        gate, up = (self.product(f"{name}/{n}", normed, WIDTH, INNER) for n in ("gate", "up"))
        gated = self.node(f"{name}/mul", "Mul", self.node(f"{name}/act", "Sigmoid", gate), up)
        return self.node(
            f"{name}/add2", "Add", x, self.product(f"{name}/down", gated, INNER, WIDTH)
        )


def write(target: Path, is_quantised: bool) -> None:
    with Path(f"{target}.data").open("wb") as data:
        writer = _Writer(data, is_quantised)
        rows = (_matrix(WIDTH, INNER)[0].T * np.sqrt(WIDTH)).astype(np.float16)
        table = writer.weight("table", np.resize(rows, (WORDS, WIDTH)))
        x = writer.node("embed", "Gather", table, "ids")
        for layer in range(LAYERS):
            x = writer.layer(f"layers.{layer}", x)
        logits = writer.product("head", writer.norm("norm", x), WIDTH, WORDS)
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, (1, TOKENS))
    output = helper.make_tensor_value_info(logits, TensorProto.FLOAT16, (1, TOKENS, WORDS))
    graph = helper.make_graph(writer.nodes, "decoder", [ids], [output], writer.weights)
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    target.write_bytes(helper.make_model(graph, opset_imports=opsets).SerializeToString())
