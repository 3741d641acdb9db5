"""ImageDecoder, through Pillow."""

import io
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.installing import install_hint
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, describe

# Only those that ONNX lists: Pillow hands some others to outside programs.
FORMATS = ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")


@op("ImageDecoder", since=20)
def image_decoder(stream: Tensor, /, *, pixel_format: Literal["RGB", "BGR", "Grayscale"]) -> Tensor:
    if stream.dtype != np.uint8 or stream.ndim != 1:
        raise KernelError(f"its input must be a vector of uint8, but is {describe(stream)}")
    pixels = _decode(stream.tobytes(), "L" if pixel_format == "Grayscale" else "RGB")
    return memory.contiguous(pixels[..., ::-1]) if pixel_format == "BGR" else pixels


def _decode(data: bytes, mode: str) -> Tensor:
    try:
        from PIL import Image
    except ImportError:
        raise KernelError(f"decoding images needs Pillow. Run `{install_hint('images')}`") from None
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            memory.check_fits((image.height, image.width, 4), np.uint8)
            if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip and not scale
                grey = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                return np.atleast_3d(np.asarray(grey.convert(mode)))
            return np.atleast_3d(np.asarray(image.convert(mode)))
    except Image.DecompressionBombError as error:
        raise KernelError(f"the image is too large to decode: {error}") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        return np.empty((0, 0, len(mode)), np.uint8)  # ONNX's answer to a broken stream
