"""What the inspector shows and saves is what its controls and labels say."""

import numpy as np
from playwright.sync_api import expect

from onnxstep import Session
from onnxstep.inputs.feed import Feed
from tests.browser.driving import expect_status, press
from tests.browser.inspecting import cells, open_tensor, pane, port, show_view, type_slice
from tests.builders import f32, normal, parse


def test_a_typed_slice_is_kept_by_every_view_and_saved_whole(open_page):
    x = np.arange(2 * 6 * 4 * 5, dtype=np.float32).reshape(2, 6, 4, 5)
    page = open_tensor(open_page, x)
    show_view(page, "Values")
    type_slice(page, "1, 2:5")
    expect(cells(page).first).to_have_text(f"{x[1, 2, 0, 0]:.0f}")
    page.get_by_label("axis 1, typed").fill("9")
    page.keyboard.press("Enter")
    expect(cells(page).first).to_have_text(f"{x[1, 4, 0, 0]:.0f}")
    for view in ("Histogram", "Channels", "Line", "Heatmap"):
        show_view(page, view)
        expect(page.get_by_label("Slice")).to_have_value("[1, 2:5, :, :]")
    pane(page).get_by_text("Save", exact=True).click()
    with page.expect_download() as saved:
        pane(page).get_by_text("Slice as .npy").click()
    np.testing.assert_array_equal(np.load(saved.value.path()), x[1, 2:5], strict=True)


def test_a_pinned_quantised_tensor_is_subtracted_by_its_real_values(open_page):
    text = """g (float[2] x) => (float[2] y) {
        [fine] a = QuantizeLinear(x, half, zero)
        [coarse] b = QuantizeLinear(x, two, zero)
        [back] y = DequantizeLinear(a, half, zero)
    }"""
    page = open_page(parse(text, half=f32(0.5), two=f32(2), zero=np.uint8(9)), {"x": f32([1.5, 4])})
    press(page, "n", 1)
    page.get_by_label("Pin, to").click()
    expect(page.get_by_text("Pinned. Select another")).to_be_visible()
    press(page, "n", 2)
    expect(cells(page).locator(".difference")).to_have_text(["0.5", "0"])
    press(page, "n", 3)
    expect(cells(page).locator(".other")).to_have_text(["1.5", "4"])
    expect(cells(page).locator(".difference")).to_have_text(["0", "0"])

    port(page, "a").click()
    pane(page).locator("[data-links=producer] button").click()
    expect(pane(page).locator(".address")).to_have_text("fine")
    expect(port(page, "a")).to_have_attribute("aria-pressed", "true")
    port(page, "x").click()
    pane(page).locator("[data-links=consumers]").get_by_title("coarse").click()
    expect(pane(page).locator(".address")).to_have_text("coarse")


def test_masked_scores_are_left_out_of_the_scale_and_the_histogram(open_page):
    x = np.linspace(-2, 3, 36, dtype=np.float32).reshape(6, 6)
    x[:5, 4:] = np.finfo(np.float32).min
    page = open_tensor(open_page, x)
    expect(pane(page).locator(".ramp span").first).to_have_text("−2")
    expect(pane(page).locator(".swatch")).to_have_text("Masked")
    show_view(page, "Histogram")
    expect(pane(page)).to_contain_text("Not counted: 10 masked.")


def test_tokens_label_their_own_axis_when_there_are_as_many_heads(open_page):
    text = """g (int64[1, 3] ids) => (y) {
        [embed] e = Gather(table, ids)
        [split] s = Reshape(e, sizes)
        [heads] q = Transpose <perm = [0, 2, 1, 3]> (s)
        [pool] y = ReduceMean <keepdims = 0> (q, tokens)
    }"""
    weights = {"table": normal(3, 9), "sizes": np.int64([1, 3, 3, 3]), "tokens": np.int64([2])}
    feed = Feed({"ids": np.int64([[0, 1, 2]])}, tokens=(("ant", "bee", "cat"),))
    page = open_page(Session(parse(text, **weights), feed))
    press(page, "nn", 2)
    show_view(page, "Values")
    expect(pane(page).locator(".slider .label")).to_have_text("ant")
    expect(pane(page).locator(".values .label")).to_have_count(0)
    press(page, "n", 3)
    expect(pane(page).locator(".values .label")).to_have_text(["ant", "bee", "cat"])
    expect(pane(page).locator(".slider .label")).to_have_count(0)
    press(page, "n", 4)
    expect(cells(page)).to_have_count(9)
    expect(pane(page).locator(".label")).to_have_count(0)


def test_the_graph_shows_the_chosen_iteration_and_keeps_it(open_page):
    page = open_page("draining")
    page.keyboard.press("c")
    expect_status(page, "Finished")
    pane(page).get_by_text("Where did this NaN come from?").click()
    expect(page.locator(".graph-trail")).to_contain_text("iteration 28")
    page.get_by_label("iteration, typed").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator(".graph-trail")).to_contain_text("iteration 3")
    page.locator("#graph canvas").first.focus()
    page.keyboard.press("ArrowDown")
    expect(pane(page).locator(".address")).not_to_contain_text("speed")
    expect(pane(page).locator(".address")).to_contain_text("loop[3]/body/")
    expect(page.locator(".graph-trail")).to_contain_text("iteration 3")
