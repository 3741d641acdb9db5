"""The data behind each view of a tensor: never much more than the screen can show."""

import base64
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from onnxstep.errors import Error
from onnxstep.tensors import (
    Number,
    Statistics,
    Tensor,
    as_index,
    channel_statistics,
    chunks,
    compute_dtype,
    highest,
    histogram as count_in_bins,
    is_float,
    outline,
    picked,
    real_numbers,
    shrink,
    softmax_of,
    statistics_of,
)
from onnxstep.wording import rounded
from onnxstep_app.web.inspector.facets import Facet
from onnxstep_app.web.inspector.framing import Frame, Json
from onnxstep_app.web.inspector.options import VIEW_BYTES, Options
from onnxstep_app.web.inspector.text import element

# Of values and offsets, over all facets, before Base64 adds a third.
MOST_BYTES = VIEW_BYTES * 3 // 4
OFFSET_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.uint32)))
CELL_PIXELS = 1.5
SMALLEST_TILE, NUMBERED_TILE, NUMBER_HEIGHT = 14, 44, 13  # pixels; see tiles.js
MOST_CHANNELS = 4096
MOST_LABELS = 512
MOST_LABEL_BYTES = 12_000  # along one axis
MOST_GROUPS = 512
MOST_PROBABLE = 1.001  # rounding may take a probability past 1
BINS = 64
TOP_COUNT = 20
SAMPLES, WORST_SAMPLES = 1500, 100


def pack(values: Tensor) -> Json:
    """Return numbers as a typed array for the browser, which loses no digit of any type."""
    little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return {"type": values.dtype.name, "data": base64.b64encode(little.tobytes()).decode()}


