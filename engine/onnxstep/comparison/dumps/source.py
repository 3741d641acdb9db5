"""Saved activations, aligned with our model by their names and their values."""

from collections.abc import Mapping, Sequence
from functools import partial

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue, Match, best_fit
from onnxstep.comparison.alignment.mapping import Pairs
from onnxstep.comparison.alignment.outputs import output_layouts, pair_outputs
from onnxstep.comparison.alignment.source import AlignedSource, value_or_none
from onnxstep.comparison.dumps.containers import with_containers
from onnxstep.comparison.dumps.contents import Dump, Labels
from onnxstep.comparison.dumps.decoding import as_computed_in, computed_type, decode
from onnxstep.comparison.dumps.modules import match_modules
from onnxstep.comparison.models.inputs import channels_as_declared
from onnxstep.comparison.source import Context, Spare
from onnxstep.errors import Error, InputError
from onnxstep.experiments.regions import Region, downstream
from onnxstep.model.graph import Model
from onnxstep.tensors.dtypes import is_integer
from onnxstep.tensors.values import Shape, Value, dtype_name
from onnxstep.wording import listed

MOST_SPARES = 4
SAME_INPUTS = 0.1  # no tensor is this near ours if it was computed from other inputs


class DumpSource(AlignedSource):
    def __init__(self, dump: Dump, mapping: Pairs) -> None:
        super().__init__(dump.label, mapping)
        self._dump = dump
        self._lacks_inputs = False  # so that those in use were made up
        self._failures: dict[str, InputError] = {}  # of the entries that can't be read
        self._unused: list[Candidate] = []
        self._catalogue = Catalogue([])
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

    def loops_entered(self) -> set[str]:
        """Return the nodes whose iterations the dump may hold tensors of."""
        return {key.partition("[")[0] for key in self._dump.entries}

    def spare_tensors(self, name: str, region: Region) -> Sequence[Spare]:
        """They lie between their neighbours in the dump, which is in the order of the run."""
        places = self._catalogue.positions
        before = (self.pairs[read].candidate for read in region.reads if read in self.pairs)
        first = min((places.get(each, -1) for each in before), default=-1)
        last = places.get(self.pairs[name].candidate, -1)
        between = [each for each in self._unused if first < places[each] < last]
        return [Spare(each.name, each.read) for each in between[-MOST_SPARES:]]

    def open(self, context: Context) -> None:
        graph = context.ours.graph
        ours = partial(value_or_none, context)
        self._dump.entries = with_containers(self._dump.entries, graph, ours)
        labels = Labels(self._dump, graph, self.mapping)
        candidates = self._decode_all(context, labels)
        inputs = {name: candidates[key] for name, key in labels.inputs.items() if key in candidates}
        outputs = self._outputs(context, labels, candidates)
        self._catalogue = catalogue = Catalogue(
            [each for each in candidates.values() if each not in inputs.values()],
            fixed={name: each for name, each in outputs.items() if name in graph.producers},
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
        self.certain |= {
            name
            for name, match in self.pairs.items()
            if match.candidate.name in labels.named.get(name, ())
        }
        self._take_outputs(context, labels, candidates, outputs)
        used = self._used(catalogue)
        self._unused = [each for each in catalogue.candidates if each not in used]
        self.missing_outputs = {
            name: reason
            for name in graph.outputs
            if name not in self.pairs and name not in labels.mapping
            if (reason := self._why_owed(name, ours(name), labels))
        }
        self._check_outcome(context, catalogue, labels)
        self._note_unused(catalogue)

    def _decode_all(self, context: Context, labels: Labels) -> dict[str, Candidate]:
        meant = {key: name for name, keys in labels.named.items() for key in keys}
        meant |= {key: name for name, key in (labels.inputs | dict(labels.mapping)).items() if key}
        found: dict[str, Candidate] = {}
        entries, failures = self._dump.entries, self._failures
        for key, entry in entries.items():
            context.progress("Reading the saved tensors", len(found), len(entries))
            needs_ours = entry.form in ("raw", "table", "numbers") and key in meant
            try:
                found[key] = decode(
                    key, entry, value_or_none(context, meant[key]) if needs_ours else None
                )
            except InputError as error:
                failures[key] = error
        if first := next(iter(failures.values()), None):
            if not found:
                raise first
            others = f" So were {len(failures) - 1:,} more." if len(failures) > 1 else ""
            self.notes.append(f"{first} It was left out.{others}")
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
        graph = context.ours.graph
        used = {key for keys in labels.named.values() for key in keys}
        shapes = {key: each.shape for key, each in candidates.items() if key not in used}

        def shape_of(name: str) -> Shape | None:
            return getattr(value_or_none(context, name), "shape", None)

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
        graph = context.ours.graph
        sure = {name: candidates[k] for name, k in labels.sure_outputs().items() if k in candidates}
        left = [name for name in graph.outputs if name not in sure]
        right = [candidates[key] for key in labels.unnamed_outputs() if key in candidates]
        for name, candidate in pair_outputs(context.ours, left, right).items():
            if candidate.size == getattr(value_or_none(context, name), "size", candidate.size):
                sure[name] = candidate
        return {
            name: candidate
            for name, candidate in sure.items()
            if name not in labels.mapping and _could_return(candidate, value_or_none(context, name))
        }

    def _take_outputs(
        self,
        context: Context,
        labels: Labels,
        candidates: Mapping[str, Candidate],
        named: Mapping[str, Candidate],
    ) -> None:
        """Outputs of other sizes are a mismatch, once neither has proved to be an inner tensor."""
        used = self._used(self._catalogue)
        free = [name for name in context.ours.graph.outputs if labels.mapping.get(name, name)]
        returned = {n: self.pairs[n].candidate for n in free if n in self.pairs} | dict(named)
        ours = [name for name in free if name not in returned]
        saved = (candidates[key] for key in labels.unnamed_outputs() if key in candidates)
        theirs = [x for x in saved if x not in used and x not in named.values() and not x.is_flat]
        for name, each in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
            if _could_return(each, value_or_none(context, name)):
                returned[name] = each
        self.take_outputs(context, returned)

    def _why_owed(self, name: str, ours: Value, labels: Labels) -> str | None:
        """Say what suggests that the dump holds an output which was paired with nothing."""
        unused = {each.name: each for each in self._unused}
        keys = [*labels.named.get(name, []), *labels.unnamed_outputs()]
        for key in keys:
            if key in self._failures:
                return str(self._failures[key]).rstrip(".")
            if key in unused:
                is_stored = _is_quantised(unused[key]) and not unused[key].could_be(ours)
                why = "integers where the model has floats" if is_stored else "nothing like it"
                return f"'{key}' in {self.label} holds {why}"
        for each in self._unused if likeness.is_numeric(ours) else ():
            if each.dtype is not None and output_layouts(ours.shape, each, self.moves_channels):
                return (
                    f"'{each.name}' in {self.label} has its shape, but not its name or its values. "
                    "A mapping file can pair the two, or leave the output out"
                )
        return None

    def _used(self, catalogue: Catalogue) -> set[Candidate]:
        """A tensor of zeros, say, equals one of ours by chance, and may yet be a spoilt output."""
        paired = {
            match.candidate
            for name, match in self.pairs.items()
            if name in self.certain
            or match.candidate.is_telling
            or match.candidate.size < likeness.FEW
            or match.candidate in catalogue.named.get(name, ())
        }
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
        graph = context.ours.graph
        fed = downstream(graph, graph.required_inputs)
        return any(
            match.candidate.is_telling
            and graph.producers.get(name) in fed
            and best_fit(value_or_none(context, name), match.candidate).distance < SAME_INPUTS
            for name, match in self.pairs.items()
        )

    def _check_outcome(self, context: Context, catalogue: Catalogue, labels: Labels) -> None:
        if self._lacks_inputs and not self._agrees_somewhere(context):
            raise InputError(
                f"The model's inputs are not in {self.label}, and generated ones don't give its "
                "values. Give the inputs that it was made with."
            )
        if not self.shows_anything(catalogue) and labels.named.keys().isdisjoint(
            self.missing_outputs
        ):
            example = next(iter(self._dump.entries), None)
            has = f"It has names such as '{example}'" if example else "It holds no tensors"
            raise Error(
                f"No tensor in {self.label} corresponds to a result of the model, by name or by "
                f"value. {has}. Check that it was made with this model and these inputs, "
                "or pair the names in a mapping file."
            )

    def _note_unused(self, catalogue: Catalogue) -> None:
        unused = self._unused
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


def _could_return(candidate: Candidate, ours: Value) -> bool:
    """Any other kind of value is a mismatch, but quantised integers can't be told from a match."""
    return candidate.could_be(ours) or not _is_quantised(candidate) or not likeness.is_numeric(ours)


def _is_quantised(candidate: Candidate) -> bool:
    return (
        candidate.dtype is not None and is_integer(candidate.dtype) and candidate.dtype.itemsize < 4
    )
