"""Pairs the tensors of models that differ in quantisation, where next to none are equal.

A layer's counterpart is one of the same kind that reads the counterparts of its operands. So each
pair rests on those before it, back to the inputs, and values only choose among siblings.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from math import inf

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, Match, best_fit, measure
from onnxstep.comparison.alignment.lookup import NEIGHBOURS, Lookup
from onnxstep.comparison.alignment.mismatch_resolution import CLOSE
from onnxstep.comparison.models.layers import Layer, Layers
from onnxstep.comparison.models.real_values import KEEPS_SCALE
from onnxstep.tensors.dtypes import is_float, is_integer
from onnxstep.tensors.values import Tensor

DEPTH = 4  # how many layers on siblings are told apart
_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand")
# One model may have these before a layer where the other doesn't. SmoothQuant adds a Mul.
_PASSING = (*_RESHAPING, "Cast", "Dropout", "Pad", "Mul")
_Place = tuple[str, int, int, str]  # a layer's operator, slot and number of operands, and one


class LayerPairing:
    def __init__(
        self, ours: Layers, theirs: Layers, candidate: Callable[[str], Candidate | None]
    ) -> None:
        self._ours, self._theirs, self._candidate = ours, theirs, candidate
        self._siblings = Counter(_place(layer, _roots(ours, layer.operands)) for layer in ours.all)
        self._found: dict[str, Candidate] = {}  # also those that are not compared
        self._their_layers: dict[_Place, list[Layer]] = {}
        for layer in theirs.all:
            for root in _roots(theirs, layer.operands) or [""]:
                self._their_layers.setdefault(_place(layer, [root]), []).append(layer)

    def __call__(self, name: str, ours: Tensor, lookup: Lookup) -> list[Match] | None:
        """Return a tensor's counterpart if it has one, or None if the layers don't tell."""
        real = self._ours.real
        scaling = real.scalings.get(name)
        is_stored = scaling is not None and is_integer(ours.dtype)
        if name in real.stands_for and not is_stored:
            return []
        values = scaling.real(ours) if scaling and is_stored else ours
        found = self._find(name, values, lookup, is_stored)
        if found is None:
            return None
        self._found.update((name, match.candidate) for match in found)
        # A rounding is judged once, in real values, unless both models round alike.
        if scaling and (
            name in real.stands_for or (not is_stored and self._is_rounded_again(name))
        ):
            found = [m for m in found if self._theirs.real.rounding(m.candidate.name) == scaling]
        return [replace(m, quantise=scaling.stored) if scaling and is_stored else m for m in found]

    def _is_rounded_again(self, name: str) -> bool:
        """After a Reshape, say, QDQ models repeat a rounding, which then changes nothing."""
        real = self._ours.real
        readers = self._ours.readers.get(real.origin(name), [])
        return bool(readers) and all(
            node.op in KEEPS_SCALE and real.rounding(node.outputs[0]) == real.rounding(name)
            for node in readers
        )

    def _find(
        self, name: str, value: Tensor, lookup: Lookup, is_stored: bool
    ) -> list[Match] | None:
        real = self._ours.real
        layer = self._ours.of.get(origin := real.origin(name))
        # The rounding of a constant, an input or one branch of a tensor is its reader's error.
        if layer is None or real.final(name) != real.final(origin) or _moves_constant(layer):
            return _equal(value, lookup)
        if not is_float(value.dtype):
            return None
        roots = self._their_roots(layer, lookup)
        places = (_place(layer, [root]) for root in roots or [""])
        others = {each: None for at in places for each in self._their_layers.get(at, ())}
        names = {each: each.tensor_at(layer, layer.tensors.index(origin)) for each in others}
        fit = measure if layer.op in _PASSING else best_fit
        fits = {x: fit(value, c) for x, n in names.items() if n and (c := self._candidate(n))}
        best = min(
            fits.values(), key=lambda m: (m.distance, lookup.is_taken(m.candidate)), default=None
        )
        if best is None or best.distance >= CLOSE:
            if None in names.values():  # it is folded into a later tensor
                return _equal(value, lookup)
            if layer.op in _RESHAPING and (best is None or best.distance == inf):
                return self._reshaped(value, layer, lookup)
            best = self._ruined(name, layer, roots, fits, lookup)
        if best is None:
            return self._nearest(value, roots, lookup) if is_stored else None
        return [] if _masks_otherwise(value, best) else [best]

    def _reshaped(self, value: Tensor, layer: Layer, lookup: Lookup) -> list[Match]:
        """Where only we reshape a tensor, its counterpart serves again."""
        operands = filter(None, (self._paired(name, lookup) for name in layer.operands))
        fits = (best_fit(value, each) for each in operands)
        return _equal(value, lookup) or [match for match in fits if match.distance < CLOSE][:1]

    def _ruined(
        self, name: str, layer: Layer, roots: list[str], fits: dict[Layer, Match], lookup: Lookup
    ) -> Match | None:
        """Rounding can leave nothing of a tensor, and then structure alone must decide.

        It takes as many such layers on the same operands. Siblings differ in what follows them.
        """
        is_alike = all(_roots(self._theirs, each.operands) == roots for each in fits)
        siblings = self._siblings[_place(layer, _roots(self._ours, layer.operands))]
        if not roots or not is_alike or len(fits) != siblings:
            return None

        def unlikeness(other: Layer) -> tuple[int, bool, float]:
            depths = range(DEPTH if siblings > 1 else 0)
            apart = sum(
                _sequel(self._ours, layer, n) != _sequel(self._theirs, other, n) for n in depths
            )
            return apart, fits[other].candidate not in lookup.hints(name), fits[other].distance

        free = [other for other, match in fits.items() if not lookup.is_taken(match.candidate)]
        return fits[min(free, key=unlikeness)] if free else None

    def _nearest(self, value: Tensor, roots: list[str], lookup: Lookup) -> list[Match]:
        """Trials compare real values, so a stored tensor goes by nearness alone."""
        following = set(
            islice(lookup.catalogue.after(filter(None, map(self._candidate, roots))), NEIGHBOURS)
        )
        near = (m for m in lookup.catalogue.near(value, CLOSE) if m.candidate in following)
        spare = [match for match in near if not lookup.is_taken(match.candidate)]
        return _equal(value, lookup) or spare[:1]

    def _their_roots(self, layer: Layer, lookup: Lookup) -> list[str]:
        """Return their tensors that a layer's counterpart must start from."""
        found = []
        for name in layer.operands:
            while not (theirs := self._paired(name, lookup)) and (
                before := _before(self._ours, name)
            ):
                name = before
            found.append(self._theirs.real.origin(theirs.name) if theirs else "?")
        return _roots(self._theirs, found)

    def _paired(self, name: str, lookup: Lookup) -> Candidate | None:
        final = self._ours.real.final(name)
        if match := lookup.pairs.get(final):
            return match.candidate
        return self._found.get(final) or lookup.catalogue.inputs.get(name)


