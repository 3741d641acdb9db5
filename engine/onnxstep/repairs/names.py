"""Names for what a repair adds to a model."""

from collections.abc import Iterable


class Names:
    """Hands out names that are unique."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def fresh(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            name, count = f"{wanted}_{count + 1}", count + 1
        self._taken.add(name)
        return name
