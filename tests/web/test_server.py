"""The served command, as a user starts it, and who may talk to it."""

import http.client
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from onnxstep import Session
from onnxstep_app import show
from onnxstep_app.web.server import Server
from onnxstep_app.web.workspace import Workspace
from tests.model.samples import dense


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "onnxstep_app", "--no-browser", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, urlsplit(process.stdout.readline().strip())
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with serving("--port", "0") as (_, address):
        yield address


def get(url, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(url.hostname, url.port, timeout=20)
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    response.text = response.read().decode(errors="replace")
    connection.close()
    return response


def test_it_serves_with_more_files_open_than_select_can_take():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        for _ in range(1100):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        view = stack.enter_context(show(dense(), block=False, browser=False, port=0))
        address = urlsplit(view.url)
        assert get(address, f"/?{address.query}").status == 200


def test_the_token_or_its_cookie_lets_a_request_in(url):
    assert url.hostname == "127.0.0.1"
    first = get(url, f"/?{url.query}")
    assert first.status == 200
    cookie = first.getheader("Set-Cookie").split(";")[0]
    assert get(url, "/assets/js/main.js", Cookie=cookie).status == 200
    # Through an SSH tunnel, the browser names another port.
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert get(url, "/_dash-layout", Cookie=cookie, **tunnel).status == 200


@pytest.mark.parametrize(
    "path",
    ["/", "/?token=wrong", "/?token=%C3%A9", "/_dash-layout", "/assets/logo.svg", "/query/steps"],
)
def test_a_request_without_the_token_is_refused(url, path):
    assert get(url, path).status == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(url, headers):
    assert get(url, f"/?{url.query}", **headers).status == 403


def test_every_route_needs_the_token_and_our_host():
    with Server(Workspace(Session(dense())), port=0) as server:
        url = urlsplit(server.url)
        script = re.search(r'src="(\w+/assets/js/main.js)"', get(url, f"/?{url.query}").text)[1]
        routes = [("GET", f"/{script}")] + [
            (method, re.sub("<[^>]*>", "x", rule.rule))
            for rule in server.app.server.url_map.iter_rules()
            for method in rule.methods
        ]
        assert {("POST", "/_dash-update-component"), ("POST", "/sync")} < set(routes)
        for method, path in routes:
            assert get(url, path, method).status == 403, path
            with_token = f"{path}?{url.query}"
            assert get(url, with_token, method, Host="other.example").status == 403, path
            assert get(url, with_token, method, Origin="http://other.example").status == 403, path
        assert "max-age=31536000" in get(url, f"/{script}?{url.query}").getheader("Cache-Control")


@pytest.mark.parametrize("is_in_jupyter", [True, False])
def test_jupyters_proxy_may_name_its_own_host(monkeypatch, is_in_jupyter):
    for name in ("JPY_PARENT_PID", "JUPYTER_SERVER_URL"):
        monkeypatch.delenv(name, raising=False)
    if is_in_jupyter:
        monkeypatch.setenv("JPY_PARENT_PID", "1")
    with show(dense(), block=False, browser=False, port=0) as view:
        url = urlsplit(view.url)
        proxy = {"Host": "hub.example", "X-Forwarded-Prefix": f"/user/me/proxy/{url.port}"}
        assert get(url, f"/?{url.query}", **proxy).status == (200 if is_in_jupyter else 403)
        assert get(url, "/", **proxy).status == 403
        assert get(url, f"/?{url.query}", **proxy, Origin="http://other.example").status == 403
        assert get(url, f"/?{url.query}", Host="hub.example").status == 403


def test_an_upload_stays_in_its_folder(url):
    response = get(url, f"/upload/batch?name=../../x.npy&{url.query}", "POST", b"data")
    assert response.text.replace("\\\\", "/").endswith('/batch/x.npy"')


def test_a_bad_query_gets_a_sentence(url):
    response = get(url, f"/query/steps?{url.query}", "POST", b"not json")
    assert response.status >= 400
    assert "Traceback" not in response.text


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_busy_port_is_no_failure_and_ctrl_c_ends_it():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with serving("--port", str(port)) as (process, address):
            assert address.port != port
            assert get(address, f"/?{address.query}").status == 200
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
            assert "Traceback" not in process.stderr.read()


def test_the_engine_loads_neither_dash_nor_a_peer():
    code = (
        "import sys, onnxstep; onnxstep.Session, onnxstep.run, onnxstep.backend;"
        "print([m for m in ('dash', 'plotly', 'onnxruntime', 'tract') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_another_host_warns_and_still_needs_the_token():
    # Only the usual spellings count as this machine, so this one is treated as public.
    with serving("--port", "0", "--host", "127.1") as (process, address):
        assert "without encryption" in process.stderr.readline()
        local = address._replace(netloc=f"127.0.0.1:{address.port}")
        assert get(local, "/").status == 403
        assert get(local, f"/?{address.query}", Host=socket.gethostname()).status == 200
        assert get(local, f"/?{address.query}", Host="other.example").status == 403


def test_the_cookie_counts_for_nothing_from_another_site(url):
    cookie = get(url, f"/?{url.query}").getheader("Set-Cookie").split(";")[0]
    assert get(url, "/query/steps", Cookie=cookie, **{"Sec-Fetch-Site": "cross-site"}).status == 403
