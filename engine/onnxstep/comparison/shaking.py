"""Runs nodes as a runtime that rounds differently might."""

import math
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from onnxstep.comparison import operators
from onnxstep.comparison.tolerance import Grade, scale
from onnxstep.execution.unrolled import Caller
from onnxstep.experiments.masks import MASKED
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Node
from onnxstep.tensors import dtypes, memory, metrics
from onnxstep.tensors.metrics import CHUNK
from onnxstep.tensors.values import Tensor, Value

EPSILONS, TIGHT_EPSILONS = 8, 1  # the second for narrow types, and for nodes known to be changed
WHOLE_SHARE = 0.25  # of 1, which a shake must stay below for a whole number to be no accident


def is_narrow(grade: Grade) -> bool:
    return grade.dtype is not None and grade.dtype.itemsize < 4


class Shaker:
    """Moves operands and results by a few ULPs. A negative `strength` mirrors each move."""

    def __init__(
        self, side: Side, grade_of: Callable[[Node], Grade], seed: int, strength: float
    ) -> None:
        self._side, self._grade_of, self._strength = side, grade_of, strength
        self._rng, self._is_steady = np.random.default_rng(seed), seed == 0

    def run_node(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        if isinstance(node, Caller):
            return self._side.run_node(node, values)
        grade = self._grade_of(node)
        narrow = is_narrow(grade)
        size = metrics.epsilon(dtypes.FLOAT32 if grade.dtype is None else grade.dtype)
        size *= math.copysign(TIGHT_EPSILONS, self._strength) if narrow else self._strength
        size *= 1 if narrow else TIGHT_EPSILONS if grade.strict else EPSILONS
        if node.op in operators.COUNTING and all(_is_whole(x, size) for x in values.values()):
            # Shaken, `(1 - mask) * -3e38` would be anything, and so would all that follows.
            made = self._side.run_node(node, values)
            if all(_is_whole(x, size) for x in made.values()):
                return made
        operands = self._operands(node, values, narrow)
        shaken = {name: self._shaken(values[name], size) for name in operands}
        made = self._side.run_node(node, {**values, **shaken})
        if node.op in operators.EXACT:
            return made
        offset = float(node.op in operators.SATURATING)
        if node.op in operators.SPECTRAL:
            offset = EPSILONS * scale(made[node.outputs[0]])
        # An approximation, or a sum that swallows its small terms, errs the same way everywhere.
        is_steady = self._is_steady and not narrow and bool(offset or node.op in operators.SUMMING)
        return {
            name: self._shaken(
                x, size, offset, 1 if narrow else _growth(node, values, x), is_steady
            )
            for name, x in made.items()
        }

    def _operands(self, node: Node, values: Mapping[str, Value], narrow: bool) -> list[str]:
        graph = self._side.graph
        if node.op in operators.EXACT or node.op in operators.TREES:
            # onnxruntime hands float16 results on unrounded, so its node saw a little more.
            return [name for name in values if narrow and name in graph.producers]
        if node.op == "QuantizeLinear" and _are_powers_of_two(values[node.inputs[1]]):
            return [name for name in node.inputs[:1] if narrow]
        if operators.quantises(node):
            return list(values)
        # A shaken exponent would turn every negative base into NaN.
        names = list(node.inputs[:1] if node.op == "Pow" else values)
        return [name for name in names if name not in graph.weights] or names[:1]

    def _shaken(
        self, value: Value, size: float, offset: float = 0, growth: float = 1, steady: bool = False
    ) -> Value:
        if isinstance(value, list):
            return [self._shaken(item, size, offset, growth, steady) for item in value]
        if not _is_float_tensor(value) or value.itemsize < 2:
            return value
        x = memory.contiguous(dtypes.widen(value))
        # Narrow types are computed in float32, whose approximations are what the offset is for.
        floor = offset * min(EPSILONS * metrics.epsilon(x.dtype) / abs(size), 1) / 8
        moved = memory.empty(x.shape, x.dtype)
        with np.errstate(all="ignore"):
            for start in range(0, x.size, CHUNK):  # which stays in the cache
                part, out = (each.reshape(-1)[start : start + CHUNK] for each in (x, moved))
                np.abs(part, out=out)
                out += floor
                out *= self._noise(part.size, steady)
                out *= size * growth
                out += part
            moved = dtypes.convert(moved, value.dtype)
            if not MASKED < x.min(initial=0) <= x.max(initial=0) < -MASKED:
                moved = np.where(np.isfinite(dtypes.widen(moved)) & ~_masked(x), moved, value)
        moved.setflags(write=False)
        return moved

    def _noise(self, count: int, steady: bool) -> Tensor:
        start = self._rng.integers(CHUNK)
        return _noises()[int(steady), start : start + count]


@cache
def _noises() -> Tensor:
    """Drawing costs more than all the rest of a shake. The second row is of one sign."""
    noise = np.random.default_rng(0).random(2 * CHUNK, np.float32) - np.float32(0.5)
    noise += np.copysign(np.float32(0.5), noise)
    return np.stack([noise, np.abs(noise)])


def _growth(node: Node, values: Mapping[str, Value], result: Value) -> float:
    if node.op not in operators.SUMMING:
        return 1.0
    return max(math.sqrt(values[node.inputs[0]].size / max(result.size, 1)) / 4, 1.0)


def _is_float_tensor(value: Value) -> bool:
    return isinstance(value, np.ndarray) and dtypes.is_float(value.dtype)


def _is_whole(x: Value, epsilon: float) -> bool:
    """Say whether it holds only counts, or a mask's two numbers. Any large float is whole."""
    if not _is_float_tensor(x) or not x.size:
        return not isinstance(x, list)
    if any((np.rint(part) != part).any() for part, _, _ in metrics.chunks(x, x)):
        return False
    low, high = x.min(), x.max()
    is_small = max(-float(low), float(high)) * abs(epsilon) < WHOLE_SHARE
    return is_small or bool(((x == low) | (x == high)).all())


def _masked(x: Tensor) -> Tensor:
    """Return where a mask's number has swallowed all else. Every runtime keeps those equal.

    Shaken apart, they would make a Softmax over masked places anything at all.
    """
    lowest = np.fmin.reduce(x, None, initial=0) if x.dtype.kind == "f" else 0
    places = np.asarray(x == lowest)
    return places if lowest < MASKED and places.sum() > 1 else np.asarray(False)


def _are_powers_of_two(scales: Tensor) -> bool:
    return bool((np.frexp(scales.astype(np.float64))[0] == 0.5).all())
