"""Makes a picture fit an input: its size, its colours, its layout and its scale."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.media import Media
from onnxstep.tensors import dtypes
from onnxstep.tensors.files.failures import check_room, reading
from onnxstep.tensors.files.pictures import Picture, read_picture
from onnxstep.tensors.values import DType, Tensor, shape_text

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
    "none": ([0], [1], "left at 0..{white}"),
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
Size = tuple[int, int]  # width and height
Known = Sequence[int | None]


def picture_tensor(
    path: Path, dtype: DType, known: Known, media: Media, subject: str, notes: list[str]
) -> Tensor:
    """Return a picture for an input of these sizes. Where they are open, it keeps its own."""
    layout, (channels, height, width) = _layout(known, media, subject)
    with reading(path):
        picture = _within(read_picture(path), dtype)
        own_size = picture.pixels.shape[1], picture.pixels.shape[0]
        size = _target_size(own_size, width, height)
        check_room(64 * size[0] * size[1])
        colours = _MODES[channels or 3]
        fit = _fitted if picture.white == 255 else _fitted_deep
        pixels = np.atleast_3d(fit(picture, colours, size, media.crop))
    pixels, scaling = _scaled(pixels, picture.white, dtype, media, subject)
    if media.bgr and channels != 1:
        pixels, colours = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]], "BGR" + colours[3:]
    sizing = f"{'cropped' if media.crop else 'resized'} to {size[0]}×{size[1]}, "
    depth = f"{picture.white.bit_length()}-bit " * (picture.white != 255)
    notes.append(
        f"{subject} is the {own_size[0]}×{own_size[1]} picture '{path.name}', "
        f"{sizing if size != own_size else ''}{depth}{'grey' if channels == 1 else colours}, "
        f"{layout.upper()}, {scaling}."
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


def _target_size(own: Size, width: int | None, height: int | None) -> Size:
    scale = width / own[0] if width else height / own[1] if height else 1
    return width or max(round(own[0] * scale), 1), height or max(round(own[1] * scale), 1)


def _within(picture: Picture, dtype: DType) -> Picture:
    """Only an input of bytes makes a deep picture lose its depth."""
    if picture.white == 255 or not dtypes.is_integer(dtype) or dtype.itemsize > 1:
        return picture
    return Picture(np.rint(picture.pixels * (255 / picture.white)).astype(np.uint8))


def _fitted(picture: Picture, mode: str, size: Size, crop: bool) -> Tensor:
    from PIL import Image

    image = Image.fromarray(picture.pixels)
    if image.mode == "RGBA" and mode != "RGBA":
        # What is under a transparent pixel is arbitrary, so show it on white, as a viewer does.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return _resized(np.asarray(image.convert(mode)), size, crop)


def _fitted_deep(picture: Picture, mode: str, size: Size, crop: bool) -> Tensor:
    """The same in floats, a channel at a time, since Pillow has no deep colours."""
    x, white = np.atleast_3d(picture.pixels).astype(np.float32), picture.white
    alpha = x[..., 3:] if x.shape[2] == 4 else np.full_like(x[..., :1], white)
    if mode != "RGBA":
        x[..., :3] = white + (x[..., :3] - white) * (alpha / white)
    x = x[..., :3]
    if mode != "L":
        x = np.dstack([np.broadcast_to(x, (*x.shape[:2], 3)), alpha])[..., : len(mode)]
    elif x.shape[2] == 3:
        x = x @ _LUMA
    return np.dstack([_resized(plane, size, crop) for plane in x.transpose(2, 0, 1)]).round()


def _resized(pixels: Tensor, size: Size, crop: bool) -> Tensor:
    from PIL import Image, ImageOps

    image, method = Image.fromarray(pixels), Image.Resampling.BILINEAR
    return np.asarray(ImageOps.fit(image, size, method) if crop else image.resize(size, method))


def _scaled(
    pixels: Tensor, white: int, dtype: DType, media: Media, subject: str
) -> tuple[Tensor, str]:
    if media.normalise not in NORMALISATIONS:
        choices = ", ".join(NORMALISATIONS)
        raise InputError(f"'{media.normalise}' is not a normalisation. Use one of {choices}.")
    if dtype == np.int8:
        return pixels.astype(np.int16) - 128, "shifted to -128..127"
    mean, spread, words = NORMALISATIONS[media.normalise if dtypes.is_float(dtype) else "none"]
    if not dtypes.is_float(dtype) or media.normalise == "none":
        return pixels, words.format(white=white)
    if len(mean) not in (1, pixels.shape[2]):
        raise InputError(f"{subject} can't be {words}, which is for 3 channels. Use unit.")
    return (pixels / np.float64(white) - mean) / spread, words
