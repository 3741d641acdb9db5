"""How results show themselves at a prompt and in a notebook."""

from collections.abc import Callable
from typing import ClassVar, Literal

Form = Literal["text", "html"]


class Displayed:
    __slots__ = ()
    # `present` lies above every result, so the package's `__init__.py` hands this down.
    _draw: ClassVar[Callable[["Displayed", Form], str]]

    def __str__(self) -> str:
        return self._draw("text")

    def _repr_html_(self) -> str:
        return self._draw("html")
