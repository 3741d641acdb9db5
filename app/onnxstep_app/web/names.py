"""Long names in little room: they are cut where they are alike, and not where they differ."""

import re
from collections import defaultdict
from collections.abc import Sequence

from onnxstep_app.web.components import Name

SHORT = 16  # letters; such a name is left in one piece
MOST_RIVALS = 40

# A word with its number and its separators, such as "layer.3/" or "loop[12]/".
_WORD = re.compile(r"[/._]*[^/._]+(?:[._]\d+(?![^\W_]))*[/._]*|[/._]+")
_DIGIT = re.compile(r"\d")


Words = list[tuple[str, bool]]


def words_of(names: Sequence[str]) -> list[Words]:
    """Split each name into its words, each with whether it is kept when room is short.

    Kept are its numbers, its last word, and the fewest words that tell it from the other names.
    """
    words = {name: _words(name) for name in names}
    lookalikes = defaultdict(list)
    for name, each in words.items():
        lookalikes[tuple(each[i] for i in _usual(each))].append(name)
    marked: dict[str, Words] = {}
    for group in lookalikes.values():
        rivals = [set(words[name]) for name in group[:MOST_RIVALS]]
        marked |= {name: _marked(words[name], rivals) for name in group}
    return [marked[name] for name in names]


def name_labels(names: Sequence[str]) -> list[Name]:
    return [Name(words) for words in words_of(names)]


def name_label(name: str) -> Name:
    return name_labels([name])[0]


def _words(name: str) -> list[str]:
    return [name] if len(name) <= SHORT else _WORD.findall(name)


def _usual(words: list[str]) -> list[int]:
    """PyTorch's exporter gives nearly every tensor the same ending, so that is left out."""
    telling = words[:-1] if words[1:] and words[-1] == "output_0" else words
    return [i for i, word in enumerate(telling) if i == len(telling) - 1 or _DIGIT.search(word)]


def _marked(words: list[str], rivals: list[set[str]]) -> Words:
    kept = set(_usual(words))
    # One that has all of these words has more too, and is told apart by those.
    rivals = [each for each in rivals if not each.issuperset(words)]
    while rivals:
        _, best = max((sum(w not in each for each in rivals), i) for i, w in enumerate(words))
        kept.add(best)
        rivals = [each for each in rivals if words[best] in each]
    return [(word, i in kept) for i, word in enumerate(words)]
