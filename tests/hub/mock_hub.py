"""A server on this machine that answers the few requests of huggingface_hub that we cause."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit
from urllib.request import ProxyHandler, build_opener

import onnx
import pytest
from huggingface_hub import constants, file_download, hf_api

from tests.debug.models import mlp

REPOSITORY = "acme/tiny"
ADDRESS = f"hf://{REPOSITORY}/onnx/model.onnx"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.main, self.downloads = {}, None, []
        self.uses_xet = lambda name: False
        self.is_flowing = threading.Event()  # clear it to stall each download before its end
        self.is_flowing.set()

    def commit(self, files):
        self.main = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[self.main] = files
        return self.main


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if path.startswith(f"/api/models/{REPOSITORY}/tree/"):
            return self._list()
        if not (match := re.fullmatch(r"/(.+?)/resolve/([^/]+)/(.+)", path)):
            return self._answer(404)
        repository, revision, name = match.groups()
        commit = self.server.main if revision == "main" else revision
        refusals = {"acme/gated": (403, "GatedRepo"), "acme/broken": (400, "")}
        if repository != REPOSITORY:
            status, code = refusals.get(repository, (404, "RepoNotFound"))
            return self._answer(status, {"X-Error-Code": code})
        if commit not in self.server.commits:
            return self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        if (data := self.server.commits[commit].get(name)) is None:
            return self._answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if self.command == "GET":
            self.server.downloads.append(name)
        tag = hashlib.sha256(data).hexdigest()
        headers = {"X-Repo-Commit": commit, "ETag": f'"{tag}"'}
        if self.server.uses_xet(name):
            headers |= {"X-Xet-Hash": tag[::-1], "X-Xet-Refresh-Route": path}
        return self._answer(200, headers, data)

    do_HEAD = do_GET

    def _list(self):
        names = self.server.commits[self.server.main]
        entries = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
        self._answer(200, {}, json.dumps(entries).encode())

    def _answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:-1])
            self.server.is_flowing.wait(60)
            self.wfile.write(body[-1:])

    def log_message(self, *_):
        pass


def with_external_data(model, folder):
    """Return the files of a model whose weights are in a folder beside it."""
    (folder / "data").mkdir(parents=True)
    external = {"location": "data/weights.bin", "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, **external)
    return {f"onnx/{n}": (folder / n).read_bytes() for n in ("model.onnx", "data/weights.bin")}


def _fetch(endpoint, *, incomplete_path, xet_file_data, **_):
    with build_opener(ProxyHandler({})).open(endpoint + xet_file_data.refresh_route) as answer:
        incomplete_path.write_bytes(answer.read())


@contextmanager
def mock_hub(folder):
    """The client reads its settings as it is imported, so they are patched where they landed."""
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        patch.setattr(constants, "ENDPOINT", endpoint)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr(constants, "HF_HUB_CACHE", str(folder / "cache"))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        patch.setattr(hf_api.api, "endpoint", endpoint)
        # The client lays out its cache as for any Xet download. Only the transfer is plain HTTP.
        patch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        patch.setattr(file_download, "xet_get", partial(_fetch, endpoint))
        hub.commit(with_external_data(mlp(), folder / "first"))
        try:
            yield hub
        finally:
            hub.is_flowing.set()
            hub.shutdown()
