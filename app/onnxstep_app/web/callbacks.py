"""Gives every page of this process the callbacks that were made with `@dash.callback`.

Dash hands them to the first app that starts, and forgets them. So they are kept here.
"""

import threading
from typing import Any

from dash import Dash, _callback

# By their outputs, so that running a notebook's cell again replaces its callbacks.
_functions: dict[str, Any] = {}
_descriptions: dict[str, Any] = {}
_scripts: dict[str, None] = {}
_lock = threading.Lock()


def adopt_callbacks(app: Dash) -> None:
    with _lock:
        _functions.update(_callback.GLOBAL_CALLBACK_MAP)
        _descriptions.update((each["output"], each) for each in _callback.GLOBAL_CALLBACK_LIST)
        _scripts.update(dict.fromkeys(_callback.GLOBAL_INLINE_SCRIPTS))
        _callback.GLOBAL_CALLBACK_MAP.clear()
        _callback.GLOBAL_CALLBACK_LIST.clear()
        _callback.GLOBAL_INLINE_SCRIPTS.clear()
        app.callback_map = dict(_functions)
        app._callback_list = list(_descriptions.values())
        app._inline_scripts = list(_scripts)
