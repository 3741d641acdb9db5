"""Looks inside an If, a Loop, a Scan or a function that is to blame.

No runtime shows an inner graph's tensors. So the graph is cut out with the values that it was
given, and compared as a model of its own. That only adds detail, and never changes a verdict.
"""

import itertools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from onnxstep.comparison.inner_graphs import Execution, callers, executions
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.comparison.wording import explanation
from onnxstep.errors import Error, ModelChangedError
from onnxstep.experiments.cutting import Piece, cut
from onnxstep.model.bodies import bodies
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.tensors.metrics import EXACT_DB, gap
from onnxstep.tensors.values import Value


class Trial(NamedTuple):
    prefix: str  # of the addresses in the graph
    ours: Piece
    theirs: Model | None = None  # if the other side is a second model
    mapping: dict[str, str] | None = None


def look_inside(
    culprit: Culprit, pairing: Pairing, compare: Callable[[Trial], Comparison], progress: Progress
) -> tuple[Culprit, ...] | None:
    """Return the culprits of the first execution that has any, or None if none can be compared."""
    inside: tuple[Culprit, ...] | None = None
    try:
        for trial in _trials(culprit, pairing, progress):
            with compare(trial) as found:
                if inside := tuple(_innermost(found, trial.prefix)):
                    break
    except ModelChangedError:
        raise
    except Error:
        return None  # the graph can't stand alone, so the node stays the unit
    return inside


def is_caller(model: Model, culprit: Culprit) -> bool:
    """Each try at a hang would take the whole timeout, so that is left as it is."""
    is_single = len(culprit.nodes) == 1 and culprit.failure != "hung"
    return is_single and bool(bodies(model, model.graph.by_name[culprit.nodes[0]]))


def _innermost(found: Comparison, prefix: str) -> Iterator[Culprit]:
    for culprit in found.culprits:
        explained = replace(culprit, reason=explanation(found, culprit))
        for each in culprit.inside or [explained]:
            nodes, tensors = ([prefix + n for n in names] for names in (each.nodes, each.tensors))
            yield replace(each, nodes=tuple(nodes), tensors=tuple(tensors))


def _trials(culprit: Culprit, pairing: Pairing, progress: Progress) -> Iterator[Trial]:
    side, source = pairing.ours, pairing.source
    node = side.graph.by_name[culprit.nodes[0]]
    piece = cut(side.model, pairing.region(*filter(None, node.outputs)), pairing.given)
    ours = executions(piece, node, side.scenario, progress)
    if not isinstance(source, SecondModel):
        yield from (Trial(each.call.prefix(), each.piece()) for each in ours)
        return
    other = source.counterpart([name for name in node.outputs if name in source.pairs])
    if other is None:
        return
    their_callers = callers(other.model)
    if len(their_callers) == 1:
        scenario = replace(side.scenario, precision=None)
        theirs = executions(other, their_callers[0], scenario, progress)
        pairs = zip(ours, theirs, strict=False)
        yield from (_paired(a, b) for a, b in pairs if a.call.turn == b.call.turn)
    elif ours and ours[0].call.iteration is None:  # they have inlined it
        inner = ours[0].piece()
        mapping = _equal_inputs(inner.inputs, other.inputs)
        if len(mapping) == len(other.inputs):
            yield Trial(ours[0].call.prefix(), inner, other.model, mapping)


def _paired(ours: Execution, theirs: Execution) -> Trial:
    """Parameters and results pair by position, and captured values if they are equal."""
    piece, other = ours.piece(), theirs.piece()
    a, b = ours.call.graph, theirs.call.graph
    mapping = _equal_inputs(
        {name: x for name, x in piece.inputs.items() if name not in a.inputs},
        {name: x for name, x in other.inputs.items() if name not in b.inputs},
    )
    mapping |= _by_position(a.inputs, b.inputs, piece.inputs, other.inputs)
    model = theirs.piece(fixed=other.inputs.keys() - mapping.values()).model
    mapping |= _by_position(a.outputs, b.outputs, a.producers, b.producers)
    return Trial(ours.call.prefix(), piece, model, mapping)


def _by_position(
    ours: Sequence[str], theirs: Sequence[str], left: Container[str], right: Container[str]
) -> dict[str, str]:
    pairs = zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ()
    return {a: b for a, b in pairs if a in left and b in right}


def _equal_inputs(ours: Mapping[str, Value], theirs: Mapping[str, Value]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    # Namesakes go first, since a mask of ones, say, may equal another input.
    candidates = [(name, name) for name in theirs if name in ours]
    for a, b in [*candidates, *itertools.product(ours, theirs)]:
        if a not in pairs and b not in pairs.values() and _is_equal(ours[a], theirs[b]):
            pairs[a] = b
    return pairs


def _is_equal(ours: Value, theirs: Value) -> bool:
    return gap(ours, in_type_of(ours, theirs), None).db == EXACT_DB
