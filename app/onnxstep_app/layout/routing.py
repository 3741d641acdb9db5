"""Spaces the rows and draws the links. Lines bend only between rows, so they never meet a box."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxstep_app.layout.diagram import Point, Room, Route
from onnxstep_app.layout.layers import Cell, Kind, Link, Rows
from onnxstep_app.layout.placing import Outlines

_TITLE = 22  # the strip at the top of an open group
_STEM = 19  # the straight stretch under a closed box, where the label goes
_TIP = 8  # the straight stretch over a box, where the arrowhead goes
_MARGIN = 3
_LEAST_BEND, _MOST_BEND = 10, 96
_PORT_SPACING = 16
_PORT_INSET = 10


class _Band(NamedTuple):
    """The heights at which a row's boxes and the straight stretches around them start and end."""

    entry: float
    top: float
    bottom: float
    exit: float


class Router:
    """The vertical positions and the routes of one group whose cells have their x coordinates."""

    def __init__(self, rows: Rows, outlines: Outlines, xs: Mapping[Cell, float]) -> None:
        self._rows, self._outlines, self._xs = rows, outlines, xs
        self._closed = {c for c, o in outlines.items() if c.kind is Kind.BOX and o.inlets is None}
        self._starts: dict[Link, float] = {}
        self._ends: dict[Link, float] = {}
        for row in rows:
            for cell in row:
                if len(cell.above) > 1 or len(cell.below) > 1:
                    self._assign_ports(cell)
        self._bands = list(self._stack_rows())

    @property
    def height(self) -> float:
        return self._bands[-1].bottom

    def top_of(self, cell: Cell) -> float:
        """Centre a box in its row, unless a much taller one would take it far from its source."""
        band = self._bands[cell.rank]
        return band.top + min((band.bottom - band.top - self._outlines[cell].height) / 2, 24)

    def routes(self, left: float, right: float) -> Iterator[Route]:
        """Yield every route. Labels keep between the two borders."""
        for row in self._rows:
            for cell in row:
                if cell.kind is Kind.TURN:
                    yield self._turn(cell)
                rooms = self._label_rooms(cell, left, right) if cell in self._closed else {}
                for link in cell.below:
                    if not _continues_a_route(link):
                        yield from self._follow(link, rooms.get(link))

    def _assign_ports(self, cell: Cell) -> None:
        """Give each link in, and each distinct value out, its own spot on a box's edge."""
        x, width = self._xs[cell], self._outlines[cell].width
        if cell.kind is Kind.TURN:
            ports = self._starts if cell.below else self._ends
            links = sorted(cell.below or cell.above, key=self._far_end)
            step = width / max(1, len(links) - 1)
            ports.update({link: x - width / 2 + i * step for i, link in enumerate(links)})
        elif cell in self._closed:
            if len(cell.above) > 1:
                origins = [self._start(link, link.nets[0]) for link in cell.above]
                self._ends.update(zip(cell.above, _spread(origins, x, width), strict=True))
            values = _by_value(cell.below)
            if len(values) > 1:
                aims = [
                    min((self._end(k, k.nets[0]) for k in v), key=lambda a: abs(a - x))
                    for v in values
                ]
                for links, port in zip(values, _spread(aims, x, width), strict=True):
                    self._starts.update(dict.fromkeys(links, port))

    def _far_end(self, link: Link) -> float:
        return self._xs[link.upper] + self._xs[link.lower]

    def _start(self, link: Link, net: int) -> float:
        x, outlets = self._xs[link.upper], self._outlines[link.upper].outlets
        return x + outlets[net] if outlets else self._starts.get(link, x)

    def _end(self, link: Link, net: int) -> float:
        x, inlets = self._xs[link.lower], self._outlines[link.lower].inlets
        return x + inlets[net] if inlets else self._ends.get(link, x)

    def _stack_rows(self) -> Iterator[_Band]:
        entry = 0.0
        for rank, row in enumerate(self._rows):
            closed = not self._closed.isdisjoint(row)
            # The same over an open group, so that opening one moves nothing above it.
            tip = _TIP if closed or any(cell.kind is Kind.BOX for cell in row) else _MARGIN
            top = entry + tip if rank else 0
            bottom = top + max([self._outlines[cell].height for cell in row], default=0)
            leave = bottom + (_STEM if closed else _MARGIN if rank else _TITLE)
            yield _Band(entry, top, bottom, leave)
            entry = leave + self._bend_height(row)

    def _bend_height(self, row: list[Cell]) -> float:
        """A curve that goes further sideways needs more height to stay gentle."""
        reach = 0.0
        for cell in row:
            for link in cell.below:
                net = link.nets[0]
                reach = max(reach, abs(self._start(link, net) - self._end(link, net)))
        return round(min(_MOST_BEND, max(_LEAST_BEND, 2.4 * math.sqrt(reach))))

    def _follow(self, first: Link, room: Room | None) -> Iterator[Route]:
        """Draw a link and the lane that it leads into. Nets part where they meet an open group."""
        links = [first]
        while links[-1].lower.below and _continues_a_route(links[-1].lower.below[0], links[-1]):
            links.append(links[-1].lower.below[0])
        strands: dict[tuple[float, float], list[int]] = {}
        for net in first.nets:
            strands.setdefault((self._start(first, net), self._end(links[-1], net)), []).append(net)
        for (start, end), nets in strands.items():
            points = self._trace(links, start, end)
            yield Route(nets, points, links[-1].lower in self._closed, room)
            room = None  # strands leave by one stem, so only the first has a label

    def _trace(self, links: list[Link], x: float, end: float) -> list[Point]:
        source, target = links[0].upper, links[-1].lower
        band = self._bands[source.rank]
        if source.kind is Kind.LANE and source.above[0].nets is links[0].nets:
            y = band.exit  # a branch starts where it leaves the trunk
        elif source.kind is Kind.LANE:
            y = band.entry
        else:
            y = self._bottom_of(source)
        points = [(x, y)]
        for link in links:
            next_x = end if link is links[-1] else self._xs[link.lower]
            if abs(next_x - x) > 0.01:
                if points[-1][1] < (leave := self._bands[link.upper.rank].exit):
                    points.append((x, leave))
                x = next_x
                points.append((x, self._bands[link.lower.rank].entry))
        last = self._bands[target.rank].entry if target.kind is Kind.LANE else self.top_of(target)
        return [*points, (x, last)] if last > points[-1][1] else points

    def _turn(self, cell: Cell) -> Route:
        x, y, half = self._xs[cell], self.top_of(cell), self._outlines[cell].width / 2
        ends = [(x - half, y), (x + half, y)]
        return Route((cell.below or cell.above)[0].nets, ends if cell.below else ends[::-1], False)

    def _label_rooms(self, cell: Cell, left: float, right: float) -> dict[Link, Room]:
        """Measure the space on each side of every stem under a box."""
        firsts = sorted((links[0] for links in _by_value(cell.below)), key=self._stem)
        row, drop = self._rows[cell.rank], 0.0
        if cell.place:
            other = row[cell.place - 1]
            # Labels go to the right by preference, so a closed neighbour has claimed that gap.
            left = self._xs[cell] if other in self._closed else self._side(other, 1)
        if cell.place + 1 < len(row):
            other = row[cell.place + 1]
            right = self._side(other, -1)
            if other in self._closed:  # a label may pass under it, as far as its stem
                right, drop = (
                    self._xs[other],
                    max(0, self._bottom_of(other) - self._bottom_of(cell)),
                )
        stems = [left, *map(self._stem, firsts), right]
        return {
            link: Room(0 if i else max(0, stems[1] - left), stems[i + 2] - stems[i + 1], drop)
            for i, link in enumerate(firsts)
        }

    def _side(self, cell: Cell, direction: int) -> float:
        return self._xs[cell] + direction * self._outlines[cell].width / 2

    def _bottom_of(self, cell: Cell) -> float:
        return self.top_of(cell) + self._outlines[cell].height

    def _stem(self, link: Link) -> float:
        return self._start(link, link.nets[0])


def _continues_a_route(link: Link, before: Link | None = None) -> bool:
    """Tell whether a link is the way on through a lane, for the route that came in by `before`."""
    lane = link.upper
    return (
        lane.kind is Kind.LANE
        and link is lane.below[0]
        and link.nets is (before or lane.above[0]).nets
    )


def _by_value(links: list[Link]) -> list[list[Link]]:
    values: dict[int, list[Link]] = {}
    for link in links:
        values.setdefault(link.nets[0], []).append(link)
    return list(values.values())


def _spread(aims: list[float], centre: float, width: float) -> list[float]:
    """Return a port for each link, in the order of where they lead. A vertical one stays so."""
    order = sorted(range(len(aims)), key=aims.__getitem__)
    upright = [slot for slot, index in enumerate(order) if abs(aims[index] - centre) < 0.01]
    middle = upright[0] if upright else (len(aims) - 1) / 2
    furthest = max(middle, len(aims) - 1 - middle)
    step = min(_PORT_SPACING, max(0, width / 2 - _PORT_INSET) / furthest)
    step = math.floor(step * 8) / 8  # which is exact in binary, so it prints short
    ports = {index: centre + (slot - middle) * step for slot, index in enumerate(order)}
    return [ports[index] for index in range(len(aims))]
