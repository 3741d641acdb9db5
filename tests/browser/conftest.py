"""A real browser, and pages served from this process."""

import os
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from onnxstep import Session
from onnxstep_app.desktop.browsers import find_browser
from onnxstep_app.examples import find_example
from onnxstep_app.web.server import Server
from onnxstep_app.web.workspace import Workspace
from tests.browser.driving import launch, wait_until_ready

expect.set_options(timeout=15_000)


@pytest.fixture(scope="session")
def browser():
    if find_browser() is None:
        advice = (
            "No Chromium or Chrome was found. Install one, or set ONNXSTEP_BROWSER to its path."
        )
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    with sync_playwright() as playwright:
        browser = launch(playwright)
        yield browser
        browser.close()


@pytest.fixture
def servers():
    """They outlive the tabs, whose requests in flight would otherwise fail and count as faults."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def window(browser):
    """A blank tab keeps it open, since a new window takes as long as loading the page."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(15_000)
        context.new_page()
        yield context


@pytest.fixture
def new_tab(window, servers):
    """Open a URL. The test fails if a page throws, shows a fault of ours, or calls outside."""
    problems, origins = [], set()
    local = ("http://127.0.0.1", "data:", "blob:")
    listeners = {
        "weberror": lambda error: problems.append(error.error),
        "request": lambda request: request.url.startswith(local) or problems.append(request.url),
    }
    for event, listener in listeners.items():
        window.on(event, listener)

    def open_url(url):
        page = window.new_page()
        origins.add(f"http://{urlsplit(url).netloc}")
        page.goto(url)
        wait_until_ready(page)
        return page

    yield open_url
    for page in window.pages[1:]:
        problems += page.get_by_text("a fault of its own").all_inner_texts()
        page.close()
    for event, listener in listeners.items():
        window.remove_listener(event, listener)
    forget(window, origins)
    assert not problems


def forget(window, origins):
    """Leave nothing for a later test, whose server may get the same port."""
    window.clear_cookies()
    window.clear_permissions()
    tools = window.new_cdp_session(window.pages[0])
    for origin in origins:
        tools.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "all"})
    tools.detach()


@pytest.fixture(scope="session")
def ports():
    """Holds the first server's port. On that, the browser has Dash's scripts compiled already."""
    return [0]


@pytest.fixture
def open_page(new_tab, servers, ports):
    """Serve a model, a Session or the name of an example, and return its page."""

    def serve(model="digits", inputs=None, **settings):
        if isinstance(model, str):
            example = find_example(model)
            model, inputs = example.model, inputs or example.inputs
            settings = example.calls | settings
        session = model if isinstance(model, Session) else Session(model, inputs, **settings)
        server = servers.enter_context(Server(Workspace(session), port=ports[0]))
        ports[0] = ports[0] or server.port
        return new_tab(server.url)

    return serve
