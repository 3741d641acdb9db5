"""Writes one of the original's nodes with its weights stored in fewer bits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from onnxstep.execution.precision.rounding import overflowing
from onnxstep.model.graph import Node, Weight
from onnxstep.repairs.splicing.cures import Codes, Cure, Damage, is_large
from onnxstep.repairs.splicing.wiring import MICROSOFT, Wiring
from onnxstep.tensors import dtypes, memory
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.statistics import CHUNK, chunks
from onnxstep.tensors.values import DType, Shape, Tensor

BLOCK_SIZES = (128, 64, 32, 16)
_FIRST_WITH_AXIS = 13  # the opset from which DequantizeLinear takes a scale for each channel
_PLAIN_GEMM = {"transA": 0, "alpha": 1, "beta": 1}
# The input that holds an operator's weights, and their axis of channels.
_CHANNELS = {
    **dict.fromkeys(("Conv", "LSTM", "GRU", "RNN"), (1, 0)),
    **dict.fromkeys(("MatMul", "Gemm", "Attention"), (1, -1)),
    **dict.fromkeys(("Gather", "Transpose", "Identity", "Reshape"), (0, 0)),
    "ConvTranspose": (1, 1),
}


class Narrower:
    """Adds what it writes to `out`. A weight's narrow forms are made only when they are read."""

    def __init__(self, out: Wiring, damage: Damage, cure: Cure) -> None:
        self._out, self._damage, self._cure = out, damage, cure
        self._codes = damage.codes if cure.is_quantised else Codes()
        self._turned: dict[str, Weight] = {}  # by the result of a Transpose, as in a tied head

    def write(self, node: Node) -> None:
        weights = [self._out.weights.get(name) or self._turned.get(name) for name in node.inputs]
        large = {slot: x for slot, x in enumerate(weights) if x and is_large(x)}
        is_turn = node.op == "Transpose" and node.attributes.get("perm", (1, 0)) == (1, 0)
        if is_turn and large and len(large[0].shape) == 2:
            self._turned[node.outputs[0]] = self._transposed(large[0])
        if self._cure.weights == "original" or not large or node.op in ("Shape", "Size"):
            self._out.nodes.append(node)
        elif self._cure.weights == "int8" and (result := self._whole_node(node, large)):
            self._out.alias(result, node.outputs[0])
        else:
            inputs = [
                self._narrowed(node, slot, large[slot]) if slot in large else name
                for slot, name in enumerate(node.inputs)
            ]
            self._out.nodes.append(replace(node, inputs=tuple(inputs)))

    def _whole_node(self, node: Node, large: dict[int, Weight]) -> str | None:
        """Some nodes have a form of their own for integer weights."""
        kernel = self._damage.kernel if self._cure.is_quantised else None
        [(slot, weight), *others] = large.items()
        if others or len(weight.shape) != 2 or weight.dtype != dtypes.FLOAT32:
            return None
        if node.op == "Gather" and slot == 0 and not node.attributes.get("axis"):
            is_blocked = kernel is not None and weight.shape[1] % BLOCK_SIZES[-1] == 0
            return (self._gather_blocks if is_blocked else self._gather)(node, weight)
        is_plain = all(node.attributes.get(key, x) == x for key, x in _PLAIN_GEMM.items())
        if (
            kernel is None
            or kernel.op.startswith("Gather")
            or slot != 1
            or node.op not in ("MatMul", "Gemm")
            or not is_plain
        ):
            return None
        weight = self._transposed(weight) if node.attributes.get("transB") else weight
        write = partial(self._blocks, kernel) if kernel.op == "MatMulNBits" else self._dynamic
        product = write(node.inputs[0], node.inputs[1], weight)
        return self._out.add("Add", product, node.inputs[2]) if any(node.inputs[2:]) else product

    def _narrowed(self, node: Node, slot: int, weight: Weight) -> str:
        out, name = self._out, node.inputs[slot]
        place, axis = _CHANNELS.get(node.op, (None, 0))
        is_recurrent = node.op in ("LSTM", "GRU", "RNN") and slot in (1, 2)
        if self._cure.weights == "int8" and (slot == place or is_recurrent):
            axis = 1 if is_recurrent else 0 if node.attributes.get("transB") else axis
            return self._dequantised(name, weight, axis % len(weight.shape))
        if weight.dtype.itemsize <= 2 or not _fits_float16(weight):
            return name
        half = self._derived(name, "float16", dtypes.FLOAT16, weight.shape, np.asarray, weight)
        return out.cast(half, dtypes.FLOAT16, weight.dtype)

    def _dequantised(self, name: str, weight: Weight, axis: int) -> str:
        out, channels = self._out, weight.shape[axis]
        # onnxruntime fails to fuse an inner graph's float product with an outer weight's scales.
        is_inner_float = self._damage.region.scope.outer and not self._cure.is_quantised
        if out.opsets[""] >= _FIRST_WITH_AXIS and not is_inner_float:
            stored, scales = self._by_channel(name, weight, axis, (channels,))
            real = out.add(
                "DequantizeLinear", stored, scales, self._zeros(name, channels), axis=axis
            )
        else:
            self._codes = Codes()
            shape = (channels, *[1] * (len(weight.shape) - axis - 1))
            stored, scales = self._by_channel(name, weight, axis, shape)
            real = out.add("Mul", out.add("Cast", stored, to=TensorProto.FLOAT), scales)
        return out.cast(real, dtypes.FLOAT32, weight.dtype)

    def _gather(self, node: Node, weight: Weight) -> str:
        """Only the rows that are picked are made real."""
        out, self._codes = self._out, Codes()
        table = self._by_channel(node.inputs[0], weight, 0, (weight.shape[0], 1))
        rows, scales = (out.add("Gather", each, node.inputs[1]) for each in table)
        return out.add("Mul", out.add("Cast", rows, to=TensorProto.FLOAT), scales)

    def _dynamic(self, x: str, name: str, weight: Weight) -> str:
        out, channels = self._out, weight.shape[1]
        if self._codes == Codes():
            # With a scale of its own every channel fills int8, and then sums of uint8 × int8
            # saturate on processors without VNNI, though the copy's hardly did.
            self._codes = Codes(np.dtype(np.uint8))
        stored, scales = self._by_channel(name, weight, 1, (channels,))
        rounded, scale, zero = out.add_several("DynamicQuantizeLinear", 3, x)
        product = out.add("MatMulInteger", rounded, stored, zero, self._zeros(name, channels))
        return out.add(
            "Mul", out.add("Cast", product, to=TensorProto.FLOAT), out.add("Mul", scale, scales)
        )

    def _gather_blocks(self, node: Node, weight: Weight) -> str:
        """It takes the very weights that a product with the transposed table would."""
        out, (name, indices) = self._out, node.inputs
        stored, scales, size = self._by_block(name, self._transposed(weight))
        table = out.add(
            "Reshape", stored, out.constant(f"{name}_shape", np.array(weight.shape, np.int64))
        )
        sizes = {"bits": 8, "block_size": size}
        return out.add("GatherBlockQuantized", table, indices, scales, domain=MICROSOFT, **sizes)

    def _blocks(self, kernel: Node, x: str, name: str, weight: Weight) -> str:
        (depth, channels), (stored, scales, size) = weight.shape, self._by_block(name, weight)
        level = {key: x for key, x in kernel.attributes.items() if key == "accuracy_level"}
        sizes = {"K": depth, "N": channels, "bits": 8, "block_size": size}
        return self._out.add("MatMulNBits", x, stored, scales, domain=MICROSOFT, **sizes, **level)

    def _by_block(self, name: str, weight: Weight) -> tuple[str, str, int]:
        depth, channels = weight.shape
        size = next((each for each in BLOCK_SIZES if depth % each == 0), BLOCK_SIZES[2])
        shape = (channels, -(-depth // size), size)
        stored = self._derived(name, "int8", np.dtype(np.uint8), shape, _block_codes, weight, size)
        scales = self._derived(
            name, "scales", dtypes.FLOAT32, shape[:2], _block_scales, weight, size
        )
        return stored, scales, size

    def _transposed(self, weight: Weight) -> Weight:
        return Derived.of(weight.dtype, weight.shape[::-1], (np.transpose, weight), "")

    def _by_channel(self, name: str, weight: Weight, axis: int, shape: Shape) -> tuple[str, str]:
        how, dtype = (weight, axis, self._codes), self._codes.dtype
        stored = self._derived(name, "int8", dtype, weight.shape, _channel_codes, *how)
        return stored, self._derived(name, "scales", dtypes.FLOAT32, shape, _channel_scales, *how)

    def _zeros(self, name: str, count: int) -> str:
        zeros = np.full(count, self._codes.zero_point, self._codes.dtype)
        return self._out.constant(f"{name}_zero_points", zeros)

    def _derived(self, name: str, kind: str, dtype: DType, shape: Shape, *recipe: object) -> str:
        return self._out.weight(f"{name}_{kind}", partial(Derived.of, dtype, shape, recipe))


@dataclass(frozen=True, slots=True, eq=False)
class Derived(Weight):
    """Two with equal recipes are equal, which can be told without making either."""

    recipe: tuple[Any, ...]  # a function, the weight that it takes, and its other arguments

    @classmethod
    def of(cls, dtype: DType, shape: Shape, recipe: tuple[Any, ...], name: str) -> "Derived":
        """Its values are kept, like any form of a weight, only while the budget has room."""
        make, source, *arguments = recipe

        def load() -> Tensor:
            return prepared(_made, dtype, shape, make, source.load(), *arguments)

        return cls(name, dtype, shape, load, recipe)


def _made(dtype: DType, shape: Shape, make: Callable[..., Tensor], *arguments: object) -> Tensor:
    made = memory.contiguous(dtypes.convert(make(*arguments), dtype)).reshape(shape)
    made.setflags(write=False)
    return made


def _fits_float16(weight: Weight) -> bool:
    return not any(overflowing(each, dtypes.FLOAT16).any() for each in chunks(weight.load()))


def _scales(x: Tensor, across: tuple[int, ...], largest: int) -> Tensor:
    x = dtypes.widen(x)
    high, low = x.max(across, keepdims=True, initial=0), x.min(across, keepdims=True, initial=0)
    reach = np.maximum(high, -low).astype(np.float32)
    return np.asarray(np.where(reach > 0, reach / np.float32(largest), np.float32(1)))


def _channel_scales(x: Tensor, axis: int, codes: Codes) -> Tensor:
    return _scales(x, tuple(each for each in range(x.ndim) if each != axis), codes.largest)


def _channel_codes(x: Tensor, axis: int, codes: Codes) -> Tensor:
    """Works on a few rows at a time, so that a large weight needs no copy in floats."""
    scales = np.broadcast_to(_channel_scales(x, axis, codes), x.shape)
    result, rows = memory.empty(x.shape, codes.dtype), max(CHUNK * len(x) // x.size, 1)
    for part in (slice(start, start + rows) for start in range(0, len(x), rows)):
        with np.errstate(all="ignore"):
            steps = np.rint(dtypes.widen(x[part]) / scales[part])
            result[part] = np.nan_to_num(steps, copy=False) + codes.zero_point
    return result


def _in_blocks(x: Tensor, size: int) -> Tensor:
    """Return a depth × channels matrix as a block of `size` for each row."""
    return np.pad(x.T, ((0, 0), (0, -len(x) % size))).reshape(-1, size)


def _block_scales(x: Tensor, size: int) -> Tensor:
    return _channel_scales(_in_blocks(x, size), 0, Codes())


def _block_codes(x: Tensor, size: int) -> Tensor:
    return _channel_codes(_in_blocks(x, size), 0, Codes(np.dtype(np.uint8)))
