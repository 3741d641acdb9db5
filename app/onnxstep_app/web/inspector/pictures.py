"""The data behind each view of a tensor: never much more than the screen can show."""

import base64
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from onnxstep.errors import Error
from onnxstep.tensors import distributions, dtypes
from onnxstep.tensors.shrinking import outline, shrink
from onnxstep.tensors.statistics import Statistics, chunks, holds_numbers, real_numbers, statistics
from onnxstep.tensors.values import Tensor
from onnxstep_app.web.inspector.framing import Frame, Json
from onnxstep_app.web.inspector.options import Options
from onnxstep_app.web.inspector.sides import Side
from onnxstep_app.web.inspector.text import element, rounded

# Of values and offsets, over all sides. Base64 adds a third, which leaves a view under 2 MB.
MOST_BYTES = 1_200_000
CELL_PIXELS = 1.5
SMALLEST_TILE = 14  # pixels
MOST_CHANNELS = 4096
MOST_LABELS = 512
MOST_GROUPS = 512
BINS = 64
TOP_COUNT = 20
SAMPLES, WORST_SAMPLES = 1500, 100
ROW_PIXELS, CHARACTER_PIXELS = 20, 7


def pack(values: Tensor) -> Json:
    """Return numbers as a typed array for the browser, which loses no digit of any type."""
    little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return {"type": values.dtype.name, "data": base64.b64encode(little.tobytes()).decode()}


