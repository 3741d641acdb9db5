"""Decides which part of a tensor a view shows, and along which axes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnxstep.tensors import (
    Selection,
    Shape,
    Tensor,
    as_index,
    index_text,
    parse_slice,
    part_text,
    select,
)
from onnxstep.wording import clipped
from onnxstep_app.web.inspector.options import Options

Json = dict[str, Any]
Labels = Mapping[int, Sequence[str]]  # by axis, a name for each position
AxisChooser = Callable[[Mapping[int, int]], list[int]]  # from the free axes' lengths


@dataclass(frozen=True)
class Frame:
    shape: Shape
    sliced: Selection  # what the slice box says, and what is saved
    selection: Selection  # the part of that which is drawn
    axes: Shape  # the shown ones, in the order of the view's roles
    labels: Labels = field(default_factory=dict)

    def take(self, x: Tensor, rank: int = 0) -> Tensor:
        """Return the selected part as a view: shown axes first, padded in front to a rank."""
        free = [axis for axis, part in enumerate(self.selection) if isinstance(part, range)]
        order = [*self.axes, *(axis for axis in free if axis not in self.axes)]
        part = x[as_index(self.selection)].transpose([free.index(axis) for axis in order])
        return part[(*[None] * (rank - part.ndim), ...)]

    def run(self, role: int) -> range:
        """Return the positions along a role's axis. Roles count from the end, as -1 and -2."""
        part = self.selection[self.axes[role]] if -role <= len(self.axes) else range(1)
        return part if isinstance(part, range) else range(part, part + 1)

    def names(self, role: int, positions: Sequence[int]) -> list[str] | None:
        known = self.labels.get(self.axes[role]) if -role <= len(self.axes) else None
        return None if known is None else [clipped(known[position], 40) for position in positions]

    def index(self, *positions: int) -> Shape:
        """Return an element's place in the tensor, from its positions along the shown axes."""
        given = dict(zip(reversed(self.axes), reversed(positions), strict=False))
        return tuple(
            part if isinstance(part, int) else given.get(axis, part.start)
            for axis, part in enumerate(self.selection)
        )

    @property
    def is_empty(self) -> bool:
        return any(isinstance(part, range) and not part for part in self.selection)

    @property
    def fixed(self) -> dict[int, int]:
        """The position of each axis of which only one is taken."""
        return {axis: part for axis, part in enumerate(self.selection) if isinstance(part, int)}

    def text(self, changes: Mapping[int, str] | None = None) -> str:
        """Return the slice in NumPy's syntax, with other texts for some axes."""
        parts = dict(enumerate(map(part_text, self.sliced, self.shape)))
        return index_text(list({**parts, **(changes or {})}.values()))

    def freeing(self, axes: Sequence[int]) -> str:
        """Return the slice with all of those axes, where it takes a single position of them."""
        return self.text({axis: ":" for axis in axes if isinstance(self.sliced[axis], int)})

    def describe(self) -> Json:
        parts = [
            {"text": part_text(taken, size)}
            | (
                {"at": part}
                if isinstance(part, int)
                else {"start": part.start, "step": part.step, "count": len(part)}
            )
            for taken, part, size in zip(self.sliced, self.selection, self.shape, strict=True)
        ]
        return {"shape": self.shape, "axes": self.axes, "parts": parts}


def frame_of(shape: Shape, options: Options, choose: AxisChooser, pools: bool) -> Frame:
    """Fit the user's choices to a view. One that pools keeps the axes that it doesn't show."""
    sliced = select(parse_slice(options.slice), shape)
    selection = list(sliced)
    free = {axis: part for axis, part in enumerate(selection) if isinstance(part, range)}
    axes = choose({axis: len(part) for axis, part in free.items()})
    if len(options.axes) == len(free.keys() & set(options.axes)) == len(axes):
        axes = list(options.axes)
    at = options.at if len(options.at) == len(shape) else (0,) * len(shape)
    for axis, part in free.items():
        if axis not in axes and part and not pools:
            selection[axis] = at[axis] if at[axis] in part else part.start
    is_chosen = options.slice or options.is_typed
    return Frame(shape, sliced if is_chosen else tuple(selection), tuple(selection), tuple(axes))


def last_axes(count: int) -> AxisChooser:
    """Choose the last axes, preferring those longer than 1, and never an image's colours."""

    def choose(lengths: Mapping[int, int]) -> list[int]:
        colour = colour_axis(lengths)
        if count == 3 and colour is not None:
            return image_axes(lengths)
        ranked = sorted(lengths, key=lambda axis: (axis != colour, lengths[axis] > 1, axis))
        return sorted(ranked[-count:]) if count else []

    return choose


def colour_axis(lengths: Mapping[int, int]) -> int | None:
    """Return the axis that holds red, green and blue, if the last three look like an image."""
    axes = list(lengths)[-3:]
    sizes = [lengths[axis] for axis in axes]
    if len(axes) == 3 and sizes[0] == 3 and min(sizes[1:]) > 4:
        return axes[0]
    if len(axes) == 3 and sizes[2] in (3, 4) and min(sizes[:2]) > 4:
        return axes[2]
    return None


def image_axes(lengths: Mapping[int, int]) -> list[int]:
    colour = colour_axis(lengths)
    axes = list(lengths)[-3:]
    return axes if colour is None else [colour, *(axis for axis in axes if axis != colour)]


def channel_axis(lengths: Mapping[int, int]) -> list[int]:
    """Choose axis 1 of NCHW and NCDHW, and the last, the features, of anything else."""
    colour = colour_axis(lengths)
    if colour is not None:
        return [colour]
    return [1] if len(lengths) > 3 and lengths.get(1, 0) > 1 else last_axes(1)(lengths)
