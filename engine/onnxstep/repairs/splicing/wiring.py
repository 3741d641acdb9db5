"""New nodes and weights under names of their own, and the conversions at a seam."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxstep.comparison.models.real_values import Scaling
from onnxstep.model.graph import Node, Weight
from onnxstep.model.weights import array_weight
from onnxstep.repairs.names import Names
from onnxstep.repairs.splicing.seams import Seam
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType, Tensor

ALIAS = "#alias"  # an operator that only gives a tensor another name. Tidying removes it
MICROSOFT = "com.microsoft"
_FIRST_WITH_16_BITS = 21  # the opset from which ONNX's own QuantizeLinear has those types


@dataclass
class Wiring:
    """Collects the nodes of one piece. Its weights go to a pool, where only those in use count."""

    names: Names
    opsets: Mapping[str, int]
    weights: dict[str, Weight]
    nodes: list[Node] = field(default_factory=list)

    def add(self, op: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        return self.add_several(op, 1, *inputs, domain=domain, **attributes)[0]

    def add_several(
        self, op: str, count: int, *inputs: str, domain: str = "", **attributes: Any
    ) -> tuple[str, ...]:
        outputs = tuple(self.names.fresh(f"{inputs[0]}_{op}") for _ in range(count))
        opset = self.opsets.get(domain, 1)
        self.nodes.append(Node(outputs[0], op, domain, opset, inputs, outputs, attributes))
        return outputs

    def alias(self, source: str, target: str) -> None:
        self.nodes.append(Node(target, ALIAS, "", self.opsets[""], (source,), (target,)))

    def constant(self, name: str, value: Tensor) -> str:
        return self.weight(name, lambda own: array_weight(own, value))

    def weight(self, name: str, make: Callable[[str], Weight]) -> str:
        name = self.names.fresh(name)
        self.weights[name] = make(name)
        return name

    def cast(self, name: str, dtype: DType | None, to: DType | None) -> str:
        is_needed = dtype is not None and to is not None and dtype != to
        return self.add("Cast", name, to=dtypes.to_onnx(to)) if is_needed and to else name

    def scaled(self, op: str, name: str, scaling: Scaling) -> str:
        scale = self.constant(f"{name}_scale", np.array(scaling.scale, np.float32))
        zero = self.constant(f"{name}_zero_point", np.array(scaling.zero_point, scaling.dtype))
        is_standard = dtypes.bits(scaling.dtype) == 8 or self.opsets[""] >= _FIRST_WITH_16_BITS
        return self.add(op, name, scale, zero, domain="" if is_standard else MICROSOFT)

    def from_theirs(self, seam: Seam, target: str) -> None:
        """Make our tensor from theirs."""
        name, dtype = seam.theirs, seam.views[seam.theirs]
        if seam.scaling and not _is_real(dtype):
            name, dtype = self.scaled("DequantizeLinear", name, seam.scaling), dtypes.FLOAT32
        if seam.order:
            name = self.add("Transpose", name, perm=tuple(map(int, np.argsort(seam.order))))
        self.alias(self.cast(name, dtype, seam.dtype), target)

    def to_theirs(self, seam: Seam, source: str, keeps_rounding: bool) -> None:
        """Make every view of their tensor from ours."""
        name = self.add("Transpose", source, perm=seam.order) if seam.order else source
        for view, made, dtype in self._views(seam, name, keeps_rounding):
            self.alias(self.cast(made, dtype, seam.views[view]), view)

    def _views(
        self, seam: Seam, name: str, keeps_rounding: bool
    ) -> Iterator[tuple[str, str, DType | None]]:
        stored = real = name
        dtype = seam.dtype
        if seam.scaling:
            wide = self.cast(name, dtype, dtypes.FLOAT32)
            stored = self.scaled("QuantizeLinear", wide, seam.scaling)
        if seam.scaling and keeps_rounding:
            real, dtype = self.scaled("DequantizeLinear", stored, seam.scaling), dtypes.FLOAT32
        for view, wanted in seam.views.items():
            is_stored = seam.scaling and not _is_real(wanted)
            yield (view, stored, None) if is_stored else (view, real, dtype)


def _is_real(dtype: DType | None) -> bool:
    return dtype is None or dtypes.is_float(dtype)
