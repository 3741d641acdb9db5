"""Whether a row comes out the same in a batch as alone, and with padding as without."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from onnxstep.checks.fixed_padding import check_fixed_padding
from onnxstep.checks.results import Outcome
from onnxstep.checks.subject import SkippedError, Subject
from onnxstep.comparison.results import Comparison, run_of
from onnxstep.comparison.source import Context
from onnxstep.comparison.variations.kinds import UNBATCHED, UNPADDED, Unbatched, Unpadded, varied
from onnxstep.comparison.variations.quantisation import is_dynamically_quantised, is_of_quantisation
from onnxstep.comparison.variations.source import Variation
from onnxstep.errors import Error
from onnxstep.experiments.cutting import static_tensors
from onnxstep.experiments.sides import Side
from onnxstep.inputs.padding import FixedLengthError, Padding, find_padding
from onnxstep.inputs.resizing import OpenSize
from onnxstep.inputs.roles import has_word
from onnxstep.inputs.sizing import is_named
from onnxstep.inputs.varying import find_batch, has_other_rows, some_padding
from onnxstep.model.graph import Node
from onnxstep.tensors.metrics import EXACT_DB
from onnxstep.tensors.values import Value
from onnxstep.wording import counted, decibels

MOST_ROWS = 4
_BATCH_WORDS = "batch(size)?|bs|bsz|n|b|rows?|samples?|examples?|images?"
_MADE_UP_WORDS = "unk|s|d|dim|dynamic|none"  # by an exporter, for an axis that has no name


def check_batch(subject: Subject) -> Outcome:
    return subject.outcomes.get("batch") or _batch(subject)  # `open_sizes` may have asked before


def mixes_rows(subject: Subject) -> bool:
    try:
        subject.outcomes["batch"] = check_batch(subject)
    except Error:
        return False
    return subject.outcomes["batch"].status == "failed"


def _batch(subject: Subject) -> Outcome:
    batch = find_batch(subject.model, subject.inputs)
    _need_runs(subject, batch)
    few = find_batch(subject.model, batch.taking(range(min(batch.size, MOST_ROWS))))
    inputs = varied(subject.model, UNBATCHED, few.inputs, subject.scenario.seed).inputs
    rows = few.size if has_other_rows(few) else 2
    fine = f"Each of {rows} rows comes out the same in a batch as alone."
    found = _judged(subject, Unbatched(), inputs, fine, "A row differs in a batch", "mixes rows")
    if found.status == "failed" and _may_be_no_batch(subject, batch):
        doubt = f"That is no fault if '{batch.name}' is no batch."
        found = found._replace(status="warning", message=f"{found.message} {doubt}")
    return found._replace(more=["compare", "--against", UNBATCHED] * (found.status != "passed"))


def _may_be_no_batch(subject: Subject, batch: OpenSize) -> bool:
    """It is called something else, or else it is not called at all and the time may come first."""
    names = [axis.key for axis in batch.axes if is_named(axis)]
    if any(has_word(name, _BATCH_WORDS) for name in names):
        return False
    if not all(has_word(name, _MADE_UP_WORDS) for name in names):
        return True
    seconds = (x for size in subject.sizes if not size.is_batch for x in size.axes if x.place == 1)
    return any(
        subject.inputs[axis.purpose.name].ndim == 3
        and (not is_named(axis) or has_word(axis.key, _MADE_UP_WORDS))
        for axis in seconds
    )


def check_padding(subject: Subject) -> Outcome:
    try:
        padding = find_padding(subject.model, subject.inputs)
    except FixedLengthError as reason:
        _need_runs(subject)
        return check_fixed_padding(subject, reason)
    _need_runs(subject, padding.tokens)
    outcomes = []
    for inputs, way, how in _paddings(subject, padding):
        (source := Unpadded()).padding = way.given(inputs)
        count = counted(int(np.count_nonzero(~source.padding.real[0])), "place")
        fine = f"The real tokens come out the same with {count} of padding{how} as with none."
        said = "Real tokens change with the padding", "lets it in"
        outcomes.append(_judged(subject, source, inputs, fine, *said))
        if outcomes[-1].status == "passed":
            return outcomes[-1]
    return outcomes[0]._replace(more=["compare", "--against", UNPADDED])


def _paddings(
    subject: Subject, padding: Padding
) -> Iterator[tuple[Mapping[str, Value], Padding, str]]:
    """Yield one row with its padding. Where it has none, yield each way that may be meant."""
    batch, counts = padding.batch, padding.real.sum(1)
    if batch and batch.size == len(counts) and batch not in subject.broken_sizes:
        row = int(np.where(counts > 0, counts, padding.tokens.size).argmin())
        padding = find_padding(subject.model, batch.taking([row]))
    if not padding.real.all():
        yield padding.tokens.inputs, padding, ""
        return
    real = some_padding(padding.real.shape)
    yield padding.inputs_with(real, subject.model), padding, ""
    if subject.inputs[padding.name].ndim > 1:
        yield padding.inputs_with(real[:, ::-1], subject.model), padding, " on the left"
        if not has_word(padding.name, "attention|attn"):
            other = replace(padding, zero_is_real=not padding.zero_is_real)
            how = f", marked by {'ones' if other.zero_is_real else 'zeros'},"
            yield other.inputs_with(real, subject.model), other, how


def _need_runs(subject: Subject, size: OpenSize | None = None) -> None:
    subject.need_outputs()
    if size and any(each.name == size.name for each in subject.broken_sizes):
        raise SkippedError(f"The model doesn't work at other sizes of '{size.name}'.")
    if subject.is_random:
        raise SkippedError("The model draws random numbers, so no two runs agree.")


def _judged(
    subject: Subject,
    source: Variation,
    inputs: Mapping[str, Value],
    fine: str,
    fault: str,
    verb: str,
) -> Outcome:
    """Only outputs that differ are worth the whole comparison."""
    scenario, share = subject.given(inputs), subject.budget // 3
    source.open(Context(Side(subject.model, scenario, share), share, subject.progress))
    found = None if source.outputs_agree else subject.compare(source, scenario)
    if found and any(each.impact_db != EXACT_DB for each in found.culprits):
        return _blamed(found, f"{fault} ({decibels(found.output_db)})", verb)
    for name, why in source.missing_outputs.items():
        return Outcome("warning", f"The output '{name}' can't be compared: {why}.")
    return Outcome("passed", fine)


def _blamed(found: Comparison, fault: str, verb: str) -> Outcome:
    graph, is_quantised = run_of(found).graph, is_dynamically_quantised(found.model)
    harmful = [each for each in found.culprits if each.impact_db != EXACT_DB and each.nodes]
    unmeant = [each for each in harmful if not (is_quantised and is_of_quantisation(each))]
    static = static_tensors(graph)
    nodes: list[Node] = [graph.by_name[name] for each in unmeant or harmful for name in each.nodes]
    nodes = [node for node in nodes if not static.issuperset(node.outputs)] or nodes
    if not nodes:
        return Outcome("failed", f"{fault}. {found.summary}")
    first = min(nodes, key=graph.positions.__getitem__)
    message = f"{fault}: node '{first.name}' ({first.op}) is the first that {verb}."
    if unmeant:
        return Outcome("failed", message, [first.name])
    why = "It quantises dynamically, with one scale for all that it is given, so that is by design."
    return Outcome("warning", f"{message} {why}", [first.name])
