"""Puts the Dash application together."""

import importlib
import pkgutil
from html import escape
from typing import Any

from dash import Dash
from dash.resources import Scripts
from flask import Flask, request

import onnxstep_app.web
from onnxstep_app.resources import ASSETS
from onnxstep_app.web.callbacks import adopt_callbacks
from onnxstep_app.web.commands import report
from onnxstep_app.web.graph.graph_cache import prepare
from onnxstep_app.web.layout import layout
from onnxstep_app.web.messages import explain_in
from onnxstep_app.web.page import WORKSPACE
from onnxstep_app.web.routes import add_routes
from onnxstep_app.web.workspace import Workspace

GRID_LIBRARY = "dash_ag_grid"


class _Scripts(Scripts):
    """The grid's library is as large as all the others together, so it loads after the graph."""

    def get_all_scripts(self, dev_bundles: bool = False) -> Any:
        scripts = super().get_all_scripts(dev_bundles)  # type: ignore[no-untyped-call]
        return [x | {"dynamic": True} if x.get("namespace") == GRID_LIBRARY else x for x in scripts]


def create_app(workspace: Workspace) -> Dash:
    for module in pkgutil.walk_packages(onnxstep_app.web.__path__, "onnxstep_app.web."):
        importlib.import_module(module.name)  # each registers its tabs, dialogs and callbacks
    server = Flask(__name__, static_folder=None)
    server.config[WORKSPACE] = workspace

    @server.before_request
    def adopt_new_callbacks() -> None:
        if request.path == "/":
            adopt_callbacks(app)

    app = Dash(
        __name__,
        server=False,
        title="onnxstep",
        update_title=None,
        assets_folder=str(ASSETS),
        include_assets_files=False,  # our scripts are modules, which import each other
        suppress_callback_exceptions=True,  # tabs and dialogs come and go
        routes_pathname_prefix="/",
        add_log_handler=False,
        enable_mcp=False,
        on_error=lambda error: report({"error": explain_in("A callback", error)}),
    )
    # With every address relative, the page works under whatever prefix a proxy gives it.
    app.init_app(server, requests_pathname_prefix="./")
    app.scripts = _Scripts(serve_locally=True, eager=False)  # type: ignore[no-untyped-call]
    app.index_string = _index(app)
    # Modules run last, and Dash must not start before they have defined our components.
    app.renderer = "window.startDash = (hooks) => new DashRenderer(hooks);"
    app.layout = layout
    adopt_callbacks(app)
    add_routes(server, workspace)
    prepare(workspace)
    return app


def _index(app: Dash) -> str:
    (grid,) = app.get_dist([GRID_LIBRARY])
    styles = (path.read_text(encoding="utf-8") for path in sorted(ASSETS.glob("css/*.css")))
    modules = (path.relative_to(ASSETS).as_posix() for path in sorted(ASSETS.glob("js/**/*.js")))
    pieces = {
        "styles": f'<style id="styles">{"".join(styles)}</style>',
        "modules": "".join(f'<link rel="modulepreload" href="assets/{x}">' for x in modules),
        "grid": f'<meta name="grid-library" content="{escape(grid["url"])}">',
        "icons": (ASSETS / "icons.svg").read_text(encoding="utf-8"),
    }
    index = (ASSETS / "index.html").read_text(encoding="utf-8")
    for name, piece in pieces.items():
        index = index.replace(f"<!-- {name} -->", piece)
    return index
