"""Small heatmaps of both sides and their difference, as PNG inside the report."""

import base64
import io

import numpy as np
import png

from onnxstep.tensors import Shape, Tensor, Value, difference_of, holds_numbers, shrink
from onnxstep.wording import rounded
from onnxstep_app.report.markup import Child, Element, el

ROWS, COLUMNS = 64, 144
SHADES = 31  # of each sign
FULL_QUANTILE = 0.99  # so that one outlier can't wash the others out

# Zero is transparent, so that one picture suits a light page and a dark one.
_BLUE, _RED, _NOT_FINITE = (58, 116, 226), (224, 72, 56), (230, 0, 216)
_PALETTE = np.array([_BLUE] * SHADES + [_RED] * (SHADES + 1) + [_NOT_FINITE], np.uint8)
_OPACITY = np.append(np.abs(np.linspace(-255, 255, 2 * SHADES + 1)), 255).astype(np.uint8)


def heatmaps(ours: Value, theirs: Value, worst: Shape | None) -> Child:
    """Show the matrix that holds the worst element, if the two can be laid side by side."""
    if not (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)):
        return None
    is_drawable = holds_numbers(ours.dtype) and holds_numbers(theirs.dtype) and ours.size > 1
    if ours.shape != theirs.shape or not is_drawable:
        return None
    index = _plane(ours.shape, worst or (0,) * ours.ndim)
    a, b = np.atleast_2d(ours[index], theirs[index])
    planes = (a, b, difference_of(a, b))
    small = [shrink(x[None], ROWS, COLUMNS, 0).values[0].astype(float) for x in planes]
    shared = _reach(np.concatenate(small[:2]))
    where = f"[{', '.join(':' if isinstance(each, slice) else str(each) for each in index)}]"
    return el(
        ".pictures",
        _figure(f"Ours {where}", small[0], shared),
        _figure("Theirs", small[1], shared),
        _figure("Difference", small[2], _reach(small[2])),
    )


def _plane(shape: Shape, through: Shape) -> tuple[int | slice, ...]:
    shown = [axis for axis, size in enumerate(shape) if size > 1][-2:]
    return tuple(slice(None) if axis in shown else at for axis, at in enumerate(through))


def _reach(values: Tensor) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.quantile(sizes, FULL_QUANTILE, method="higher")) if sizes.size else 1.0


def _figure(title: str, values: Tensor, reach: float) -> Element:
    finite = np.isfinite(values)
    levels = np.clip(np.where(finite, values, 0), -reach, reach) / reach
    shades = np.where(finite, np.rint(levels * SHADES) + SHADES, len(_PALETTE) - 1)
    source = f"data:image/png;base64,{base64.b64encode(_png(shades.astype(np.uint8))).decode()}"
    scale = el("span", f"full colour at ±{rounded(reach, 3)}" if values.any() else "all zero")
    return el("figure", el("figcaption", el("b", title), scale), el("img", src=source, alt=title))


def _png(shades: Tensor) -> bytes:
    height, width = shades.shape
    colours = np.column_stack([_PALETTE, _OPACITY]).tolist()
    png.Writer(width, height, palette=colours).write(stream := io.BytesIO(), shades.tolist())
    return stream.getvalue()
