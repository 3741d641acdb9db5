"""Lays out groups within groups.

Orders are decided from the outside in, so that nets enter a group in the order that they arrive,
and they never depend on what is open: opening a group only pushes its neighbours aside. Sizes are
decided from the inside out.

A group numbers its members and nets from 0, so a model's repeated layers share one layout.
"""

from __future__ import annotations

from collections.abc import Collection, Container
from functools import lru_cache
from typing import NamedTuple

from onnxstep_app.layout.diagram import ROOT, Diagram, Drawing, Frame, Net, Route
from onnxstep_app.layout.layers import OUTSIDE, Wiring
from onnxstep_app.layout.panel import Panel, Plan, Size, build_panel

_CACHED_PANELS = 2048
# A drawing of more boxes than this orders only its first few with care, so that it comes soon.
_MOST_WITH_CARE, _FIRST_WITH_CARE = 8000, 500


class _Group(NamedTuple):
    plan: Plan
    nets: list[int]  # the diagram's number for each of the plan's nets


class _Opened(NamedTuple):
    box: int
    panel: Panel
    inner: dict[int, _Opened]  # by place among the members


class Layout:
    """Draws a diagram with any choice of open groups, redoing only the groups that changed."""

    def __init__(self, diagram: Diagram) -> None:
        self._boxes = diagram.boxes
        self._members: dict[int, list[int]] = {ROOT: []}
        self._places = [0]  # of each box among its group's members
        for index, box in enumerate(diagram.boxes[1:], 1):
            members = self._members.setdefault(box.parent, [])
            self._places.append(len(members))
            members.append(index)
        self._depths = [0]
        for box in diagram.boxes[1:]:
            self._depths.append(self._depths[box.parent] + 1)
        self._nets: dict[int, dict[int, Net]] = {group: {} for group in self._members}
        for index, net in enumerate(diagram.nets):
            self._split(index, net)
        self._groups: dict[int, _Group] = {}
        self._plans: dict[Wiring, Plan] = {}
        self._care = 0  # how many more boxes the drawing at hand may order with care
        self._panel = lru_cache(_CACHED_PANELS)(build_panel)

    def draw(self, opened: Collection[int] = ()) -> Drawing:
        """Return the picture in which these groups are open, as far as their parents are."""
        groups = self._members.keys() & opened
        new = sum(len(self._members[group]) for group in groups - self._groups.keys())
        self._care = _MOST_WITH_CARE if new <= _MOST_WITH_CARE else _FIRST_WITH_CARE
        root = self._open(ROOT, groups)
        drawing = Drawing([Frame(ROOT, 0, 0, root.panel.size.width, root.panel.size.height)], [])
        self._paste(root, 0, 0, drawing)
        return drawing

    def _split(self, index: int, net: Net) -> None:
        """Give each group the part of a net that runs between its own members and its border."""
        parts: dict[tuple[int, int], dict[int, None]] = {}
        leads: dict[tuple[int, int], int] = {}
        for target in net.targets:
            for group, start, end in self._way(net.source, target):
                parts.setdefault((group, start), {})[end] = None
                if target == net.lead:
                    leads[group, start] = end
        for part, ends in parts.items():
            self._nets[part[0]][index] = Net(part[1], tuple(ends), net.weight, leads.get(part))

    def _way(self, source: int, target: int) -> list[tuple[int, int, int]]:
        """Return each group that an edge passes through, with the places of its two ends there."""
        boxes, places, way = self._boxes, self._places, []
        while (left := boxes[source].parent) != (entered := boxes[target].parent):
            if self._depths[source] >= self._depths[target]:
                way.append((left, places[source], OUTSIDE))
                source = left
            else:
                way.append((entered, OUTSIDE, places[target]))
                target = entered
        return [*way, (left, places[source], places[target])]

    def _group(self, box: int) -> _Group:
        if box not in self._groups:
            nets = self._nets.pop(box)
            own = {net: number for number, net in enumerate(nets)}
            inlets, outlets = (tuple(own[net] for net in side) for side in self._ports(box))
            wiring = Wiring(len(self._members[box]), tuple(nets.values()), inlets, outlets)
            if wiring not in self._plans:
                self._plans[wiring] = Plan(wiring, with_care=self._care > 0)
                self._care -= wiring.size
            self._groups[box] = _Group(self._plans[wiring], list(nets))
        return self._groups[box]

    def _ports(self, box: int) -> list[list[int]]:
        """Return the nets into and out of a group, left to right as its parent has them."""
        if box == ROOT:
            return [[], []]
        plan, nets = self._groups[self._boxes[box].parent]
        return [[nets[net] for net in side] for side in plan.ports(self._places[box])]

    def _open(self, box: int, opened: Container[int]) -> _Opened:
        plan = self._group(box).plan
        inner: dict[int, _Opened] = {}
        sizes = []
        for place, member in enumerate(self._members[box]):
            if member in opened:
                inner[place] = self._open(member, opened)
                sizes.append(inner[place].panel.size)
            else:
                sizes.append(Size(self._boxes[member].width, self._boxes[member].height))
        title_width = None if box == ROOT else self._boxes[box].width
        return _Opened(box, self._panel(plan, tuple(sizes), title_width), inner)

    def _paste(self, opened: _Opened, left: float, dy: float, drawing: Drawing) -> None:
        group, panel, inner = opened
        members, nets = self._members[group], self._groups[group].nets
        dx = left - panel.left
        for place, x, y, width, height in panel.frames:
            drawing.frames.append(Frame(members[place], x + dx, y + dy, width, height))
            if place in inner:
                self._paste(inner[place], x + dx, y + dy, drawing)
        for own, points, arrow, room in panel.routes:
            moved = [(x + dx, y + dy) for x, y in points]
            drawing.routes.append(Route([nets[net] for net in own], moved, arrow, room))
