"""The outputs, which have the last word, and what keeps a comparison from being a match."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import OutputResult
from onnxstep.comparison.rounding import ROUNDING
from onnxstep.comparison.tensor_errors import DRAWN, TensorErrors
from onnxstep.experiments.metrics.base import Outputs
from onnxstep.experiments.scores import output_db

DROWNED_DB, FEW_NODES = 10, 16  # an excuse for so large an error clears no more nodes than that
UNSEEN = "the other side doesn't hold it"


def output_results(
    pairing: Pairing, errors: TensorErrors, ours: Outputs, theirs: Outputs
) -> list[OutputResult]:
    ours, theirs = pairing.scorer.lists.matched(ours, theirs)
    dbs = {n: output_db(x, theirs[n], pairing.mask.over(n, x)) for n, x in ours.items()}
    names = dict.fromkeys(pairing.graph.outputs)
    return [replace(_output(pairing, errors, name), sqnr_db=dbs.get(name)) for name in names]


def compared_outputs(pairing: Pairing, errors: TensorErrors) -> tuple[Outputs, Outputs]:
    seen = (name for name in pairing.graph.outputs if name in pairing.known)
    given = (name for name in seen if name not in pairing.source.missing_outputs)
    return pairing.outputs(name for name in given if errors.tensors[name].total_db is not None)


def doubts(
    pairing: Pairing, errors: TensorErrors, outputs: Sequence[OutputResult]
) -> Iterator[str]:
    """Yield a sentence for each thing that would have to be seen for a match."""
    for each in outputs:
        if each.status == "unchecked" and each.reason not in (UNSEEN, DRAWN):
            yield f"The output '{each.name}' couldn't be compared: {each.reason}."
    for name in (x.name for x in outputs if _is_drowned(pairing, errors, x.name)):
        yield (
            f"The output '{name}' is nothing like ours, but rounding alone moves it as far, so a "
            "fault wouldn't show. Give more of the tensors before it."
        )
    if pairing.source.is_our_executor:  # with like nodes, it would have shown its draws
        for name in (each for each in errors.undecided if each not in pairing.graph.outputs):
            yield f"'{name}' couldn't be compared: {errors.tensors[name].reason}."
    yield from pairing.source.unreached_parts


def _is_drowned(pairing: Pairing, errors: TensorErrors, name: str) -> bool:
    if errors.excused.get(name) != ROUNDING or (errors.tensors[name].local_db or 0) > DROWNED_DB:
        return False
    is_float = pairing.grade(errors.local[name]).dtype is not None
    return is_float and len(pairing.region(name).nodes) > FEW_NODES


def _output(pairing: Pairing, errors: TensorErrors, name: str) -> OutputResult:
    if missing := pairing.source.missing_outputs.get(name):
        return OutputResult(name, None, "unchecked", reason=missing)
    if name not in pairing.known:
        return OutputResult(name, None, "unchecked", reason=UNSEEN)
    row = errors.tensors[name]
    return OutputResult(name, row.their_name, row.status, reason=row.reason)
