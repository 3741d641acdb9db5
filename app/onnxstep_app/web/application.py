"""Puts the Dash application together."""

import importlib
import pkgutil

from dash import Dash
from flask import Flask, request
from werkzeug.middleware.shared_data import SharedDataMiddleware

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

YEAR = 365 * 24 * 3600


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
    app.index_string = _index(_serve_scripts(server))
    # Dash must not start before our modules have defined our components.
    app.renderer = "window.startDash = (hooks) => new DashRenderer(hooks);"
    app.layout = layout
    adopt_callbacks(app)
    add_routes(server, workspace)
    prepare(workspace)
    return app


def _serve_scripts(server: Flask) -> str:
    """Serve them past Flask, for browsers to keep, from a folder whose name changes with them."""
    changed = max(path.stat().st_mtime_ns for path in (ASSETS / "js").rglob("*"))
    folder = f"{changed:x}/assets/js"
    files = {f"/{folder}": str(ASSETS / "js")}
    server.wsgi_app = SharedDataMiddleware(server.wsgi_app, files, cache_timeout=YEAR)  # type: ignore[method-assign]
    return folder


def _index(scripts: str) -> str:
    def preloads(*patterns: str) -> str:
        """A browser would otherwise learn of each module only from the one that imports it."""
        paths = (path for each in patterns for path in sorted((ASSETS / "js").glob(each)))
        link = '<link rel="modulepreload" href="{}/{}/{}">'
        return "".join(link.format(scripts, path.parent.name, path.name) for path in paths)

    styles = (path.read_text(encoding="utf-8") for path in sorted(ASSETS.glob("css/*.css")))
    main = f'<script type="module" src="{scripts}/main.js"></script>'
    pieces = {
        "styles": f'<style id="styles">{"".join(styles)}</style>',
        "first modules": main + preloads("graph/*.js"),
        "later modules": preloads("shell/*.js", "dash/*.js", "*/index.js"),
        "icons": (ASSETS / "icons.svg").read_text(encoding="utf-8"),
    }
    index = (ASSETS / "index.html").read_text(encoding="utf-8")
    for name, piece in pieces.items():
        index = index.replace(f"<!-- {name} -->", piece)
    return index
