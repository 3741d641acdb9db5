"""A second model, run by our executor and aligned with the first."""

from collections.abc import Sequence
from dataclasses import replace

from onnxstep.comparison.alignment.catalogue import Catalogue
from onnxstep.comparison.alignment.mapping import Pairs, checked_mapping
from onnxstep.comparison.alignment.outputs import pair_outputs
from onnxstep.comparison.alignment.source import AlignedSource
from onnxstep.comparison.models.differences import differences
from onnxstep.comparison.models.hints import catalogue_of
from onnxstep.comparison.models.inputs import fit_input, pair_inputs
from onnxstep.comparison.models.real_values import real_values
from onnxstep.comparison.models.second_run import SecondRun
from onnxstep.comparison.source import Context
from onnxstep.errors import Error
from onnxstep.execution.machine import check_outputs_exist
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.cutting import Piece
from onnxstep.inputs.matching import listed
from onnxstep.model.graph import Graph, Model


class SecondModel(AlignedSource):
    def __init__(self, model: Model, mapping: Pairs) -> None:
        super().__init__(f"'{model.path.name}'" if model.path else "the second model", mapping)
        self._model = model
        self._run: SecondRun | None = None

    @property
    def graph(self) -> Graph:
        """The graph that is run, whose tensors the pairs name."""
        return self._model.graph

    def open(self, context: Context) -> None:
        ours, theirs = context.model.graph, self._model.graph
        if context.model.name == self._model.name:
            self.label = "the second model"
        check_outputs_exist(theirs)
        known = [*theirs.producers, *theirs.inputs]
        mapping = checked_mapping(self.mapping, ours, known, self.label)
        inputs = pair_inputs(ours, theirs, context.inputs, mapping, self.label)
        real = real_values(theirs, ours)
        self._run = run = SecondRun(self._model, real, context.budget)
        run.finish(self._scenario(context, inputs), context.progress)
        outputs = self._pair_outputs(context, run, mapping)
        ends = [*((a, b) for b, a in inputs.items()), *outputs.items()]
        catalogue = catalogue_of(ours, run, real, ends, outputs)
        mapped = {a: run.candidate(b) if b else None for a, b in mapping.items()}
        self.align(context, catalogue, mapped, {})
        self._check_outcome(run, catalogue)
        # A twin's weights are worth listing even where a later change undoes theirs.
        names = {name: catalogue.placed[name].name for name in catalogue.twins}
        names |= {name: match.candidate.name for name, match in self.pairs.items()}
        self.differences = differences(ours, theirs, names, real, catalogue.twins)

    def counterpart(self, outputs: Sequence[str]) -> Piece | None:
        """Return their nodes behind some of our tensors, with the values that those were given."""
        assert self._run is not None
        names = [self.pairs[name].candidate.name for name in outputs]
        known = {match.candidate.name for match in self.pairs.values()}
        piece = self._run.cut(list(dict.fromkeys(names)), known)
        return piece if piece.model.graph.producers.keys() >= set(names) else None

    def close(self) -> None:
        if self._run is not None:
            self._run.close()

    def _scenario(self, context: Context, inputs: dict[str, str]) -> Scenario:
        if renamed := [f"'{a}' as '{b}'" for b, a in inputs.items() if a != b]:
            self.notes.append(f"The second model was fed {', '.join(renamed)}.")
        graph = self._model.graph
        values = {
            name: fit_input(
                context.inputs[ours],
                graph.type_of(name),
                f"Input '{name}' of {self.label}",
                self.notes,
            )
            for name, ours in inputs.items()
        }
        return replace(context.ours.scenario, inputs=values, edits=(), precision=None)

    def _pair_outputs(self, context: Context, run: SecondRun, mapping: Pairs) -> dict[str, str]:
        ours, theirs = context.model.graph, self._model.graph
        pairs = {name: name for name in ours.outputs if name in theirs.outputs}
        left = [name for name in ours.outputs if name not in pairs and name not in mapping]
        right = [n for n in theirs.outputs if n not in pairs and n not in mapping.values()]
        # A model that was cut short has one of our inner tensors as its output, and one that goes
        # on further has our output inside it.
        left = [name for name in left if name not in theirs.producers]
        made = [run.candidates[n] for n in right if n in run.candidates and not ours.defines(n)]
        found = pair_outputs(context.ours, left, made)
        pairs |= {name: candidate.name for name, candidate in found.items()}
        if renamed := [f"'{a}' with '{b}'" for a, b in pairs.items() if a != b]:
            self.notes.append(
                f"Outputs were paired although their names differ: {', '.join(renamed)}."
            )
        if alone := [name for name in left if name not in pairs and run.failure is None]:
            self.notes.append(f"No output of {self.label} corresponds to {listed(alone)}.")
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
