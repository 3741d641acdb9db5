"""Lays out groups within groups.

Orders are decided from the outside in, so that nets enter a group in the order that they arrive,
and they never depend on what is open: opening a group only pushes its neighbours aside. Sizes are
decided from the inside out.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from onnxstep_app.layout.diagram import ROOT, Diagram, Drawing, Frame, Net, Route
from onnxstep_app.layout.layers import OUTSIDE, Cell, Kind, Rows, build_rows
from onnxstep_app.layout.ordering import order_rows
from onnxstep_app.layout.placing import Outline, place_cells
from onnxstep_app.layout.routing import Router

_PADDING = 16
_LABEL_ROOM = 124  # kept right of each closed box's centre, so that its label stays in the group
_BEYOND_ROOT = 120  # the root has no border, so its labels may stick out
_POINT, _TURN = Outline(0, 0), Outline(20, 0)
_CACHED_PANELS = 4096

# A group, and the same for each of its members that is open.
_View = tuple[int, tuple["_View", ...]]


@dataclass(frozen=True, slots=True)
class _Panel:
    """One open group. Its frames and routes have the group's left edge at x = `left`."""

    outline: Outline
    left: float
    frames: list[Frame]
    routes: list[Route]


class Layout:
    """Draws a diagram with any choice of open groups, redoing only the groups that changed."""

    def __init__(self, diagram: Diagram) -> None:
        self._boxes = diagram.boxes
        self._members: dict[int, list[int]] = {ROOT: []}
        self._lineages: dict[int, tuple[int, ...]] = {ROOT: (ROOT,)}
        for index, box in enumerate(diagram.boxes[1:], 1):
            self._members.setdefault(box.parent, []).append(index)
            self._lineages[index] = (*self._lineages[box.parent], index)
        self._nets: dict[int, dict[int, Net]] = {group: {} for group in self._members}
        for index, net in enumerate(diagram.nets):
            self._split(index, net)
        self._rows: dict[int, Rows] = {}
        self._cells: dict[int, Cell] = {}
        self._panel = lru_cache(_CACHED_PANELS)(self._build_panel)

    def draw(self, opened: Collection[int] = ()) -> Drawing:
        """Return the picture in which these groups are open, as far as their parents are."""
        view = self._view(ROOT, frozenset(opened))
        outline = self._panel(view).outline
        drawing = Drawing([Frame(ROOT, 0, 0, outline.width, outline.height)], [])
        self._paste(view, 0, 0, drawing)
        return drawing

    def _split(self, index: int, net: Net) -> None:
        """Give each group the part of a net that runs between its own members and its border."""
        parts: dict[tuple[int, int], dict[int, None]] = {}
        source = self._lineages[net.source]
        for box in net.targets:
            target = self._lineages[box]
            fork = 1
            while fork < min(len(source), len(target)) - 1 and source[fork] == target[fork]:
                fork += 1
            parts.setdefault((source[fork - 1], source[fork]), {})[target[fork]] = None
            for depth in range(fork + 1, len(source)):
                parts.setdefault((source[depth - 1], source[depth]), {})[OUTSIDE] = None
            for depth in range(fork + 1, len(target)):
                parts.setdefault((target[depth - 1], OUTSIDE), {})[target[depth]] = None
        for (group, start), ends in parts.items():
            self._nets[group][index] = Net(start, list(ends), net.weight)

    def _view(self, group: int, opened: frozenset[int]) -> _View:
        inner = [box for box in self._members[group] if box in opened and box in self._members]
        return group, tuple(self._view(box, opened) for box in inner)

    def _rows_of(self, group: int) -> Rows:
        if group not in self._rows:
            rows = build_rows(self._members[group], self._nets[group], *self._port_order(group))
            order_rows(rows)
            self._cells.update({c.key: c for row in rows for c in row if c.kind is Kind.BOX})
            self._rows[group] = rows
        return self._rows[group]

    def _port_order(self, group: int) -> tuple[list[int], list[int]]:
        """Return the nets into and out of a group, left to right as its parent has them."""
        if group == ROOT:
            return [], []
        cell = self._cells[group]
        above = sorted(cell.above, key=lambda link: link.upper.place)
        below = sorted(cell.below, key=lambda link: link.lower.place)
        inlets = dict.fromkeys(net for link in above for net in link.nets)
        outlets = dict.fromkeys(net for link in below for net in link.nets)
        return list(inlets), list(outlets)

    def _build_panel(self, view: _View) -> _Panel:
        group, inner = view
        rows = self._rows_of(group)
        opened = {member[0]: self._panel(member).outline for member in inner}
        outlines = {cell: self._outline(cell, opened) for row in rows for cell in row}
        xs = place_cells(rows, outlines)
        router = Router(rows, outlines, xs)
        frames = [
            Frame(cell.key, xs[cell] - size.width / 2, router.top_of(cell), size.width, size.height)
            for cell, size in outlines.items()
            if cell.kind is Kind.BOX
        ]
        left = min((xs[cell] - size.width / 2 for cell, size in outlines.items()), default=0)
        right = max((xs[cell] + size.width / 2 for cell, size in outlines.items()), default=0)
        centres = [frame.x + frame.width / 2 for frame in frames if frame.box not in opened]
        right = max([right + _PADDING, *(x + _LABEL_ROOM for x in centres)])
        # The title, about as wide as the closed box, sits left of the first net that comes in.
        title_end = xs[rows[0][0]] if rows[0] else right
        left = min(left - _PADDING, title_end - self._boxes[group].width + _PADDING)
        borders = (left - _BEYOND_ROOT, right + _BEYOND_ROOT) if group == ROOT else (left, right)
        centre = (left + right) / 2
        inlets, outlets = ({c.key: xs[c] - centre for c in row} for row in (rows[0], rows[-1]))
        outline = Outline(right - left, router.height, inlets, outlets)
        return _Panel(outline, left, frames, list(router.routes(*borders)))

    def _outline(self, cell: Cell, opened: dict[int, Outline]) -> Outline:
        if cell.kind is not Kind.BOX:
            return _TURN if cell.kind is Kind.TURN else _POINT
        box = self._boxes[cell.key]
        return opened.get(cell.key) or Outline(box.width, box.height)

    def _paste(self, view: _View, left: float, dy: float, drawing: Drawing) -> None:
        panel = self._panel(view)
        dx = left - panel.left
        inner = {member[0]: member for member in view[1]}
        for box, x, y, width, height in panel.frames:
            drawing.frames.append(Frame(box, x + dx, y + dy, width, height))
            if box in inner:
                self._paste(inner[box], x + dx, y + dy, drawing)
        for nets, points, arrow, room in panel.routes:
            drawing.routes.append(Route(nets, [(x + dx, y + dy) for x, y in points], arrow, room))
