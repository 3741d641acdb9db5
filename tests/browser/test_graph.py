"""Browsing a graph, before anything has run."""

import io

from PIL import Image
from playwright.sync_api import expect

from tests.browser import canvas, graph_models
from tests.browser.canvas import box, boxes, choose, click, expect_inspected, texts, until
from tests.builders import parse


def test_steps_weights_and_symbolic_shapes_are_drawn_and_can_be_selected(open_page):
    page = open_page(graph_models.branches())
    until(page, lambda: "N×6" in texts(page))
    assert {"x", "MatMul", "B", "4×6", "Relu", "Log", "Add", "y"} <= set(texts(page))
    assert canvas.pixel(page, "project") == canvas.colour(page, "layer")
    assert canvas.pixel(page, "left") == canvas.colour(page, "activation")

    click(page, "right")
    expect_inspected(page, "Log")
    assert canvas.address(page).endswith("#node=right")
    click(page, "project", down=37)
    assert canvas.address(page).endswith("#node=project&tensor=w")
    click(page, "x", down=38)
    assert canvas.address(page).endswith("#tensor=x")

    light = canvas.pixel(page, "project")
    page.click("#theme")
    assert canvas.pixel(page, "project") == canvas.colour(page, "layer") != light


def test_a_group_opens_where_it_is_and_a_reload_keeps_the_place(open_page):
    page = open_page(graph_models.blocks())
    before = boxes(page)
    assert {f"block.{i}" for i in range(14)} == {name for name in before if "block" in name}

    click(page, "block.2")
    box(page, "/net/block.2/Add")
    after = boxes(page)
    assert after["block.1"] == before["block.1"]
    assert after["block.2"]["y"] == before["block.2"]["y"]
    row = page.get_by_role("treeitem", name="block.2")
    expect(row).to_have_attribute("aria-expanded", "true")

    page.reload()
    assert boxes(page) == after
    row.locator(".outline-twisty").click()
    until(page, lambda: "/net/block.2/Add" not in boxes(page))


def test_a_graph_without_scopes_opens_on_sections_cut_between_blocks(open_page):
    page = open_page(graph_models.blocks(100, scoped=False))
    spans = [name.split()[1].split("–") for name in boxes(page) if name.startswith("Steps")]
    assert 5 <= len(spans) <= 12
    assert sum(int(last) - int(first) + 1 for first, last in spans) == 400
    # Between MatMul and Add the skip is alive too, so a cut there would sever two tensors.
    assert all(int(last) % 4 in (0, 3) for _, last in spans)
    choose(page, "view", "Open all groups")
    until(page, lambda: sum("#" in name for name in boxes(page)) == 400)


def test_dragging_pans_and_the_wheel_zooms_around_the_pointer(open_page):
    page = open_page(graph_models.blocks())
    start = box(page, "block.1")
    page.mouse.move(start["x"] + 20, start["y"] + 10)
    page.mouse.down()
    page.mouse.move(start["x"] + 70, start["y"] + 40, steps=3)
    page.mouse.up()
    moved = box(page, "block.1")
    assert (round(moved["x"] - start["x"]), round(moved["y"] - start["y"])) == (50, 30)
    assert moved["h"] == start["h"]

    page.mouse.move(moved["x"], moved["y"])
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    zoomed = until(page, lambda: (now := box(page, "block.1"))["h"] > moved["h"] and now)
    assert abs(zoomed["x"] - moved["x"]) + abs(zoomed["y"] - moved["y"]) < 1.5

    minimap = page.locator(".graph-minimap")
    minimap.click(position={"x": 38, "y": minimap.bounding_box()["height"] - 12})
    assert box(page, "block.13")["inView"]
    page.keyboard.press("f")
    assert all(each["inView"] for each in boxes(page).values())

    usual = page.locator("#graph").bounding_box()
    choose(page, "view", "Hide the inspector and the tabs")
    expect(page.locator("#inspector")).to_be_hidden()
    assert page.locator("#graph").bounding_box()["width"] > usual["width"] + 299
    choose(page, "view", "Hide the inspector and the tabs")
    assert page.locator("#graph").bounding_box() == usual


def test_search_finds_by_operator_name_tensor_and_shape(open_page, new_tab):
    page = open_page(graph_models.blocks())
    results = page.locator("#graph-results").get_by_role("option")
    page.keyboard.press("/")
    for query, count in [
        ("tanh", 14),
        ("4x4", 1),
        ("nothing", 0),
        ("(4, 4)", 1),
        ("n,4 add", 14),
        ("block.1 relu", 5),
    ]:
        page.fill("#graph-search", query)
        expect(results).to_have_count(count)
    page.fill("#graph-search", "r12")
    page.keyboard.press("Enter")
    expect_inspected(page, "block.12/dense/Relu")
    assert box(page, "/net/block.12/dense/Relu")["inView"]

    linked = new_tab(canvas.address(page))
    assert box(linked, "/net/block.12/dense/Relu")["inView"]
    expect_inspected(linked, "block.12/dense/Relu")


