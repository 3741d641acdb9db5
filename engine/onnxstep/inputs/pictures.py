"""Makes a picture fit an input: its size, its colours, its layout and its scale."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.media import Media
from onnxstep.tensors import dtypes
from onnxstep.tensors.files.failures import check_room, reading
from onnxstep.tensors.files.pictures import open_picture
from onnxstep.tensors.values import DType, Tensor, shape_text

if TYPE_CHECKING:
    from PIL.Image import Image

# For pixels from 0 to 1: the mean to subtract and the spread to divide by, and how to say that.
NORMALISATIONS: dict[str, tuple[Sequence[float], Sequence[float], str]] = {
    "unit": ([0], [1], "scaled to 0..1"),
    "symmetric": ([0.5], [0.5], "scaled to -1..1"),
    "imagenet": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], "normalised as for ImageNet"),
    "clip": (
        [0.48145466, 0.4578275, 0.40821073],
        [0.26862954, 0.26130258, 0.27577711],
        "normalised as for CLIP",
    ),
    "none": ([0], [1 / 255], "left at 0..255"),
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
Known = Sequence[int | None]


def picture_tensor(
    path: Path, dtype: DType, known: Known, media: Media, subject: str, notes: list[str]
) -> Tensor:
    """Return a picture for an input of these sizes. Where they are open, it keeps its own."""
    layout, (channels, height, width) = _layout(known, media, subject)
    with reading(path):
        picture = open_picture(path)
        size = _target_size(picture, width, height)
        check_room(64 * size[0] * size[1])
        resized = _resized(_in_mode(picture, _MODES[channels or 3]), size, media.crop)
    pixels, scaling = _scaled(np.atleast_3d(np.asarray(resized)), dtype, media, subject)
    colours = "grey" if channels == 1 else resized.mode
    if media.bgr and channels != 1:
        pixels, colours = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]], "BGR" + colours[3:]
    sizing = f"{'cropped' if media.crop else 'resized'} to {size[0]}×{size[1]}, "
    notes.append(
        f"{subject} is the {picture.width}×{picture.height} picture '{path.name}', "
        f"{sizing if size != picture.size else ''}{colours}, {layout.upper()}, {scaling}."
    )
    x = pixels.transpose(2, 0, 1) if layout == "nchw" else pixels
    if len(known) == 2:
        return x.reshape(size[::-1])
    batch = (known[0] or 1) if len(known) > 3 else 1
    if batch > 1:
        notes.append(f"{subject} repeats the picture to fill its batch of {batch}.")
    leading = (batch, *[1] * len(known))[: len(known) - 3]
    return np.broadcast_to(x, (*leading, *x.shape))


def _layout(known: Known, media: Media, subject: str) -> tuple[str, Known]:
    """Return the layout, and the channels, height and width that the input asks for."""
    if media.layout not in (None, "nchw", "nhwc"):
        raise InputError(f"'{media.layout}' is not a layout. Use nchw or nhwc.")
    if len(known) == 2:
        return "nhwc", (1, *known)
    if len(known) > 2:
        first, middle, last = known[-3:]
        layouts = {"nchw": (first, middle, last), "nhwc": (last, first, middle)}
        for possible in (_MODES, (None,)):
            for layout, sizes in layouts.items():
                if media.layout in (None, layout) and sizes[0] in possible:
                    return layout, sizes
    as_asked = f" as {media.layout.upper()}" if media.layout else ""
    raise InputError(
        f"{subject} has the shape {shape_text(known)}, which can't take a picture{as_asked}: "
        "that needs a height, a width and 1, 3 or 4 channels."
    )


def _target_size(picture: Image, width: int | None, height: int | None) -> tuple[int, int]:
    scale = width / picture.width if width else height / picture.height if height else 1
    return (
        width or max(round(picture.width * scale), 1),
        height or max(round(picture.height * scale), 1),
    )


def _in_mode(picture: Image, mode: str) -> Image:
    from PIL import Image

    if picture.mode == "RGBA" and mode != "RGBA":
        # What is under a transparent pixel is arbitrary, so show it on white, as a viewer does.
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture.convert(mode)


def _resized(picture: Image, size: tuple[int, int], crop: bool) -> Image:
    from PIL import Image, ImageOps

    method = Image.Resampling.BILINEAR
    return ImageOps.fit(picture, size, method) if crop else picture.resize(size, method)


def _scaled(pixels: Tensor, dtype: DType, media: Media, subject: str) -> tuple[Tensor, str]:
    if media.normalise not in NORMALISATIONS:
        choices = ", ".join(NORMALISATIONS)
        raise InputError(f"'{media.normalise}' is not a normalisation. Use one of {choices}.")
    if dtype == np.int8:
        return pixels.astype(np.int16) - 128, "shifted to -128..127"
    mean, spread, words = NORMALISATIONS[media.normalise if dtypes.is_float(dtype) else "none"]
    if not dtypes.is_float(dtype) or media.normalise == "none":
        return pixels, words
    if len(mean) not in (1, pixels.shape[2]):
        raise InputError(f"{subject} can't be {words}, which is for 3 channels. Use unit.")
    return (pixels / 255 - mean) / spread, words
