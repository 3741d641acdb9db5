"""What the page asks for once it has loaded: its panels, data on demand, downloads and uploads."""

import json
import mimetypes
import shutil
from contextlib import nullcontext
from pathlib import PureWindowsPath

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from onnxstep.atomic import replacing
from onnxstep.errors import Error
from onnxstep_app.web import parts
from onnxstep_app.web.messages import explain
from onnxstep_app.web.page import Page
from onnxstep_app.web.sync import sync, to_json
from onnxstep_app.web.workspace import Workspace

# Windows takes these from the registry, where they are often wrong, and browsers then refuse them.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("image/svg+xml", ".svg")


def add_routes(server: Flask, workspace: Workspace) -> None:
    # Through a Dash callback, the renderer's bookkeeping would take half of a step's time.
    @server.post("/sync")
    def exchange() -> Response:
        reply = sync(workspace, json.loads(request.get_data()))
        return Response(reply, mimetype="application/json")

    @server.route("/query/<name>", methods=["GET", "POST"])
    def answer(name: str) -> Response:
        handler = parts.QUERIES.get(name) or abort(404)
        asked = json.loads(request.args.get("q") or request.get_data() or "{}")
        with workspace.worker.reading() if handler.uses_session else nullcontext():
            page = Page(workspace, asked.get("view", {}))
            result = handler.function(page, **asked.get("arguments", {}))
        return result if isinstance(result, Response) else _json(result)

    @server.post("/upload/<batch>")
    def upload(batch: str) -> Response:
        given = PureWindowsPath(request.args.get("name", ""))  # splits at both kinds of slash
        # Only a file in a dropped folder has a way to it, and that starts with a slash.
        is_nested = given.root and not given.drive and ".." not in given.parts
        names = given.parts[1:] if is_nested else [given.name]
        if not names or any(each in ("", ".", "..") or "\0" in each for each in names):
            raise Error("That file has no usable name.")
        folder = workspace.upload_folder(batch)
        if not (path := folder.joinpath(*names)).is_relative_to(folder):  # as with "C:" on Windows
            raise Error("That file has no usable name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary, temporary.open("wb") as target:
            shutil.copyfileobj(request.stream, target, 1 << 20)
        return _json(str(folder / names[0]))

    @server.errorhandler(Exception)
    def refuse(error: Exception) -> Response | HTTPException:
        if isinstance(error, HTTPException):
            return error
        return _json({"error": explain(error)}, 400 if isinstance(error, Error) else 500)


def _json(data: object, status: int = 200) -> Response:
    return Response(to_json(data), status, mimetype="application/json")
