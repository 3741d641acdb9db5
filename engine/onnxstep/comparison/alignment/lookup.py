"""What has been paired so far, and the search for a tensor's equal among the rest."""

from collections import Counter, deque
from collections.abc import Iterable
from itertools import islice

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue, Match, best_fit, measure
from onnxstep.tensors.values import Tensor, Value

EQUALS_TRIED = 6  # of those whose sketches agree
SKETCH_SLACK = 10  # a sample's error can be this much larger than the whole's
NEIGHBOURS = 64


class Lookup:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, catalogue.focus = catalogue, 0
        self.pairs: dict[str, Match] = {}
        self.layouts: Counter[str] = Counter()  # how often each kind has been needed
        self._taken: dict[Candidate, Match] = {}
        # Paired only for being close. They don't count as taken, so a better claim can win.
        self.guessed: set[Candidate] = set()
        self._passed: set[str] = set()
        self._line: deque[int | None] = deque([None, -1], 2)  # where the last two pairs lie
        self._promised: dict[Candidate, list[str]] = {}
        for name in {*catalogue.fixed, *catalogue.placed, *catalogue.named}:
            for candidate in self.hints(name):
                self._promised.setdefault(candidate, []).append(name)

    def hints(self, name: str) -> list[Candidate]:
        """Return the candidates that something other than values points to, likeliest first."""
        catalogue = self.catalogue
        if name in catalogue.fixed:
            return [catalogue.fixed[name]]
        placed = [catalogue.placed[name]] if name in catalogue.placed else []
        named = catalogue.named.get(name, [])
        return list(dict.fromkeys(placed + named if name in catalogue.twins else named + placed))

    def settle(self, name: str, value: Value, match: Match | None) -> None:
        self._passed.add(name)
        self._line.append(self.catalogue.positions.get(match.candidate) if match else None)
        if match is None:
            return
        self.pairs[name] = match
        self.catalogue.focus = self.catalogue.positions.get(match.candidate, self.catalogue.focus)
        if match.is_guess:
            self.guessed.update(self.catalogue.copies_of(match.candidate))
        is_hinted = match.candidate in self.hints(name)
        if is_hinted:
            self.layouts[match.layout.kind] += 1
        if is_hinted or (likeness.is_numeric(value) and likeness.is_distinctive(value)):
            self._taken[match.candidate] = match

    def withdraw(self, candidate: Candidate) -> list[str]:
        """Undo the pairs with a guessed candidate or its copies. Returns our tensors in them."""
        copies = self.catalogue.copies_of(candidate)
        self.guessed.difference_update(copies)
        names = [name for name, match in self.pairs.items() if match.candidate in copies]
        for name in names:
            self._taken.pop(self.pairs.pop(name).candidate, None)
        return names

    @property
    def has_telling_pair(self) -> bool:
        return any(match.candidate.is_telling for match in self.pairs.values())

    def next_in_line(self) -> Candidate | None:
        """Return a dump's next tensor, for as long as it has been in step with our nodes."""
        before, last = self._line
        candidates = self.catalogue.candidates
        if self.catalogue.followers is not None or last is None or last + 1 == len(candidates):
            return None
        return candidates[last + 1] if last == -1 or before == last - 1 else None

    def is_taken(self, candidate: Candidate) -> bool:
        return candidate in self._taken and candidate not in self.guessed

    def promised_to(self, candidate: Candidate) -> list[str]:
        """Return our tensors, still to come, whose hints point to a candidate."""
        return [name for name in self._promised.get(candidate, ()) if name not in self._passed]

    def hinted_equal(self, name: str, value: Value) -> Match | None:
        fits = (best_fit(value, candidate) for candidate in self.hints(name))
        return next((match for match in fits if match.is_equal), None)

    def other_equal(
        self, value: Tensor, sources: Iterable[Candidate] = (), besides: Candidate | None = None
    ) -> Match | None:
        """Return any candidate that equals a value. Of several, one that follows `sources`."""
        found = [
            match
            for match in self.catalogue.near(value, 0.2 if likeness.is_distinctive(value) else 0)
            if match.candidate is not besides and self._may_equal(value, match)
        ]
        if len(found) > 1:
            following = islice(self.catalogue.after(sources), NEIGHBOURS)
            steps = {candidate: step for step, candidate in enumerate(following)}
            found.sort(key=lambda m: (*self._preference(m), steps.get(m.candidate, NEIGHBOURS)))
        measured = (measure(value, m.candidate, m.layout) for m in found[:EQUALS_TRIED])
        return next((match for match in measured if match.is_equal), None)

    def _may_equal(self, value: Tensor, match: Match) -> bool:
        candidate = match.candidate
        assert candidate.dtype is not None
        if match.distance > SKETCH_SLACK * likeness.rounding(value.dtype, candidate.dtype):
            return False
        earlier = self._taken[candidate] if self.is_taken(candidate) else None
        if match.layout.kind != "plain":
            # It may be what one of our own Reshapes or Transposes makes, further on.
            is_free = earlier is None and not self.promised_to(candidate)
            return is_free and likeness.is_distinctive(value)
        # A second model may compute once what we compute twice. A dump may only have left it out.
        is_model = self.catalogue.followers is not None
        return is_model or earlier is None or earlier.layout.kind != "plain"

    def _preference(self, match: Match) -> tuple[bool, bool, int]:
        noise = likeness.FLOAT32_ROUNDING / 10
        roughness = int(match.distance / noise).bit_length()
        return match.layout.kind != "plain", self.is_taken(match.candidate), roughness
