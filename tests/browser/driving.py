"""Starting a browser, and the few moves that most tests make."""

from playwright.sync_api import expect

from onnxstep_app.desktop.browsers import find_browser

KINDS = {"when": "Condition", "node": "Node", "op": "Operator", "pattern": "Name pattern"}
KINDS |= {"call": "Call", "token": "Token"}


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_browser(), args=["--disable-quic"])


def wait_until_ready(page):
    page.wait_for_selector("#status")


def press(page, keys, step):
    """Press keys, and wait until the run rests with so many steps done."""
    expect(page.locator("dialog[open]")).to_have_count(0)  # it closes just after its work shows
    for key in keys:
        page.keyboard.press(key)
    expect_step(page, step)


def expect_step(page, step):
    expect(
        page.locator(f'#status[data-step="{step}"]:not([data-reason="running"])')
    ).to_be_visible()


def expect_status(page, text):
    expect(page.locator("#status")).to_contain_text(text)


def choose_option(page, label, text):
    field = page.get_by_role("group", name=label, exact=True)
    field.get_by_role("button").click()
    field.get_by_role("option", name=text, exact=True).click()
    expect(field.get_by_role("button")).to_have_text(text)


def add_breakpoint(page, kind, text):
    page.get_by_label("Add a breakpoint").click()
    choose_option(page, "Break on", KINDS[kind])
    page.get_by_label("Breakpoint", exact=True).fill(text)
    page.get_by_label("Breakpoint", exact=True).press("Enter")
    expect(page.get_by_label("Add a breakpoint")).to_be_visible()


def add_watch(page, text):
    page.get_by_label("Add a watch").click()
    page.get_by_label("Watch", exact=True).fill(text)
    page.get_by_label("Watch", exact=True).press("Enter")
    expect(page.get_by_label("Add a watch")).to_be_visible()
