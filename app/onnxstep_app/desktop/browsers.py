"""Finds and starts the user's browser."""

import os
import shutil
import sys
import threading
import webbrowser

# Those built on Chromium, which can show a page without tabs or an address bar.
_CHROMIUMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"),
    *("microsoft-edge", "brave-browser"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)


def find_browser() -> str | None:
    """Return the path of the browser that ONNXSTEP_BROWSER names, or else of any Chromium."""
    chosen = os.environ.get("ONNXSTEP_BROWSER")
    return next(filter(None, map(shutil.which, [chosen] if chosen else _CHROMIUMS)), None)


def has_screen() -> bool:
    names = ("DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("win32", "darwin") or any(os.environ.get(name) for name in names)


def open_tab(url: str) -> bool:
    """Return whether there was a browser to try. With no screen, it would be a text browser."""
    if not has_screen() and not os.environ.get("BROWSER"):
        return False
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    return True
