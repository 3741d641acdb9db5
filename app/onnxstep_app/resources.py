"""Where the styles, scripts and examples are: in the installed package, or else in the checkout."""

from pathlib import Path

_PACKAGED = Path(__file__).with_name("assets")
ASSETS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "assets"
