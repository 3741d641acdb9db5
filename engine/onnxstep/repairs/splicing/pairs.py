"""The original and its copy. Where they make many calls, each may consist of several models."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from onnxstep.comparison.alignment.layouts import PLAIN, Layout
from onnxstep.comparison.alignment.mapping import NameMap, read_mapping
from onnxstep.comparison.calls.partners import partner_for
from onnxstep.comparison.models.inputs import fit_input, pair_inputs
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.options import Options
from onnxstep.comparison.source import Context
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Graph, Model
from onnxstep.model.program import ENCODER, MAIN, Program, parts_of
from onnxstep.programs.building import with_parts
from onnxstep.programs.progress import call_of_number
from onnxstep.programs.walking import ENCODING, call_scenario, part_at
from onnxstep.progress import Progress
from onnxstep.repairs.samples import Sample
from onnxstep.repairs.splicing.cures import Cure
from onnxstep.repairs.splicing.opsets import in_one_opset
from onnxstep.repairs.splicing.regions import Region, scope_of
from onnxstep.repairs.splicing.seams import Seams
from onnxstep.repairs.splicing.splicer import Cures, Splicer
from onnxstep.repairs.splicing.tidying import Contents
from onnxstep.tensors.dtypes import BFLOAT16, FLOAT16
from onnxstep.tensors.values import Value


class ModelPair:
    def __init__(self, model: Model, copy: Model, scenario: Scenario, mapping: NameMap) -> None:
        self._mapping = read_mapping(mapping)
        if isinstance(model, Program):
            copy = partner_for(model, scenario, copy, Options(mapping=self._mapping), None).program
        self.copy, ours, theirs = copy, dict(parts_of(model)), dict(parts_of(copy))
        self.seams: dict[str, Seams] = {}
        for part in (each for each in ours if each in theirs and ours[each] is not theirs[each]):
            ours[part], theirs[part] = in_one_opset(ours[part], theirs[part])
            self.seams[part] = Seams(ours[part], theirs[part])
        self.ours, self.theirs = with_parts(model, ours), with_parts(copy, theirs)
        self.aligned: list[Sample] = []
        self._entered: set[Graph] = set()
        self._inputs: Mapping[str, str] = {}  # ours for each of theirs
        self.outputs: dict[str, tuple[str, Layout]] = {}  # theirs for each of ours

    @property
    def is_narrow(self) -> bool:
        types = (dtype for each in self.seams.values() for dtype in each.dtypes.values())
        return not {FLOAT16, BFLOAT16}.isdisjoint(types)

    @property
    def unreached(self) -> list[str]:
        """Our nodes with a branch or a body that no sample has entered."""
        graphs = (each for part in self.seams for each in parts_of(self.ours)[part].graph.walk())
        nodes = (node for graph in graphs for node in graph.steps)
        return [x.name for x in nodes if not self._entered.issuperset(x.subgraphs.values())]

    def align(self, samples: Sequence[Sample], budget: int, progress: Progress) -> None:
        """Pair the tensors on the first sample, and on any that enters another branch."""
        for sample in samples:
            if self.aligned and self._entered >= _entered_by(sample.side):
                continue
            self._entered |= _entered_by(sample.side)
            self.aligned.append(sample)
            for part, side in self._sides(sample, budget):
                with closing(SecondModel(parts_of(self.theirs)[part], self._mapping)) as source:
                    source.open(Context(side, budget, progress))
                    self.seams[part].add(side, source)
        if isinstance(self.ours, Program):
            ours, theirs, given = self.ours.graph, self.theirs.graph, samples[0].scenario.inputs
            self._inputs = pair_inputs(ours, theirs, given, {}, "the copy")
            self.outputs = {name: (name, PLAIN) for name in ours.outputs if name in theirs.outputs}
        else:
            self._inputs, self.outputs = self.seams[MAIN].inputs, self.seams[MAIN].outputs

    def feed(self, model: Model, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Return our inputs as the copy, or a repair of it, takes them."""
        given = {name: self._inputs.get(name, name) for name in model.graph.inputs}
        return {
            name: fit_input(inputs[ours], model.graph.type_of(name), f"Input '{name}'", [])
            for name, ours in given.items()
            if ours in inputs
        }

    def as_ours(self, returned: Mapping[str, Value], ours: Mapping[str, Value]) -> dict[str, Value]:
        """Return the copy's outputs under our names, and laid out as ours are."""
        found = {}
        for name, (theirs, layout) in self.outputs.items():
            value = returned[theirs]
            if layout != PLAIN and np.size(value) == np.size(ours[name]):
                value = Layout(ours[name].shape, layout.order).to_ours(value)
            found[name] = value
        return found

    def _sides(self, sample: Sample, budget: int) -> Iterator[tuple[str, Side]]:
        """The first call reads the prompt, and the second is the first with a state."""
        side, program = sample.side, self.ours
        if not isinstance(program, Program):
            is_stored = side.scenario.precision is None
            yield MAIN, side if is_stored else side.under(replace(side.scenario, precision=None))
            return
        calls = [each for each in (1, 0) if call_of_number(side.run, each)]
        for number in [*calls, *[ENCODING] * (ENCODER in program.parts)]:
            if (part := part_at(program, number)) in self.seams:
                scenario = replace(call_scenario(side.run, number), precision=None)
                yield part, Side(program.parts[part], scenario, budget)


def _entered_by(side: Side) -> set[Graph]:
    return side.unrolling.entered | {call.graph for call in side.run.history.calls if call.depth}


class Splicing:
    """A `Splicer` for each model of the pair, used as one."""

    def __init__(self, pair: ModelPair, fed: frozenset[str], opens: bool) -> None:
        self._pair, self.contents = pair, Contents()
        self._splicers: dict[str, Splicer] = {}
        self.has_opened = False  # any node with graphs
        for part, seams in pair.seams.items():
            ours, theirs = parts_of(pair.ours)[part], parts_of(pair.theirs)[part]
            scope = scope_of(seams, ours.graph, theirs.graph, f"{part}/" * (part != MAIN), opens)
            given = fed.union(ours.graph.required_inputs)
            self._splicers[part] = Splicer(ours, theirs, scope, given, self.contents)
            self.has_opened |= bool(scope.opened)
        self._parts = {x: part for part, each in self._splicers.items() for x in each.damages}
        self.damages = {x: self._splicers[part].damages[x] for x, part in self._parts.items()}
        self.regions = list(self.damages)

    def model(self, cures: Cures) -> Model:
        """Raises CycleError."""
        spliced = {part: each.model(cures) for part, each in self._splicers.items()}
        return with_parts(self._pair.theirs, {**parts_of(self._pair.theirs), **spliced})

    def stored(self, region: Region, cure: Cure | None) -> dict[Hashable, int]:
        """Return the bytes of each weight that a region needs, by its file and its contents."""
        sizes = self._splicers[part := self._parts[region]].stored(region, cure)
        return {(part, key): size for key, size in sizes.items()}
