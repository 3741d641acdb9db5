"""What a tab has chosen to see of a tensor. It is kept in the view state, under `inspect`."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from onnxstep.tensors import Shape

# In a field's choice, the script puts the field's value in place of this private-use character.
VALUE = "\ue000"
# The most that the pictures of one view take. Sent again for another room, they stay under 2 MB.
VIEW_BYTES = 840_000


@dataclass(frozen=True)
class Options:
    """Most were chosen for a tensor of `shape`, and apply to no other."""

    view: str = ""
    shape: Shape = ()
    slice: str = ""  # with none, the view picks a part that it can draw whole
    is_typed: bool = False  # then no view widens the slice
    axes: Shape = ()  # the shown axes, in the order of the view's roles
    at: Shape = ()  # where each axis stands while it isn't shown
    items: Shape = ()  # the way into nested sequences
    focus: Shape = ()  # an element to point out
    corner: Shape = ()  # the first row and column of the table
    between: tuple[float, ...] = ()  # the lowest and highest value that the histogram shows
    linear_counts: bool = False
    own_scales: bool = False  # each channel has its own colour scale
    width: int = 344  # the room for pictures, in pixels
    height: int = 320

    def afresh(self, shape: Shape) -> "Options":
        """Return the options that still apply to a tensor of another shape."""
        unsliced = replace(self, shape=shape, slice="", is_typed=False)
        return replace(unsliced, axes=(), focus=(), corner=(), between=())

    def changed(self, **changes: object) -> dict[str, Any]:
        """Return the view state that holds these options, with changes."""
        kept = {name: v for name, v in vars(self).items() if name not in ("width", "height")}
        return {"inspect": {**kept, **changes}}


def options_of(view: Mapping[str, Any]) -> Options:
    given = view.get("inspect") or {}
    width, height = _numbers(view.get("picture_room"), 2) or (Options.width, Options.height)
    return Options(
        view=str(given.get("view", "")),
        shape=_numbers(given.get("shape")),
        slice=str(given.get("slice", "")),
        is_typed=bool(given.get("is_typed")),
        axes=_numbers(given.get("axes")),
        at=_numbers(given.get("at")),
        items=_numbers(given.get("items")),
        focus=_numbers(given.get("focus")),
        corner=_numbers(given.get("corner"), 2),
        between=_interval(given.get("between")),
        linear_counts=bool(given.get("linear_counts")),
        own_scales=bool(given.get("own_scales")),
        width=min(max(width, 100), 4000),
        height=min(max(height, 100), 2000),
    )


def _numbers(given: object, count: int | None = None) -> Shape:
    """Read a list of positions. Those from a slider arrive as text."""
    if not isinstance(given, list | tuple) or count not in (None, len(given)):
        return ()
    is_sound = all(re.fullmatch(r"[0-9]{1,18}", str(each)) for each in given)
    return tuple(map(int, given)) if is_sound else ()


def _interval(given: object) -> tuple[float, ...]:
    match given:
        case [int() | float() as low, int() | float() as high] if -math.inf < low < high < math.inf:
            return float(low), float(high)
    return ()


def chooses(view: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that make a field, or a list's option, change the view state."""
    return {"data-choice": json.dumps(view)}
