"""Dropping files on the page, and answering what it asks."""

import base64

from playwright.sync_api import expect

_DROP = """(target, files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, data] of files) {
    dataTransfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
  }
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def drop(page, *paths, on="body"):
    files = [[path.name, base64.b64encode(path.read_bytes()).decode()] for path in paths]
    page.locator(on).evaluate(_DROP, files)


def drag_in(page, *paths):
    """Drop as the system does, which is the only way to drop a folder."""
    tools = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        tools.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": data})
    tools.detach()


def answer(page, words, choice=None, agree=True):
    question = page.locator("#question-dialog")
    expect(question).to_contain_text(words)
    if choice:
        question.get_by_text(choice).click()
    (page.locator("#question-submit") if agree else question.get_by_text("Cancel")).click()
    expect(question.filter(has_text=words)).to_be_hidden()


def expect_notice(page, words):
    expect(page.locator("#notices")).to_contain_text(words)
