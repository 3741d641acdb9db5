"""The case for a culprit, and for any nodes that the user chooses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.observed import Observed
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.reproducers.folder import SCRIPT, Case, run_script, write_case
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.comparison.wording import our_side, subject
from onnxstep.errors import Error
from onnxstep.execution.address import DONE, locate_node
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import execute
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.cutting import Piece, cut, type_of_value, with_outputs
from onnxstep.experiments.regions import Region, in_order, region_of
from onnxstep.experiments.spill import loaded
from onnxstep.model.graph import ValueType
from onnxstep.progress import no_progress
from onnxstep.runtimes.runtime import Runtime
from onnxstep.runtimes.settings import Settings
from onnxstep.tensors.values import Value
from onnxstep.wording import counted

NEEDS_OWN_TYPES = "A reproducer has the model's own types. Compare without --precision for one."


@dataclass(frozen=True)
class Extraction:
    nodes: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    checked: str  # what running it showed, in a sentence or two


def reproduce(
    pairing: Pairing,
    culprit: Culprit,
    grades: Mapping[str, Grade],
    runtime: Runtime | None,
    folder: Path,
) -> str:
    """Write a culprit's case, and say whether its script shows the fault."""
    graph = pairing.graph
    if not culprit.nodes:
        raise Error(f"There is no node to cut out: {subject(culprit)} is to blame.")
    if pairing.ours.scenario.precision:
        raise Error(NEEDS_OWN_TYPES)
    nodes = in_order(graph, [graph.by_name[name] for name in culprit.nodes])
    if not runtime and not set(culprit.tensors) <= {n for each in nodes for n in each.outputs}:
        nodes = tuple(pairing.shown(pairing.region(*culprit.tensors).nodes))
    region = region_of(graph, nodes) if runtime else Region(nodes, culprit.tensors)

    def fetch(name: str) -> Value:
        is_hidden = name in graph.producers and name not in pairing.known and not culprit.failure
        return pairing.local(name)[name] if is_hidden else pairing.given(name)

    piece = (runtime.cut if runtime else cut)(pairing.ours.model, region, fetch)
    piece, expected, _ = _ready(piece, open_sizes=True)
    version = f" (version {runtime.version})" if runtime and runtime.version else ""
    ours = our_side(pairing.ours.original, pairing.ours.original_scenario)
    about = f"{ours} against {pairing.source.label}{version}: {subject(culprit)}. {culprit.reason}"
    case = Case(piece, about, expected, tolerance=pairing.tolerance, grades=grades)
    if runtime is None:
        case.theirs = {name: pairing.theirs(name) for name in region.outputs}
    else:
        assert isinstance(pairing.source, Observed)
        _add_their_run(case, runtime, pairing.source.settings, culprit)
    if isinstance(pairing.source, SecondModel):
        _add_their_nodes(case, pairing.source)
    write_case(case, folder)
    ending, words = run_script(folder, runtime.seconds if runtime else None)
    saved = f"Saved a reproducer of {counted(len(nodes), 'node')} to '{folder}'"
    if ending == (culprit.failure or "differs"):
        return f"{saved}. Its {SCRIPT} shows the fault: {words}."
    return f"{saved}, but its {SCRIPT} does not show the fault: {words}."


def extract(run: Run, names: Sequence[str], folder: Path) -> Extraction:
    """Write some nodes as a model, with the values that they have in a run."""
    places = [locate_node(run.model, name) for name in names]
    first, graph = places[0], places[0].graph
    if stray := next((each for each in places if each.hops != first.hops), None):
        raise Error(f"'{first}' and '{stray}' are in different graphs. Extract them one by one.")
    nodes = [node for each in places if not (node := graph.by_name[each.name]).is_constant]
    if not nodes:
        raise Error(f"'{first}' is a constant, not a step. Name a node that reads it.")
    region, stopped = region_of(graph, nodes), None
    try:
        run.extend_to((*first.order, graph.positions[region.nodes[-1]], DONE))
    except NodeError as error:  # a node that fails is well worth extracting
        stopped = error
    try:
        if (call := run.follow(first.hops, len(run.history))) is None:
            raise Error(f"'{first}' doesn't run on these inputs.")
        piece = cut(run.model, region, lambda name: run.value(call, name), graph)
    except Error as error:
        raise stopped or error from None
    piece, expected, failure = _ready(piece, open_sizes=False)
    written = tuple(node.name for node in region.nodes)
    write_case(Case(piece, f"Extracted from {run.model.name}.", expected), folder)
    if failure:
        checked = f"No outputs are saved. {failure}"
    else:
        checked = f"It runs, and gives the saved outputs. {SCRIPT} says: {run_script(folder)[1]}."
    return Extraction(written, tuple(piece.inputs), region.outputs, checked)


def _ready(piece: Piece, open_sizes: bool) -> tuple[Piece, dict[str, Value], NodeError | None]:
    """Run a piece alone, and give its ends the types that ONNX's checker asks for."""
    graph, failure = piece.model.graph, None
    outputs: dict[str, Value] = {}
    try:
        outputs = execute(piece.model, Scenario(piece.inputs))
    except NodeError as error:
        failure = error
    types = {name: type_of_value(value, graph.type_of(name)) for name, value in outputs.items()}
    if open_sizes:  # a runtime must be free to give the wrong shape
        types = {name: _open(each) for name, each in types.items()}
    return piece._replace(model=with_outputs(piece.model, graph.outputs, types)), outputs, failure


def _open(type_: ValueType) -> ValueType:
    return type_ if type_.shape is None else replace(type_, shape=(None,) * len(type_.shape))


def _add_their_nodes(case: Case, source: SecondModel) -> None:
    if (piece := source.counterpart(list(case.theirs))) is None:
        return
    case.their_piece, made, _ = _ready(piece, open_sizes=True)
    # Not so where their tensors are integers that stand for reals, or are laid out otherwise.
    case.is_comparable = Tolerance().allows(
        list(case.theirs.values()), list(made.values()), None, Grade()
    )


def _add_their_run(case: Case, runtime: Runtime, look: Settings, culprit: Culprit) -> None:
    case.settings = replace(look, level=culprit.level or runtime.settings.level, disabled=())
    if runtime.adapter.needs_fixed_shapes:
        model, inputs = case.piece
        types = {name: type_of_value(value) for name, value in {**inputs, **case.expected}.items()}
        case.piece = Piece(with_outputs(model, model.graph.outputs, types), inputs)
    if culprit.failure:
        return
    runtime.progress = no_progress
    outcome = runtime.run(case.piece, case.settings)
    case.theirs = {name: loaded(value) for name, value in outcome.values.items()}
    outcome.discard()
    runtime.rest()
