"""Decodes pictures, through Pillow."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from onnxstep.installing import install_hint
from onnxstep.tensors.files.failures import FormatError, check_room
from onnxstep.tensors.values import Tensor

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")
_NATIVE = "L" if sys.byteorder == "little" else "B"


class Picture(NamedTuple):
    pixels: Tensor  # uint8 or uint16: height × width, and × RGB or RGBA unless they are grey
    white: int = 255


def read_picture(path: Path) -> Picture:
    """Return a picture the way up that a viewer shows it, at the depth of its file."""
    try:
        from PIL import Image
    except ImportError:
        raise FormatError(f"pictures need Pillow. Run `{install_hint('images')}`") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            return _decode(path)
    except Image.DecompressionBombError:
        raise FormatError("the picture has too many pixels. Scale it down") from None
    except (FormatError, MemoryError):
        raise
    except Exception:  # each of Pillow's decoders fails in its own way
        raise FormatError("the picture is damaged or truncated. Copy it again") from None


def _decode(path: Path) -> Picture:
    with _open(path) as file:
        check_room(32 * file.width * file.height)
        mode, white = file.mode, _white(file)
        if white > 255 and mode in ("RGB", "RGBA"):
            read = _netpbm_colours if file.format == "PPM" else _deep_colours
            return Picture(read(path), white)
        if mode != "F" and not mode.startswith("I"):
            grey_or_rgb = "L" if mode in ("1", "L") else "RGB"
            return Picture(_upright(file, "RGBA" if file.has_transparency_data else grey_or_rgb))
        pixels = _upright(file)
        if mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
            raise FormatError(
                "the picture holds numbers of unknown range. Save them with numpy.save"
            )
        if file.format == "PPM":  # which Pillow stretches to 16 bits
            pixels = np.rint(pixels * (white / 65535))
        return Picture(pixels.astype(np.uint16), white if white > 255 else 65535)


def _open(path: Path) -> ImageFile:
    from PIL import Image

    Image.init()
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def _upright(file: ImageFile, mode: str | None = None) -> Tensor:
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(file)
    return np.asarray(picture.convert(mode) if mode else picture)


def _white(file: ImageFile) -> int:
    """Return the largest value that the file can hold."""
    if not file.tile:
        return 255
    decoder, _, _, arguments = file.tile[0]
    if decoder in ("ppm", "ppm_plain") and file.mode != "1":
        return int(arguments[-1])  # type: ignore[index]
    packing = _packing(arguments)
    is_deep = file.format in ("PNG", "TIFF", "PPM") and ";16" in packing
    if packing.startswith("RGBa"):  # Pillow divides these by their alpha, a byte at a time
        return 255
    return 65535 if is_deep else 4095 if packing == "I;12" else 255


def _packing(arguments: Any) -> str:
    """Return what Pillow calls the raw mode, such as RGB;16B for big-endian colours."""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _deep_colours(path: Path) -> Tensor:
    """Pillow keeps the high byte of each colour, and the low one if told the wrong byte order."""
    halves = []
    for is_low in (False, True):
        with _open(path) as file:
            is_grey = _packing(file.tile[0][3]) == "LA;16B"
            if is_low:
                file.tile = [_swapped(tile) for tile in file.tile]
            half = _upright(file).astype(np.uint16)
        halves.append(half[..., [1, 1, 1, 3]] if is_grey and is_low else half)
    return halves[0] << 8 | halves[1]


def _netpbm_colours(path: Path) -> Tensor:
    """Pillow would scale these to bytes, so it reads only the header."""
    with _open(path) as file:
        decoder, _, offset, _ = file.tile[0]
        data, count = path.read_bytes()[offset:], 3 * file.width * file.height
        is_plain = decoder == "ppm_plain"
        values = np.array(data.split()) if is_plain else np.frombuffer(data, ">u2", count)
        return values[:count].astype(np.uint16).reshape(file.height, file.width, 3)


def _swapped(tile: Any) -> Any:
    packing = _packing(tile.args)
    is_little = packing[-1].replace("N", _NATIVE) == "L"
    # Grey with alpha has no other byte order, but its four bytes can be had as they are.
    other = "RGBA" if packing == "LA;16B" else packing[:-1] + ("B" if is_little else "L")
    return tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
