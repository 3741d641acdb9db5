"""Turns the members of one group into rows of cells, with links only between adjacent rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from onnxstep_app.layout.diagram import LIGHT, Net
from onnxstep_app.layout.ranking import assign_ranks, back_edges

# As a net's source or target, what lies beyond the group's border.
OUTSIDE = -1

# A box with more long edges into it than this gathers them into one lane.
_MOST_LANES_IN = 8


class Wiring(NamedTuple):
    """How one group's members are joined. Members and nets are numbered from 0."""

    size: int
    nets: tuple[Net, ...]
    inlets: tuple[int, ...]  # the nets that cross its top, from left to right
    outlets: tuple[int, ...]


class Kind(Enum):
    BOX = auto()
    INLET = auto()  # where a net crosses the top border
    OUTLET = auto()
    LANE = auto()  # where a long edge passes through a row
    TURN = auto()  # where an edge that closes a cycle turns round


@dataclass(slots=True, eq=False)
class Cell:
    kind: Kind
    key: int = 0  # the box, or the net of an inlet or outlet
    rank: int = 0
    place: int = 0  # from the left, in its row
    above: list[Link] = field(default_factory=list)
    below: list[Link] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Link:
    upper: Cell
    lower: Cell
    nets: list[int]  # the one that matters most is first
    weight: float
    is_spine: bool


@dataclass(slots=True)
class _Bundle:
    """Nets that have the same source and targets, and so can share a lane."""

    source: Cell
    targets: list[Cell]
    nets: list[int]
    weight: float
    lead: Cell | None = None


Rows = list[list[Cell]]


def build_rows(wiring: Wiring) -> Rows:
    """Return the rows. The first holds just the inlets and the last the outlets, as ordered."""
    boxes = {box: Cell(Kind.BOX, box) for box in range(wiring.size)}
    top = {net: Cell(Kind.INLET, net) for net in wiring.inlets}
    bottom = {net: Cell(Kind.OUTLET, net) for net in wiring.outlets}
    bundles = _bundle(wiring.nets, boxes, top, bottom)
    inner = list(boxes.values())
    inner += _break_cycles(inner, bundles)
    branches = _branches(bundles)
    eager = {index for index, cell in enumerate(inner) if cell in branches}
    for cell, rank in zip(inner, assign_ranks(_successors(inner, bundles), eager), strict=True):
        cell.rank = rank + 1
    rows: Rows = [[] for _ in range(max((cell.rank for cell in inner), default=0) + 2)]
    for cell in bottom.values():
        cell.rank = len(rows) - 1
    for cell in [*top.values(), *inner, *bottom.values()]:
        rows[cell.rank].append(cell)
    _link(bundles, rows)
    return rows


def _bundle(
    nets: tuple[Net, ...], boxes: dict[int, Cell], top: dict[int, Cell], bottom: dict[int, Cell]
) -> list[_Bundle]:
    bundles: dict[tuple[Cell, frozenset[Cell]], _Bundle] = {}
    for index, net in enumerate(nets):
        source = top[index] if net.source == OUTSIDE else boxes[net.source]
        targets = [bottom[index] if box == OUTSIDE else boxes[box] for box in net.targets]
        bundle = bundles.setdefault((source, frozenset(targets)), _Bundle(source, targets, [], 0))
        leads = net.lead is not None or (net.weight > bundle.weight and not bundle.lead)
        bundle.nets.insert(0 if leads else len(bundle.nets), index)
        if net.lead is not None:
            bundle.lead = targets[net.targets.index(net.lead)]
        bundle.weight = max(bundle.weight, net.weight)
    return list(bundles.values())


def _successors(cells: list[Cell], bundles: list[_Bundle]) -> list[list[int]]:
    index = {cell: number for number, cell in enumerate(cells)}
    successors: list[list[int]] = [[] for _ in cells]
    for bundle in bundles:
        if bundle.source in index:
            successors[index[bundle.source]] += [index[t] for t in bundle.targets if t in index]
    return [list(dict.fromkeys(targets)) for targets in successors]


