"""The ways to look at a tensor, and which of them suit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxstep.tensors import Shape, holds_numbers
from onnxstep_app.web.inspector import pictures
from onnxstep_app.web.inspector.facets import Facet
from onnxstep_app.web.inspector.framing import (
    AxisChooser,
    Frame,
    Json,
    channel_axis,
    colour_axis,
    image_axes,
    last_axes,
)
from onnxstep_app.web.inspector.options import Options
from onnxstep_app.web.inspector.table import table

FEW_VALUES = 24  # so few are better read than drawn


@dataclass(frozen=True)
class View:
    title: str
    draw: Callable[[Facet, Frame, Options, Sequence[Facet]], Json]
    roles: tuple[str, ...]  # what its axes are called
    choose_axes: AxisChooser
    pools: bool = False  # it sums up the axes that it doesn't show
    joint: bool = False  # one picture shows every facet of one shape


_PLANE = ("rows", "columns")
VIEWS = {
    "heatmap": View("Heatmap", pictures.heatmap, _PLANE, last_axes(2)),
    "channels": View("Channels", pictures.channels, ("tiles", *_PLANE), last_axes(3)),
    "image": View("Image", pictures.image, ("colours", *_PLANE), image_axes),
    "values": View("Values", table, _PLANE, last_axes(2), joint=True),
    "histogram": View("Histogram", pictures.histogram, (), last_axes(0), pools=True),
    "scatter": View("Scatter", pictures.scatter, (), last_axes(0), pools=True, joint=True),
    "line": View("Line", pictures.line, ("along",), last_axes(1)),
    "top": View("Top-k", pictures.top, ("along",), last_axes(1)),
    "by_channel": View("By channel", pictures.by_channel, ("channel",), channel_axis, pools=True),
}


def suitable(facets: Sequence[Facet]) -> list[str]:
    x = facets[0].tensor
    if x.size < 2 or not all(holds_numbers(facet.tensor.dtype) for facet in facets):
        return ["values"]
    long_axes = _long_axes(x.shape)
    suits = {
        "channels": long_axes > 2,
        "image": colour_axis(dict(enumerate(x.shape))) is not None,
        "scatter": facets[-1].kind == "difference",
        "by_channel": long_axes > 1,
    }
    return [name for name in VIEWS if suits.get(name, True)]


def natural(shape: Shape, size: int, offered: Sequence[str]) -> str:
    """Return the view for a user who has not chosen one."""
    if size <= FEW_VALUES or len(offered) == 1:
        return "values"
    if "image" in offered and max(shape[:-3], default=1) <= 16 and sorted(shape[-3:])[1] >= 16:
        return "image"
    if len(shape) == 4 and _long_axes(shape[1:]) == 3:
        return "channels"  # feature maps, or attention heads
    return "line" if _long_axes(shape) == 1 else "heatmap"


def _long_axes(shape: Shape) -> int:
    return sum(size > 1 for size in shape)
