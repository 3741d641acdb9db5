"""Settles what is shown of a tensor: its facets, the view, the slice, and each picture's data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxstep.errors import Error
from onnxstep.tensors import (
    Shape,
    SliceError,
    Tensor,
    describe,
    index_text,
    is_float,
    parse_slice,
    part_text,
    select,
)
from onnxstep_app.web.inspector.containers import open_value
from onnxstep_app.web.inspector.facets import Facet, with_difference
from onnxstep_app.web.inspector.framing import Frame, Json, Labels, frame_of
from onnxstep_app.web.inspector.hooks import Other
from onnxstep_app.web.inspector.options import Options
from onnxstep_app.web.inspector.quantised import Real
from onnxstep_app.web.inspector.tokens import Tokens
from onnxstep_app.web.inspector.views import VIEWS, View, natural, suitable

SMALLEST_PICTURE = 76  # pixels high
CAPTION_PIXELS = 24
MASKED_NOTE = "The difference leaves out padding, as the comparison did."


@dataclass(frozen=True, eq=False)
class Showing:
    facets: Sequence[Facet]
    offered: Sequence[str]
    view: str
    frame: Frame  # of the first facet
    options: Options  # as they took effect: every further choice starts from them
    pictures: Sequence[Json]
    height: int  # of each picture, in pixels
    slice_error: str = ""


def facets_of(
    x: Tensor, real: Real | None, other: Other | None, items: Shape
) -> tuple[list[Facet], str]:
    """Return the tensors to show, and a note if the other can't be compared with this one."""
    theirs = open_value(other.value, items).tensor if other else None
    if other is None or theirs is None:
        note = f"{other.label} has no values to set beside these." if other else ""
        if real is None:
            return [Facet("this", "", x)], note
        stored = Facet("this", "Stored", x)
        return [stored, Facet("real", "Real", real.values, part_for=real.part_for)], note
    this, beside = Facet("this", other.own_label, x), Facet("other", other.label, theirs)
    # Codes are subtracted only from codes whose scale isn't known, as a runtime's own are.
    if real is not None and (other.real is not None or _is_real(theirs, x)):
        this = Facet("this", f"{other.own_label}, real values", real.values)
    if other.real is not None and (real is not None or _is_real(x, theirs)):
        beside = Facet("other", f"{other.label}, real values", other.real)
    try:
        facets = with_difference(this, beside, other.mask)
    except Error as error:
        return [this, beside], f"The difference can't be shown: {error}."
    if len(facets) < 3:
        return facets, f"{describe(this.tensor)} and {describe(beside.tensor)} can't be subtracted."
    return facets, "" if facets[2].mask is None else MASKED_NOTE


def _is_real(x: Tensor, codes: Tensor) -> bool:
    return is_float(x.dtype) and x.dtype != codes.dtype


def show(
    facets: Sequence[Facet], options: Options, labels: Labels, tokens: Tokens | None
) -> Showing:
    x, offered = facets[0].tensor, suitable(facets)
    options, slice_error = _fitted(options, x.shape)
    if facets[-1].part_for and not options.slice:
        options = replace(options, is_typed=True)  # so that all the real values are drawn at first
    name = options.view if options.view in offered else natural(x.shape, x.size, offered)
    view = VIEWS[name]
    frame = frame_of(x.shape, options, view.choose_axes, view.pools)
    frame = replace(frame, labels=labels or (tokens.labels(frame.selection) if tokens else {}))
    apart = [facet for facet in facets[1:] if facet.tensor.shape != x.shape or not view.joint]
    height = options.height // (1 + len(apart)) - CAPTION_PIXELS * bool(apart)
    room = replace(options, height=max(SMALLEST_PICTURE, height))
    pictures = [_picture(view, facet, frame, room, facets) for facet in [facets[0], *apart]]
    before = options.at if len(options.at) == x.ndim else (0,) * x.ndim
    at = tuple(frame.fixed.get(axis, place) for axis, place in enumerate(before))
    chosen = frame.text() if options.slice or options.is_typed else ""
    settled = replace(options, slice=chosen, axes=frame.axes, at=at, corner=(), between=())
    return Showing(facets, offered, name, frame, settled, pictures, room.height, slice_error)


def _fitted(options: Options, shape: Shape) -> tuple[Options, str]:
    """Drop the choices that don't apply to a shape, and say what is wrong with the slice."""
    if options.shape != shape:
        return options.afresh(shape), ""
    focus = options.focus
    if len(focus) != len(shape) or any(map(int.__ge__, focus, shape)):
        options = replace(options, focus=())
    try:
        select(parse_slice(options.slice), shape)
    except SliceError as error:
        return replace(options, slice="", is_typed=False), str(error)
    return options, ""


def _picture(
    view: View, facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]
) -> Json:
    if facet.tensor.shape != frame.shape:
        options = replace(options.afresh(facet.tensor.shape), corner=options.corner)
        if facet.part_for:
            parts = map(part_text, facet.part_for(frame.sliced), facet.tensor.shape)
            options = replace(options, slice=index_text(list(parts)))
        frame = frame_of(facet.tensor.shape, options, view.choose_axes, view.pools)
    picture = {"kind": facet.kind, "frame": frame.describe()}
    if frame.is_empty:
        return {**picture, "problem": "The slice takes no elements."}
    try:
        return {**picture, **view.draw(facet, frame, options, facets)}
    except Error as error:
        return {**picture, "problem": str(error)}
