"""The page's HTML, with our styles, icons and scripts written into it.

Some eighty requests for small files would take longer than all the rest of loading.
"""

import base64
import json
import posixpath
import re

from onnxstep_app.resources import ASSETS

_RELATIVE_IMPORT = re.compile(r'(\bfrom |^import )"(\.[^"]*)"', re.MULTILINE)


def document() -> str:
    """Return the template that Dash fills in."""
    styles = "\n".join(map(_text, _names("css/**/*.css")))
    modules = {f"assets/{name}": _module_url(name) for name in _names("js/**/*.js")}
    pieces = {
        "styles": f"<style>{styles}</style>",
        "modules": f'<script type="importmap">{json.dumps({"imports": modules})}</script>',
        "icons": _text("icons.svg"),
    }
    return re.sub(r"<!-- (\w+) -->", lambda found: pieces[found[1]], _text("index.html"))


def _module_url(name: str) -> str:
    """A data URL has no folder, so each import is given the name that the import map knows."""

    def by_full_name(found: re.Match[str]) -> str:
        return found[1] + json.dumps(posixpath.normpath(f"assets/{name}/../{found[2]}"))

    source = _RELATIVE_IMPORT.sub(by_full_name, _text(name))
    source += f"\n//# sourceURL=assets/{name}"  # for stack traces and the browser's debugger
    return f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"


def _names(pattern: str) -> list[str]:
    return [path.relative_to(ASSETS).as_posix() for path in sorted(ASSETS.glob(pattern))]


def _text(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")
