"""Tells whether a piece of a model fails for the reason that the whole does."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from onnxstep.runtimes.runtime import Outcome

# A node's place in the graph is another in a piece. A number in quotes may be a name.
_COUNT = re.compile(r"""(?<![\w./:'"-])\d+(?![\w./'"])""")
_ALIKE = 0.6  # of their words


def is_same_failure(whole: Outcome, piece: Outcome, node_names: Iterable[str]) -> bool:
    if whole.failure != "refused" or piece.failure != "refused":
        return whole.failure == piece.failure  # what a process printed as it died is no guide
    first, second = (_COUNT.sub("#", each.message) for each in (whole, piece))
    named = [name for name in node_names if _mentions(first, name)]
    if not named:
        return first == second
    # The rest may tell of the node's neighbours, which a piece lacks.
    is_alike = SequenceMatcher(None, first.split(), second.split()).ratio() >= _ALIKE
    return is_alike and all(_mentions(second, name) for name in named)


def _mentions(message: str, name: str) -> bool:
    return name in message and bool(re.search(rf"(?<![\w/]){re.escape(name)}(?![\w/])", message))
