"""Pairs tensors by walking our graph, with each node run on their values of its inputs.

A node that both sides compute alike then gives a tensor that they have too, even after a fault.
"""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue, Match, best_fit, measure
from onnxstep.comparison.alignment.layouts import PLAIN, layouts_between
from onnxstep.comparison.alignment.lookup import NEIGHBOURS, Lookup
from onnxstep.comparison.alignment.mismatch_resolution import (
    CLOSE,
    CounterpartEvidence,
    Option,
    stand_in,
)
from onnxstep.comparison.alignment.trials import Ground
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.plan import plan_for
from onnxstep.execution.scenario import Scenario
from onnxstep.model.graph import Model, Node
from onnxstep.ops.binder import takes_rng
from onnxstep.progress import Progress
from onnxstep.tensors.values import Tensor, Value

# How many nodes a trial runs. Once differences are the rule, as in a quantised model, looking far
# ahead for an equal tensor is in vain.
REACH, LOSSY_REACH, LOSSY_HINTED_REACH = 64, 16, 4
LOSSY_AFTER = 4  # pairs that differ
RELATED = 0.9  # the distance up to which a tensor is worth a trial for its values alone
MAX_NEAR, MAX_FOLLOWING, MAX_SOURCES = 3, 8, 8

# Where these differ only in layout, the layout is what may be wrong.
_SHAPING_OPS = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Reduce", "ArgM")


@dataclass(frozen=True)
class Caution:
    """What an earlier walk has shown that the next must not rely on."""

    names: bool = False
    short_trials: bool = False


class LayerHints(Protocol):
    """What the layers of two models that differ in quantisation say about a tensor of ours."""

    def place(self, name: str, ours: Tensor, lookup: Lookup) -> list[Match] | None: ...

    def fusions(self, name: str, lookup: Lookup) -> list[Candidate]: ...


