"""Turns whatever the user compares against into a source."""

from collections.abc import Mapping
from typing import TypeAlias

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.files import dump_source, is_dump, model_or_dump
from onnxstep.comparison.reruns import RunSource, in_precision
from onnxstep.comparison.sides import Side
from onnxstep.comparison.source import Source
from onnxstep.debug.session import Session
from onnxstep.execution.precision import as_policy
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.resolve import InputSource
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource
from onnxstep.tensors.values import Value

Other: TypeAlias = ModelSource | Source | Session | Mapping[str, Value]

PRECISIONS = ("fp16", "bf16", "mixed", "fp32", "fp64")


def source_for(other: Other, ours: Side, mapping: NameMap) -> Source:
    if isinstance(other, Source):
        return other
    if isinstance(other, Session):
        return RunSource(other.model, other.scenario, "the other session")
    if isinstance(other, str) and other in PRECISIONS:
        return in_precision(ours, as_policy(other))
    return model_or_dump(other, mapping)


def with_saved_inputs(
    model: Model, other: Other, inputs: InputSource, mapping: NameMap
) -> tuple[Other, InputSource]:
    """With no inputs but generated ones, take those that saved activations were made with."""
    is_made_up = isinstance(inputs, Feed) and inputs.generated.issuperset(inputs.values)
    if (inputs is not None and not is_made_up) or not is_dump(other):
        return other, inputs
    source = dump_source(other, mapping)
    return source, source.take_inputs(model) or inputs
