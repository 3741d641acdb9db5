"""The Profile tab, and what it adds to the graph and the inspector."""

import json
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.driving import press
from tests.profile.models import layers, named


def start(page, button="Profile in NumPy"):
    page.get_by_role("tab", name="Profile").click()
    page.get_by_role("button", name=button).click()


def show(page, name):
    page.get_by_role("group", name="Profile view").get_by_text(name).click()
    return page.locator(f'[data-shows="{name}"]')


def expect_selected(page, text):
    expect(page.locator("#inspector .address")).to_contain_text(text)


def test_the_table_sorts_selects_and_exports(open_page):
    page = open_page(layers())
    start(page)
    expect(page.locator(".profile-summary")).to_contain_text("in NumPy, 5 runs")
    page.get_by_role("columnheader", name="FLOP", exact=True).click()
    rows = page.locator(".profile .ag-row")
    expect(rows.nth(1)).to_contain_text("66 k")
    page.get_by_role("columnheader", name="Node", exact=True).click()
    rows.nth(1).click()
    expect_selected(page, "/first/Relu")
    expect(page.locator(".profile-facts")).to_contain_text("In NumPy")
    expect(show(page, "Scopes")).to_contain_text("second/norm")
    expect(show(page, "Operators")).to_contain_text("MatMul")
    page.locator(".profile summary", has_text="Export").click()
    with page.expect_download() as download:
        page.get_by_text("Chrome trace").click()
    events = json.loads(Path(download.value.path()).read_text())["traceEvents"]
    assert sum(each["ph"] == "X" for each in events) == 12


def test_each_chart_selects_nodes_and_keeps_names_as_text(open_page):
    page = open_page(named("<b>bold</b>"))
    start(page)
    for chart, mark in [
        ("Timeline", ".trace.bars .point"),
        ("Memory", ".scatterlayer .point"),
        ("Icicle", ".slice:has-text('Relu')"),
    ]:
        show(page, "Nodes").get_by_text("Neg#1").click()
        expect_selected(page, "Neg#1")
        marks = show(page, chart).locator(mark)
        expect(marks.first).to_be_attached()
        leftmost = min(marks.all(), key=lambda each: each.bounding_box()["x"])
        box = leftmost.bounding_box()
        if chart == "Memory":
            box = page.locator(".profile .nsewdrag").bounding_box() | {"width": 60}
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
        expect(page.locator(".profile .hovertext").first).to_contain_text("<b>bold</b>")
        page.mouse.down()
        page.mouse.up()
        expect_selected(page, "<b>bold</b>")


def test_onnxruntime_is_shown_beside_ours_and_on_the_graph(open_page):
    page = open_page(layers())
    start(page, "With onnxruntime")
    expect(page.locator(".profile-summary")).to_contain_text("in onnxruntime", timeout=60_000)
    show(page, "Kernels").get_by_text("LayerNormalization", exact=True).click()
    expect(page.locator(".profile-facts")).to_contain_text("LayerNormalization of 9 nodes")
    page.locator(".profile-fused button").first.click()
    expect(page.locator(".profile-facts")).to_contain_text("fused into LayerNormalization")
    page.get_by_text("Colour graph").click()
    page.get_by_text("By time in onnxruntime").click()
    expect(page.locator("#graph")).to_contain_text("profile: onnxruntime")
    expect(page.locator("#graph .graph-legend")).to_contain_text("µs")


def test_a_profile_file_is_loaded_or_refused_in_the_form(open_page, tmp_path):
    page, path = open_page(named("relu")), tmp_path / "theirs.json"
    path.write_text("not a profile")
    start(page, "With a profile file…")
    page.get_by_label("Profile file", exact=True).fill(str(path))
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator("dialog .form-error")).to_contain_text("not an onnxruntime profile")
    kernel = {"cat": "Node", "name": "relu_kernel_time", "ts": 0, "dur": 7300}
    path.write_text(json.dumps([kernel | {"args": {"op_name": "Relu"}}]))
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator(".profile .ag-row", has_text="relu")).to_contain_text("7.3 ms")


def test_the_inspector_counts_a_nodes_operations(open_page):
    page = open_page(layers())
    press(page, "n", 1)
    expect(page.locator('[data-chip="flops"]')).to_have_text("66 kFLOP")