class Walk:
    def __init__(
        self,
        model: Model,
        scenario: Scenario,
        catalogue: Catalogue,
        caution: Caution,
        layers: LayerHints | None,
    ) -> None:
        self.lookup = Lookup(catalogue)
        self.differing: list[str] = []  # paired although not equal, and not because they are fixed
        self.on_trust: list[str] = []  # those of them that only a name speaks for
        self._model, self._scenario, self._catalogue = model, scenario, catalogue
        self._caution, self._layers = caution, layers
        self._values: dict[str, Value] = dict(scenario.inputs)
        self._run = Machine(model, scenario).run_node
        self._ground = Ground(model.graph, self._values, set(), self._run)
        self._sources = {name: [theirs] for name, theirs in catalogue.inputs.items()}
        self._inside: set[str] = set()  # of a region that is known to end well
        self._names_right = self._names_wrong = 0
        # A model that takes its channels on another axis will mostly keep them there.
        fits = (best_fit(self._values.get(name), x) for name, x in catalogue.inputs.items())
        self._moves = [each.layout.kind for each in fits if each.layout.order]
        self.lookup.layouts.update(self._moves)

    @property
    def trusts_names(self) -> bool:
        return not self._caution.names and self._names_wrong * 4 <= self._names_right

    @property
    def _is_lossy(self) -> bool:
        return len(self.differing) >= LOSSY_AFTER

    def finish(self, progress: Progress) -> None:
        steps = plan_for(self._model, self._scenario.precision).steps(self._model.graph)
        for step in steps:
            progress("Aligning tensors", step.position, len(steps))
            self._visit(step.node)
            for name in step.dead:
                self._values.pop(name, None)

    def _visit(self, node: Node) -> None:
        try:
            made = self._run(node, self._values)
        except NodeError:
            made = {}
        self._ground.done.add(node)
        sources = self._sources_of(node)
        for name in filter(None, node.outputs):
            ours = made.get(name)
            match = self._counterpart(node, made, name, sources)
            self.lookup.settle(name, ours, match)
            if self._is_lossy:  # then close is as good as it gets
                self.lookup.guessed.clear()
            self._sources[name] = [match.candidate] if match else sources
            if match:
                made[name] = stand_in(match, ours)
        self._values.update((name, value) for name, value in made.items() if name)

    def _sources_of(self, node: Node) -> list[Candidate]:
        """Return their latest tensors among those that a node's inputs come from."""
        found = {each: None for name in node.reads for each in self._sources.get(name, ())}
        positions = self._catalogue.positions
        return sorted(found, key=lambda each: -positions.get(each, -1))[:MAX_SOURCES]

    def _counterpart(
        self, node: Node, made: dict[str, Value], name: str, sources: list[Candidate]
    ) -> Match | None:
        ours = made.get(name)
        if name in self._catalogue.excluded:
            return None
        if fixed := self._catalogue.fixed.get(name):
            return self._fit_fixed(name, ours, fixed)
        if not likeness.is_numeric(ours):
            hints = (each for each in self.lookup.hints(name) if each.could_be(ours))
            return next((Match(each) for each in hints if self._backs(name, each)), None)
        match = self._find(node, made, name, sources)
        self._score_names(name, made[name], match)
        if match:
            self._review_guesses(match, sources)
        if match and not match.is_equal and not takes_rng(node):
            self.differing.append(name)
        return match

    def _find(
        self, node: Node, made: dict[str, Value], name: str, sources: list[Candidate]
    ) -> Match | None:
        ours, layers = made[name], self._layers
        if layers and (found := layers.place(name, ours, self.lookup)) is not None:
            return found[0] if found else None
        match = self.lookup.hinted_equal(name, ours)
        if match is None or self._doubts_layout(node, name, match):
            match = self._search(node, made, name, sources, match)
        return match or self._last_saved(name, ours)

    def _review_guesses(self, match: Match, sources: list[Candidate]) -> None:
        """Where they fused two nodes and our second is at fault, our first only came close."""
        is_passed_on = match.is_equal and self._is_among(match.candidate, sources)
        if match.candidate in self.lookup.guessed and not is_passed_on:
            withdrawn = self.lookup.withdraw(match.candidate)
            self.differing = [name for name in self.differing if name not in withdrawn]

    def _is_among(self, candidate: Candidate, sources: list[Candidate]) -> bool:
        return not self._catalogue.copies_of(candidate).isdisjoint(sources)

    def _last_saved(self, name: str, ours: Tensor) -> Match | None:
        """Nothing follows an output to confirm it, but a dump without names ends with one."""
        catalogue, outputs = self._catalogue, self._model.graph.outputs
        is_nameless = catalogue.followers is None and not (catalogue.named and self.trusts_names)
        if name not in outputs or not is_nameless or not self.lookup.has_telling_pair:
            return None
        last = catalogue.candidates[-len(outputs) :]
        free = (c for c in last if c.shape == ours.shape and c.could_be(ours) and self._is_free(c))
        return next((best_fit(ours, each) for each in free), None)

    def _fit_fixed(self, name: str, ours: Value, candidate: Candidate) -> Match:
        match = best_fit(ours, candidate)
        # An output of a second model that has another shape is a difference to report.
        is_strict = self._catalogue.followers is not None and name in self._catalogue.twins
        return Match(candidate) if is_strict and match.layout.kind != "plain" else match

    def _doubts_layout(self, node: Node, name: str, match: Match) -> bool:
        kind = match.layout.kind
        if kind == "plain" or match.candidate.is_flat:
            return False
        is_shaping = node.op.startswith(_SHAPING_OPS) or name in self._catalogue.twins
        return is_shaping and not self.lookup.layouts[kind]

    def _search(
        self,
        node: Node,
        made: dict[str, Value],
        name: str,
        sources: list[Candidate],
        rearranged: Match | None,
    ) -> Match | None:
        """Find the counterpart of a tensor that no hint equals as it stands."""
        ours = made[name]
        in_line = self._in_line(name, ours)
        if in_line and in_line.is_equal:
            return in_line
        equal = rearranged or self.lookup.other_equal(ours, sources)
        options = self._hinted_options(name, ours, as_stored=rearranged is not None)
        if _masks_otherwise(ours, options):
            return None
        backed = [option for option in options if option.is_twin or option.is_vouched]
        if takes_rng(node) and (drawn := [o for o in backed if o.match.distance < float("inf")]):
            return equal or drawn[0].match
        if equal is not None:
            options = backed + self._rivals_of(equal, node, name, ours, sources)
        elif not any(option.is_twin for option in options):
            others = self._other_options(name, ours, sources, options)
            if _masks_otherwise(ours, others):
                return None
            options += others
        is_sure = equal is not None and equal.layout == PLAIN and equal.candidate.is_telling
        if in_line and not is_sure:
            options.insert(0, Option(in_line))
        if not options:
            return equal
        reach = self._reach(backed)
        plain_only = equal is not None and self._doubts_layout(node, name, equal)
        evidence = CounterpartEvidence(
            self.lookup, self._ground, made, name, options, reach, plain_only
        )
        chosen = self._choose(name, evidence, has_equal=equal is not None)
        if chosen or equal or evidence.outlook.rejoins:
            return chosen.match if chosen else equal
        return self._guess(evidence.options)

    def _rivals_of(
        self, equal: Match, node: Node, name: str, ours: Tensor, sources: list[Candidate]
    ) -> list[Option]:
        """A fault can give an equal too: by doing nothing, or by mimicking another layout."""
        if self._is_lossy or not equal.candidate.is_telling:
            return []
        if equal.candidate in self.lookup.hints(name):
            return []
        is_moved = self._doubts_layout(node, name, equal)
        rivals = [Option(measure(ours, equal.candidate))] if is_moved else []
        if self._is_among(equal.candidate, sources):
            rivals += self._other_options(name, ours, sources, [])
        return [option for option in rivals if not option.match.is_equal]

    def _in_line(self, name: str, ours: Tensor) -> Match | None:
        """In a dump without names, order finds a tensor even if a fault has changed its shape."""
        candidate = None if self.lookup.hints(name) else self.lookup.next_in_line()
        if candidate and candidate.is_same_kind(ours) and self._is_free(candidate):
            return measure(ours, candidate)
        return None

    def _choose(self, name: str, evidence: CounterpartEvidence, has_equal: bool) -> Option | None:
        options = evidence.options
        if evidence.outlook.rejoins:
            self._inside.update(evidence.outlook.seen)
            # A dump that is wrong in just one tensor is still wrong, and must not pass as a match.
            is_labelled = name in self._catalogue.labelled
            return evidence.harmless() or next(
                (o for o in options if o.is_vouched and is_labelled), None
            )
        backed = next((o for o in options if o.is_twin or (o.is_vouched and not has_equal)), None)
        if backed and (backed.is_twin or (self._is_lossy and backed.match.distance < CLOSE)):
            return backed
        confirmed = evidence.confirmed()
        if backed and not confirmed and backed.match.distance >= CLOSE:
            self.on_trust.append(name)
        return confirmed or backed

    def _guess(self, options: list[Option]) -> Match | None:
        """Return the closest likely option that no other tensor has been paired with."""
        lookup = self.lookup
        close = [o.match for o in options if o.is_likely and o.match.distance < CLOSE]
        for match in sorted(close, key=lambda each: each.distance):
            copies = self._catalogue.copies_of(match.candidate)
            if lookup.guessed.isdisjoint(copies) and not any(map(lookup.is_taken, copies)):
                return replace(match, is_guess=True)
        return None

    def _reach(self, backed: list[Option]) -> int:
        if self._caution.short_trials:
            return len(self._model.graph.steps)
        is_close = any(option.match.distance < CLOSE for option in backed)
        # Layers leave only fused nodes to be sought, and a trial must get to the fusion's end.
        if not self._is_lossy or (self._layers and not is_close):
            return REACH
        return LOSSY_HINTED_REACH if is_close else LOSSY_REACH

    def _is_twin(self, name: str, candidate: Candidate) -> bool:
        return name in self._catalogue.twins and self._catalogue.placed[name] is candidate

    def _backs(self, name: str, candidate: Candidate) -> bool:
        is_named = candidate in self._catalogue.named.get(name, ())
        is_vouched = is_named and self.trusts_names and not self.lookup.is_taken(candidate)
        return is_vouched or self._is_twin(name, candidate)

    def _hinted_options(self, name: str, ours: Tensor, as_stored: bool) -> list[Option]:
        options = []
        for candidate in self.lookup.hints(name):
            is_twin = self._is_twin(name, candidate)
            if is_twin or candidate.could_be(ours):
                is_plain = as_stored or (is_twin and not self._moves)
                fits = [measure(ours, candidate)] if is_plain else self._fits(ours, candidate)
                marks = is_twin, self._backs(name, candidate), not self.lookup.is_taken(candidate)
                options += [Option(match, *marks) for match in fits]
        return options

    def _fits(self, ours: Tensor, candidate: Candidate) -> list[Match]:
        """Return the layouts to try. If none comes close, first those that others have needed."""
        best = best_fit(ours, candidate)
        if best.distance < CLOSE or candidate.dtype is None:
            return [best]
        layouts = layouts_between(ours.shape, candidate.shape, candidate.is_flat)
        if not layouts or not (candidate.is_flat or PLAIN in layouts):
            layouts.insert(0, PLAIN)
        layouts.sort(key=lambda each: each == PLAIN or not self.lookup.layouts[each.kind])
        return [measure(ours, candidate, layout) for layout in layouts]

    def _other_options(
        self, name: str, ours: Tensor, sources: list[Candidate], hinted: list[Option]
    ) -> list[Option]:
        """Return the free tensors that resemble ours, or that lie where its counterpart would."""
        catalogue, known = self._catalogue, {option.match.candidate for option in hinted}
        near = [m.candidate for m in catalogue.near(ours, RELATED) if self._is_spare(m.candidate)]
        if self._layers:
            following = self._layers.fusions(name, self.lookup)
            near = [each for each in near if each in following]
        else:
            following = list(islice(catalogue.after(sources), NEIGHBOURS))
        is_dump, tried = catalogue.followers is None, near[:MAX_NEAR]
        tried += [each for each in sources if each in self.lookup.guessed and self._is_free(each)]
        if name not in self._inside and not self._is_lossy:
            free = [c for c in following if c.size == ours.size and self._is_spare(c)]
            tried += [each for each in free if each.is_same_kind(ours)][:MAX_FOLLOWING]
            if not is_dump and likeness.is_distinctive(ours):  # a fault may have changed the size
                nearest = following[:MAX_NEAR]
                tried += [c for c in nearest if c.is_same_kind(ours) and self._is_free(c)]
        tried += [each for each in near[MAX_NEAR:] if each in following][:MAX_NEAR]
        could_guess = ours.size >= likeness.FEW and likeness.is_distinctive(ours)
        return [
            Option(best_fit(ours, each), is_likely=could_guess and (is_dump or each in following))
            for each in dict.fromkeys(tried)
            if each not in known
        ]

    def _is_spare(self, candidate: Candidate) -> bool:
        """A dump may hold one tensor several times: from a layer, its dropout and its parent."""
        is_dump = self._catalogue.followers is None
        return all(
            map(self._is_free, self._catalogue.copies_of(candidate) if is_dump else [candidate])
        )

    def _is_free(self, candidate: Candidate) -> bool:
        wanting = self.lookup.promised_to(candidate)
        fixed = self._catalogue.fixed
        is_wanted = any(name in fixed or self._backs(name, candidate) for name in wanting)
        return not is_wanted and not self.lookup.is_taken(candidate)

    def _score_names(self, name: str, ours: Tensor, match: Match | None) -> None:
        """Exporters reuse names such as `val_12`, so names earn trust by being right."""
        named = self._catalogue.named.get(name)
        if not named or match is None or name in self.on_trust:
            return
        if likeness.is_distinctive(ours):
            self._names_right += match.candidate in named
            self._names_wrong += match.candidate not in named


def _masks_otherwise(ours: Tensor, options: list[Option]) -> bool:
    """Tell whether an option is our tensor with another number for "never", which is no fault."""
    matches = (option.match for option in options if option.match.candidate.dtype is not None)
    return any(likeness.differ_only_in_masking(ours, match.read()) for match in matches)
