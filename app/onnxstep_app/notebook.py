"""Puts a page into a notebook's cell."""

import secrets
import sys
from html import escape
from typing import Any

from onnxstep_app.resources import ASSETS


def notebook_shell() -> Any:
    """Return IPython's shell if this is a notebook's kernel, and otherwise None."""
    module = sys.modules.get("IPython")
    shell = module and module.get_ipython()
    return shell if hasattr(shell, "kernel") else None


def frame_html(url: str, height: int) -> str:
    name, url = f"onnxstep-{secrets.token_hex(4)}", escape(url)
    box = f"height:{height}px;overflow:hidden;border:1px solid #8884"
    style = "display:block;width:100%;height:100%;max-width:none;border:0;transform-origin:0 0"
    script = (ASSETS / "notebook.js").read_text(encoding="utf-8")
    return (
        f'<div style="{box}"><iframe id="{name}" src="{url}" title="onnxstep" style="{style}" '
        'allow="clipboard-write"></iframe></div>'
        f'<a href="{url}" target="_blank" rel="noreferrer">Open in a tab of its own</a>'
        f'<script>{{\n{script}\nadopt(document.getElementById("{name}"));\n}}</script>'
    )


def display_frame(url: str, height: int) -> None:
    from IPython.display import display

    display({"text/html": frame_html(url, height), "text/plain": url}, raw=True)
