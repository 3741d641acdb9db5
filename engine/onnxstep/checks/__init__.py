"""What can be told of a model with no second side."""

import lazy_loader

# What the app may use is listed in `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
