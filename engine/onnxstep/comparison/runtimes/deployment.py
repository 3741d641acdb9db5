"""Runs a second model on a runtime, and adds that loss to the file's own."""

from collections import Counter
from dataclasses import replace
from functools import partial

from onnxstep.comparison.blame import blaming, severity
from onnxstep.comparison.diagnosis import Diagnosis
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.results import Culprit, Deployment
from onnxstep.comparison.runtimes.fault_finder import FaultFinder
from onnxstep.comparison.source import Context
from onnxstep.comparison.wording import subject
from onnxstep.experiments.metrics.base import Outputs
from onnxstep.experiments.regions import downstream, in_order
from onnxstep.experiments.scoring import Scorer
from onnxstep.runtimes.runtime import Runtime
from onnxstep.tensors.values import Value


def add_deployment(found: Diagnosis, runtime: Runtime, context: Context, mask: str | None) -> None:
    source = found.pairing.source
    assert isinstance(source, SecondModel)
    side, label, file = source.own_side(context), runtime.settings.label, source.label
    mask = next((theirs for theirs, ours in source.inputs.items() if ours == mask), mask)
    own_context = replace(context, ours=side, weighed=())
    inner = FaultFinder(runtime, own_context, Scorer(side, mask), found.pairing.tolerance).run()
    found.helpers.append(inner)
    has_run = not any(each.failure for each in inner.culprits)
    placement = Counter(inner.providers.values())
    runtime_db = inner.output_db() if has_run else None
    found.deployment = Deployment(
        runtime.adapter.title, found.output_db(), runtime_db, dict(placement)
    )
    if has_run:
        _take_tensors(found, inner, source)
    _take_outputs(found, inner.outputs()[1] if has_run else {}, source, label)
    for each in inner.culprits:
        cause = f"{runtime.adapter.title}'s run of {subject(each)}"
        culprit = _as_ours(found, inner, each, subject(each) if each.failure else cause)
        for name in culprit.tensors if culprit.nodes and not culprit.failure else ():
            row = found.errors.tensors[name]
            local_db = min(
                (x for x in (row.local_db, culprit.local_db) if x is not None), default=None
            )
            found.errors.tensors[name] = replace(row, status="created", local_db=local_db)
        found.borrowed[culprit] = inner, each
        found.culprits.append(culprit)
    found.culprits.sort(key=severity)
    found.notes += [f"On {label}: {note}" for note in inner.notes]
    found.arithmetic, source.label = inner.arithmetic, f"{file} on {label}"


def _take_tensors(found: Diagnosis, inner: Diagnosis, source: SecondModel) -> None:
    """Where the runtime departs from the file, its own values are the other side's."""

    def read(name: str) -> Value:
        return source.as_ours(name, inner.theirs(source.their_name_of(name)))

    for name, row in found.errors.tensors.items():
        own = inner.errors.tensors.get(source.their_name_of(name))
        is_apart = own is not None and own.status in ("created", "inherited")
        if is_apart and row.status != "unchecked" and name not in found.pairing.graph.outputs:
            found.restate(name, partial(read, name))


def _take_outputs(found: Diagnosis, returned: Outputs, source: SecondModel, label: str) -> None:
    for name in found.outputs()[0]:
        match = source.pairs[name]
        if match.candidate.name in returned:
            found.restate(name, partial(match.layout.to_ours, returned[match.candidate.name]))
        else:
            source.missing_outputs[name] = f"{label} gives no value for it"


def _as_ours(found: Diagnosis, inner: Diagnosis, culprit: Culprit, cause: str) -> Culprit:
    """Blame our nodes behind the first tensor, from theirs on, that both models have."""
    pairing, graph = found.pairing, inner.pairing.graph
    ours_for = {pairing.source.their_name_of(name): name for name in sorted(pairing.known)}
    later = in_order(graph, downstream(graph, culprit.tensors))
    names = (*culprit.tensors, *(name for node in later for name in node.outputs))
    tensors = [ours_for[name] for name in names if name in ours_for][:1]
    nodes = pairing.shown(pairing.region(*tensors).nodes) if culprit.nodes else ()
    culprit = replace(culprit, tensors=tuple(tensors), cause=culprit.cause or cause, worst=None)
    return blaming(replace(culprit, reason=f"In {cause}: {culprit.reason}"), nodes)
