"""Types as they are written on edges."""

from collections.abc import Iterable
from typing import Any

from onnxstep.model import ValueType
from onnxstep.tensors import dtype_name, shape_text
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.graph.visit import Visit


def shape_label(kind: ValueType) -> str:
    if kind.kind == "tensor":
        return "" if kind.shape is None else shape_text(kind.shape)
    if kind.shape:
        return f"{kind.kind} of {kind.shape[0]}"
    return "" if kind.kind == "unknown" else kind.kind


def types_json(sheet: Sheet, types: Iterable[tuple[str, ValueType]]) -> list[tuple[int, str, str]]:
    """Return the number, element type and shape of each tensor."""
    tensors = sheet.catalogue.tensors
    return [
        (tensors[name], _element_label(kind), shape_label(kind))
        for name, kind in types
        if name in tensors
    ]


def made_json(sheet: Sheet, visit: Visit | None, start: int) -> dict[str, Any]:
    """Return the types that the run made from a step on. The epoch says which run that was."""
    if visit is None:
        return {"epoch": "", "start": 0, "stop": 0, "types": []}
    types = types_json(sheet, visit.types(start))
    return {"epoch": visit.epoch, "start": start, "stop": visit.passed, "types": types}


def _element_label(kind: ValueType) -> str:
    return dtype_name(kind.dtype) if kind.kind == "tensor" and kind.dtype is not None else ""
