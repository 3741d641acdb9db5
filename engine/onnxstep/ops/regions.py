"""Boxes on an image: RoiAlign, MaxRoiPool and NonMaxSuppression."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import integer, single
from onnxstep.ops.interpolation import LINEAR, Taps, taps_around
from onnxstep.ops.registry import op
from onnxstep.ops.sliding import per_axis
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64
from onnxstep.tensors.values import Tensor


def _check_regions(x: Tensor, rois: Tensor, width: int) -> None:
    if x.ndim != 4 or rois.ndim != 2 or rois.shape[1] != width:
        raise KernelError(f"it needs an input with 4 axes, and regions of {width} numbers each")
    if not np.isfinite(rois).all():
        raise KernelError("a region has a coordinate that is NaN or infinite")


def _image(x: Tensor, index: int) -> Tensor:
    if not 0 <= index < len(x):
        raise KernelError(f"a region is on image {index}, but the batch has {len(x)} images")
    image: Tensor = x[index]
    return image


def _bin_taps(start: float, length: float, bins: int, ratio: int, size: int) -> Taps:
    """Return the neighbours of evenly spread samples, the same number for each bin."""
    count = bins * (ratio if ratio > 0 else max(math.ceil(length / bins), 0))
    memory.check_fits((8, count), FLOAT64)
    points = start + (np.arange(count) + 0.5) * length / count
    indices, weights = taps_around(points.clip(0, size - 1), LINEAR)
    return Taps(indices.clip(0, size - 1), weights * ((points >= -1) & (points <= size)))


def _align(image: Tensor, rows: Taps, columns: Taps, mode: str) -> Tensor:
    """Return the value of each sample of an image that has its channels last."""
    memory.check_fits((rows.indices.size, columns.indices.size, image.shape[2]), FLOAT64)
    neighbours = image[rows.indices[:, None, :, None], columns.indices[None, :, None, :]]
    weights = rows.weights[:, None, :, None] * columns.weights[None, :, None, :]
    neighbours *= weights.astype(image.dtype)[..., None]
    neighbours[weights == 0] = 0  # even if it is NaN
    # In 'max' mode, ONNX's conformance case takes the largest weighted neighbour.
    samples: Tensor = neighbours.sum((0, 1)) if mode == "avg" else neighbours.max((0, 1))
    return samples


@op("RoiAlign", since=10)
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    /,
    *,
    mode: Literal["avg", "max"],
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = (
        "output_half_pixel"
    ),
) -> Tensor:
    _check_regions(x, rois, 4)
    if batch_indices.shape != rois.shape[:1]:
        raise KernelError(f"it has {len(rois)} regions, but {batch_indices.size} batch indices")
    height, width = per_axis("its output size", (output_height, output_width), 2, 1)
    y = memory.full((len(rois), x.shape[1], height, width), 0, x.dtype)
    shifted = coordinate_transformation_mode == "half_pixel"
    corners = rois * spatial_scale - (0.5 if shifted else 0)
    lengths = np.maximum(corners[:, 2:] - corners[:, :2], -np.inf if shifted else 1).tolist()
    images = memory.copy(np.moveaxis(x, 1, -1))  # so that a neighbour is one contiguous read
    for i, (left, top, _, _) in enumerate(corners.tolist()):
        image = _image(images, int(batch_indices[i]))
        rows = _bin_taps(top, lengths[i][1], height, sampling_ratio, x.shape[2])
        columns = _bin_taps(left, lengths[i][0], width, sampling_ratio, x.shape[3])
        if rows.indices.size and columns.indices.size and image.size:
            samples = _align(image, rows, columns, mode)
            bins = samples.reshape(height, len(samples) // height, width, -1, x.shape[1])
            pooled = bins.mean(1).mean(2) if mode == "avg" else bins.max(1).max(2)
            y[i] = pooled.transpose(2, 0, 1)
    return y


def _bins(first: int, last: int, count: int) -> list[slice]:
    length = max(last - first + 1, 1)
    return [
        slice(max(first + i * length // count, 0), max(first - (-(i + 1) * length // count), 0))
        for i in range(count)
    ]


@op("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, /, *, pooled_shape: Sequence[int], spatial_scale: float
) -> Tensor:
    _check_regions(x, rois, 5)
    height, width = per_axis("pooled_shape", pooled_shape, 2, 1)
    y = memory.full((len(rois), x.shape[1], height, width), 0, x.dtype)
    for roi, out in zip(rois, y, strict=True):
        image, scaled = _image(x, int(roi[0])), (roi[1:] * spatial_scale).tolist()
        left, top, right, bottom = (int(each + math.copysign(0.5, each)) for each in scaled)
        for (i, rows), (j, columns) in itertools.product(
            enumerate(_bins(top, bottom, height)), enumerate(_bins(left, right, width))
        ):
            if (cell := image[:, rows, columns]).size:
                out[:, i, j] = cell.max((1, 2))
    return y


def _corners(boxes: Tensor, centred: int) -> Tensor:
    """Return rows of the two low coordinates, the two high ones and the area."""
    first, second = boxes.T[:2], boxes.T[2:]
    if centred:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.vstack([low, high, (high - low).prod(0)])


def _survivors(corners: Tensor, order: Tensor, most: int, threshold: float) -> list[int]:
    """Take boxes in order, each time dropping the rest that overlap the one taken too much."""
    kept: list[int] = []
    while order.size and len(kept) < most:
        kept.append(int(order[0]))
        best, rest = corners[:, order[:1]], corners.take(order[1:], 1)
        sides = np.minimum(best[2:4], rest[2:4]) - np.maximum(best[:2], rest[:2])
        shared = np.maximum(sides, 0).prod(0)
        order = order[1:][~(shared / (best[4] + rest[4] - shared) > threshold)]
    return kept


@op("NonMaxSuppression", since=10)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    /,
    *,
    center_point_box: Literal[0, 1],
) -> Tensor:
    if scores.ndim != 3 or boxes.shape != (len(scores), scores.shape[2], 4):
        raise KernelError("it needs boxes of batch × box × 4, and scores of batch × class × box")
    most = 0 if most_per_class is None else integer(most_per_class, "limit of boxes")
    threshold = 0 if iou_threshold is None else single(iou_threshold, "iou_threshold")
    if not 0 <= threshold <= 1:
        raise KernelError(f"iou_threshold is {threshold}, but it must lie between 0 and 1")
    selected = []
    for image, classes in enumerate(scores):
        corners = _corners(boxes[image], center_point_box)
        for label, row in enumerate(classes):
            order = np.arange(len(row))
            if score_threshold is not None:
                order = order[row > single(score_threshold, "score_threshold")]
            order = order[np.argsort(-row[order], kind="stable")]
            selected += [(image, label, i) for i in _survivors(corners, order, most, threshold)]
    return np.array(selected, np.int64).reshape(-1, 3)
