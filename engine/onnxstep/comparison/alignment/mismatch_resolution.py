"""Decides about a tensor of ours that doesn't equal what it should.

Either their side never makes it, being fused or rewritten there, or their node is at fault and one
of their tensors is its counterpart although it differs. What our next nodes make tells which.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, Match, best_fit
from onnxstep.comparison.alignment.lookup import Lookup
from onnxstep.comparison.alignment.trials import Ground, Trial
from onnxstep.tensors.dtypes import convert, is_float
from onnxstep.tensors.values import Tensor, Value

CLOSE = 0.35  # quantisation leaves a tensor about this near, at worst
RIVAL = 0.6  # further apart than this, which of two tensors is nearer is chance
UNCHANGED = 0.01  # by a Cast, or by adding an epsilon
CONFIRMATIONS = 6  # look-alike branches, as of queries and keys, share their first few nodes


@dataclass(frozen=True)
class Option:
    match: Match
    is_twin: bool = False  # the graphs have the same shape here, so it needs no other evidence
    is_vouched: bool = False  # by a name, where names have proved right
    is_likely: bool = False  # it is where a counterpart would be, and no other tensor wants it

    @property
    def is_unrelated(self) -> bool:
        return self.match.distance >= RIVAL and not (self.is_twin or self.is_vouched)


@dataclass
class Outlook:
    """What follows if we carry on with our own value."""

    equal: dict[str, Match] = field(default_factory=dict)
    closing: dict[str, Match] = field(default_factory=dict)  # the first distinctive equals
    seen: list[str] = field(default_factory=list)
    rivals: dict[Candidate, float] = field(default_factory=dict)  # how near later tensors come
    passing: set[str] = field(default_factory=set)  # later tensors that are much the same
    rejoins: bool = False  # every way forward comes to a tensor that they have too


def stand_in(match: Match, ours: Value) -> Value:
    """Return their tensor as our next nodes can take it."""
    theirs = match.read()
    if likeness.is_numeric(ours) and likeness.is_numeric(theirs):
        theirs = convert(theirs, ours.dtype).view()
        theirs.setflags(write=False)
    return theirs


class CounterpartEvidence:
    """The evidence about one tensor. `made` holds all the outputs of its node."""

    def __init__(
        self,
        lookup: Lookup,
        ground: Ground,
        made: Mapping[str, Value],
        name: str,
        options: list[Option],
        reach: int,
        plain_only: bool,
    ) -> None:
        self._lookup, self._ground, self._made, self._name = lookup, ground, made, name
        self._reach, self._plain_only = reach, plain_only
        self.outlook = self._carry_on(options)
        self.options = [option for option in options if not self._has_rival(option)]

    def harmless(self) -> Option | None:
        """Where the two sides rejoin, return a counterpart whose difference merely fades.

        One that needs a later change to undo it belongs to a rewrite, such as a moved scale.
        So do integers that change nothing, such as a size written as -1.
        """
        if not is_float(self._made[self._name].dtype):
            return None
        for option in self.options:
            is_hinted = option.is_twin or option.is_vouched
            if (is_hinted or option.match.distance < CLOSE) and self._fades(option, is_hinted):
                return option
        return None

    def confirmed(self) -> Option | None:
        """Return the option with which most of our next nodes agree with theirs."""
        best, most = None, 0
        for option in self.options:
            count = self._confirmations(option)
            if count > most:
                best, most = option, count
            if most >= CONFIRMATIONS or (best and best.is_twin):
                break
        return best

    def _carry_on(self, options: list[Option]) -> Outlook:
        outlook, own = Outlook(), self._made[self._name]
        trial = Trial(self._ground, self._made, self._name, self._reach)
        for name, value in trial:
            outlook.seen.append(name)
            if not likeness.is_numeric(value):
                continue
            if likeness.distance(own, value) < UNCHANGED:
                outlook.passing.add(name)
            hints = self._lookup.hints(name)
            # A tensor that has a name of its own on their side has no claim to this one's.
            open_to = (
                o for o in options if not (hints and o.is_vouched) or o.match.candidate in hints
            )
            for candidate in {option.match.candidate for option in open_to if not option.is_twin}:
                gap = _distance_if_related(value, candidate)
                outlook.rivals[candidate] = min(gap, outlook.rivals.get(candidate, gap))
            if match := self._equal(name, value):
                outlook.equal[name] = match
                if likeness.is_distinctive(value):
                    outlook.closing[name] = match
                    trial.close(name)
        outlook.rejoins = trial.is_contained
        return outlook

    def _has_rival(self, option: Option) -> bool:
        """Tell whether a later tensor of ours is more like it, as when they have fused the two."""
        gap = self.outlook.rivals.get(option.match.candidate, RIVAL)
        return not option.is_twin and gap < min(RIVAL, option.match.distance * 0.98)

    def _trial_of(self, option: Option) -> Trial:
        theirs = stand_in(option.match, self._made[self._name])
        return Trial(self._ground, {**self._made, self._name: theirs}, self._name, self._reach)

    def _fades(self, option: Option, is_hinted: bool) -> bool:
        closing, trial = self.outlook.closing, self._trial_of(option)
        is_better = False
        for name, value in trial:
            if name in closing:
                trial.close(name)
                match = best_fit(value, closing[name].candidate)
                if not match.is_equal:
                    return False
                is_better |= match.distance < closing[name].distance / 8 > 1e-7
        return trial.is_contained and (is_hinted or is_better)

    def _confirmations(self, option: Option) -> int:
        """Count the later tensors that equal one of theirs only once the option is put in."""
        trial, shape = self._trial_of(option), self._made[self._name].shape
        copies = self._lookup.catalogue.copies_of(option.match.candidate)
        count, is_placed, is_contradicted = 0, False, False
        for name, value in trial:
            if not likeness.is_numeric(value) or name in self.outlook.passing:
                continue
            if (match := self._equal(name, value)) is None:
                is_contradicted |= likeness.is_distinctive(value)
                continue
            is_copy, is_hinted = (
                match.candidate in copies,
                match.candidate in self._lookup.hints(name),
            )
            if is_copy and value.shape == shape and not option.is_twin:
                return 0  # it is that node's output: a Relu, say, changes nothing a second time
            if not self._is_news(name, match):
                if name in self.outlook.closing:  # all that follows agrees with our own value too
                    trial.close(name)
            elif is_hinted or not is_copy:  # our Reshape would make a copy of any tensor
                count += 1
                is_placed |= is_hinted or name in trial.mixed
            if count == CONFIRMATIONS:
                return count
        # Every layer has its activations and Transposes, so those alone would confirm any layer's.
        is_stray = option.is_unrelated and not is_placed
        return 0 if is_stray and (is_contradicted or trial.has_failed) else count

    def _is_news(self, name: str, match: Match) -> bool:
        own = self.outlook.equal.get(name)
        return own is None or match.distance < own.distance / 8

    def _equal(self, name: str, value: Tensor) -> Match | None:
        match = self._lookup.hinted_equal(name, value)
        if match is None and likeness.is_distinctive(value):
            match = self._lookup.other_equal(value)
            # Nodes that do nothing would otherwise seem to rejoin their side at its input.
            inputs = self._lookup.catalogue.inputs.values()
            if match and (self._lookup.is_taken(match.candidate) or match.candidate in inputs):
                return None
        return None if match and self._plain_only and match.layout.kind != "plain" else match


def _distance_if_related(value: Tensor, candidate: Candidate) -> float:
    if value.size != candidate.size or not candidate.is_same_kind(value):
        return np.inf
    return (
        best_fit(value, candidate).distance if is_float(value.dtype) or value.size > 8 else np.inf
    )
