"""Both sides' boxes on a detector's picture, as an image for a report or a page."""

import base64
import io
import math
from xml.etree import ElementTree

import numpy as np
import png

from onnxstep.comparison import Comparison, worst_of
from onnxstep.experiments import Boxes, Examples
from onnxstep.tensors import Tensor
from onnxstep.wording import clipped, printable

LEGEND = "Green: ours. Orange: theirs. Thick: unmatched."
WIDTH = 640
MOST_LABELS = 12
_OURS, _THEIRS = "#12b76a", "#f79009"


def boxes_image(comparison: Comparison) -> str | None:
    """Return a data URL, if the metric was of boxes."""
    return _drawn(worst_of(comparison)) if worst_of(comparison).scene else None


def _drawn(worst: Examples) -> str:
    scene, picture = worst.scene, worst.picture
    assert scene is not None
    corners = np.vstack([np.ones((1, 4)), scene.ours.corners, scene.theirs.corners])
    reach = np.nan_to_num(corners, posinf=1).max(0)[2:]
    size = reach if picture is None else np.array(picture.shape[1::-1])
    height = round(WIDTH * min(size[1] / size[0], 2))
    extent = np.ones(2) if reach.max() <= 1.5 else size  # boxes may be given as shares of the sides
    svg = _add(None, "svg", xmlns="http://www.w3.org/2000/svg", width=WIDTH, height=height)
    svg.set("viewBox", f"0 0 {WIDTH} {height}")
    _add(svg, "rect", width="100%", height="100%", fill="#444")
    if picture is not None:
        whole = {"width": "100%", "height": "100%", "preserveAspectRatio": "none"}
        _add(svg, "image", href=_url("png", _png(picture)), **whole)
    scale = np.tile(np.array([WIDTH, height]) / extent, 2)
    _outline(svg, scene.ours, scene.is_found, scale, worst, stroke=_OURS)
    _outline(svg, scene.theirs, scene.is_wanted, scale, worst, stroke=_THEIRS, stroke_dasharray=7)
    return _url("svg+xml", ElementTree.tostring(svg))


def _outline(
    svg: ElementTree.Element,
    boxes: Boxes,
    is_paired: Tensor,
    scale: Tensor,
    worst: Examples,
    **look: object,
) -> None:
    for place, (left, top, right, bottom) in enumerate((boxes.corners * scale).round(1)):
        at = {"x": left, "y": top, "width": max(right - left, 1), "height": max(bottom - top, 1)}
        _add(svg, "rect", **at, **look, fill="none", stroke_width=2 if is_paired[place] else 5)
    for place in np.flatnonzero(~is_paired)[:MOST_LABELS]:
        left, top = (boxes.corners[place] * scale)[:2].round(1)
        number = int(boxes.classes[place])
        halo = {"fill": "#fff", "stroke": "#000", "stroke_width": 4, "paint_order": "stroke"}
        label = _add(svg, "text", x=left, y=max(top - 7, 20), style="font: 22px sans-serif", **halo)
        name = clipped(printable(worst.names.get(number, f"class {number}")), 24)
        label.text = f"{name} {boxes.scores[place]:.2f}"


def _add(parent: ElementTree.Element | None, tag: str, **values: object) -> ElementTree.Element:
    attributes = {name.replace("_", "-"): str(value) for name, value in values.items()}
    if parent is None:
        return ElementTree.Element(tag, attributes)
    return ElementTree.SubElement(parent, tag, attributes)


def _png(picture: Tensor) -> bytes:
    """However it was normalised, its darkest value is black and its lightest white."""
    step = math.ceil(max(picture.shape[:2]) / WIDTH)
    values = np.nan_to_num(picture[::step, ::step].astype(np.float32), posinf=0, neginf=0)
    shades = (values - values.min()) * (255 / (np.ptp(values) or 1))
    height, width, channels = shades.shape
    rows = shades.round().astype(np.uint8).reshape(height, -1)
    png.Writer(width, height, greyscale=channels == 1).write(stream := io.BytesIO(), rows)
    return stream.getvalue()


def _url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
