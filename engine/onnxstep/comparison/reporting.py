"""Makes the plain results of a comparison from its diagnosis."""

from dataclasses import replace
from itertools import chain

from onnxstep.comparison.decision import verdict_of
from onnxstep.comparison.diagnosis import Diagnosis
from onnxstep.comparison.exclusions import exclusions
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.notes import notes_on
from onnxstep.comparison.results import Comparison, Culprit, OurRun, RegionResult, Status
from onnxstep.comparison.summary import summarise
from onnxstep.comparison.verdict import doubts, output_results
from onnxstep.comparison.wording import our_side
from onnxstep.errors import Error, suggestion
from onnxstep.execution.unrolled import address_of
from onnxstep.experiments.examples import examples_of
from onnxstep.experiments.regions import downstream, upstream
from onnxstep.model.graph import Node
from onnxstep.model.stack_traces import source_lines

_WORST_FIRST: tuple[Status, ...] = ("created", "inherited", "unchecked", "match")


def report(found: Diagnosis) -> Comparison:
    pairing, errors = found.pairing, found.errors
    culprits = [replace(each, source=_source_line(found, each)) for each in found.culprits]
    source, side, scenario = pairing.source, pairing.ours, pairing.ours.original_scenario
    shown = {*pairing.shown(pairing.graph.steps), None}
    shown.update(found.fallback.pairing.shown(pairing.graph.steps) if found.fallback else ())
    rows = [x for x in errors.tensors.values() if pairing.graph.producers.get(x.name) in shown]
    both = found.outputs()
    outputs = output_results(pairing, errors, *both)
    unseen = list(doubts(pairing, errors, outputs))
    is_blind = all(each.status == "unchecked" for each in rows) and not errors.adopted
    if is_blind and not culprits and not unseen:
        raise Error(_why_nothing(found))
    general = notes_on(pairing, errors, rows, outputs, culprits, is_restated=bool(found.returned))
    notes = [*found.notes, *general, *source.notes]
    own = [each for each in culprits if each not in found.borrowed or not found.deployment]
    excluded = exclusions(side.model, source if isinstance(source, SecondModel) else None, own)
    metric, has_failed = pairing.scorer.measured(*both), any(x.failure for x in culprits)
    verdict = verdict_of(metric, bool(culprits), has_failed, bool(unseen))
    comparison = Comparison(
        model=side.original,
        our_side=our_side(side.original, scenario),
        against=source.label,
        verdict=verdict,
        metric=metric,
        summary="",
        culprits=culprits,
        outputs=outputs,
        regions=_regions(found, shown),
        tensors=rows,
        notes=[*unseen[int(verdict == "inconclusive") :], *notes, *excluded.notes],
        nodes_to_exclude=excluded.names,
        differences=list(source.differences),
        deployment=found.deployment,
        _providers=found.providers,
        _evidence=found,
        _worst=examples_of(pairing.scorer, side, *both),
        _is_doubtful=bool(unseen),
        _run=OurRun(side.graph, scenario, frozenset(_adopted(found))),
    )
    return summarise(
        comparison, unseen, bool(scenario.edits or scenario.precision), found.arithmetic
    )


def _source_line(found: Diagnosis, culprit: Culprit) -> str | None:
    pairing = found.pairing
    seen = (pairing.source.line_of(name) for name in culprit.tensors if culprit.nodes)
    nodes = (pairing.graph.by_name[name] for name in reversed(culprit.nodes))
    stated = (line for node in nodes for line in source_lines(node))
    return next((str(line) for line in chain(seen, stated) if line), None)


def _adopted(found: Diagnosis) -> set[str]:
    side = found.pairing.ours
    taken = [edit.name for edit in side.scenario.edits[len(side.original_scenario.edits) :]]
    return {*taken, *(name for node in downstream(side.graph, taken) for name in node.outputs)}


def _why_nothing(found: Diagnosis) -> str:
    pairing = found.pairing
    start = f"Nothing could be compared with {pairing.source.label}"
    if shared := [each for each in found.errors.tensors if each in pairing.known]:
        return f"{start}. It has '{shared[0]}', but {found.errors.tensors[shared[0]].reason}."
    results = list(pairing.graph.producers)
    stray = next((name for name in pairing.source.names() if name not in pairing.known), None)
    hint = "" if stray is None else f" It has '{stray}'.{suggestion(str(stray), results)}"
    notes = "".join(f" {note}" for note in pairing.source.notes)
    return f"{start}: it has none of the tensors that the model computes.{hint}{notes}"


def _regions(found: Diagnosis, shown: set[Node | None]) -> list[RegionResult]:
    graph, rows = found.pairing.graph, found.errors.tensors
    impacts = {name: each.impact_db for each in found.culprits for name in each.tensors}
    taken: set[Node] = set()

    def untaken(node: Node) -> list[str]:
        return [name for name in node.reads if graph.producers.get(name) not in taken]

    regions = []
    for node in filter(shown.__contains__, graph.steps):
        seen = [rows[n] for n in node.outputs if n and rows[n].status != "unchecked"]
        if not seen and not found.pairing.known.intersection(node.outputs):
            continue
        names = [each.name for each in seen] or [name for name in node.outputs if name]
        nodes = upstream(graph, names, untaken)
        taken.update(nodes)
        regions.append(
            RegionResult(
                tuple(map(address_of, sorted(nodes & shown, key=graph.positions.__getitem__))),
                tuple(names),
                min((rows[name].status for name in names), key=_WORST_FIRST.index),
                _lowest([rows[name].total_db for name in names]),
                _lowest([rows[name].local_db for name in names]),
                _lowest([impacts.get(name) for name in names]),
            )
        )
    return regions


def _lowest(figures: list[float | None]) -> float | None:
    return min((each for each in figures if each is not None), default=None)
