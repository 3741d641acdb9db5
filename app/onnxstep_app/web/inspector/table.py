"""The table of values: the cells that are in view, as text."""

from collections.abc import Sequence

from onnxstep.tensors import Shape, holds_numbers, is_integer
from onnxstep.wording import LONGEST_TEXT, clipped
from onnxstep_app.web.inspector.facets import Facet
from onnxstep_app.web.inspector.framing import Frame, Json
from onnxstep_app.web.inspector.options import VIEW_BYTES, Options
from onnxstep_app.web.inspector.text import element

# In pixels, as the style sheet has them.
LINE, HEADING, CHARACTER, PADDING, LABEL, SCROLLBAR = 20, 22, 7, 10, 92, 12
DIGITS = 4
WIDE_CELL = 22  # characters
ESCAPED_CHARACTER = 12  # bytes at most


def table(facet: Facet, frame: Frame, options: Options, facets: Sequence[Facet]) -> Json:
    """Each cell has a line for every facet of this one's shape. None is cut off at the edge."""
    lines = [each for each in facets if each.tensor.shape == facet.tensor.shape]
    is_matrix = len(frame.axes) == 2
    row_role = -2 if is_matrix else -1  # a vector reads better down than across
    runs = (frame.run(row_role), frame.run(-1) if is_matrix else range(1))
    cell = (LINE * len(lines), CHARACTER * max(map(_characters, lines)) + PADDING)
    room = (options.height - HEADING, options.width - _heading_width(frame) - SCROLLBAR)
    fit = [max(1, pixels // each) for pixels, each in zip(room, cell, strict=True)]
    fit[0] = max(1, min(fit[0], VIEW_BYTES // (fit[1] * _cell_bytes(lines, frame))))
    last = [max(0, len(run) - count) for run, count in zip(runs, fit, strict=True)]
    wanted = options.corner or _around(options.focus, frame, runs, fit)
    corner = [max(0, min(place, most)) for place, most in zip(wanted, last, strict=True)]
    rows, columns = (run[at : at + count] for run, at, count in zip(runs, corner, fit, strict=True))
    return {
        "corner": corner,
        "last_corner": last,
        "cell": cell,
        "lines": [{"kind": each.kind, "label": each.label} for each in lines],
        "rows": list(rows),
        "columns": list(columns) if is_matrix else None,
        "row_labels": frame.names(row_role, rows),
        "column_labels": frame.names(-1, columns) if is_matrix else None,
        "cells": [
            [_cell(lines, frame.index(*(row, column)[: len(frame.axes)])) for column in columns]
            for row in rows
        ],
    }


def _characters(facet: Facet) -> int:
    dtype, figures = facet.tensor.dtype, facet.statistics
    if is_integer(dtype):
        return max(5, len(str(figures.min)), len(str(figures.max)))
    return WIDE_CELL if dtype.kind == "c" or not holds_numbers(dtype) else len("−1.234e−38")


def _cell_bytes(lines: Sequence[Facet], frame: Frame) -> int:
    """Return the most that a cell can take to send."""
    text = (WIDE_CELL + LONGEST_TEXT) * ESCAPED_CHARACTER
    figures = (
        6 * _characters(each) if holds_numbers(each.tensor.dtype) else text for each in lines
    )
    return 50 + len(str(frame.shape)) + sum(figures)


def _heading_width(frame: Frame) -> int:
    if not frame.axes:
        return 0
    axis = frame.axes[0]
    label = max((CHARACTER * (len(each) + 1) for each in frame.labels.get(axis, ())), default=0)
    return CHARACTER * len(str(frame.shape[axis])) + PADDING + min(label, LABEL)


def _around(focus: Shape, frame: Frame, runs: Sequence[range], fit: Sequence[int]) -> Shape:
    """Return the first row and column that put an element in the middle."""
    corner = [0, 0]
    for side, axis in enumerate(frame.axes if focus else ()):
        if focus[axis] in runs[side]:
            corner[side] = runs[side].index(focus[axis]) - fit[side] // 2
    return tuple(corner)


def _cell(lines: Sequence[Facet], index: Shape) -> Json:
    return {
        "index": index,
        "short": [clipped(element(each.tensor, index, DIGITS), WIDE_CELL) for each in lines],
        "exact": [element(each.tensor, index) for each in lines],
    }
