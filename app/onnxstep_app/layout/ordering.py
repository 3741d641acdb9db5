"""Orders each row so that few links cross. The first and last rows stay as they are."""

import random
from bisect import bisect_right, insort
from itertools import pairwise

from onnxstep_app.layout.layers import Cell, Rows

_MOST_STARTS, _BRIEF_STARTS = 8, 1
_MOST_SWEEPS, _BRIEF_SWEEPS = 6, 2
# Starts times cells stays under this, so large groups get one start and time stays linear.
_EFFORT = 4000
_MOST_SWAP_PASSES = 4

_Neighbours = dict[Cell, list[Cell]]


def order_rows(rows: Rows, with_care: bool) -> None:
    """Reorder the rows in place: barycentre sweeps from several starts, keeping the best."""
    cells = [cell for row in rows for cell in row]
    above = {cell: [link.upper for link in cell.above] for cell in cells}
    below = {cell: [link.lower for link in cell.below] for cell in cells}
    _number(rows)
    shuffler = random.Random(0)
    best, fewest = rows[:], None
    starts, sweeps = (_MOST_STARTS, _MOST_SWEEPS) if with_care else (_BRIEF_STARTS, _BRIEF_SWEEPS)
    for start in range(max(1, min(starts, _EFFORT // max(1, len(cells))))):
        downward = start % 2 == 0
        _walk_depth_first(rows, below if downward else above, downward, start > 1, shuffler)
        found, crossings = _improve(rows, above, below, downward, sweeps)
        if fewest is None or crossings < fewest:
            best, fewest = found, crossings
        if not fewest:
            break
    rows[:] = best
    _number(rows)


def _number(rows: Rows) -> None:
    for row in rows:
        for place, cell in enumerate(row):
            cell.place = place


def _walk_depth_first(
    rows: Rows, onward: _Neighbours, downward: bool, shuffled: bool, shuffler: random.Random
) -> None:
    """Order cells as a depth-first walk meets them, which draws any tree without a crossing."""
    met: dict[Cell, int] = {}
    stack = [cell for row in (rows if downward else rows[::-1]) for cell in row][::-1]
    while stack:
        cell = stack.pop()
        if cell not in met:
            met[cell] = len(met)
            following = onward[cell][::-1]
            if shuffled and len(following) > 1:
                shuffler.shuffle(following)
            stack += following
    rows[1:-1] = [sorted(row, key=met.__getitem__) for row in rows[1:-1]]
    _number(rows)


def _improve(
    rows: Rows, above: _Neighbours, below: _Neighbours, downward: bool, sweeps: int
) -> tuple[Rows, int]:
    """Sweep up and down until two sweeps in turn gain nothing. Returns the best order seen."""
    best, fewest = [row[:] for row in rows], _count_crossings(rows, below)
    idle = 0
    for _ in range(sweeps):
        if not fewest or idle == 2:
            break
        downward = not downward
        for row in rows[1:-1] if downward else rows[-2:0:-1]:
            if len(row) > 1:
                _sort_by_barycentre(row, above if downward else below)
        _swap_neighbours(rows, above, below)
        crossings = _count_crossings(rows, below)
        idle += 1
        if crossings < fewest:
            best, fewest, idle = [row[:] for row in rows], crossings, 0
    return best, fewest


def _sort_by_barycentre(row: list[Cell], fixed: _Neighbours) -> None:
    """Sort by the mean place of each cell's neighbours. A cell with none keeps its place."""
    centres: dict[Cell, float] = {}
    for cell in row:
        others = fixed[cell]
        if len(others) == 1:  # most cells are lanes
            centres[cell] = others[0].place
        elif others:
            centres[cell] = sum([other.place for other in others]) / len(others)
    moved = iter(sorted(centres, key=centres.__getitem__))
    row[:] = [next(moved) if cell in centres else cell for cell in row]
    _number([row])


def _swap_neighbours(rows: Rows, above: _Neighbours, below: _Neighbours) -> None:
    for row in rows[1:-1]:
        for _ in range(_MOST_SWAP_PASSES):
            if len(row) < 2 or not _swap_pass(row, above, below):
                break


def _swap_pass(row: list[Cell], above: _Neighbours, below: _Neighbours) -> bool:
    swapped = False
    for place in range(len(row) - 1):
        left, right = row[place], row[place + 1]
        if _excess(above[left], above[right]) + _excess(below[left], below[right]) > 0:
            row[place], row[place + 1] = right, left
            right.place, left.place = place, place + 1
            swapped = True
    return swapped


def _excess(left: list[Cell], right: list[Cell]) -> int:
    """Return how many more pairs of links cross now than would if their cells swapped."""
    excess = 0
    for a in left:
        for b in right:
            excess += (a.place > b.place) - (a.place < b.place)
    return excess


def _count_crossings(rows: Rows, below: _Neighbours) -> int:
    crossings = 0
    for row, next_row in pairwise(rows):
        if len(row) < 2 or len(next_row) < 2:
            continue
        ends: list[int] = []
        for cell in row:
            others = below[cell]
            for other in others:
                crossings += len(ends) - bisect_right(ends, other.place)
            for other in others:
                insort(ends, other.place)
    return crossings
