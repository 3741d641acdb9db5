"""The page in a notebook's frame, beside a live session, through a tunnel, and with the Hub."""

import json
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

import onnxstep
import onnxstep_app
from tests.browser.driving import add_watch, expect_status, expect_step, press
from tests.browser.dropping import drop
from tests.browser.test_files import from_menu
from tests.debug.models import X, counting_loop, mlp
from tests.hub.mock_hub import ADDRESS, mock_hub
from tests.web.test_server import serving


def show(*subject):
    return onnxstep_app.show(*subject, block=False, browser=False, port=0)


@contextmanager
def listening(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def forwarding(port):
    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                threading.Thread(target=copy, args=(self.request, far), daemon=True).start()
                copy(far, self.request)

    return listening(Forwarder)


def hosting(html):
    class Notebook(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    return listening(Notebook)


@pytest.fixture
def cell_outputs(monkeypatch):
    """Pose as a notebook's kernel, and collect what is displayed."""
    outputs, shell = [], SimpleNamespace(kernel=None, execution_count=1)
    display = SimpleNamespace(display=lambda bundle, raw: outputs.append(bundle["text/html"]))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    return outputs


def open_model(page, path, inputs=""):
    from_menu(page, "Open…")
    page.get_by_label("Model or saved session", exact=True).fill(str(path))
    page.locator("#open-inputs").fill(str(inputs))
    page.keyboard.press("Enter")


@pytest.mark.parametrize(
    ("host", "runs_scripts"), [("127.0.0.1", True), ("localhost", True), ("localhost", False)]
)
def test_a_notebook_shows_the_page_in_its_cell(browser, cell_outputs, host, runs_scripts):
    with show(mlp()) as view, browser.new_context() as context:
        view._ipython_display_()  # as the cell's result, which must not show it twice
        (html,) = cell_outputs
        with hosting(html if runs_scripts else html.partition("<script>")[0]) as port:
            page = context.new_page()
            page.goto(f"http://{host}:{port}/")
            frame = page.frame_locator("iframe")
            frame.get_by_role("button", name="Step", exact=True).click()
            expect_step(frame, 1)


def test_the_page_and_the_script_share_a_session(new_tab):
    session = onnxstep.Session(mlp(), {"x": X})
    with show(session) as view:
        page = new_tab(view.url)
        add_watch(page, "x.sum()")
        session.step()
        expect_step(page, 1)
        session.edit("product", np.ones((2, 3), np.float32))
        expect(page.locator("button.watch, .side-row.watch").first).to_contain_text("6")
        press(page, "n", step=2)
        assert session.step().node.name == "third"


def test_pause_in_the_page_stops_the_scripts_call(new_tab):
    session, stops = onnxstep.Session(counting_loop(10**9), max_iterations=10**9), []
    with show(session) as view:
        page = new_tab(view.url)
        script = threading.Thread(target=lambda: stops.append(session.resume()))
        script.start()
        page.get_by_role("button", name="Pause").click()
        script.join(60)
        assert stops[0].reason == "paused"
        expect_step(page, stops[0].step)


def test_a_comparison_is_shown_and_stays_its_owners(new_tab):
    other = mlp()
    other.graph.node[3].op_type = "Tanh"
    with onnxstep.compare(mlp(), other, {"x": X}) as comparison, show(comparison) as view:
        page = new_tab(view.url)
        expect(page.locator("#verdict")).to_contain_text("third")
        expect_status(page, "third")
        page.locator("#against-menu").click()
        page.get_by_role("button", name="Stop comparing").click()
        expect(page.locator("#verdict")).to_have_count(0)
        expected = np.tanh(view.session.tensor("biased"))
        np.testing.assert_allclose(comparison.theirs("hidden"), expected, rtol=1e-5)


def test_everything_goes_through_a_tunnel_on_another_port(new_tab, tmp_path):
    onnx.save(mlp(), tmp_path / "mlp.onnx")
    with show(counting_loop()) as view, forwarding(far := urlsplit(view.url).port) as near:
        page, asked = new_tab(view.url.replace(f":{far}", f":{near}")), set()
        page.on("request", lambda request: asked.add(urlsplit(request.url).port))
        page.reload()
        page.wait_for_selector("#graph[data-ready=true]")
        drop(page, tmp_path / "mlp.onnx")
        expect(page.locator("#model-menu")).to_have_text("mlp.onnx")
        press(page, "nn", step=2)
        assert asked - {None} == {near}


def test_the_dialogs_take_a_hub_address(open_page, tmp_path):
    page = open_page()
    with mock_hub(tmp_path) as hub:
        hub.is_flowing.clear()
        open_model(page, ADDRESS)
        expect(page.get_by_label("Download", exact=True)).to_be_visible()
        hub.is_flowing.set()
        expect(page.locator("#model-menu")).to_have_text("model.onnx")
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect_step(page, 0)  # while the model is still opening, c would pause
        press(page, "c", step=4)
        page.locator("#against-menu").click()
        page.get_by_role("button", name="A second model").click()
        page.get_by_label("File or folder", exact=True).fill(ADDRESS)
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_have_attribute("data-verdict", "match")


def test_recent_files_outlast_the_process(open_page, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXSTEP_CONFIG", str(tmp_path))
    (tmp_path / "recent.json").write_text("{ damaged")
    onnx.save(mlp(), tmp_path / "mlp.onnx")
    np.save(tmp_path / "x.npy", X)
    with serving(str(tmp_path / "mlp.onnx"), "-i", str(tmp_path / "x.npy"), "--port", "0"):
        page = open_page()
    from_menu(page, "mlp.onnx")
    expect(page.locator("#model-menu")).to_have_text("mlp.onnx")
    add_watch(page, 't["x"].sum()')
    expect(page.locator(".watch .value")).to_have_text(f"{X.sum():g}")
    (tmp_path / "x.npy").unlink()
    from_menu(page, "mlp.onnx")
    expect(page.locator("#notices")).to_contain_text("x.npy")
    expect(page.locator(".watch .value")).to_have_text(f"{X.sum():g}")  # they stay as they were
    from_menu(page, "Clear this list")
    expect(page.locator(".recent")).to_have_count(0)


def test_a_newer_versions_list_is_left_alone(open_page, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXSTEP_CONFIG", str(tmp_path))
    (tmp_path / "recent.json").write_text(newer := json.dumps({"version": 99}))
    onnx.save(mlp(), tmp_path / "mlp.onnx")
    page = open_page()
    open_model(page, tmp_path / "mlp.onnx")
    expect(page.locator("#model-menu")).to_have_text("mlp.onnx")
    assert (tmp_path / "recent.json").read_text() == newer
