"""The ways to put a region back, from the cheapest to the whole original."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.comparison.models.real_values import float_op
from onnxstep.model.graph import Node, Weight
from onnxstep.repairs.splicing.regions import Region
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType

SMALLEST_WEIGHT = 16  # elements; a smaller one isn't worth storing narrow
REDUCED = 64  # the largest code of a quantiser that keeps a bit spare, so that sums can't saturate

_BLOCKED = ("MatMulNBits", "GatherBlockQuantized")
_PACKING = (*_BLOCKED, "MatMulBnb4")  # several codes to a byte

Form = Literal["int8", "float16", "original"]


class Cure(NamedTuple):
    """The original's nodes, with their weights stored in some way."""

    weights: Form  # int8 has a scale for each channel
    is_quantised: bool = False  # the activations stay rounded, as the copy has them

    @property
    def is_integer(self) -> bool:
        """Whether a runtime can still do its products in integers."""
        return self.is_quantised and self.weights == "int8"


WHOLE = Cure("original")


class Codes(NamedTuple):
    """The integers that a weight may be rounded to."""

    dtype: DType = np.dtype(np.int8)
    largest: int = 127

    @property
    def zero_point(self) -> int:
        return 128 * (self.dtype.kind == "u")


@dataclass(frozen=True, eq=False)
class Damage:
    """What the copy has done to a region, which decides the cures that are worth trying."""

    region: Region

    @cached_property
    def cures(self) -> list[Cure]:
        """The cheapest first."""
        is_rounded = self.region.is_rounded
        wide: list[Form] = ["float16", "original"]
        wide = wide if self._bits <= 16 and self.has_weights else wide[1:]
        roundings = (True, False) if is_rounded and self.has_weights else (False,)
        found = [Cure(storage, each) for storage in wide for each in roundings]
        if self._bits > 8 or not self.has_weights:
            return found
        is_coarse = self._bits < 8 or not self._has_channel_scales
        stays_integer = is_rounded or self.kernel is not None
        is_blocked = self.kernel is not None and self.kernel.op in _BLOCKED
        return [
            *[Cure("int8", True)] * (is_coarse and stays_integer),
            *[Cure("int8")] * (not is_blocked),
            *found,
        ]

    @property
    def plainest(self) -> Cure:
        """The cure that changes least, for a region that must only take floats."""
        storage: Form = "int8" if self._bits <= 8 else "original"
        return Cure(storage, self.region.is_rounded)

    @property
    def is_narrower_than_a_byte(self) -> bool:
        return self._bits < 8

    @cached_property
    def kernel(self) -> Node | None:
        """The copy's node that takes floats, and works with integer weights."""
        kinds = (*_BLOCKED, "MatMulInteger", "DynamicQuantizeMatMul", "MatMulIntegerToFloat")
        return next((node for node in self.region.theirs if node.op in kinds), None)

    @cached_property
    def reads_integers(self) -> bool:
        """Whether its inputs must be rounded, whatever wrote them."""
        nodes = self.region.theirs
        return any(node.op.startswith("Q") and float_op(node) != node.op for node in nodes)

    @cached_property
    def codes(self) -> Codes:
        """Those of the copy, whose maker knew the hardware."""
        for weight in self._stored[:1]:
            if weight.dtype == np.uint8:
                return Codes(weight.dtype)
            if weight.dtype == np.int8 and np.abs(weight.load().astype(np.int16)).max() <= REDUCED:
                return Codes(weight.dtype, REDUCED)
        return Codes()

    @cached_property
    def has_weights(self) -> bool:
        weights = self.region.scope.our_weights
        return any(is_large(weights.get(name)) for node in self.region.ours for name in node.inputs)

    @cached_property
    def _stored(self) -> list[Weight]:
        """The copy's weights, the largest first."""
        weights = self.region.scope.their_weights
        read = (weights.get(name) for node in self.region.theirs for name in node.inputs)
        large = (each for each in read if each and len(each.shape) > 1 and each.size > 1)
        return sorted(large, key=lambda each: -each.size)

    @cached_property
    def _bits(self) -> int:
        packing = (node for node in self.region.theirs if node.op in _PACKING)
        stated = (node.attributes.get("bits", 4) for node in packing)
        return int(min([32, *stated, *(dtypes.bits(each.dtype) for each in self._stored[:1])]))

    @cached_property
    def _has_channel_scales(self) -> bool:
        """Every quantised operator lists a weight's scale or zero point within two places of it."""
        weights = self.region.scope.their_weights
        for node in self.region.theirs:
            read = [weights.get(name) for name in node.inputs]
            if self._stored and self._stored[0] in read:
                after = read[read.index(self._stored[0]) + 1 :][:2]
                return any(each and each.size > 1 for each in after)
        return False


def is_large(weight: Weight | None) -> bool:
    is_wide = weight is not None and dtypes.is_float(weight.dtype) and weight.dtype.itemsize > 1
    return bool(weight and is_wide and len(weight.shape) > 1 and weight.size >= SMALLEST_WEIGHT)
