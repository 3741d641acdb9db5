"""A real browser, and pages served from this process."""

import os
from contextlib import ExitStack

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


@pytest.fixture
def new_tab(browser, servers):
    """Open a URL. The test fails if a page throws, shows a fault of ours, or calls outside."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(15_000)
    problems = []
    local = ("http://127.0.0.1", "data:", "blob:")
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))

    def open_url(url):
        page = context.new_page()
        page.goto(url)
        wait_until_ready(page)
        return page

    yield open_url
    for page in context.pages:
        problems += page.get_by_text("a fault of its own").all_inner_texts()
    context.close()
    assert not problems


@pytest.fixture
def open_page(new_tab, servers):
    """Serve a model, a Session or the name of an example, and return its page."""

    def serve(model="digits", inputs=None, **settings):
        if isinstance(model, str):
            example = find_example(model)
            model, inputs = example.model, inputs or example.inputs
        session = model if isinstance(model, Session) else Session(model, inputs, **settings)
        return new_tab(servers.enter_context(Server(Workspace(session), port=0)).url)

    return serve