def heatmap(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    rows, columns = options.height / CELL_PIXELS, options.width / CELL_PIXELS
    planes = _planes(side, frame.take(side.tensor, 3), rows, columns, sides)
    return {**planes, "row_labels": _labels(frame, -2), "column_labels": _labels(frame, -1)}


def channels(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    stack = frame.take(side.tensor, 3)[:MOST_CHANNELS]
    count, rows, columns = stack.shape
    aspect = min(4, max(0.25, columns / rows))
    ideal = math.sqrt(options.width * options.height * aspect / count)
    across = max(1, min(count, round(options.width / ideal), options.width // SMALLEST_TILE))
    width = min(options.width / across, options.height * aspect)
    planes = _planes(side, stack, width / aspect, width, sides)
    return {**planes, "across": across, "tile": [width / aspect, width]}


def image(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    stack = frame.take(side.tensor, 3)
    if len(stack) not in (1, 3, 4):
        raise Error(f"An image has 1, 3 or 4 colours, not {len(stack)}. Pick another axis.")
    return _planes(side, stack[:3], options.height, options.width, sides)


def _planes(side: Side, stack: Tensor, rows: float, columns: float, sides: Sequence[Side]) -> Json:
    # Every side gets the same blocks, so that their cells line up.
    cell_bytes = sum(dtypes.compute_dtype(each.tensor.dtype).itemsize + 4 for each in sides)
    most = max(1, MOST_BYTES // cell_bytes // len(stack))
    rows, columns = max(1, min(rows, stack.shape[1])), max(1, min(columns, stack.shape[2]))
    rows = max(1, min(most, int(rows * min(1, math.sqrt(most / (rows * columns))))))
    columns = int(min(columns, most // rows))
    if (rows, columns) == stack.shape[1:]:
        return {"size": stack.shape, "block": [1, 1], "values": pack(real_numbers(stack))}
    shrunk = [shrink(plane, rows, columns, side.statistics.mean or 0.0) for plane in stack]
    values = np.stack([each.values for each in shrunk])
    offsets = pack(np.array([each.offsets for each in shrunk], np.uint32))
    block = shrunk[0].block
    return {"size": values.shape, "block": block, "values": pack(values), "offsets": offsets}


def _labels(frame: Frame, role: int) -> list[str] | None:
    run = frame.run(role)
    return frame.names(role, run) if len(run) <= MOST_LABELS else None


def line(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    x, run = frame.take(side.tensor, 1), frame.run(-1)
    kept = outline(x, options.width)
    return {
        "positions": (run.start + kept * run.step).tolist(),
        "values": pack(real_numbers(x[kept])),
        "column_labels": _labels(frame, -1),
    }


def histogram(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    """Two tensors that are being compared share their bins."""
    figures = _figures(side, frame)
    peers = [side]
    if side.kind in ("this", "other") and sides[-1].kind == "difference":
        peers = list(sides[:2])
    ends = [
        end
        for each in (figures if peer is side else _figures(peer, frame) for peer in peers)
        for end in (each.min, each.max)
        if end is not None
    ]
    if figures.min is None:
        raise Error("No value here is finite.")
    if any(isinstance(end, float) for end in ends):
        ends = [float(end) for end in ends]
    edges, counts = distributions.histogram(frame.take(side.tensor), min(ends), max(ends), BINS)
    if isinstance(edges[0], int):
        # Each integer sits in the middle of its bar.
        spans = [(rounded(a), rounded(b - 1)) for a, b in pairwise(edges)]
        edges = [edge - 0.5 for edge in edges]
    else:
        spans = [(rounded(a, 5), rounded(b, 5)) for a, b in pairwise(edges)]
    return {
        "edges": edges,
        "counts": counts,
        "spans": [a if a == b else f"{a} to {b}" for a, b in spans],
        "not_finite": figures.nans + figures.infs,
    }


def _figures(side: Side, frame: Frame) -> Statistics:
    part = frame.take(side.tensor)
    return side.statistics if part.size == side.tensor.size else statistics(part)


def by_channel(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    x, run = frame.take(side.tensor, 1), frame.run(-1)
    group = -(-len(run) // MOST_GROUPS)
    starts = range(0, len(run), group)
    figures = [statistics(x[start : start + group]) for start in starts]
    columns = {
        name: [getattr(each, name) for each in figures]
        for name in ("min", "max", "mean", "std", "nans", "infs")
    }
    texts = [
        f"min {rounded(f.min)}, max {rounded(f.max)}\nmean {rounded(f.mean)} ± {rounded(f.std)}"
        + (f"\n{f.nans} NaN, {f.infs} Inf" if f.nans or f.infs else "")
        for f in figures
    ]
    return {"positions": list(run[::group]), "group": group, "texts": texts, **columns}


def top(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    """The highest values along an axis; of a difference, those of the largest magnitude."""
    x, run = frame.take(side.tensor, 1), frame.run(-1)
    pieces = map(np.abs, chunks(x)) if side.kind == "difference" else chunks(x)
    found = distributions.highest(pieces, TOP_COUNT // len(sides))
    positions, values = [run[place] for place in found], real_numbers(x[found])
    is_logits = side.kind != "difference" and _may_be_logits(x, values[0])
    shares = distributions.softmax_of(values, x, float(values[0])).tolist() if is_logits else None
    return {
        "indices": [frame.index(position) for position in positions],
        "positions": positions,
        "labels": frame.names(-1, positions),
        "values": pack(values),
        "texts": [element(x, (place,)) for place in found],
        "softmax": shares,
    }


def _may_be_logits(x: Tensor, highest: float) -> bool:
    if not dtypes.is_float(x.dtype) or not math.isfinite(highest):
        return False
    figures = statistics(x)
    total = (figures.mean or 0) * x.size
    return (figures.min or 0) < 0 or abs(total - 1) > 0.01  # else they are probabilities already


def scatter(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    """This against the other: an even sample, and the elements that differ most."""
    ours, theirs, apart = (frame.take(each.tensor, 1) for each in sides)
    worst = distributions.highest(map(np.abs, chunks(apart)), WORST_SAMPLES)
    sample = np.random.default_rng(0).choice(apart.size, min(apart.size, SAMPLES), replace=False)
    places = np.unravel_index(np.union1d(sample, worst), apart.shape)
    free = iter(places)
    indices = [
        part.start + next(free) * part.step if isinstance(part, range) else [part] * len(places[0])
        for part in frame.selection
    ]
    return {
        "indices": np.transpose(indices).tolist() if indices else [[]],
        "this": pack(real_numbers(ours[places])),
        "other": pack(real_numbers(theirs[places])),
        "total": apart.size,
    }


def table(side: Side, frame: Frame, options: Options, sides: Sequence[Side]) -> Json:
    """A window of cells, with a line in each for every side of this one's shape."""
    lines = [each for each in sides if each.tensor.shape == side.tensor.shape]
    rows, columns = frame.run(-2), frame.run(-1)
    upright = len(frame.axes) == 1  # a vector reads better down than across
    if upright:
        rows, columns = columns, rows
    width = CHARACTER_PIXELS * max(_characters(each) for each in lines) + 12
    fit = (options.height // (ROW_PIXELS * len(lines)) + 1, options.width // width + 1)
    row, column = _corner(frame, options, (rows, columns), fit, upright)
    shown_rows, shown_columns = rows[row : row + fit[0]], columns[column : column + fit[1]]
    cells = [
        [_cell(lines, frame.index(*([r] if upright else [r, c]))) for c in shown_columns]
        for r in shown_rows
    ]
    return {
        "size": [len(rows), len(columns)],
        "corner": [row, column],
        "cell": [ROW_PIXELS * len(lines), width],
        "lines": [{"kind": each.kind, "label": each.label} for each in lines],
        "rows": list(shown_rows),
        "columns": None if len(frame.axes) < 2 else list(shown_columns),
        "row_labels": frame.names(-1 if upright else -2, shown_rows),
        "column_labels": None if upright else frame.names(-1, shown_columns),
        "cells": cells,
    }


def _characters(side: Side) -> int:
    dtype, figures = side.tensor.dtype, side.statistics
    if dtypes.is_integer(dtype):
        return max(4, len(str(figures.min)), len(str(figures.max)))
    return 20 if dtype.kind == "c" or not holds_numbers(dtype) else 9


def _corner(
    frame: Frame, options: Options, runs: tuple[range, range], fit: tuple[int, int], upright: bool
) -> list[int]:
    """Return the table's first row and column: as scrolled to, or else around the focus."""
    wanted = list(options.corner or (0, 0))
    if not options.corner and len(options.focus) == len(frame.shape):
        for side, axis in enumerate(frame.axes[-1:] if upright else frame.axes):
            if options.focus[axis] in runs[side]:
                wanted[side] = runs[side].index(options.focus[axis]) - (fit[side] - 2) // 2
    # The last of those that fit may be cut off, and a row or column goes to the headings.
    lasts = [len(run) - max(1, count - 2) for run, count in zip(runs, fit, strict=True)]
    return [max(0, min(place, last)) for place, last in zip(wanted, lasts, strict=True)]


def _cell(lines: Sequence[Side], index: tuple[int, ...]) -> Json:
    return {
        "index": index,
        "short": [element(each.tensor, index, 4) for each in lines],
        "exact": [element(each.tensor, index) for each in lines],
    }
