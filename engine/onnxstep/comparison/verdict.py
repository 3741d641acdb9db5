"""The outputs, which have the last word, and what keeps a comparison from being a match."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Culprit, OutputResult, Verdict
from onnxstep.comparison.tensor_errors import DRAWN, TensorErrors
from onnxstep.experiments.scores import output_db

UNSEEN = "the other side doesn't hold it"


def output_results(pairing: Pairing, errors: TensorErrors) -> list[OutputResult]:
    return [_output(pairing, errors, name) for name in dict.fromkeys(pairing.graph.outputs)]


def doubts(
    pairing: Pairing, errors: TensorErrors, outputs: Sequence[OutputResult]
) -> Iterator[str]:
    """Yield a sentence for each thing that would have to be seen for a match."""
    for each in outputs:
        if each.status == "unchecked" and each.reason not in (UNSEEN, DRAWN):
            yield f"The output '{each.name}' couldn't be compared: {each.reason}."
    if pairing.source.is_our_executor:  # with like nodes, it would have shown its draws
        for name in (each for each in errors.undecided if each not in pairing.graph.outputs):
            yield f"'{name}' couldn't be compared: {errors.tensors[name].reason}."
    yield from pairing.source.unreached_parts


def verdict_of(culprits: Sequence[Culprit], doubts: Sequence[str]) -> Verdict:
    return "mismatch" if culprits else "inconclusive" if doubts else "match"


def _output(pairing: Pairing, errors: TensorErrors, name: str) -> OutputResult:
    if missing := pairing.source.missing_outputs.get(name):
        return OutputResult(name, None, "unchecked", reason=missing)
    if name not in pairing.known:
        return OutputResult(name, None, "unchecked", reason=UNSEEN)
    row = errors.tensors[name]
    result = OutputResult(name, row.their_name, row.status, reason=row.reason)
    if row.total_db is None:
        return result
    ours = pairing.ours.value(name)
    db = output_db(ours, pairing.theirs(name), pairing.mask.over(name, ours))
    return replace(result, sqnr_db=db)
