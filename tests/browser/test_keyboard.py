"""The page on a small screen, with no mouse."""

import pytest
from playwright.sync_api import expect

from tests.browser.driving import expect_step, press

FOCUSED_PANE = (
    "document.activeElement.closest('#toolbar, #sidebar, #graph, #drawer, #inspector').id"
)


@pytest.fixture
def page(open_page):
    page = open_page()
    page.set_viewport_size({"width": 1280, "height": 720})
    page.wait_for_selector("#graph[data-ready=true]")
    return page


def keys(page, text):
    for key in text.split():
        page.keyboard.press(key)


def test_menus_and_dialogs_give_the_focus_back(page):
    keys(page, "Tab ArrowDown ArrowDown")
    expect(page.get_by_role("button", name="Open…")).to_be_focused()
    keys(page, "Escape")
    expect(page.locator("#model-menu")).to_be_focused()
    keys(page, "Enter End Tab")
    expect(page.locator(".menu[open]")).to_have_count(0)
    keys(page, "Shift+Tab ArrowDown ArrowDown Enter")
    expect(page.get_by_label("Model or saved session", exact=True)).to_be_focused()
    keys(page, "Escape")
    expect(page.locator("#model-menu")).to_be_focused()
    keys(page, "Tab Enter")
    page.get_by_role("button", name="Apply").press("Enter")
    expect(page.locator("dialog")).to_have_count(0)
    expect(page.locator("#inputs")).to_be_focused()


def test_a_dialog_opens_again_before_the_server_has_heard_that_it_closed(page):
    keys(page, "?")
    expect(page.get_by_role("dialog")).to_be_visible()
    held = []
    page.route("**/sync", lambda route: held.append(route))
    with page.expect_request("**/sync"):
        pass  # the page's next poll, which keeps what follows waiting
    keys(page, "Escape")
    page.wait_for_function("!JSON.parse(sessionStorage['onnxstep.view']).view.dialog")
    keys(page, "?")
    page.unroute("**/sync")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_side_form_gives_the_focus_back(page):
    add = page.get_by_label("Add a watch")
    for ending in ("Escape", "Enter"):
        add.press("Enter")
        expect(page.get_by_label("Watch", exact=True)).to_be_focused()
        page.keyboard.type("x.sum()")
        keys(page, ending)
        expect(add).to_be_focused()
    expect(page.locator(".watch")).to_have_count(1)
    press(page, "n", step=1)


def test_panes_tabs_and_tables(page):
    press(page, "c", step=12)
    panes = []
    for _ in range(5):
        keys(page, "F6")
        panes.append(page.evaluate(FOCUSED_PANE))
    assert panes == ["toolbar", "sidebar", "graph", "drawer", "inspector"]
    last = page.locator("#drawer .ag-row", has_text="Softmax")
    expect(last).to_be_in_viewport()
    expect(page.locator("._dash-loading-callback")).to_have_count(0)  # the rows have all come
    last.get_by_role("gridcell").first.press("Home")
    expect(page.locator("#drawer .ag-row.is-selected")).to_contain_text("conv1")
    keys(page, "ArrowDown ArrowDown")
    expect(page.locator("#drawer .ag-row.is-selected")).to_contain_text("conv2")
    keys(page, "Enter")
    expect_step(page, 3)
    page.get_by_role("tab", name="Steps").press("ArrowLeft")
    expect(page.get_by_role("tab", name="Findings")).to_have_attribute("aria-selected", "true")


def test_the_outline_and_a_nodes_menu(page):
    keys(page, "F6 F6 End ArrowUp Enter")
    expect(page.locator(".outline-row[aria-selected=true]")).to_contain_text("scores")
    keys(page, "m")
    page.get_by_role("menuitem", name="Run to").press("Enter")
    expect_step(page, 10)


def test_a_narrow_window_keeps_room_for_the_graph(page):
    page.set_viewport_size({"width": 900, "height": 720})
    expect(page.get_by_label("Keys and help")).to_be_in_viewport(ratio=1)
    assert page.locator("#graph").bounding_box()["width"] > 300
    page.get_by_role("tab", name="Findings").click()
    expect(page.locator("#tab-body")).to_contain_text("No faults")
    page.get_by_role("tab", name="Precision").click()
    expect(page.get_by_role("button", name="Try float16")).to_be_in_viewport(ratio=1)
    assert page.locator("#drawer").bounding_box()["height"] > 200


def test_the_toolbar_and_the_help_fit(page):
    expect(page.get_by_label("Keys and help")).to_be_in_viewport(ratio=1)
    keys(page, "?")
    expect(page.locator(".keys p").last).to_be_in_viewport(ratio=1)
