"""A second model, run by our executor and aligned with the first."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from onnxstep.comparison.alignment.catalogue import Catalogue
from onnxstep.comparison.alignment.layouts import PLAIN
from onnxstep.comparison.alignment.mapping import Pairs, checked_mapping
from onnxstep.comparison.alignment.outputs import pair_outputs
from onnxstep.comparison.alignment.source import AlignedSource
from onnxstep.comparison.models.differences import differences
from onnxstep.comparison.models.hints import hints_for
from onnxstep.comparison.models.inputs import fit_input, pair_inputs
from onnxstep.comparison.models.iterations import once_for_each_site, out_of_step, put_in_step
from onnxstep.comparison.models.real_values import RealValues, real_values
from onnxstep.comparison.models.second_run import SecondRun
from onnxstep.comparison.models.unreached import unreached_parts
from onnxstep.comparison.source import Context, Spare
from onnxstep.errors import Error
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.cutting import Piece
from onnxstep.experiments.regions import Region, region_behind
from onnxstep.experiments.sides import Fetch, Side
from onnxstep.model.graph import Graph, Model
from onnxstep.tensors.dtypes import convert
from onnxstep.tensors.values import DType, Value

MOST_SPARES = 8  # at each end of a region


class SecondModel(AlignedSource):
    is_our_executor = True

    def __init__(
        self, model: Model, mapping: Pairs, own_inputs: Mapping[str, Value] | None = None
    ) -> None:
        """`own_inputs` are values for inputs that ours has nothing for."""
        super().__init__(f"'{model.path.name}'" if model.path else "the second model", mapping)
        self._model, self._own_inputs = model, own_inputs or {}
        self._run: SecondRun | None = None
        self.inputs: dict[str, str] = {}  # ours for each of theirs
        self.real = RealValues()

    @property
    def graph(self) -> Graph:
        """The unrolled graph, whose tensors the pairs name."""
        assert self._run is not None
        return self._run.model.graph

    def open(self, context: Context) -> None:
        ours = context.ours.graph
        if context.model.name == self._model.name:
            self.label = "the second model"
        wanting = tuple(n for n in self._model.graph.inputs if n not in self._own_inputs)
        graph = replace(self._model.graph, inputs=wanting)
        inputs = pair_inputs(ours, graph, context.inputs, self.mapping, self.label)
        scenario = self._scenario(context, inputs)
        self._side = side = Side(self._model, scenario, 0, context.progress, self._opened(context))
        theirs = side.graph
        mapping = checked_mapping(
            self.mapping, ours, [*theirs.producers, *theirs.inputs], self.label
        )
        self.inputs = inputs
        self.real = real = real_values(theirs, ours)
        self._run = run = SecondRun(side.model, real, context.budget)
        run.finish(scenario, context.progress)
        outputs = self._pair_outputs(context, run, mapping)
        # One that was cut short, or that goes on further, has the other's output inside it.
        like = {
            a: b for a, b in outputs.items() if a == b or not (ours.defines(b) or theirs.defines(a))
        }
        ends = [*((a, b) for b, a in inputs.items()), *like.items()]
        catalogue, layers = hints_for(ours, run, real, ends, like)
        put_in_step(catalogue, ours, theirs, run.candidate)
        mapped = {a: run.candidate(b) if b else None for a, b in mapping.items()}
        self.align(context, catalogue, mapped, {}, layers)
        paired = {name: match.candidate for name, match in self.pairs.items()}
        for name in set(out_of_step(ours, theirs, paired)) - self.certain:
            del self.pairs[name]
        # A twin's weights are worth listing even where a later change undoes theirs.
        names = {name: catalogue.placed[name].name for name in catalogue.twins}
        names |= {name: match.candidate.name for name, match in self.pairs.items()}
        outputs |= {
            a: b for a, b in mapping.items() if b and a in ours.outputs and b in theirs.outputs
        }
        self.take_outputs(
            context, {a: run.returned(b) for a, b in outputs.items() if b in run.candidates}
        )
        self._check_outcome(run, catalogue)
        found = differences(ours, theirs, names, real, catalogue.twins)
        self.differences = once_for_each_site(found, ours, theirs)
        names |= {a: b for b, a in inputs.items()}
        self.unreached_parts = unreached_parts(context.ours, side, names, self.label)

    def own_side(self, context: Context) -> Side:
        """Return the second model's run as a side of its own, to compare with another."""
        scenario = self._side.original_scenario
        return Side(self._model, scenario, context.budget, context.progress, self._opened(context))

    def as_ours(self, name: str, stored: Value) -> Value:
        """Return another run's value of a counterpart, as it would stand in for our tensor."""
        assert self._run is not None
        match = self.pairs[name]
        read = partial(self._run.real_value, match.candidate.name, stored)
        return replace(match, candidate=replace(match.candidate, read=read)).read()

    def has_quantised(self, name: str) -> bool:
        match = self.pairs.get(name)
        return (
            match is not None and not match.quantise and match.candidate.name in self.real.scalings
        )

    def dtype_of(self, name: str) -> DType | None:
        """Return the type in which they hold one of their tensors."""
        assert self._run is not None
        return self._run.dtypes.get(name)

    def counterpart(self, outputs: Sequence[str]) -> Piece | None:
        """Return their nodes behind some of our tensors, with the values that those were given."""
        assert self._run is not None
        names = [self.pairs[name].candidate.name for name in outputs]
        piece = self._run.cut(list(dict.fromkeys(names)), self._paired())
        return piece if piece.model.graph.producers.keys() >= set(names) else None

    def transplant(self, region: Region, fetch: Fetch) -> Mapping[str, Value] | None:
        """Only tensors that both sides hold as reals, in one layout, can be handed over."""
        assert self._run is not None
        plain = {
            name: match.candidate.name
            for name in (*region.reads, *region.outputs)
            if (match := self.pairs.get(name)) and match.layout == PLAIN and not match.quantise
            if match.candidate.name not in self.real.scalings
        }
        if not plain.keys() >= set(region.outputs):
            return None
        ours_for = {plain[name]: name for name in region.reads if name in plain} | self.inputs
        wanted, side, run = [plain[name] for name in region.outputs], self._side, self._run
        theirs = region_behind(side.graph, wanted, {*self._paired(), *ours_for})
        if not all(name in ours_for or name in side.graph.weights for name in theirs.reads):
            return None

        def given(name: str) -> Value:
            if name not in ours_for:
                return side.graph.weights[name].load()
            value, kept = fetch(ours_for[name]), run.candidates.get(name)
            return convert(value, kept.dtype) if kept and kept.dtype is not None else value

        made = side.run_nodes(theirs.nodes, given, wanted)
        return {name: made[plain[name]] for name in region.outputs if plain[name] in made}

    def spare_tensors(self, name: str, region: Region) -> Sequence[Spare]:
        assert self._run is not None
        graph, known, last = self.graph, self._paired(), self.their_name_of(name)
        made = [n for node in region_behind(graph, [last], known).nodes for n in node.outputs]
        spares = [
            self._run.candidates[n] for n in made if n in self._run.candidates and n not in known
        ]
        return [
            Spare(
                each.name,
                each.read,
                region_behind(graph, [each.name], known).nodes,
                region_behind(graph, [last], {*known, each.name}).nodes,
            )
            for each in spares[:MOST_SPARES] + spares[MOST_SPARES:][-MOST_SPARES:]
        ]

    def close(self) -> None:
        if self._run is not None:
            self._run.close()

    def _paired(self) -> set[str]:
        return {match.candidate.name for match in self.pairs.values()}

    def _opened(self, context: Context) -> Collection[str]:
        """Their loops may have other names."""
        return self._model.graph.by_name if context.opened else ()

    def _scenario(self, context: Context, inputs: dict[str, str]) -> Scenario:
        if renamed := [f"'{a}' as '{b}'" for b, a in inputs.items() if a != b]:
            self.notes.append(f"The second model was fed {', '.join(renamed)}.")
        graph, moves = self._model.graph, list[str]()
        values = {
            name: fit_input(
                context.inputs[ours], graph.type_of(name), f"Input '{name}' of {self.label}", moves
            )
            for name, ours in inputs.items()
        }
        self.notes += moves
        self.moves_channels = bool(moves)
        return replace(
            context.ours.scenario, inputs={**values, **self._own_inputs}, edits=(), precision=None
        )

    def _pair_outputs(self, context: Context, run: SecondRun, mapping: Pairs) -> dict[str, str]:
        """Return their output for each of ours, and note those that they can't give."""
        ours, theirs = context.ours.graph, run.model.graph
        owed = [name for name in dict.fromkeys(ours.outputs) if name not in mapping]
        pairs = {name: name for name in owed if name in theirs.outputs}
        right = [n for n in theirs.outputs if n not in pairs and n not in mapping.values()]
        made = [run.returned(name) for name in dict.fromkeys(right) if name in run.candidates]
        left = [name for name in owed if name not in pairs]
        pairs |= {a: b.name for a, b in pair_outputs(context.ours, left, made).items()}
        if renamed := [f"'{a}' with '{b}'" for a, b in pairs.items() if a != b]:
            self.notes.append(
                f"Outputs were paired although their names differ: {', '.join(renamed)}."
            )
        why = "can't be run that far" if run.failure else "returns nothing like it"
        self.missing_outputs = {
            name: f"{self.label} {why}" for name in owed if pairs.get(name) not in run.candidates
        }
        return pairs

    def _check_outcome(self, run: SecondRun, catalogue: Catalogue) -> None:
        """A model that fails part of the way is worth a report only if that shows a difference."""
        if run.failure is not None:
            message = f"The second model can't be run to its end. {run.failure}"
            if all(match.is_equal for match in self.pairs.values()):
                raise Error(message) from run.failure
            self.notes.append(message)
        if not self.shows_anything(catalogue):
            raise Error(
                f"No tensor of {self.label} corresponds to one of the first model. "
                "If they do compute the same thing, pair some tensors in a mapping file."
            )
