"""Puts the Dash application together."""

import importlib
import pkgutil
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output

import onnxstep_app.web
from onnxstep_app.resources import ASSETS
from onnxstep_app.web.frame import frame
from onnxstep_app.web.graph.atlas import prepare
from onnxstep_app.web.routes import add_routes
from onnxstep_app.web.sync import sync
from onnxstep_app.web.workspace import Workspace


def create_app(workspace: Workspace) -> Dash:
    for module in pkgutil.walk_packages(onnxstep_app.web.__path__, "onnxstep_app.web."):
        importlib.import_module(module.name)  # each registers its parts
    app = Dash(
        __name__,
        title="onnxstep",
        update_title=None,
        assets_folder=str(ASSETS),
        include_assets_files=False,
        index_string=_index(),
        add_log_handler=False,
    )
    # Modules load late, and Dash must not start before they have defined our component.
    app.renderer = "window.startDash = () => new DashRenderer();"
    app.layout = frame()
    add_routes(app.server, workspace)

    # One output for all the panels, since Dash's own work for a step grows with their number.
    @app.callback(Output("reply", "data"), Input("request", "data"), prevent_initial_call=True)
    def answer(request: dict[str, Any]) -> dict[str, Any]:
        return sync(workspace, request)

    app.clientside_callback(ClientsideFunction("onnxstep", "start"), Input("app", "id"))
    prepare(workspace)
    return app


def _index() -> str:
    def urls(pattern: str) -> list[str]:
        return [
            f"assets/{path.relative_to(ASSETS).as_posix()}" for path in sorted(ASSETS.glob(pattern))
        ]

    links = [f'<link rel="stylesheet" href="{url}">' for url in urls("css/**/*.css")]
    # Naming every module spares the browser a round trip for each level of imports.
    links += [f'<link rel="modulepreload" href="{url}">' for url in urls("js/**/*.js")]
    template = (ASSETS / "index.html").read_text(encoding="utf-8")
    return template.replace("<!-- links -->", "\n".join(links))
