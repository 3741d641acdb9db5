"""Where the length is fixed, the padding can't be taken away. But its contents must not matter."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from onnxstep.checks.results import Outcome
from onnxstep.checks.subject import Subject
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.comparison.variations.quantisation import is_dynamically_quantised
from onnxstep.experiments.masks import repadded_inputs, ways_to_lay
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.experiments.sides import Side
from onnxstep.inputs.feed import frozen_copy
from onnxstep.inputs.padding import FixedLengthError
from onnxstep.inputs.roles import Role, has_word, purpose_of
from onnxstep.inputs.varying import some_padding
from onnxstep.model.graph import Node
from onnxstep.tensors.metrics import gap
from onnxstep.tensors.values import Tensor, Value

_SEARCHING = ("Equal", "ArgMax")  # with which a model finds its last token by the ids


def check_fixed_padding(subject: Subject, reason: FixedLengthError) -> Outcome:
    name, mask = reason.name, subject.inputs[reason.name]
    purposes = {each: purpose_of(subject.model, each) for each in subject.inputs}
    is_attention = purposes[name].role == Role.MASK and has_word(name, "attention|attn")
    uses = (use for each in purposes.values() if each.role == Role.IDS for use in each.uses)
    if (
        not is_attention
        or mask.ndim != 2
        or any(x.is_exact and x.node.op in _SEARCHING for x in uses)
    ):
        raise reason
    tried = [mask != 0]
    if tried[0].all():  # a decoder that returns only its last token is padded on the left
        tried = [real := some_padding(mask.shape), real[:, ::-1]]
    leaks = []
    for real in tried:
        ours = frozen_copy({**subject.inputs, name: real.astype(mask.dtype)})
        contents = {n: ours[n] for n, x in purposes.items() if x.role in (Role.IDS, Role.OTHER)}
        changed = repadded_inputs(contents, [real], name)
        if not any(gap(ours[each], value).noise for each, value in changed.items()):
            raise reason
        leaks.append(_first_leak(subject, ours, ours | changed, real))
        if leaks[-1] is None:
            return Outcome(
                "passed", "The real tokens come out the same whatever the padding holds."
            )
    node = leaks[0]
    assert node is not None
    message = (
        f"Real tokens change with what the padding holds: node '{node.name}' ({node.op}) is the "
        "first that lets it in."
    )
    if is_dynamically_quantised(subject.model):
        return Outcome("warning", f"{message} Dynamic quantisation does so by design.", [node.name])
    return Outcome("failed", message, [node.name])


def _first_leak(
    subject: Subject, inputs: Mapping[str, Value], others: Mapping[str, Value], real: Tensor
) -> Node | None:
    """Follow the real places that differ back from the outputs, to where they begin to."""
    ours, theirs = (
        Side(subject.model, subject.given(each), subject.budget // 3, subject.progress)
        for each in (inputs, others)
    )

    @cache
    def differs(name: str) -> bool:
        subject.progress()
        if not theirs.graph.defines(name) or name in ours.graph.weights:
            return False
        a, b = ours.value(name), theirs.value(name)
        ways = ways_to_lay([real], a.shape) if isinstance(a, np.ndarray) and a.ndim else []
        if not ways and name in ours.graph.outputs and getattr(a, "ndim", 0) > 2:
            return False  # it may have places for the padding, but which is unknown
        return not any(Tolerance().allows(a, b, way, Grade()) for way in [None, *ways])

    def differing(node: Node) -> list[str]:
        return list(filter(differs, node.reads))

    graph = ours.graph
    behind = upstream(graph, filter(differs, graph.outputs), differing)
    return next(iter(in_order(graph, behind)), None)
