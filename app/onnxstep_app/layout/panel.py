"""Lays out one group, knowing its members only by their place and size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from onnxstep_app.layout.diagram import Frame, Route
from onnxstep_app.layout.layers import Cell, Kind, Wiring, build_rows
from onnxstep_app.layout.ordering import order_rows
from onnxstep_app.layout.placing import Outline, place_cells
from onnxstep_app.layout.routing import Router

_PADDING = 16
_LABEL_ROOM = 124  # kept right of each closed box's centre, so that its label stays in the group
_BEYOND_ROOT = 24  # the root has no border, so its labels may stick out into the view's margin
_POINT, _TURN = Outline(0, 0), Outline(20, 0)


class Size(NamedTuple):
    width: float
    height: float
    # For an open group, where the nets cross its top and its bottom, from its centre.
    ports: tuple[tuple[float, ...], tuple[float, ...]] | None = None


class Panel(NamedTuple):
    """One open group. Its frames and routes have the group's left edge at x = `left`."""

    size: Size
    left: float
    frames: list[Frame]
    routes: list[Route]


class Plan:
    """A group's ordered rows, which hold whatever the sizes of its members."""

    def __init__(self, wiring: Wiring, with_care: bool) -> None:
        self.rows = build_rows(wiring)
        order_rows(self.rows, with_care)
        self._cells = {c.key: c for row in self.rows for c in row if c.kind is Kind.BOX}

    def ports(self, member: int) -> list[list[int]]:
        """Return the nets into a member and those out of it, each from left to right."""
        cell = self._cells[member]
        above = sorted(cell.above, key=lambda link: link.upper.place)
        below = sorted(cell.below, key=lambda link: link.lower.place)
        # The nets of one link go by number, which nests their lanes as the steps are ordered.
        sides = ((net for link in links for net in sorted(link.nets)) for links in (above, below))
        return [list(dict.fromkeys(side)) for side in sides]


def build_panel(plan: Plan, sizes: Sequence[Size], title_width: float | None) -> Panel:
    """Place and route a plan. The root has no title."""
    rows = plan.rows
    outlines = {cell: _outline(plan, cell, sizes) for row in rows for cell in row}
    xs = place_cells(rows, outlines)
    router = Router(rows, outlines, xs)
    frames = [
        Frame(cell.key, xs[cell] - size.width / 2, router.top_of(cell), size.width, size.height)
        for cell, size in outlines.items()
        if cell.kind is Kind.BOX
    ]
    left = min((xs[cell] - size.width / 2 for cell, size in outlines.items()), default=0)
    right = max((xs[cell] + size.width / 2 for cell, size in outlines.items()), default=0)
    centres = [frame.x + frame.width / 2 for frame in frames if not sizes[frame.box].ports]
    right = max([right + _PADDING, *(x + _LABEL_ROOM for x in centres)])
    # The title, about as wide as the closed box, sits left of the first net that comes in.
    title_end = xs[rows[0][0]] if rows[0] else right
    left = min(left - _PADDING, title_end - (title_width or 0) + _PADDING)
    # Even borders keep the centre, and so every coordinate further out, a whole number.
    left, right = math.floor(left / 2) * 2, math.ceil(right / 2) * 2
    top, bottom = (tuple(xs[c] - (left + right) / 2 for c in row) for row in (rows[0], rows[-1]))
    beyond = _BEYOND_ROOT if title_width is None else 0
    routes = list(router.routes(left - beyond, right + beyond))
    return Panel(Size(right - left, router.height, (top, bottom)), left, frames, routes)


def _outline(plan: Plan, cell: Cell, sizes: Sequence[Size]) -> Outline:
    if cell.kind is not Kind.BOX:
        return _TURN if cell.kind is Kind.TURN else _POINT
    width, height, ports = sizes[cell.key]
    if ports is None:
        return Outline(width, height)
    sides = zip(plan.ports(cell.key), ports, strict=True)
    return Outline(width, height, *(dict(zip(nets, xs, strict=True)) for nets, xs in sides))
