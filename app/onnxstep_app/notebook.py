"""Puts a page into a notebook's cell."""

import secrets
import sys
from html import escape
from typing import Any

# To a browser, localhost and 127.0.0.1 are different sites, and it may keep no cookie and no
# storage for a frame from another site. So the frame takes the notebook's name for this machine.
_SAME_SITE = """<script>
if (location.hostname === "localhost") {
  const frame = document.getElementById("%s");
  if (frame) frame.src = frame.src.replace("//127.0.0.1:", "//localhost:");
}
</script>"""


def notebook_shell() -> Any:
    """Return IPython's shell if this is a notebook's kernel, and otherwise None."""
    module = sys.modules.get("IPython")
    shell = module and module.get_ipython()
    return shell if hasattr(shell, "kernel") else None


def frame_html(url: str, height: int) -> str:
    name, url = f"onnxstep-{secrets.token_hex(4)}", escape(url)
    style = f"width:100%;height:{height}px;border:1px solid #8884;box-sizing:border-box"
    return (
        f'<iframe id="{name}" src="{url}" title="onnxstep" style="{style}" '
        'allow="clipboard-write"></iframe>'
        f'<a href="{url}" target="_blank" rel="noreferrer">Open in a tab of its own</a>'
        f"{_SAME_SITE % name}"
    )


def display_frame(url: str, height: int) -> None:
    from IPython.display import display

    display({"text/html": frame_html(url, height), "text/plain": url}, raw=True)
