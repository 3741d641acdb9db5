"""Pairs the tensors of models that differ in quantisation, where next to none are equal.

A layer's counterpart is one of the same kind that reads the counterparts of its operands. So each
pair rests on those before it, back to the inputs, and values only choose among siblings.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, Match, best_fit, measure
from onnxstep.comparison.alignment.lookup import Lookup
from onnxstep.comparison.alignment.mismatch_resolution import CLOSE
from onnxstep.comparison.models.layers import PASSING, Layer, Layers
from onnxstep.comparison.models.real_values import KEEPS_SCALE
from onnxstep.tensors.dtypes import is_float, is_integer
from onnxstep.tensors.values import Tensor

TIE = 0.05  # distances that differ by less may differ only in rounding
DEPTH = 4  # how many layers on siblings are told apart
LARGEST_FUSION = 48  # in layers
FURTHEST = 512  # tensors; a mask alone leads into every layer
# The other model may spell these out in many nodes, as it may any operator of another domain.
_COMPOUND = ("Normalization", "Gelu", "Swish", "Mish", "Attention", "Softmax", "LSTM", "GRU")
_UNPAIRED = "?"


class LayerPairing:
    def __init__(
        self, ours: Layers, theirs: Layers, candidate: Callable[[str], Candidate | None]
    ) -> None:
        self._ours, self._theirs, self._candidate = ours, theirs, candidate
        self._siblings = Counter((x.kind, ours.roots(x.operands)) for x in ours.all)
        self._found: dict[str, Candidate] = {}  # also those that are not compared
        self._their_readers: dict[str, list[Layer]] = {}
        for layer in theirs.all:
            for root in theirs.roots(layer.operands) or [""]:
                self._their_readers.setdefault(root, []).append(layer)

    def place(self, name: str, ours: Tensor, lookup: Lookup) -> list[Match] | None:
        """Return a tensor's counterpart if it has one, or None if the layers don't tell."""
        real = self._ours.real
        scaling = real.scalings.get(name)
        stored = scaling if is_integer(ours.dtype) else None
        if name in real.stands_for and not stored:
            return []
        values = stored.real(ours) if stored else ours
        found = self._find(name, values, lookup)
        if found is None:
            if not stored:
                return None
            found = _equal(name, values, lookup) or self._nearest(name, values, lookup)
        self._found.update((name, match.candidate) for match in found)
        # A rounding is judged once, in real values, unless both models round alike.
        if name in real.stands_for or (scaling and not stored and self._is_rounded_again(name)):
            found = [m for m in found if self._theirs.real.rounding(m.candidate.name) == scaling]
        quantise = partial(stored.stored, ours.dtype) if stored else None
        return [replace(match, quantise=quantise) for match in found]

    def fusions(self, name: str, lookup: Lookup) -> list[Candidate]:
        """Return the candidates for a tensor whose layer they lack. One side has fused it."""
        layers, sources = self._unpaired_behind(name, lookup)
        nodes = [layer.nodes[0] for layer in layers]
        if len(nodes) > LARGEST_FUSION or any(
            n.domain or n.op.endswith(_COMPOUND) for n in nodes[:1]
        ):
            return list(islice(lookup.catalogue.after(sources), FURTHEST))
        roots = self._theirs.roots(self._theirs.real.origin(each.name) for each in sources)
        made = (n for root in roots for x in self._their_readers.get(root, ()) for n in x.tensors)
        return list(filter(None, map(self._candidate, made)))

    def _find(self, name: str, value: Tensor, lookup: Lookup) -> list[Match] | None:
        real = self._ours.real
        layer = self._ours.of.get(origin := real.origin(name))
        # The rounding of a constant, an input or one branch of a tensor is its reader's error.
        if layer is None or real.final(name) != real.final(origin) or layer.moves_constant:
            return _equal(name, value, lookup)
        if not is_float(value.dtype) or not (layer.operands or value.size > likeness.FEW):
            return None
        roots = self._their_roots(layer.operands, lookup)
        stage = layer.tensors.index(origin)
        readers = self._readers_of(roots, lookup)
        names = {each: each.tensor_at(layer, stage) for each in readers if each.kind == layer.kind}
        fit = measure if layer.op in PASSING else best_fit
        fits = {x: fit(value, c) for x, n in names.items() if n and (c := self._candidate(n))}
        gap = min((match.distance for match in fits.values()), default=inf)
        if gap < CLOSE:
            options = [each for each in fits if fits[each].distance < gap + TIE]
        elif None in names.values():  # it is folded into a later tensor
            return _equal(name, value, lookup)
        elif gap == inf and layer.op in PASSING and _UNPAIRED not in roots:
            return _equal(name, value, lookup) or self._reshaped(value, layer, lookup)
        else:
            options = self._in_place(layer, roots, fits, lookup)
        if not options:
            return None
        best = self._likeliest(name, layer, {each: fits[each] for each in options}, lookup)
        return [] if _masks_otherwise(value, best) else [best]

    def _readers_of(self, roots: tuple[str, ...], lookup: Lookup) -> Iterator[Layer]:
        """They may compute twice what we compute once, so the readers of a copy count too."""
        candidates = filter(None, map(self._candidate, roots))
        copies = (each.name for one in candidates for each in lookup.catalogue.copies_of(one))
        others = self._theirs.roots(map(self._theirs.real.origin, copies))
        for root in dict.fromkeys((*roots, *others) if roots else [""]):
            yield from self._their_readers.get(root, ())

    def _in_place(
        self, layer: Layer, roots: tuple[str, ...], fits: dict[Layer, Match], lookup: Lookup
    ) -> list[Layer]:
        """Rounding can ruin a tensor. Then it takes as many such layers on the same operands."""
        alike = [each for each in fits if self._theirs.roots(each.operands) == roots]
        if not roots or len(alike) != self._siblings[layer.kind, self._ours.roots(layer.operands)]:
            return []
        return [each for each in alike if not lookup.is_taken(fits[each].candidate)]

    def _likeliest(
        self, name: str, layer: Layer, fits: dict[Layer, Match], lookup: Lookup
    ) -> Match:
        """Siblings that values don't tell apart differ in what follows them."""
        sequels = [self._ours.sequel(layer, n) for n in range(DEPTH if len(fits) > 1 else 0)]

        def unlikeness(other: Layer) -> tuple[int, bool, bool, float]:
            apart = sum(x != self._theirs.sequel(other, n) for n, x in enumerate(sequels))
            candidate, gap = fits[other].candidate, fits[other].distance
            return apart, lookup.is_taken(candidate), candidate not in lookup.hints(name), gap

        return fits[min(fits, key=unlikeness)]

    def _reshaped(self, value: Tensor, layer: Layer, lookup: Lookup) -> list[Match]:
        """Where only we reshape a tensor, its counterpart serves again."""
        operands = filter(None, (self._paired(name, lookup) for name in layer.operands))
        fits = (best_fit(value, each) for each in operands if layer.op in KEEPS_SCALE)
        return [match for match in fits if match.distance < CLOSE][:1]

    def _nearest(self, name: str, value: Tensor, lookup: Lookup) -> list[Match]:
        """Trials compare real values, so a stored tensor goes by nearness alone."""
        spare = {each for each in self.fusions(name, lookup) if not lookup.is_taken(each)}
        return [m for m in lookup.catalogue.near(value, CLOSE) if m.candidate in spare][:1]

    def _is_rounded_again(self, name: str) -> bool:
        """After a Reshape, say, QDQ models repeat a rounding, which then changes nothing."""
        real = self._ours.real
        readers = self._ours.readers.get(real.origin(name), [])
        return bool(readers) and all(
            node.op in KEEPS_SCALE and real.rounding(node.outputs[0]) == real.rounding(name)
            for node in readers
        )

    def _their_roots(self, operands: Iterable[str], lookup: Lookup) -> tuple[str, ...]:
        """Return their tensors that a layer's counterpart must start from."""
        found = []
        for name in operands:
            paired = filter(None, (self._paired(each, lookup) for each in self._ours.trail(name)))
            theirs = next(paired, None)
            found.append(self._theirs.real.origin(theirs.name) if theirs else _UNPAIRED)
        return self._theirs.roots(found)

    def _unpaired_behind(self, name: str, lookup: Lookup) -> tuple[list[Layer], list[Candidate]]:
        """Return the layers since the last pairs, and the counterparts that those start from."""
        layers, sources = [], []
        queue = [self._ours.real.origin(name)]
        for tensor in islice(queue, 4 * LARGEST_FUSION):
            if tensor != queue[0] and (theirs := self._paired(tensor, lookup)):
                sources.append(theirs)
            elif layer := self._ours.of.get(tensor):
                layers.append(layer)
                earlier = layer.tensors[: layer.tensors.index(tensor)][-1:] or layer.operands
                queue += [each for each in earlier if each not in queue]
        return layers, sources

    def _paired(self, name: str, lookup: Lookup) -> Candidate | None:
        final = self._ours.real.final(name)
        if match := lookup.pairs.get(final):
            return match.candidate
        return self._found.get(final) or lookup.catalogue.inputs.get(name)


def _equal(name: str, value: Tensor, lookup: Lookup) -> list[Match]:
    match = lookup.hinted_equal(name, value) or lookup.other_equal(value)
    return [match] if match else []


def _masks_otherwise(value: Tensor, match: Match) -> bool:
    is_comparable = match.candidate.dtype is not None and not match.is_equal
    return is_comparable and likeness.differ_only_in_masking(value, match.read())
