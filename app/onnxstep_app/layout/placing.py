"""Gives ordered cells their x coordinates, with chains and lanes dead straight.

Between each two rows, the heaviest set of links that neither cross nor share a cell is made
vertical. Those links string the cells into rigid columns, which are then slid together.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from onnxstep_app.layout.layers import Cell, Kind, Link, Rows

# The clear space between two cells of a row, by how many of them are boxes.
_SPACING = (14, 22, 28)
# What straightness is worth, by how many of a link's ends are lanes.
_WORTH = (4, 1, 8)
_SPINE_WORTH = 1e6
_MOST_SLIDES = 60


class Outline(NamedTuple):
    """A cell's size, and for an open group where each net crosses its border, from its centre."""

    width: float
    height: float
    inlets: Mapping[int, float] | None = None
    outlets: Mapping[int, float] | None = None


Outlines = Mapping[Cell, Outline]


@dataclass(slots=True, eq=False)
class _Column:
    x: float = 0
    # The least distance to each column that is next to this one in some row.
    left: dict[_Column, float] = field(default_factory=dict)
    right: dict[_Column, float] = field(default_factory=dict)
    # For each slanted link: the other column, the distance that would straighten it, its weight.
    pulls: list[tuple[_Column, float, float]] = field(default_factory=list)


def place_cells(rows: Rows, outlines: Outlines) -> dict[Cell, float]:
    """Return the x coordinate of each cell's centre."""
    columns: dict[Cell, _Column] = {}
    shifts: dict[Cell, float] = {}
    straight: dict[Cell, Link] = {}
    for row in rows:
        for cell in row:
            link = straight.get(cell)
            columns[cell] = columns[link.upper] if link else _Column()
            shifts[cell] = shifts[link.upper] + _slant(link, outlines) if link else 0
            for other in cell.above:
                if other is not link:
                    gap = shifts[other.upper] + _slant(other, outlines) - shifts[cell]
                    _pull(columns[other.upper], columns[cell], gap, other.weight)
        for left, right in pairwise(row):
            gap = _least_distance(left, right, outlines) + shifts[left] - shifts[right]
            _keep_apart(columns[left], columns[right], gap)
        straight = {link.lower: link for link in _straight_links(row)}
    order = _left_to_right(list(dict.fromkeys(columns.values())))
    _centre(order)
    _slide(order)
    return {cell: round(column.x) + shifts[cell] for cell, column in columns.items()}


def _straight_links(row: list[Cell]) -> list[Link]:
    """Return the heaviest run of links below a row whose two ends both move strictly right."""
    links = [link for cell in row for link in cell.below]
    if all(a.upper is not b.upper and a.lower.place < b.lower.place for a, b in pairwise(links)):
        return links
    # The best run found for each rightmost lower end. Worth rises along the lists.
    ends, worths = [-1], [0.0]
    runs: list[int] = [-1]
    steps: list[tuple[Link, int]] = []  # a link, and the step before it in its run
    for cell in row:
        for link in sorted(cell.below, key=lambda link: -link.lower.place):
            before = bisect_left(ends, link.lower.place) - 1
            worth = worths[before] + _worth(link)
            stop = before + 1
            if stop < len(ends) and ends[stop] == link.lower.place and worths[stop] >= worth:
                continue
            while stop < len(ends) and worths[stop] <= worth:
                stop += 1
            steps.append((link, runs[before]))
            ends[before + 1 : stop] = [link.lower.place]
            worths[before + 1 : stop] = [worth]
            runs[before + 1 : stop] = [len(steps) - 1]
    links, step = [], runs[-1]
    while step >= 0:
        link, step = steps[step]
        links.append(link)
    return links


def _worth(link: Link) -> float:
    if link.is_spine:
        return _SPINE_WORTH
    upper, lower = link.upper, link.lower
    # A link is worth no more than what it leads on to, so a fork and its join pick one branch.
    onward = max([each.weight for each in lower.below[:8]], default=link.weight)
    worth = min(link.weight, onward) * _WORTH[(upper.kind is Kind.LANE) + (lower.kind is Kind.LANE)]
    # Of equal branches the middle one goes straight, so that a fan is symmetrical.
    off_centre = 0.0
    if 2 < len(upper.below) < 64:
        off_centre += abs(lower.place - sum(k.lower.place for k in upper.below) / len(upper.below))
    if 2 < len(lower.above) < 64:
        off_centre += abs(upper.place - sum(k.upper.place for k in lower.above) / len(lower.above))
    return worth / (1 + off_centre / 100)


def _slant(link: Link, outlines: Outlines) -> float:
    """Return how far right of the upper cell's centre the lower's is when the link is vertical."""
    outlets, inlets = outlines[link.upper].outlets, outlines[link.lower].inlets
    net = link.nets[0]
    return (outlets[net] if outlets else 0) - (inlets[net] if inlets else 0)


def _least_distance(left: Cell, right: Cell, outlines: Outlines) -> float:
    spacing = _SPACING[(left.kind is Kind.BOX) + (right.kind is Kind.BOX)]
    return (outlines[left].width + outlines[right].width) / 2 + spacing


def _pull(upper: _Column, lower: _Column, gap: float, weight: float) -> None:
    if upper is not lower:
        lower.pulls.append((upper, gap, weight))
        upper.pulls.append((lower, -gap, weight))


def _keep_apart(left: _Column, right: _Column, gap: float) -> None:
    left.right[right] = right.left[left] = max(gap, left.right.get(right, gap))


def _left_to_right(columns: list[_Column]) -> list[_Column]:
    """Sort columns. Straight links never cross, so "is left of" has no cycle."""
    waiting = {column: len(column.left) for column in columns}
    order = [column for column in columns if not column.left]
    for column in order:  # grows as columns become ready
        for other in column.right:
            waiting[other] -= 1
            if not waiting[other]:
                order.append(other)
    return order


def _centre(order: list[_Column]) -> None:
    """Start halfway between everything packed left and everything packed right."""
    leftmost: dict[_Column, float] = {}
    rightmost: dict[_Column, float] = {}
    for column in order:
        leftmost[column] = max([leftmost[c] + gap for c, gap in column.left.items()], default=0)
    for column in reversed(order):
        rightmost[column] = min([rightmost[c] - gap for c, gap in column.right.items()], default=0)
        column.x = (leftmost[column] + rightmost[column]) / 2


def _slide(order: list[_Column]) -> None:
    """Move each column towards what it is linked to, as far as its neighbours allow."""
    movable = [column for column in order if column.pulls]
    for _ in range(_MOST_SLIDES):
        furthest = 0.0
        for column in movable:
            x = _balance(column.pulls)
            for other, gap in column.left.items():
                x = max(x, other.x + gap)
            for other, gap in column.right.items():
                x = min(x, other.x - gap)
            furthest = max(furthest, abs(x - column.x))
            column.x = x
        if furthest < 0.5:
            break
        movable.reverse()


def _balance(pulls: list[tuple[_Column, float, float]]) -> float:
    moment = total = 0.0
    for other, gap, weight in pulls:
        moment += (other.x + gap) * weight
        total += weight
    return moment / total
