"""The arbiter: could rounding alone have made a region's results differ this much?

The region is run again in float64, and with its operands shaken by a few ULPs. How far those runs
move each element is how far two honest implementations may be apart there.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal

import numpy as np

from onnxstep.comparison import operators
from onnxstep.comparison.alignment.likeness import MASKED
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.tolerance import Grade, ordinary
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.regions import Region
from onnxstep.model.graph import Node
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Tensor, Value

SHAKES = 3  # each is tried both ways, so that a value near a threshold is sure to cross it
SHAKE_EPSILONS, MARGIN = 8, 4
TIGHT_SHAKE_EPSILONS, TIGHT_MARGIN = 1, 2  # for narrow types, and for nodes known to be changed
STEPS_SHARE, STEPS_COUNT = 0.1, 2  # of quantised values that may be one step out
NEARER_DB = 6
WIPED_OUT_DB = 6


class Arbiter:
    def __init__(self, pairing: Pairing, region: Region, grade: Grade) -> None:
        self._pairing, self._region, self._grade = pairing, region, grade
        dtype = dtypes.FLOAT32 if grade.dtype is None else grade.dtype
        self._is_narrow = dtype.itemsize < 4
        is_tight = self._is_narrow or grade.strict
        self._shake = metrics.epsilon(dtype) * (
            TIGHT_SHAKE_EPSILONS if is_tight else SHAKE_EPSILONS
        )
        self._margin = TIGHT_MARGIN if is_tight else MARGIN
        self._rounds = any(node.op not in operators.EXACT for node in region.nodes)

    def excuses(self, name: str, local: Value, theirs: Value) -> bool:
        pairing = self._pairing
        if not pairing.tolerance.is_default or not (self._rounds or self._is_narrow):
            return False
        pairs = metrics.tensor_pairs(local, theirs)
        if pairs is None:  # a threshold can decide a shape, as before NonZero
            mask, tolerance = pairing.mask.over(theirs), pairing.tolerance
            return any(tolerance.allows(x, theirs, mask, self._grade) for x in self._trials(name))
        if operators.quantises(pairing.graph.producers[name]) and _is_a_step_out(pairs):
            return True
        if self._skips_rounding(local, theirs):
            return False
        envelopes = [_Envelope(a, b) for a, b in pairs]
        for trial in self._trials(name):
            moved = metrics.tensor_pairs(local, trial)
            for envelope, (_, value) in zip(envelopes, moved or (), strict=False):
                envelope.widen(value)
            if all(self._covers(each) for each in envelopes):
                return True
        return False

    def nearer(self, name: str, local: Value, theirs: Value) -> Literal["ours", "theirs"] | None:
        """Say which side is clearly nearer to our operators' result in float64."""
        if not self._rounds or self._grade.dtype is None or name not in self._truth:
            return None
        if metrics.tensor_pairs(local, theirs) is None:
            return None
        truth, mask = self._truth[name], self._pairing.mask.over(local)
        lead = metrics.sqnr(truth, local, mask) - metrics.sqnr(truth, theirs, mask)
        return "ours" if lead > NEARER_DB else "theirs" if lead < -NEARER_DB else None

    @cached_property
    def _truth(self) -> dict[str, Value]:
        pairing, region = self._pairing, self._region
        try:
            return pairing.precise.run_nodes(region.nodes, pairing.given, region.outputs)
        except NodeError:  # some operators have no float64 form
            return {}

    def _skips_rounding(self, local: Value, theirs: Value) -> bool:
        """IEEE fixes every bit of a sum, so a narrow one with nothing in common is no accident."""
        only_sums = all(node.op in ("Add", "Sub") for node in self._region.nodes)
        mask = self._pairing.mask.over(local)
        return self._is_narrow and only_sums and metrics.sqnr(local, theirs, mask) < WIPED_OUT_DB

    def _covers(self, envelope: "_Envelope") -> bool:
        pairing, ours = self._pairing, envelope.ours
        left, mask = envelope.unexplained(self._margin), pairing.mask.over(ours)
        return pairing.tolerance.allows_errors(ours, envelope.theirs, left, mask, self._grade)

    def _trials(self, name: str) -> Iterator[Value]:
        pairing, nodes = self._pairing, self._region.nodes
        if self._rounds and name in self._truth:
            yield self._truth[name]
        for trial in range(2 * SHAKES):
            shaker = _Shaker(pairing, trial // 2, (-1) ** trial * self._shake, self._is_narrow)
            try:
                yield pairing.ours.run_nodes(nodes, pairing.given, [name], shaker.run_node)[name]
            except NodeError:  # shaken floats may have been on their way to being a shape
                continue


class _Envelope:
    """How far each element of a tensor has been seen to move."""

    def __init__(self, ours: Tensor, theirs: Tensor) -> None:
        self.ours, self.theirs = ours, theirs
        self._errors = _errors(ours, theirs)
        self._spread = np.zeros_like(self._errors)

    def widen(self, trial: Tensor) -> None:
        moved = _errors(self.ours, trial)
        flipped = np.isinf(moved)
        if flipped.any():  # rounding can make a NaN, as the root of a sum that should be 0 does
            self._errors[flipped & (_errors(trial, self.theirs) == 0)] = 0
            moved[flipped] = 0
        np.maximum(self._spread, moved, out=self._spread)

    def unexplained(self, margin: float) -> Tensor:
        if not dtypes.is_float(self.ours.dtype):  # an index or a count may be any that was seen
            return np.asarray(np.maximum(self._errors - self._spread, 0))
        # A few runs leave some elements unmoved by chance, so each also gets the typical move.
        whole = metrics.gap(self._spread, self._spread, ordinary(self.ours))
        typical = whole.signal / math.sqrt(whole.size) if whole.size else 0.0
        with np.errstate(all="ignore"):
            left: Tensor = np.maximum(self._errors - margin * (self._spread + typical), 0)
        return np.where(np.isinf(self._errors), np.inf, left)


class _Shaker:
    """Runs nodes as a runtime that rounds differently might."""

    def __init__(self, pairing: Pairing, seed: int, size: float, is_narrow: bool) -> None:
        self._side, self._size, self._is_narrow = pairing.ours, size, is_narrow
        self._rng = np.random.default_rng(seed)

    def run_node(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        shaken = {name: self._shaken(values[name]) for name in self._operands(node, values)}
        made = self._side.run_node(node, {**values, **shaken})
        if node.op in operators.EXACT:
            return made
        offset = float(node.op in operators.SATURATING)
        return {
            name: self._shaken(value, offset, self._growth(node, values, value))
            for name, value in made.items()
        }

    def _operands(self, node: Node, values: Mapping[str, Value]) -> list[str]:
        graph = self._side.graph
        if node.op in operators.EXACT:
            # onnxruntime hands float16 results on unrounded, so its node saw a little more.
            return [name for name in values if self._is_narrow and name in graph.producers]
        if node.op == "QuantizeLinear" and _are_powers_of_two(values[node.inputs[1]]):
            return [name for name in node.inputs[:1] if self._is_narrow]
        if operators.quantises(node):
            return list(values)
        # A shaken exponent would turn every negative base into NaN.
        names = list(node.inputs[:1] if node.op == "Pow" else values)
        return [name for name in names if name not in graph.weights] or names[:1]

    def _growth(self, node: Node, values: Mapping[str, Value], result: Value) -> float:
        if node.op not in operators.SUMMING or self._is_narrow:
            return 1.0
        return max(math.sqrt(values[node.inputs[0]].size / max(result.size, 1)) / 4, 1.0)

    def _shaken(self, value: Value, offset: float = 0.0, growth: float = 1.0) -> Value:
        if isinstance(value, list):
            return [self._shaken(item, offset, growth) for item in value]
        if not isinstance(value, np.ndarray) or not dtypes.is_float(value.dtype):
            return value
        if value.itemsize < 2:
            return value
        x = dtypes.widen(value)
        noise = np.asarray(self._rng.random(x.shape, np.float32) - np.float32(0.5))
        noise = (noise + np.copysign(np.float32(0.5), noise)) * np.float32(self._size * growth)
        # Narrow types are computed in float32, whose approximations are what the offset is for.
        floor = offset * min(SHAKE_EPSILONS * metrics.epsilon(x.dtype) / abs(self._size), 1) / 8
        with np.errstate(all="ignore"):
            moved = dtypes.convert(np.asarray(x + (np.abs(x) + floor) * noise), value.dtype)
            moved = np.where(np.isfinite(dtypes.widen(moved)) & ~_masked(x), moved, value)
        moved.setflags(write=False)
        return moved


def _masked(x: Tensor) -> Tensor:
    """Return where a mask's number has swallowed all else. Every runtime keeps those equal.

    Shaken apart, they would make a Softmax over masked places anything at all.
    """
    lowest = np.fmin.reduce(x, None, initial=0) if x.dtype.kind == "f" else 0
    places = np.asarray(x == lowest)
    return places if lowest < MASKED and places.sum() > 1 else np.asarray(False)


def _errors(a: Tensor, b: Tensor) -> Tensor:
    """Return `|a - b|` in the smallest type that will do, since several are held at once."""
    found = np.empty(a.shape, np.float64 if a.itemsize > 4 else np.float32)
    with np.errstate(all="ignore"):
        for x, y, places in metrics.chunks(a, b):
            found.reshape(-1)[places[0] : places[-1] + 1] = metrics.errors(x, y)
    return found


def _is_a_step_out(pairs: list[tuple[Tensor, Tensor]]) -> bool:
    """A wrong zero point, or rounding down, also moves values by one step: but half or more."""
    if len(pairs) != 1 or not dtypes.is_integer(pairs[0][0].dtype):
        return False
    whole = metrics.gap(*pairs[0])
    return whole.peak <= 1 and round(whole.noise**2) <= max(STEPS_SHARE * whole.size, STEPS_COUNT)


def _are_powers_of_two(scales: Tensor) -> bool:
    return bool((np.frexp(scales.astype(np.float64))[0] == 0.5).all())
