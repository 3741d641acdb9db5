"""Puts the Dash application together."""

import importlib
import pkgutil
from typing import Any

from dash import ClientsideFunction, Dash, Input

import onnxstep_app.web
from onnxstep_app.resources import ASSETS
from onnxstep_app.web.document import document
from onnxstep_app.web.frame import frame
from onnxstep_app.web.graph.graph_cache import prepare
from onnxstep_app.web.routes import add_routes
from onnxstep_app.web.workspace import Workspace

# Dash links these whether or not a page has any of their components.
_UNUSED_SCRIPTS = ("/dash/dcc/", "/dash/dash_table/", "/dash/deps/polyfill")


class _Application(Dash):
    def interpolate_index(self, *arguments: Any, **pieces: Any) -> Any:
        tags = pieces["scripts"].splitlines()
        used = [tag for tag in tags if not any(name in tag for name in _UNUSED_SCRIPTS)]
        return Dash.interpolate_index(self, *arguments, **{**pieces, "scripts": "\n".join(used)})


def create_app(workspace: Workspace) -> Dash:
    for module in pkgutil.walk_packages(onnxstep_app.web.__path__, "onnxstep_app.web."):
        importlib.import_module(module.name)  # each registers its parts
    app: Dash = _Application(
        __name__,
        title="onnxstep",
        update_title=None,
        assets_folder=str(ASSETS),
        include_assets_files=False,
        index_string=document(),
        add_log_handler=False,
    )
    # Modules load late, and Dash must not start before they have defined our component.
    app.renderer = "window.startDash = () => new DashRenderer();"
    app.layout = frame()
    app.clientside_callback(ClientsideFunction("onnxstep", "start"), Input("app", "id"))
    add_routes(app.server, workspace)
    prepare(workspace)
    return app
