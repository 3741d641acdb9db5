"""Turns whatever the user compares against into a source."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from onnx import ModelProto

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.files import dump_source, is_dump, model_or_dump
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.reruns import RunSource, in_precision
from onnxstep.comparison.source import Source
from onnxstep.comparison.variations.kinds import VARIATIONS, is_variation, varied
from onnxstep.debug.session import Session, SessionHandle
from onnxstep.errors import Error, suggestion
from onnxstep.execution.precision import as_policy
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.sides import Side
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.resolve import InputSource
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource
from onnxstep.model.program import Program
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.tensors.values import Value

Other: TypeAlias = ModelSource | Source | Session | Mapping[str, Value]

PRECISIONS = ("fp16", "bf16", "mixed", "fp32", "fp64")
UNCACHED = "uncached"  # a decoder given the whole text for each token
_NICKNAMES = {"ort": "onnxruntime", "float16": "fp16", "bfloat16": "bf16", "float64": "fp64"}


def source_for(other: Other, ours: Side, mapping: NameMap) -> Source:
    if isinstance(other, Source):
        return other
    if isinstance(other, Session):
        return RunSource(other.model, SessionHandle(other).run.scenario, "the other session")
    if is_precision(other):
        return in_precision(ours, as_policy(str(other)))
    if is_variation(other):
        return VARIATIONS[str(other)]()
    check_name(other)
    return model_or_dump(other, mapping)


def check_name(other: Other) -> None:
    """Refuse a bare word, given that it names no runtime and no precision."""
    if isinstance(other, str) and other == UNCACHED:
        raise Error("--against uncached is for a generation. Give --generate N.")
    if is_variation(other):
        raise Error(f"--against {other!s} is for one call. Leave out the options for many.")
    if isinstance(other, str) and re.fullmatch(r"[\w:]+", other) and not os.path.lexists(other):
        known = [*RUNTIMES, *PRECISIONS, *VARIATIONS]
        hint = suggestion(_NICKNAMES.get(other.lower(), other.lower()), known)
        hint = hint or f" Give a file, or one of {', '.join(known)}."
        raise Error(f"'{other}' is not a runtime, a precision or a file.{hint}")


def is_precision(other: object) -> bool:
    return isinstance(other, str) and other in PRECISIONS


def is_model(other: object) -> bool:
    """Say whether what names no runtime is a second model."""
    if isinstance(other, Source):
        return isinstance(other, SecondModel)
    is_word = isinstance(other, str) and other in (*PRECISIONS, *VARIATIONS, UNCACHED)
    return isinstance(other, str | os.PathLike | bytes | ModelProto | Model) and not (
        is_word or is_dump(other)
    )


def with_saved_inputs(
    model: Model, other: Other, inputs: InputSource, mapping: NameMap
) -> tuple[Other, InputSource]:
    """With no inputs but generated ones, take those that saved activations were made with."""
    is_made_up = isinstance(inputs, Feed) and inputs.generated.issuperset(inputs.values)
    if (inputs is not None and not is_made_up) or not is_dump(other):
        return other, inputs
    source = dump_source(other, mapping)
    return source, source.take_inputs(model) or inputs


def with_varied_inputs(model: Model, other: Other, scenario: Scenario) -> tuple[Other, Scenario]:
    """To be compared without them, the inputs must have a second row, or padding."""
    if not is_variation(other) or isinstance(model, Program):
        return other, scenario
    inputs, note = varied(model, str(other), scenario.inputs, scenario.seed)
    return VARIATIONS[str(other)]([note]) if note else other, replace(scenario, inputs=inputs)
