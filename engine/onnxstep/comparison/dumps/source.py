"""Saved activations, aligned with our model by their names and their values."""

from collections.abc import Mapping
from contextlib import suppress

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue, Match, best_fit
from onnxstep.comparison.alignment.mapping import Pairs
from onnxstep.comparison.alignment.outputs import pair_outputs
from onnxstep.comparison.alignment.source import AlignedSource
from onnxstep.comparison.dumps.contents import Dump, Labels
from onnxstep.comparison.dumps.decoding import as_computed_in, computed_type, decode
from onnxstep.comparison.dumps.modules import match_modules
from onnxstep.comparison.models.inputs import channels_as_declared
from onnxstep.comparison.source import Context
from onnxstep.errors import Error, InputError
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.regions import downstream
from onnxstep.inputs.matching import listed
from onnxstep.model.graph import Model
from onnxstep.tensors.dtypes import is_integer
from onnxstep.tensors.values import Shape, Value, dtype_name

SAME_INPUTS = 0.1  # no tensor is this near ours if it was computed from other inputs


class DumpSource(AlignedSource):
    def __init__(self, dump: Dump, mapping: Pairs) -> None:
        super().__init__(dump.label, mapping)
        self._dump = dump
        self._lacks_inputs = False  # so that those in use were made up
        self.notes += dump.notes

    def take_inputs(self, model: Model) -> dict[str, Value]:
        """Return the model's inputs as the dump holds them, when the user has given none."""
        found: dict[str, Value] = {}
        for name, key in Labels(self._dump, model.graph, self.mapping).inputs.items():
            found[name] = entry = self._dump.entries[key]
            if entry.form == "array":
                found[name] = channels_as_declared(entry.read(), model.graph.type_of(name))
        if found:
            self.notes.append(f"Took {listed(found)} from {self.label}.")
        self._lacks_inputs = not found and bool(model.graph.required_inputs)
        if self._lacks_inputs:
            self.notes.append(f"The inputs were generated, since they are not in {self.label}.")
        return found

    def open(self, context: Context) -> None:
        graph = context.model.graph
        labels = Labels(self._dump, graph, self.mapping)
        candidates = self._decode_all(context, labels)
        inputs = {name: candidates[key] for name, key in labels.inputs.items() if key in candidates}
        catalogue = Catalogue(
            [each for each in candidates.values() if each not in inputs.values()],
            fixed=self._outputs(context, labels, candidates),
            named=self._named(context, labels, candidates),
            labelled=set(labels.named),
            inputs=inputs,
        )
        mapped = {
            name: candidates[key] if key else None
            for name, key in labels.mapping.items()
            if name in graph.producers and (key is None or key in candidates)
        }
        self.align(context, catalogue, mapped, self._other_inputs(context, inputs))
        self._pair_spare_outputs(context, catalogue, labels, candidates)
        self._check_outcome(context, catalogue)
        self._note_unused(catalogue)

    def _decode_all(self, context: Context, labels: Labels) -> dict[str, Candidate]:
        meant = {key: name for name, keys in labels.named.items() for key in keys}
        meant |= {key: name for name, key in (labels.inputs | dict(labels.mapping)).items() if key}
        found: dict[str, Candidate] = {}
        entries, failures = self._dump.entries, []
        for key, entry in entries.items():
            context.progress("Reading the saved tensors", len(found), len(entries))
            needs_ours = entry.form in ("raw", "table", "numbers") and key in meant
            try:
                found[key] = decode(key, entry, _ours(context, meant[key]) if needs_ours else None)
            except InputError as error:
                failures.append(error)
        if failures and not found:
            raise failures[0]
        if failures:
            others = f" So were {len(failures) - 1:,} more." if len(failures) > 1 else ""
            self.notes.append(f"{failures[0]} It was left out.{others}")
        self.precision = computed_type(found.values())
        if self.precision is not None:
            self.notes.append(
                f"The values in {self.label} all fit {dtype_name(self.precision)}, "
                "so its rounding is allowed for."
            )
        return {key: as_computed_in(each, self.precision) for key, each in found.items()}

    def _named(
        self, context: Context, labels: Labels, candidates: Mapping[str, Candidate]
    ) -> dict[str, list[Candidate]]:
        graph = context.model.graph
        used = {key for keys in labels.named.values() for key in keys}
        shapes = {key: each.shape for key, each in candidates.items() if key not in used}

        def shape_of(name: str) -> Shape | None:
            return getattr(_ours(context, name), "shape", None)

        keys = match_modules(graph, shapes, shape_of) if shapes else {}
        for name, found in labels.named.items():
            keys[name] = found + keys.get(name, [])
        return {
            name: [candidates[key] for key in found if key in candidates]
            for name, found in keys.items()
            if name in graph.producers
        }

    def _outputs(
        self, context: Context, labels: Labels, candidates: Mapping[str, Candidate]
    ) -> dict[str, Candidate]:
        graph = context.model.graph
        sure = {name: candidates[k] for name, k in labels.sure_outputs().items() if k in candidates}
        left = [name for name in graph.outputs if name not in sure]
        right = [candidates[key] for key in labels.unnamed_outputs() if key in candidates]
        for name, candidate in pair_outputs(context.ours, left, right).items():
            if candidate.size == getattr(_ours(context, name), "size", None):
                sure[name] = candidate
        return {
            name: candidate
            for name, candidate in sure.items()
            if name in graph.producers and candidate.could_be(_ours(context, name))
        }

    def _pair_spare_outputs(
        self,
        context: Context,
        catalogue: Catalogue,
        labels: Labels,
        candidates: Mapping[str, Candidate],
    ) -> None:
        """Outputs of other sizes are a mismatch, once neither has proved to be an inner tensor."""
        graph, used = context.model.graph, self._used(catalogue)
        settled = {*self.pairs, *catalogue.excluded}
        ours = [name for name in graph.outputs if name in graph.producers and name not in settled]
        saved = (candidates[key] for key in labels.unnamed_outputs() if key in candidates)
        theirs = [each for each in saved if each not in used and not each.is_flat]
        if len(ours) == len(theirs):
            for name, candidate in zip(ours, theirs, strict=True):
                if candidate.could_be(_ours(context, name)):
                    self.pairs[name] = Match(candidate)

    def _used(self, catalogue: Catalogue) -> set[Candidate]:
        paired = {match.candidate for match in self.pairs.values()}
        return {copy for each in paired for copy in catalogue.copies_of(each)}

    def _other_inputs(self, context: Context, inputs: Mapping[str, Candidate]) -> dict[str, Match]:
        """Return the inputs that the dump was made with, where they aren't ours."""
        fits = {name: best_fit(context.inputs[name], each) for name, each in inputs.items()}
        other = {
            name: match
            for name, match in fits.items()
            if not match.is_equal
            and likeness.is_numeric(context.inputs[name])
            and match.candidate.could_be(context.inputs[name])
        }
        if other:
            self.notes.append(
                f"The inputs differ: {self.label} was made with other values of {listed(other)} "
                "than those given. Take the inputs from it instead."
            )
        return other

    def _agrees_somewhere(self, context: Context) -> bool:
        graph = context.model.graph
        fed = downstream(graph, graph.required_inputs)
        return any(
            match.candidate.is_telling
            and graph.producers.get(name) in fed
            and best_fit(_ours(context, name), match.candidate).distance < SAME_INPUTS
            for name, match in self.pairs.items()
        )

    def _check_outcome(self, context: Context, catalogue: Catalogue) -> None:
        if self._lacks_inputs and not self._agrees_somewhere(context):
            raise InputError(
                f"The model's inputs are not in {self.label}, and generated ones don't give its "
                "values. Give the inputs that it was made with."
            )
        if not self.shows_anything(catalogue):
            example = next(iter(self._dump.entries), None)
            has = f"It has names such as '{example}'" if example else "It holds no tensors"
            raise Error(
                f"No tensor in {self.label} corresponds to a result of the model, by name or by "
                f"value. {has}. Check that it was made with this model and these inputs, "
                "or pair the names in a mapping file."
            )

    def _note_unused(self, catalogue: Catalogue) -> None:
        used = self._used(catalogue)
        unused = [each for each in catalogue.candidates if each not in used]
        named = {each for found in catalogue.named.values() for each in found}
        if stored := [each.name for each in unused if each in named and _is_quantised(each)]:
            self.notes.append(
                f"{listed(stored)} in {self.label} can't be compared: it holds integers where the "
                "model has floats. Save quantised tensors with their scale applied."
            )
        if unused:
            self.notes.append(
                f"{len(unused):,} of the {len(catalogue.candidates):,} tensors in {self.label} "
                f"were not used, such as '{unused[0].name}'."
            )


def _ours(context: Context, name: str) -> Value:
    with suppress(NodeError):
        return context.ours.value(name)
    return None


def _is_quantised(candidate: Candidate) -> bool:
    return (
        candidate.dtype is not None and is_integer(candidate.dtype) and candidate.dtype.itemsize < 4
    )
