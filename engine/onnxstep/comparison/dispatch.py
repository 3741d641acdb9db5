"""Turns whatever the user compares against into a source."""

import os
from collections.abc import Mapping
from typing import TypeAlias

from onnxstep.comparison.reruns import RunSource, in_precision
from onnxstep.comparison.sides import Side
from onnxstep.comparison.source import MappingSource, Source
from onnxstep.debug.session import Session
from onnxstep.errors import Error
from onnxstep.execution.precision import as_policy
from onnxstep.model.loader import ModelSource
from onnxstep.tensors.values import Value

Other: TypeAlias = ModelSource | Source | Session | Mapping[str, Value]
# A file, or a mapping, that pairs our tensors' names with the other side's.
NameMap: TypeAlias = str | os.PathLike[str] | Mapping[str, str] | None

PRECISIONS = ("fp16", "bf16", "mixed", "fp32", "fp64")


def source_for(other: Other, ours: Side, mapping: NameMap) -> Source:
    if isinstance(other, Source):
        return other
    if isinstance(other, Session):
        return RunSource(other.model, other.scenario, "the other session")
    if isinstance(other, str) and other in PRECISIONS:
        return in_precision(ours, as_policy(other))
    if isinstance(other, Mapping):
        return MappingSource(other)
    return _model_or_dump(other, mapping)


def _model_or_dump(other: ModelSource, mapping: NameMap) -> Source:
    """A second model, or saved activations."""
    raise Error(f"Can't compare against {other!r}.")