def test_the_trail_names_the_group_that_the_view_has_glided_into(open_page):
    page = open_page(graph_models.unnamed_layers(8))
    for number in (2, 7):
        page.fill("#graph-search", f"t{number - 1}_15")
        page.keyboard.press("Enter")
        expect(page.locator(".graph-trail")).to_have_text(f"Block {number}")


def test_keys_walk_the_edges_and_highlight_what_a_tensor_depends_on(open_page):
    page = open_page(graph_models.branches())
    click(page, "project")

    def walk(key):
        page.keyboard.press(key)
        return canvas.address(page).rpartition("=")[2]

    assert {walk("ArrowDown"), walk("ArrowRight")} == {"left", "right"}
    assert [walk("ArrowDown"), walk("ArrowDown"), walk("ArrowUp")] == ["join", "y", "join"]

    click(page, "left")
    plain = canvas.pixel(page, "right")
    page.keyboard.press("u")
    expect(page.locator(".graph-notice")).to_have_text("2 steps behind a")
    assert canvas.pixel(page, "project") == canvas.colour(page, "layer")
    assert canvas.pixel(page, "right") != plain
    page.keyboard.press("d")
    expect(page.locator(".graph-notice")).to_have_text("1 step fed by a")
    assert canvas.pixel(page, "project") != canvas.colour(page, "layer")
    page.keyboard.press("Escape")
    assert canvas.pixel(page, "right") == plain


def test_the_two_switches_fold_bookkeeping_away(open_page):
    page = open_page(graph_models.bookkeeping())
    choose(page, "view", "Fold shape arithmetic")
    assert set(boxes(page)) == {"x", "quantise", "dequantise", "act", "reshape", "y"}
    assert "computed" in texts(page)
    choose(page, "view", "Fold Quantize and Dequantize pairs")
    assert set(boxes(page)) == {"x", "act", "reshape", "y"}
    page.keyboard.press("n")
    until(page, lambda: "folded QuantizeLinear" in texts(page))


def test_subgraphs_and_functions_are_browsed_before_a_run(open_page):
    page = open_page(graph_models.nested())
    click(page, "loop", down=37)
    click(page, "branch", down=54)
    click(page, "shrink")
    assert set(boxes(page)) == {"s", "x", "shrink", "v"}
    assert canvas.address(page).endswith("#node=loop/body/branch/else_branch/shrink")

    page.locator(".graph-trail").get_by_text("Main graph").click()
    page.mouse.dblclick(*canvas.point(page, "call"))
    assert box(page, "double")["inView"]
    page.fill("#graph-search", "grow")
    page.keyboard.press("Enter")
    assert box(page, "grow")["inView"]


def test_a_merged_decoder_opens_whole_with_its_caches_in_two_boxes(open_page):
    page = open_page(graph_models.merged_decoder())
    shown = boxes(page)
    assert set(shown) == {"cached", "past_*", "choose", "new_*"}
    assert all(each["inView"] for each in shown.values())
    assert [text for text in texts(page) if "branch" in text] == ["then_branch", "else_branch"]
    click(page, "past_*")
    box(page, "past_23")


def test_in_a_notebooks_width_the_buttons_keep_to_their_rows(open_page):
    model = graph_models.blocks()
    model.graph.name = "a_model_with_a_name_as_long_as_they_come"
    page = open_page(model)
    page.set_viewport_size({"width": 900, "height": 650})
    assert page.locator("#toolbar").bounding_box()["height"] < 50
    drawing = page.locator(".graph-stage").bounding_box()
    for button in page.locator(".graph-bar > button").all():
        found = button.bounding_box()
        assert found["y"] + found["height"] <= drawing["y"]
        assert found["x"] + found["width"] <= drawing["x"] + drawing["width"]


def test_names_stay_text_and_pictures_export(open_page):
    name = "<img src=x onerror=f()>&\x01"
    page = open_page(graph_models.hostile_names(name))
    expect(page.get_by_role("treeitem")).to_contain_text("<img src=x")
    assert page.locator("#app img").count() == 0
    assert name.replace("\x01", "\ufffd") in texts(page)

    picture = Image.open(io.BytesIO(canvas.export(page, "This view as PNG"))).convert("RGB")
    assert abs(picture.width - 2 * page.locator("#graph").bounding_box()["width"]) <= 2
    assert canvas.colour(page, "activation") in {rgb for _, rgb in picture.getcolors(1 << 20)}


def test_a_broken_graph_is_still_drawn(open_page):
    text = """g (float[2] x) => (float[2] y, float[2] x, float[2] never) {
        [first] a = Add(x, b)  [second] b = Mystery(a, missing)  [own] y = Add(y, a) }"""
    page = open_page(parse(text))
    assert {"first", "second", "own", "missing", "never", "y"} <= set(boxes(page))
    until(page, lambda: "!" in texts(page))
