"""The views of a tensor, checked against values that are known by construction."""

import re

import numpy as np
from dash import html
from onnx import helper
from playwright.sync_api import expect

from onnxstep import Session
from onnxstep.inputs.feed import Feed
from onnxstep_app.web.inspector import hooks
from tests.browser.driving import press
from tests.browser.inspecting import (
    cells,
    drag_in_plot,
    expect_hover,
    figure,
    holding,
    open_tensor,
    pane,
    point_in_plot,
    port,
    show_view,
    type_slice,
)
from tests.builders import f32, normal, parse


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def test_the_heatmap_follows_sliders_slices_and_axes(open_page):
    page = open_tensor(open_page, counting(3, 5, 10, dtype=np.int64) + 2**60)
    expect_hover(page, 0.75, 0.5, f"[0, 2, 7] = {2**60 + 27}")
    page.get_by_label("axis 0", exact=True).fill("2")
    expect_hover(page, 0.75, 0.5, f"[2, 2, 7] = {2**60 + 127}")
    page.get_by_label("Axis of rows").select_option("2")
    expect_hover(page, 0.9, 0.15, f"[2, 4, 1] = {2**60 + 141}")
    type_slice(page, "::-1, 3, ::-2")
    expect(page.get_by_label("Slice")).to_have_value("[::-1, 3, ::-2]")
    expect_hover(page, 0.3, 0.1, f"[2, 3, 7] = {2**60 + 137}")
    type_slice(page, "[7]")
    expect(pane(page).get_by_role("alert")).to_have_text(
        "Index 7 is outside axis 0, whose size is 3."
    )


def test_shrinking_keeps_a_nan_and_an_outlier_and_zooming_fetches_detail(open_page):
    x = normal(1200, 1200)
    x[900, 300], x[301, 899] = np.nan, -1234.5
    page = open_tensor(open_page, x)
    expect(pane(page).locator(".legend")).to_contain_text("−1234")
    expect(pane(page).locator(".swatch")).to_have_text("NaN")
    expect_hover(page, 300.5 / 1200, 900.5 / 1200, "[900, 300] = NaN")
    pane(page).get_by_role("button", name="Largest").click()
    expect(pane(page).locator(".reading")).to_have_text("[301, 899] = −1234.5")
    drag_in_plot(page, (0.7, 0.2), (0.8, 0.3))
    expect(page.get_by_label("Slice")).to_have_value(re.compile(r"\[2\d\d:3\d\d, 8\d\d:9\d\d\]"))
    expect(pane(page)).not_to_contain_text("A cell shows")
    page.mouse.dblclick(*point_in_plot(page, 0.5, 0.5))
    expect(page.get_by_label("Slice")).to_have_value("[:, :]")


def test_the_table_scrolls_to_its_last_cell_and_jumps(open_page):
    x = counting(300_000, 9, dtype=np.int32)
    x[1234, 5] = -9_000_000
    page = open_tensor(open_page, x)
    show_view(page, "Values")
    expect(cells(page).first).to_have_text("0")
    pane(page).locator(".values").evaluate("table => table.scrollTo(1e9, 1e9)")
    expect(cells(page).last).to_have_text(str(x.max()))
    expect(cells(page).last).to_be_in_viewport(ratio=0.9)
    figure(page, "min").click()
    expect(pane(page).locator("td.focused")).to_have_text("−9000000")


def test_line_histogram_top_and_channels(open_page):
    x = np.zeros((2, 4, 6, 100), np.float32)
    x[:, 2], x[0, 0, 0, 50], x[0, 0, 0, 10] = 1, 8, 0.1
    page = open_tensor(open_page, x)
    tiles = pane(page).get_by_role("img", name="A grid of 4 channels")
    box = tiles.bounding_box()
    tiles.click(position={"x": box["width"] - 3, "y": box["height"] - 3})
    expect(page.get_by_label("Slice")).to_have_value("[0, 3, :, :]")
    page.get_by_label("axis 1", exact=True).fill("0")
    expect(page.get_by_label("Slice")).to_have_value("[0, 0, :, :]")
    show_view(page, "Line")
    expect_hover(page, 0.105, 0.5, "[0, 0, 0, 10] = 0.1")
    show_view(page, "Top-k")
    share = np.exp(8) / np.exp(x[0, 0, 0].astype(float)).sum()
    expect(pane(page).locator(".top tbody tr").first).to_have_text(f"508{share:.1%}")
    page.get_by_label("Show all").click()
    expect(page.get_by_label("Show all")).to_have_count(0)
    show_view(page, "By channel")
    expect_hover(page, 0.625, 0.5, "channel 2\nmin 1, max 1")
    show_view(page, "Histogram")
    expect_hover(page, 0.166, 0.5, "1 to 1.125\ncount 1,200")
    drag_in_plot(page, (0.01, 0.5), (0.5, 0.5))
    expect(pane(page)).to_contain_text("Outside this range: 1.")