def heatmap(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    rows, columns = options.height / CELL_PIXELS, options.width / CELL_PIXELS
    planes = _planes(facet, frame, frame.take(facet.tensor, 3), rows, columns, facets)
    return {**planes, **_plane_labels(frame)}


def channels(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    stack = frame.take(facet.tensor, 3)[:MOST_CHANNELS]
    count, rows, columns = stack.shape
    aspect = min(4, max(0.25, columns / rows))
    across, width = _tiling(count, aspect, options)
    planes = _planes(facet, frame, stack, width / aspect / CELL_PIXELS, width / CELL_PIXELS, facets)
    return {**planes, **_plane_labels(frame), "across": across, "tile": [width / aspect, width]}


def _tiling(count: int, aspect: float, options: Options) -> tuple[int, float]:
    """Return how many tiles go across, and their width: the most that fits, if that is legible."""

    def width(across: int) -> float:
        row = options.height / math.ceil(count / across)
        fitting = max((row - NUMBER_HEIGHT) * aspect, min(row * aspect, NUMBERED_TILE - 1))
        return min(options.width / across, fitting)

    most = max(1, min(count, options.width // SMALLEST_TILE))
    across = max(range(1, most + 1), key=width)
    return (across, width(across)) if width(across) >= SMALLEST_TILE else (most, SMALLEST_TILE)


def image(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    stack = frame.take(facet.tensor, 3)
    if len(stack) not in (1, 3, 4):
        raise Error(f"An image has 1, 3 or 4 colours, not {len(stack)}. Pick another axis.")
    return _planes(facet, frame, stack[:3], options.height, options.width, facets)


def _planes(
    facet: Facet, frame: Frame, stack: Tensor, rows: float, columns: float, facets: Sequence[Facet]
) -> Json:
    # Every facet gets the same blocks, so that their cells line up.
    value_bytes = sum(compute_dtype(each.tensor.dtype).itemsize for each in facets)
    value_bytes += sum(each.counted is not None for each in facets)
    counted = None if facet.counted is None else frame.take(facet.counted, 3)[: len(stack)]
    rows, columns = max(1, min(rows, stack.shape[1])), max(1, min(columns, stack.shape[2]))
    if (rows, columns) == stack.shape[1:] and stack.size * value_bytes <= MOST_BYTES:
        cells = {"values": pack(real_numbers(stack)), "counted": _flags(counted)}
        return {"size": stack.shape, "block": [1, 1], **cells}
    for offset_type in OFFSET_TYPES:  # the narrowest that reaches across a block
        most = MOST_BYTES // (value_bytes + offset_type.itemsize * len(facets)) // len(stack)
        grid = _at_most(rows, columns, max(1, most))
        sizes = (-(-size // count) for size, count in zip(stack.shape[1:], grid, strict=True))
        if math.prod(sizes) <= 256**offset_type.itemsize:
            break
    if counted is None:
        values, block, offsets = shrink(stack, *grid, facet.statistics.mean or 0.0)
    else:  # a masked element stands for its block only if there is no other
        _, block, offsets = shrink(np.where(counted, real_numbers(stack), 0), *grid, 0.0)
        values, counted = (
            real_numbers(picked(stack, block, offsets)),
            picked(counted, block, offsets),
        )
    cells = {"values": pack(values), "counted": _flags(counted)}
    return {
        "size": values.shape,
        "block": block,
        "offsets": pack(offsets.astype(offset_type)),
        **cells,
    }


def _flags(counted: Tensor | None) -> Json | None:
    return None if counted is None else pack(counted.astype(np.uint8))


def _counted_at(facet: Facet, frame: Frame, places: Tensor | list[int]) -> Json | None:
    """Say which of some places along the shown axis aren't masked."""
    return None if facet.counted is None else _flags(frame.take(facet.counted, 1)[places])


def _counted_values(facet: Facet, frame: Frame) -> Tensor:
    part = frame.take(facet.tensor)
    return part if facet.counted is None else part[frame.take(facet.counted)]


def _at_most(rows: float, columns: float, cells: int) -> tuple[int, int]:
    """Return a grid of about the same proportions, with no more than so many cells."""
    kept = max(1, min(cells, int(rows * min(1, math.sqrt(cells / (rows * columns))))))
    return kept, int(min(columns, cells // kept))


def _plane_labels(frame: Frame) -> Json:
    return {"row_labels": _labels(frame, -2), "column_labels": _labels(frame, -1)}


def _labels(frame: Frame, role: int) -> list[str] | None:
    run = frame.run(role)
    names = frame.names(role, run) if len(run) <= MOST_LABELS else None
    return names if len(json.dumps(names)) <= MOST_LABEL_BYTES else None


def line(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    x, run = frame.take(facet.tensor, 1), frame.run(-1)
    kept = outline(x, options.width)
    return {
        "positions": (run.start + kept * run.step).tolist(),
        "values": pack(real_numbers(x[kept])),
        "counted": _counted_at(facet, frame, kept),
        "column_labels": _labels(frame, -1),
    }


def histogram(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    """Two tensors that are being compared share their bins, and only they are zoomed."""
    x = _counted_values(facet, frame)
    figures = _figures(facet, x)
    if figures.min is None:
        raise Error("No value here is finite." if x.size else "Every value here is masked.")
    is_paired = facet.kind in ("this", "other") and facets[-1].kind == "difference"
    others = [peer for peer in facets[:2] if is_paired and peer is not facet]
    peers = [figures, *(_figures(peer, _counted_values(peer, frame)) for peer in others)]
    is_zoomable = is_paired or facet is facets[0]
    low, high = _value_range(peers, options.between if is_zoomable else ())
    edges, counts = count_in_bins(x, low, high, BINS)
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
        "masked": frame.take(facet.tensor).size - x.size,
        "outside": figures.size - figures.nans - figures.infs - sum(counts),
        "is_zoomable": is_zoomable,
    }


def _value_range(figures: Sequence[Statistics], between: Sequence[float]) -> tuple[Number, Number]:
    ends = [end for each in figures for end in (each.min, each.max) if end is not None]
    low, high = min(ends), max(ends)
    if any(isinstance(end, float) for end in ends):
        low, high = float(low), float(high)
    elif between:
        between = math.ceil(between[0]), math.floor(between[1])
    if between and max(low, between[0]) <= min(high, between[1]):
        return max(low, between[0]), min(high, between[1])
    return low, high


def _figures(facet: Facet, part: Tensor) -> Statistics:
    return facet.statistics if part.size == facet.tensor.size else statistics_of(part)


def by_channel(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    x, run = frame.take(facet.tensor, 1), frame.run(-1)
    group = -(-len(run) // MOST_GROUPS)
    figures = channel_statistics(x, group)
    if facet.counted is not None:  # NaN is left out of every figure but its own count
        rest = channel_statistics(
            np.where(frame.take(facet.counted, 1), real_numbers(x), np.nan), group
        )
        figures = [
            replace(each, nans=whole.nans) for each, whole in zip(rest, figures, strict=True)
        ]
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


def top(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    """The highest values along an axis; of a difference, those of the largest magnitude."""
    x, run = frame.take(facet.tensor, 1), frame.run(-1)
    pieces = map(np.abs, chunks(x)) if facet.kind == "difference" else chunks(x)
    found = highest(pieces, TOP_COUNT // len(facets))
    positions, values = [run[place] for place in found], real_numbers(x[found])
    return {
        "indices": [frame.index(position) for position in positions],
        "positions": positions,
        "labels": frame.names(-1, positions),
        "values": pack(values),
        "texts": [element(x, (place,)) for place in found],
        "counted": _counted_at(facet, frame, found),
        "softmax": _softmax(facet, frame, values),
    }


def _softmax(facet: Facet, frame: Frame, values: Tensor) -> list[float] | None:
    """Return each value's share of its whole axis, unless they are probabilities already."""
    figures = facet.statistics
    if facet.kind == "difference" or not is_float(facet.tensor.dtype) or not frame.axes:
        return None
    if (figures.min or 0) >= 0 and (figures.max or 0) <= MOST_PROBABLE and not figures.infs:
        return None
    axis, index = frame.axes[0], frame.index()
    logits = facet.tensor[as_index((*index[:axis], range(frame.shape[axis]), *index[axis + 1 :]))]
    along = statistics_of(logits)
    if along.max is None or along.nans or along.positive_infs:
        return None
    shares: list[float] = softmax_of(values, logits, along.max).tolist()
    return shares


def scatter(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    """This against the other: an even sample, and the elements that differ most."""
    ours, theirs, apart = (frame.take(each.tensor, 1) for each in facets)
    worst = highest(map(np.abs, chunks(apart)), WORST_SAMPLES)
    sample = np.random.default_rng(0).choice(apart.size, min(apart.size, SAMPLES), replace=False)
    places = np.unravel_index(np.union1d(sample, worst), apart.shape)
    for counted in (each.counted for each in facets):
        if counted is not None:
            is_kept = frame.take(counted, 1)[places]
            places = tuple(each[is_kept] for each in places)
    free = iter(places)
    indices = [
        part.start + next(free) * part.step if isinstance(part, range) else [part] * len(places[0])
        for part in frame.selection
    ]
    return {
        "indices": np.stack(indices, axis=1).tolist() if indices else [[]],
        "this": pack(real_numbers(ours[places])),
        "other": pack(real_numbers(theirs[places])),
        "total": apart.size,
    }