def _branches(bundles: list[_Bundle]) -> set[Cell]:
    """Return what follows a fork of the main path. Parallel branches read best side by side."""
    onward: dict[Cell, list[Cell]] = {}
    waiting: list[Cell] = []
    for bundle in bundles:
        if bundle.weight > LIGHT:
            onward.setdefault(bundle.source, []).extend(bundle.targets)
        if bundle.weight >= 1 and len(bundle.targets) > 1:
            waiting += bundle.targets
    found: set[Cell] = set()
    while waiting:
        if (cell := waiting.pop()) in onward and cell not in found:
            found.add(cell)
            waiting += onward[cell]
    return found


def _break_cycles(cells: list[Cell], bundles: list[_Bundle]) -> list[Cell]:
    """Send each edge that points up through a turn under its source and one over its target."""
    upward = {(cells[a], cells[b]) for a, b in back_edges(_successors(cells, bundles))}
    turns: list[Cell] = []
    for bundle in bundles[:] if upward else ():
        behind = [target for target in bundle.targets if (bundle.source, target) in upward]
        if behind:
            over, under = Cell(Kind.TURN), Cell(Kind.TURN)
            bundle.targets = [*(t for t in bundle.targets if t not in behind), under]
            bundles.append(_Bundle(over, behind, bundle.nets, bundle.weight / 8))
            bundles.append(_Bundle(over, [under], bundle.nets, bundle.weight / 8))
            turns += [over, under]
    return turns


def _link(bundles: list[_Bundle], rows: Rows) -> None:
    lasts = [max(bundle.targets, key=lambda cell: cell.rank) for bundle in bundles]
    far = [
        last if last.rank - b.source.rank > 1 and last is not b.lead else None
        for b, last in zip(bundles, lasts, strict=True)
    ]
    crowds = Counter(filter(None, far))
    gathered: dict[Cell, list[_Bundle]] = {}
    for bundle, target in zip(bundles, far, strict=True):
        if target and crowds[target] > _MOST_LANES_IN:
            gathered.setdefault(target, []).append(bundle)
            bundle.targets.remove(target)
        if bundle.targets:
            _fan_out(bundle, rows)
    for target, crowd in gathered.items():
        _fan_in(crowd, target, rows)


def _fan_out(bundle: _Bundle, rows: Rows) -> None:
    """Run one lane down to the last target. The others branch off it."""
    start = bundle.source.rank
    trunk = [bundle.source, *_lane(rows, start + 1, max(t.rank for t in bundle.targets))]
    spine_ends = bundle.lead.rank if bundle.lead else start
    for upper, lower in pairwise(trunk):
        _join(upper, lower, bundle.nets, bundle.weight, lower.rank < spine_ends)
    for target in bundle.targets:
        upper = trunk[target.rank - start - 1]
        _join(upper, target, bundle.nets, bundle.weight, target is bundle.lead)


def _fan_in(bundles: list[_Bundle], target: Cell, rows: Rows) -> None:
    """Run one lane down from the first source. The others feed into it."""
    start = min(bundle.source.rank for bundle in bundles)
    trunk = [*_lane(rows, start + 1, target.rank), target]
    nets = [net for bundle in bundles for net in bundle.nets]
    for upper, lower in pairwise(trunk):
        _join(upper, lower, nets, 1)
    for bundle in bundles:
        _join(bundle.source, trunk[bundle.source.rank - start], bundle.nets, bundle.weight)


def _lane(rows: Rows, start: int, stop: int) -> list[Cell]:
    cells = [Cell(Kind.LANE, rank=rank) for rank in range(start, stop)]
    for cell in cells:
        rows[cell.rank].append(cell)
    return cells


def _join(upper: Cell, lower: Cell, nets: list[int], weight: float, is_spine: bool = False) -> None:
    link = Link(upper, lower, nets, weight, is_spine)
    upper.below.append(link)
    lower.above.append(link)
