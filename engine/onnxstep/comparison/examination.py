"""Compares our side with one opened source, and keeps both for looking at afterwards."""

from dataclasses import dataclass, field
from pathlib import Path

from onnxstep.comparison.blame import find_culprits, measure_pair
from onnxstep.comparison.exclusions import exclusions
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.notes import notes_on, summarise
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.reproducers.cases import reproduce
from onnxstep.comparison.results import Comparison, Culprit, RegionResult, Status
from onnxstep.comparison.source import Context
from onnxstep.comparison.survey import Survey, survey
from onnxstep.errors import Error, suggestion
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.model.graph import Node
from onnxstep.runtimes.runtime import Runtime
from onnxstep.tensors.metrics import Metrics
from onnxstep.tensors.values import Value

CULPRITS_SHARE = 0.1  # of the source's budget again, for the local results that differ
_WORST_FIRST: tuple[Status, ...] = ("created", "inherited", "unchecked", "match")


@dataclass
class Examination:
    pairing: Pairing
    survey: Survey
    culprits: list[Culprit]
    runtime: Runtime | None = None  # if that is what the other side is
    # Of the runtime's unoptimised run, for the tensors that fusions hide from this one.
    fallback: "Examination | None" = None
    overruled: set[str] = field(default_factory=set)  # the tensors that `fallback` found wrong
    notes: list[str] = field(default_factory=list)

    def ours(self, name: str) -> Value:
        graph = self.pairing.graph
        if not graph.defines(name):
            raise Error(f"There is no tensor '{name}'.{suggestion(name, graph.producers)}")
        return self._holder(name).pairing.ours.value(name)

    def theirs(self, name: str) -> Value:
        return self._holder(name).pairing.theirs(name)

    def local(self, name: str) -> Value:
        self.ours(name)
        holder = self._holder(name)
        kept = holder.survey.local
        return kept[name] if name in kept else holder.pairing.local(name)[name]

    def metrics(self, name: str, local: bool) -> Metrics:
        holder, theirs = self._holder(name), self.theirs(name)
        ours = self.local(name) if local else self.ours(name)
        return measure_pair(holder.pairing, holder.survey, name, ours, theirs)

    def reproduce(self, culprit: Culprit | None, folder: Path) -> str:
        if culprit is None:
            raise Error("The two sides match, so there is nothing to reproduce.")
        holder = self.fallback if self.fallback and culprit in self.fallback.culprits else self
        return reproduce(holder.pairing, culprit, self.survey.grades, self.runtime, folder)

    def close(self) -> None:
        self.survey.local.close()
        self.pairing.source.close()
        if self.fallback:
            self.fallback.close()
        if self.runtime:
            self.runtime.close()

    def _holder(self, name: str) -> "Examination":
        is_ours = name in self.pairing.known and name not in self.overruled
        return self if is_ours else self.fallback or self


def examine(pairing: Pairing, context: Context) -> Examination:
    found = survey(pairing, int(context.budget * CULPRITS_SHARE), context.progress)
    return Examination(pairing, found, find_culprits(pairing, found, context.progress))


def report(examination: Examination) -> Comparison:
    pairing, found, culprits = examination.pairing, examination.survey, examination.culprits
    source, rows = pairing.source, found.tensors
    if not culprits and all(each.status == "unchecked" for each in rows.values()):
        raise Error(_why_nothing(examination))
    outputs = [rows[name].total_db for name in pairing.graph.outputs if name in rows]
    second = source if isinstance(source, SecondModel) else None
    innermost = [each for outer in culprits for each in (*outer.inside, outer)]
    excluded = exclusions(pairing.ours.model, second, innermost)
    return Comparison(
        model=pairing.ours.model,
        against=source.label,
        summary=summarise(pairing, found, culprits),
        culprits=culprits,
        regions=_regions(examination),
        tensors=list(rows.values()),
        output_db=min((db for db in outputs if db is not None), default=None),
        notes=[
            *notes_on(pairing, found, culprits),
            *examination.notes,
            *source.notes,
            *excluded.notes,
        ],
        differences=list(source.differences),
        nodes_to_exclude=excluded.names,
        _evidence=examination,
        _scenario=pairing.ours.scenario,
    )


def _why_nothing(examination: Examination) -> str:
    pairing = examination.pairing
    start = f"Nothing could be compared with {pairing.source.label}"
    if shared := [each for each in examination.survey.tensors if each in pairing.known]:
        reason = examination.survey.tensors[shared[0]].reason
        return f"{start}. It has '{shared[0]}', but {reason}."
    results = list(pairing.graph.producers)
    stray = next((name for name in pairing.source.names() if name not in pairing.known), None)
    hint = "" if stray is None else f" It has '{stray}'.{suggestion(str(stray), results)}"
    notes = "".join(f" {note}" for note in pairing.source.notes)
    return f"{start}: it has none of the tensors that the model computes.{hint}{notes}"


def _regions(examination: Examination) -> list[RegionResult]:
    graph, rows = examination.pairing.graph, examination.survey.tensors
    impacts = {name: each.impact_db for each in examination.culprits for name in each.tensors}
    taken: set[Node] = set()

    def untaken(node: Node) -> list[str]:
        return [name for name in node.reads if graph.producers.get(name) not in taken]

    regions = []
    for node in graph.steps:
        seen = [rows[n] for n in node.outputs if n and rows[n].status != "unchecked"]
        if not seen and not examination.pairing.known.intersection(node.outputs):
            continue
        names = [each.name for each in seen] or [name for name in node.outputs if name]
        nodes = in_order(graph, upstream(graph, names, untaken))
        taken.update(nodes)
        regions.append(
            RegionResult(
                tuple(each.name for each in nodes),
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
