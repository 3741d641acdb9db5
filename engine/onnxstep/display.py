"""How results show themselves at a prompt and in a notebook. Names from a model stay text."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib import import_module
from typing import Any, ClassVar

from onnxstep.wording import printable

MOST_ROWS = 10


@dataclass(frozen=True)
class Summary:
    title: str
    lines: Sequence[str] = ()
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()

    def text(self) -> str:
        rows = [list(map(printable, row)) for row in self._table()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        body = [*map(printable, self.lines), *table, *self._remainder()]
        return "\n  ".join([printable(self.title), *body])

    def html(self) -> str:
        rows = [
            "".join(_tagged("td" if index or not self.columns else "th", cell) for cell in row)
            for index, row in enumerate(self._table())
        ]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        parts = [
            _tagged("strong", self.title),
            *(_tagged("div", line) for line in self.lines),
            f'<table style="margin:0.5em 0">{table}</table>' if rows else "",
            *(_tagged("div", line) for line in self._remainder()),
        ]
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _table(self) -> list[Sequence[str]]:
        head = [self.columns] if self.columns and self.rows else []
        return [*head, *self.rows[:MOST_ROWS]]

    def _remainder(self) -> list[str]:
        more = len(self.rows) - MOST_ROWS
        return [f"and {more:,} more"] if more > 0 else []


def _tagged(tag: str, text: str) -> str:
    return f'<{tag} style="text-align:left">{escape(printable(text))}</{tag}>'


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
