"""The data behind each view of a tensor: never much more than the screen can show."""

import base64
import json
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from onnxstep.errors import Error
from onnxstep.tensors import (
    Number,
    Statistics,
    Tensor,
    channel_statistics,
    chunks,
    compute_dtype,
    highest,
    histogram as count_in_bins,
    is_float,
    outline,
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
BINS = 64
TOP_COUNT = 20
SAMPLES, WORST_SAMPLES = 1500, 100


def pack(values: Tensor) -> Json:
    """Return numbers as a typed array for the browser, which loses no digit of any type."""
    little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return {"type": values.dtype.name, "data": base64.b64encode(little.tobytes()).decode()}


def heatmap(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    rows, columns = options.height / CELL_PIXELS, options.width / CELL_PIXELS
    planes = _planes(facet, frame.take(facet.tensor, 3), rows, columns, facets)
    return {**planes, **_plane_labels(frame)}


def channels(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    stack = frame.take(facet.tensor, 3)[:MOST_CHANNELS]
    count, rows, columns = stack.shape
    aspect = min(4, max(0.25, columns / rows))
    across, width = _tiling(count, aspect, options)
    planes = _planes(facet, stack, width / aspect / CELL_PIXELS, width / CELL_PIXELS, facets)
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
    return _planes(facet, stack[:3], options.height, options.width, facets)


def _planes(
    facet: Facet, stack: Tensor, rows: float, columns: float, facets: Sequence[Facet]
) -> Json:
    # Every facet gets the same blocks, so that their cells line up.
    value_bytes = sum(compute_dtype(each.tensor.dtype).itemsize for each in facets)
    rows, columns = max(1, min(rows, stack.shape[1])), max(1, min(columns, stack.shape[2]))
    if (rows, columns) == stack.shape[1:] and stack.size * value_bytes <= MOST_BYTES:
        return {"size": stack.shape, "block": [1, 1], "values": pack(real_numbers(stack))}
    for offset_type in OFFSET_TYPES:  # the narrowest that reaches across a block
        most = MOST_BYTES // (value_bytes + offset_type.itemsize * len(facets)) // len(stack)
        grid = _at_most(rows, columns, max(1, most))
        sizes = (-(-size // count) for size, count in zip(stack.shape[1:], grid, strict=True))
        if math.prod(sizes) <= 256**offset_type.itemsize:
            break
    values, block, offsets = shrink(stack, *grid, facet.statistics.mean or 0.0)
    places = pack(offsets.astype(offset_type))
    return {"size": values.shape, "block": block, "values": pack(values), "offsets": places}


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
        "column_labels": _labels(frame, -1),
    }


def histogram(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    """Two tensors that are being compared share their bins, and only they are zoomed."""
    figures = _figures(facet, frame)
    if figures.min is None:
        raise Error("No value here is finite.")
    is_paired = facet.kind in ("this", "other") and facets[-1].kind == "difference"
    peers = [_figures(peer, frame) for peer in facets[:2]] if is_paired else [figures]
    is_zoomable = is_paired or facet is facets[0]
    low, high = _value_range(peers, options.between if is_zoomable else ())
    edges, counts = count_in_bins(frame.take(facet.tensor), low, high, BINS)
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


def _figures(facet: Facet, frame: Frame) -> Statistics:
    part = frame.take(facet.tensor)
    return facet.statistics if part.size == facet.tensor.size else statistics_of(part)


def by_channel(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    x, run = frame.take(facet.tensor, 1), frame.run(-1)
    group = -(-len(run) // MOST_GROUPS)
    figures = channel_statistics(x, group)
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
    is_logits = facet.kind != "difference" and _may_be_logits(x, values[0])
    shares = softmax_of(values, x, float(values[0])).tolist() if is_logits else None
    return {
        "indices": [frame.index(position) for position in positions],
        "positions": positions,
        "labels": frame.names(-1, positions),
        "values": pack(values),
        "texts": [element(x, (place,)) for place in found],
        "softmax": shares,
    }


def _may_be_logits(x: Tensor, largest: float) -> bool:
    if not is_float(x.dtype) or not math.isfinite(largest):
        return False
    figures = statistics_of(x)
    total = (figures.mean or 0) * x.size
    return (figures.min or 0) < 0 or abs(total - 1) > 0.01  # else they are probabilities already


def scatter(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    """This against the other: an even sample, and the elements that differ most."""
    ours, theirs, apart = (frame.take(each.tensor, 1) for each in facets)
    worst = highest(map(np.abs, chunks(apart)), WORST_SAMPLES)
    sample = np.random.default_rng(0).choice(apart.size, min(apart.size, SAMPLES), replace=False)
    places = np.unravel_index(np.union1d(sample, worst), apart.shape)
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
