"""What the layout takes and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

ROOT = 0
# The weight of a net that is mere bookkeeping. What makes only such nets goes beside its reader.
LIGHT = 0.15

Point = tuple[float, float]


class Box(NamedTuple):
    """A node, or a group at its closed size. A box is a group if another names it as parent."""

    width: float
    height: float
    parent: int = ROOT


class Net(NamedTuple):
    """One value, from the box that makes it to the boxes that read it."""

    source: int
    targets: Sequence[int]
    weight: float = 1.0  # heavier nets are kept straighter; 1 is for the main path
    # For a net of the diagram's one spine, which is drawn dead straight: the target next on it.
    lead: int | None = None


@dataclass(frozen=True)
class Diagram:
    """Boxes and nets, each known by its index.

    Box 0 is the root, and a group comes before its members. Where a cycle leaves a choice, the
    earlier box is drawn higher.
    """

    boxes: Sequence[Box]
    nets: Sequence[Net]


class Frame(NamedTuple):
    """Where a box is drawn."""

    box: int
    x: float
    y: float
    width: float
    height: float


class Room(NamedTuple):
    """The space for a label on each side of a route, so far below its start."""

    left: float
    right: float
    drop: float


class Route(NamedTuple):
    """A stretch of one or more nets.

    Each point joins the next by a curve that leaves and arrives vertically. Two points at one
    height make a U-turn: over the top if they run left to right, else underneath.
    """

    nets: Sequence[int]
    points: Sequence[Point]
    arrow: bool  # whether it ends at a closed box
    room: Room | None = None  # on the first stretch out of a closed box


@dataclass(frozen=True)
class Drawing:
    frames: list[Frame]  # the root first, and each group before its members
    routes: list[Route]