def test_an_image_has_its_colours(open_page):
    x = np.zeros((1, 20, 30, 3), np.uint8)
    x[..., :] = 200, 100, 7
    page = open_tensor(open_page, x)
    image = pane(page).get_by_role("img", name="The tensor as an image")
    pixel = image.evaluate("c => [...c.getContext('2d').getImageData(9, 9, 1, 1).data]")
    assert pixel == [200, 100, 7, 255]


def test_strings_empties_sequences_and_maps(open_page):
    values = {
        "words": np.array(["<img src=x>", "é"], object),
        "nothing": np.zeros((0, 3), np.float32),
        "list": [f32([1]), f32([5, 6])],
    }
    model = holding(**values, scores=f32([[0.25, 0.75]]))
    model.graph.node.append(
        helper.make_node(
            "ZipMap", ["scores"], ["map"], domain="ai.onnx.ml", classlabels_strings=["cat", "dog"]
        )
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    page = open_page(model, {**values, "scores": f32([[0.25, 0.75]])})
    press(page, "n", 1)
    expect(cells(page)).to_have_text(["<img src=x>", "é"])
    press(page, "n", 2)
    expect(pane(page)).to_contain_text("This tensor is empty: it is float32 0×3.")
    press(page, "n", 3)
    page.get_by_label("item", exact=True).fill("1")
    expect(cells(page)).to_have_text(["5", "6"])
    press(page, "nn", 5)
    expect(pane(page).locator(".values tr")).to_have_text(["cat00.25", "dog10.75"])


def test_a_quantised_tensor_shows_stored_and_real_values(open_page):
    text = "g () => (float[2, 2] y) { y = DequantizeLinear <axis = 0> (q, scale, zero) }"
    q, zero = np.uint8([[10, 12], [3, 255]]), np.uint8([10, 5])
    page = open_page(parse(text, q=q, scale=f32([0.5, 2]), zero=zero))
    press(page, "n", 1)
    port(page, "q").click()
    expect(cells(page).locator(".this")).to_have_text(["10", "12", "3", "255"])
    expect(cells(page).locator(".real")).to_have_text(["0", "1", "−4", "500"])


def test_tokens_label_attention_as_plain_text(open_page):
    tokens = ("[CLS]", "<b>a</b>", "b", "c", "d")
    x = counting(1, 1, 5, 5)
    page = open_page(Session(holding(x=x), Feed({"x": x}, tokens=(tokens,))))
    press(page, "n", 1)
    expect_hover(page, 0.5, 0.3, "[0, 0, 1, 2] = 7\n<b>a</b> → b")
    expect(pane(page).locator(".ytick")).to_have_text(tokens)


def test_a_supplied_other_side_is_linked_and_a_section_is_added(open_page, monkeypatch):
    x = counting(2, 5, 10)
    theirs = x.copy()
    theirs[1, 2, 7] += 0.5
    other = hooks.Other("runtime", theirs, "Ours")
    monkeypatch.setattr(hooks, "OTHER_SIDES", [lambda page, selection, name: other])
    monkeypatch.setattr(hooks, "SECTIONS", [lambda page, selection, name: html.P(f"On {name}")])
    page = open_tensor(open_page, x)
    expect(pane(page).get_by_text("On x")).to_be_visible()
    pane(page).get_by_text("worst −0.5 at [1, 2, 7]").click()
    expect_hover(page, 0.75, 0.5, "[1, 2, 7] = 77.5\nOurs: 77\nDifference: −0.5", number=1)
    page.keyboard.press("e")
    expect(pane(page).get_by_role("tab", name="By channel")).to_be_visible()
    assert pane(page).bounding_box()["width"] == 1440
    show_view(page, "Histogram")
    expect(pane(page).locator(".tensor-plot[data-state=plotly]")).to_have_count(3)
    show_view(page, "Scatter")
    expect_hover(page, 1 - 1 / 22, 1 / 22, "[1, 4, 9]\nOurs: 99\nruntime: 99")