def _place(layer: Layer, roots: list[str]) -> _Place:
    return layer.op, layer.slot, len(layer.operands), "\n".join(roots)


def _roots(layers: Layers, names: Iterable[str]) -> list[str]:
    """Return the tensors that some are only moved or scaled from."""
    roots = set()
    for name in names:
        while before := _before(layers, name):
            name = before
        roots.add(name)
    return sorted(roots)


def _before(layers: Layers, name: str) -> str | None:
    layer = layers.of.get(name)
    is_passed = layer and layer.op in _PASSING and len(layer.operands) == len(layer.nodes) == 1
    return layer.operands[0] if layer and is_passed and not layer.nodes[0].fault else None


def _sequel(layers: Layers, layer: Layer, depth: int) -> set[object]:
    """Return which layers read a layer's result, in which place, and so on to some depth."""
    found: set[object] = set()
    pending = [layer.tensors[-1]]
    for name in pending:
        readers = (layers.of.get(n.outputs[0]) for n in layers.readers.get(name, ()) if n.outputs)
        for reader in filter(None, readers):
            if _before(layers, reader.tensors[-1]):
                pending.append(reader.tensors[-1])
            else:
                rest = frozenset(_sequel(layers, reader, depth - 1) if depth else ())
                found.add((reader.op, reader.operands.index(name), rest))
    return found


def _moves_constant(layer: Layer) -> bool:
    return not layer.operands and layer.op in _PASSING


def _equal(value: Tensor, lookup: Lookup) -> list[Match]:
    return [match] if (match := lookup.other_equal(value)) else []


def _masks_otherwise(value: Tensor, match: Match) -> bool:
    is_numeric = match.candidate.dtype is not None
    return (
        is_numeric and not match.is_equal and likeness.differ_only_in_masking(value, match.read())
    )
