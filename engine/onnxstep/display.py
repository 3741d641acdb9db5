"""How results show themselves at a prompt and in a notebook."""

from importlib import import_module
from typing import Any, ClassVar


class Displayed:
    """`present` lies above every result, so it is looked up by name when one is shown."""

    __slots__ = ()
    _presenter: ClassVar[str]  # the module whose `gist` describes it

    def __str__(self) -> str:
        return str(_present("text").as_text(_present(self._presenter).gist(self)))

    def _repr_html_(self) -> str:
        return str(_present("notebook").as_html(_present(self._presenter).gist(self)))


def _present(name: str) -> Any:
    return import_module(f"onnxstep.present.{name}")
