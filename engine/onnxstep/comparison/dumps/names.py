"""Reads our tensors' names in the names that a dump gives its files and entries."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from onnxstep.model.graph import Graph

Words = tuple[str, ...]

MAX_EXTRA_WORDS = 8  # on either side of a name
COMMON_SHARE = 0.8

# What runtimes put around a name: counters, shapes, types, layouts and extensions.
_DECORATION = re.compile(
    r"(layer|op|node|step|tensor|out|output|in|input|result|results|t|n|id|idx|index|port)?\d*"
    r"|\d+(x\d+)+|(b?f|fp|b?float|u?int|u|i)\d+|float|half|double|bool|n[chwdl]{2,4}"
    r"|npy|npz|pb|bin|raw|dat|txt|dump|data|value|outputs|inputs|activation|activations|shape"
)


def words_of(name: str) -> Words:
    return tuple(re.findall(r"[^\W_]+", unquote(name).lower()))


def match_names(graph: Graph, keys: Collection[str]) -> dict[str, list[str]]:
    """Return the keys that may be each tensor's. A node's name stands for its outputs."""
    ours = dict.fromkeys([*graph.required_inputs, *graph.producers, *graph.outputs])
    found = {key: [key] for key in keys if key in ours}
    exact = set(found)
    reader = _Reader(graph, [name for name in ours if name not in exact], keys)
    for key in keys:
        if key not in exact:
            for name in reader.names_in(key):
                found.setdefault(name, []).append(key)
    return found


class _Reader:
    def __init__(self, graph: Graph, names: list[str], keys: Collection[str]) -> None:
        self._graph = graph
        self._spellings: dict[Words, list[str]] = {}
        self._squashed: dict[str, list[str]] = {}  # for those who drop the separators
        for name in names:
            for words in {words_of(name), words_of(name.removesuffix(":0"))}:
                self._spellings.setdefault(words, []).append(name)
            self._squashed.setdefault("".join(words_of(name)), []).append(name)
        tensors = set(self._spellings)
        for name in names:
            node = graph.producers.get(name)
            if node and (words := words_of(node.stored_name)) and words not in tensors:
                slot = node.outputs.index(name)
                forms = [(*words, str(slot)), (*words, "output", str(slot))]
                for form in forms if slot else [words, *forms]:
                    if form not in tensors:
                        self._spellings.setdefault(form, []).append(name)
        counts = Counter(word for key in keys for word in set(words_of(key)))
        least = max(2.0, COMMON_SHARE * len(keys))
        self._common = {word for word, count in counts.items() if count >= least}

    def names_in(self, key: str) -> list[str]:
        """Return the longest names that leave nothing of a key but decoration."""
        words = words_of(key)
        best: list[str] = []
        longest = 0
        for start, end in _spans(len(words)):
            core, extra = words[start:end], (*words[:start], *words[end:])
            names = self._spellings.get(core) or self._run_together(core)
            fitting = [name for name in names if self._is_decoration(extra, name)]
            if fitting and len(core) > longest:
                best, longest = fitting, len(core)
            elif len(core) == longest:
                best += fitting
        return list(dict.fromkeys(best))

    def _run_together(self, core: Words) -> list[str]:
        is_plausible = len(core) == 1 and not core[0].isdigit()
        return self._squashed.get(core[0], []) if is_plausible else []

    def _is_decoration(self, extra: Words, name: str) -> bool:
        node = self._graph.producers.get(name)
        own = {node.op.lower(), *words_of(node.stored_name)} if node and extra else set()
        return all(w in self._common or w in own or _DECORATION.fullmatch(w) for w in extra)


def _spans(length: int) -> Iterator[tuple[int, int]]:
    for start in range(min(length, MAX_EXTRA_WORDS + 1)):
        for end in range(max(start + 1, length - MAX_EXTRA_WORDS), length + 1):
            yield start, end
