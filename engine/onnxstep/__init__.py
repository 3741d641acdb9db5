"""An interactive debugger for ONNX models. Everything public is named in `__init__.pyi`."""

import lazy_loader

from onnxstep.display import Displayed, Form

# Imported on first use, so that `onnxstep --help` needn't wait for NumPy and onnx.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("backend", "testing")]  # those are modules


def _draw(result: Displayed, form: Form) -> str:
    from onnxstep.present.gists import draw

    return draw(result, form)


Displayed._draw = _draw
