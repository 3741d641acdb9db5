"""Decodes pictures, through Pillow."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from onnxstep.tensors.files.failures import FormatError, check_room
from onnxstep.tensors.values import Tensor

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")


def open_picture(path: Path) -> Image:
    """Return a picture the way up that a viewer shows it, with 8 bits a channel."""
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise FormatError("pictures need Pillow. Run: pip install 'onnxstep[images]'") from None
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=formats) as opened:
            check_room(16 * opened.width * opened.height)
            picture = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise FormatError("the picture has too many pixels. Scale it down") from None
    except (FormatError, MemoryError):
        raise
    except Exception:  # each of Pillow's decoders fails in its own way
        raise FormatError("the picture is damaged or truncated. Copy it again") from None
    if picture.mode.startswith("I"):  # 16 bits, which Pillow would clip and not scale
        return Image.fromarray((np.asarray(picture).clip(0, 65535) / 257).round().astype(np.uint8))
    if picture.mode == "F":
        raise FormatError("the picture holds floats of unknown range. Save them with numpy.save")
    is_grey = picture.mode in ("1", "L")
    return picture.convert("RGBA" if picture.has_transparency_data else "L" if is_grey else "RGB")


def read_picture(path: Path) -> Tensor:
    """Return the pixels as uint8: height × width, and × channels unless they are grey."""
    return np.asarray(open_picture(path))
