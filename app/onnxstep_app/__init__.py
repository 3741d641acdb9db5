"""The command line and the page. Everything public is named in `__init__.pyi`."""

import lazy_loader

# Imported on first use, so that `onnxstep --help` needn't wait for Dash.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
