"""The page under a path prefix, behind a proxy that acts as jupyter-server-proxy does."""

import http.client
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from playwright.sync_api import expect

from onnxstep_app.examples import find_example
from tests.browser.driving import expect_step
from tests.browser.test_places import cell_outputs, listening, show  # noqa: F401 (a fixture)

BASE = "/user/me/"
SETTINGS = (
    f'<script id="jupyter-config-data" type="application/json">{{"baseUrl": "{BASE}"}}</script>'
)


def jupyter(cell, port, strays):
    prefix = f"{BASE}proxy/{port}"

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith(f"{prefix}/"):
                return self.reply(*self.forward())
            if self.path not in (f"{BASE}lab", "/favicon.ico"):
                strays.append(self.path)
            return self.reply(200, [("Content-Type", "text/html")], (SETTINGS + cell).encode())

        do_POST = do_GET

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {**self.headers, "X-Forwarded-Prefix": prefix}
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request(self.command, self.path.removeprefix(prefix), body, headers)
            with connection.getresponse() as answer:
                return answer.status, answer.getheaders(), answer.read()

        def reply(self, status, headers, body):
            self.send_response(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return listening(Proxy)


def test_a_notebook_reaches_the_page_through_jupyters_own_address(browser, cell_outputs):  # noqa: F811
    example, strays = find_example("overflow"), []
    with show(example.model, example.inputs) as view, browser.new_context() as context:
        port = urlsplit(view.url).port
        context.route(f"http://127.0.0.1:{port}/**", lambda route: route.abort())  # no tunnel
        with jupyter(*cell_outputs, port, strays) as near:
            page = context.new_page()
            page.goto(f"http://127.0.0.1:{near}{BASE}lab")
            frame = page.frame_locator("iframe")
            frame.get_by_role("button", name="Step", exact=True).click()
            expect_step(frame, 1)
            expect(frame.locator(".ag-row")).to_have_count(1)
            frame.get_by_role("tab", name="Precision").click()
            frame.get_by_role("button", name="Options…").click()
            frame.get_by_role("button", name="Study", exact=True).click()
            expect(frame.locator(".precision .main-svg").first).to_be_attached()
            assert f"{BASE}proxy/{port}/" in page.get_by_role("link").get_attribute("href")
            page.close()
    assert strays == []
