"""Draws sections as HTML for a notebook's cell, which has no style sheet of ours."""

from collections.abc import Iterable, Iterator
from html import escape

from onnxstep.present.blocks import Section
from onnxstep.wording import printable


def as_html(sections: Iterable[Section]) -> str:
    parts = (f'<div style="margin:0.5em 0">{"".join(_parts(x))}</div>' for x in sections if x.size)
    # The classes keep a notebook from typesetting what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _parts(section: Section) -> Iterator[str]:
    yield _tagged("strong", section.title)
    for line in section.lines[: section.most]:
        yield from (_tagged("div", text) for text in (line.text, *line.details))
    if table := section.table:
        sides = ["right" if column.kind == "number" else "left" for column in table.columns]
        rows = [("th", [column.title for column in table.columns])] * table.has_head
        rows += [("td", table.texts(item)) for item in table.items[: section.most]]
        cells = ("".join(map(_tagged, [tag] * len(row), row, sides)) for tag, row in rows)
        yield f"<table>{''.join(f'<tr>{each}</tr>' for each in cells)}</table>"
    if section.left_out:
        yield _tagged("div", f"… and {section.left_out:,} more")


def _tagged(tag: str, text: str, side: str = "left") -> str:
    return f'<{tag} style="text-align:{side}">{escape(printable(text))}</{tag}>'
