"""What is cut at 1280×720, and what never is."""

import re

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.comparing import against, expect_verdict, submit
from tests.browser.driving import choose_option, press
from tests.builders import f32, parse

SCOPE = "/model/language_encoder/layer.{}/attention/self/{}/projection/Mul"
NAMES = [SCOPE.format(layer, part) for layer in (3, 11) for part in ("query", "value")]

SHOWN = "names => names.map(name => name.dataset.shown ?? name.textContent)"
OVERFLOWING = """cells => cells
  .filter(x => x.scrollWidth > x.clientWidth || x.scrollHeight > x.clientHeight + 1)
  .map(x => x.textContent)"""


SHAPE = [2, 1, 3, 1, 10, 1, 100]


def growing(factor):
    nodes = [f'["{name}"] t{i + 1} = Mul(t{i}, big)' for i, name in enumerate(NAMES)]
    text = f"g (float{SHAPE} t0) => (float{SHAPE} t4) {{ {' '.join(nodes)} }}"
    return parse(text, big=f32(factor))


@pytest.fixture
def page(open_page):
    """Each node multiplies by 300, so the second overflows float16."""
    page = open_page(growing(300), {"t0": np.ones(SHAPE, np.float32)})
    page.set_viewport_size({"width": 1280, "height": 720})
    return page


def expect_every_column(page):
    expect(page.locator("#drawer .ag-header-cell").last).to_be_in_viewport(ratio=0.99)
    assert page.locator("#drawer .ag-header-cell-text").evaluate_all(OVERFLOWING) == []


def expect_told_apart(names, count):
    expect(names).to_have_count(count)
    expect(names.first).to_have_attribute("data-shown", re.compile("…"))
    for whole, shown in zip(names.all_text_contents(), names.evaluate_all(SHOWN), strict=True):
        layer, part = re.search(r"layer\.(\d+)/attention/self/(\w)", whole).groups()
        assert re.search(rf"\D{layer}/.*{part}" if count > 1 else rf"\D{layer}/", shown), shown


def test_tables_and_lists_keep_what_tells_names_apart(page):
    press(page, "nbnbnbnb", step=4)
    expect_told_apart(page.locator("#debugging .cut-name[title^='/']"), 4)
    expect_told_apart(page.locator("#drawer .cut-name"), 4)
    expect(page.locator("#drawer .of-shape").last).to_have_text("f32 2×1×3×1×10×1×100")
    expect_every_column(page)
    cells = page.locator("#drawer .ag-cell:not(.of-name), #inspector .type")
    assert cells.evaluate_all(OVERFLOWING) == []

    page.get_by_role("tab", name="Profile").click()
    page.get_by_role("button", name="Profile in NumPy").click()
    expect_told_apart(page.locator(".profile .cut-name"), 4)
    expect_every_column(page)
    assert cells.evaluate_all(OVERFLOWING) == []


def test_an_overflows_badge_keeps_to_one_line(page):
    page.get_by_role("tab", name="Precision").click()
    page.get_by_role("button", name="Try float16").click()
    badge = page.locator(".overflow .count").first
    expect(badge).to_have_text("harmful")
    assert badge.bounding_box()["height"] < 20
    expect(page.get_by_role("button", name="Go to").first).to_be_in_viewport(ratio=1)
    expect_told_apart(page.locator(".overflow .cut-name"), 1)


def test_a_long_verdict_its_switches_and_its_figures_all_show(page, tmp_path):
    other = tmp_path / f"{'a copy with a long name, ' * 8}.onnx"
    onnx.save(growing(330), other)
    against(page, "A second model")
    page.get_by_label("File or folder", exact=True).fill(str(other))
    choose_option(page, "Metric", "cosine: of each row")
    submit(page)
    expect_verdict(page, "mismatch")
    expect_told_apart(page.locator(".compare .cut-name"), 4)
    expect_every_column(page)
    assert page.locator("#verdict").bounding_box()["height"] > 70
    assert page.locator("#verdict > p, .switches").evaluate_all(OVERFLOWING) == []
    expect(page.locator(".compare .ag-row").last).to_be_in_viewport(ratio=0.99)
