"""How any part of the page adds a colour mode or badges to the graph.

Steps are named by address without iteration numbers, such as `loop/body/add`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.page import Page

Measure = Callable[[Page, Sheet], Mapping[str, float]]
Classes = tuple[tuple[str, str], ...]  # a colour of graph.css and a label for the values 0, 1, 2...


class Badge(NamedTuple):
    node: str
    text: str
    tone: Literal["error", "warning", "note"] = "error"


class Shown(float):
    """A value that is coloured by one figure, and written as another."""

    text: str

    def __new__(cls, value: float, text: str) -> Self:
        shown = super().__new__(cls, value)
        shown.text = text
        return shown


@dataclass(frozen=True)
class ColourMode:
    label: str
    text: Callable[[float], str]
    hint: str  # stands in for the legend while there is nothing to colour
    combine: Callable[[list[float]], float] = max  # how a group sums up its members
    # Maps a value to an even scale on which more is stronger.
    scale: Callable[[float], float] = lambda value: value
    classes: Classes | Callable[[Page], Classes] = ()  # in place of a scale


MODES: dict[str, tuple[ColourMode, Measure]] = {}
_BADGES: list[Callable[[Page], Iterable[Badge]]] = []


def colour_mode(name: str, mode: ColourMode) -> Callable[[Measure], Measure]:
    """Add a mode whose values come from `function(page, sheet)`, which may ignore the sheet.

    A click on an element with `shows(colour=name)` switches to it.
    """

    def register(measure: Measure) -> Measure:
        MODES[name] = mode, measure
        return measure

    return register


def badges(function: Callable[[Page], Iterable[Badge]]) -> Callable[[Page], Iterable[Badge]]:
    """Add the badges that `function(page)` yields, most important first."""
    _BADGES.append(function)
    return function


def logarithm(floor: float) -> Callable[[float], float]:
    """Return a scale for values that span orders of magnitude."""
    return lambda value: math.log10(max(value, floor))


def step_at(sheet: Sheet, address: str) -> int | None:
    """Return the position of the step that is at an address, or that holds it in a subgraph."""
    if not address.startswith(sheet.prefix):
        return None
    graph, name = sheet.graph, address.removeprefix(sheet.prefix)
    node = graph.by_name.get(name)
    while node is None and "/" in name:
        name = name.rpartition("/")[0]
        node = graph.by_name.get(name)
    return graph.positions.get(node) if node else None


def badges_json(page: Page, sheet: Sheet) -> list[tuple[int, str, str]]:
    found = ((step_at(sheet, badge.node), badge) for each in _BADGES for badge in each(page))
    return [(step, badge.text, badge.tone) for step, badge in found if step is not None]


def colours_json(page: Page, sheet: Sheet, name: str) -> dict[str, Any]:
    """Return each item's place on the mode's scale, and its value in words."""
    mode, measure = MODES[name]
    measured, catalogue = measure(page, sheet), sheet.catalogue
    values: dict[int, float] = {}
    for item in reversed(list(catalogue.walk(catalogue.root))):
        entry = catalogue.items[item]
        if inside := [values[member] for member in entry.members if member in values]:
            values[item] = mode.combine(inside)
        elif entry.kind == "node" and math.isfinite(
            value := measured.get(sheet.prefix + entry.name, math.nan)
        ):
            values[item] = value
    classes = mode.classes(page) if callable(mode.classes) else mode.classes
    text = (lambda value: classes[int(value)][1]) if callable(mode.classes) else mode.text
    return {
        "label": mode.label,
        "hint": mode.hint,
        "classes": [{"colour": colour, "label": label} for colour, label in classes] or None,
        "values": {
            item: (round(mode.scale(v), 3), v.text if isinstance(v, Shown) else text(v))
            for item, v in values.items()
        },
    }
