"""Getting about in a graph of layers, and reading its names in a small window."""

import io

from onnx import helper, numpy_helper
from PIL import Image
from playwright.sync_api import expect

from tests.browser import canvas
from tests.browser.driving import press
from tests.browser.inspecting import pane, port
from tests.builders import f32, normal, parse, value_info

LONG = "past_key_values_of_the_decoder.layers.{}.self_attention_with_rotary_embedding.key_cache"


def layers(count, steps=6):
    """Each layer has two modules, and reads a constant."""
    nodes, last = [], "x"
    for layer in range(count):
        gain = numpy_helper.from_array(f32(2))
        nodes.append(helper.make_node("Constant", [], [f"g{layer}"], f"gain{layer}", value=gain))
        for step in range(steps):
            module = "attention" if step < steps // 2 else "mlp"
            name = f"/net/layer.{layer}/{module}/Mul_{step}"
            nodes.append(
                helper.make_node("Mul", [last, f"g{layer}"], [last := f"{name}_out"], name)
            )
    spare = numpy_helper.from_array(f32([7, 8]), "left_over")
    ends = ([value_info(name, f32([1]))] for name in ("x", last))
    return helper.make_model(helper.make_graph(nodes, "layers", *ends, [spare]))


def test_out_leaves_one_group_at_a_time_and_closing_all_refits(open_page):
    page = open_page(layers(3), {"x": f32([1])})
    press(page, "n", 1)
    press(page, "r", 3)
    page.get_by_role("button", name="Out", exact=True).click()
    expect(pane(page).locator(".address")).to_have_text("/net/layer.0/mlp/Mul_5")
    press(page, "nr", 9)
    for _ in range(4):
        page.get_by_label("Zoom in").click()
    canvas.choose(page, "view", "Close all groups")
    canvas.until(page, lambda: all(each["inView"] for each in canvas.boxes(page).values()))


def test_search_reaches_constants_unused_weights_and_every_result(open_page):
    page = open_page(layers(3, steps=70), {"x": f32([1])})
    results = page.locator("#graph-results").get_by_role("option")
    for query, value in [("gain2", "2"), ("left_over", "7")]:
        page.fill("#graph-search", query)
        expect(results).to_have_count(1)
        page.keyboard.press("Enter")
        expect(pane(page).locator(".values td").first).to_have_text(value)
    page.fill("#graph-search", "mul")
    expect(results).to_have_count(200)
    results.last.click()
    page.locator("#graph-search").press("Enter")
    expect(results).to_have_count(211)  # with the output
    expect(pane(page).locator(".address")).to_have_text("/net/layer.2/mlp/Mul_60")


def test_arrows_follow_the_selected_tensor(open_page):
    text = """g (float[2] x) => (y) {
        [split] a, b = Split <num_outputs = 2> (x)
        [left] p = Neg(a)
        [right] q = Abs(b)
        [join] y = Add(p, q)
    }"""
    page = open_page(parse(text), {"x": f32([1, 2])})
    address = pane(page).locator(".address")
    press(page, "n", 1)
    for first, reader, second in [("b", "right", "p"), ("a", "left", "q")]:
        port(page, first).click()
        canvas.boxes(page)
        page.keyboard.press("ArrowDown")
        expect(address).to_have_text(reader)
        page.keyboard.press("ArrowDown")
        expect(address).to_have_text("join")
        port(page, second).click()
        canvas.boxes(page)
        page.keyboard.press("ArrowUp")
        expect(address).to_have_text({"p": "left", "q": "right"}[second])
        page.keyboard.press("ArrowUp")
        expect(address).to_have_text("split")


def test_cut_names_stay_apart_and_exports_have_their_legend(open_page):
    names = [LONG.format(layer) for layer in (1, 10, 11)]
    nodes = [
        helper.make_node("Relu", [name], [f"y{i}"], f"{name}.relu") for i, name in enumerate(names)
    ]
    inputs = [value_info(name, normal(2)) for name in names]
    outputs = [value_info(f"y{i}", normal(2)) for i in range(3)]
    page = open_page(helper.make_model(helper.make_graph(nodes, "caches", inputs, outputs)))
    texts = canvas.texts(page)
    cut = [text for text in texts if "…" in text]
    rows = page.get_by_role("treeitem").locator("bdi").all_inner_texts()
    for shown in (cut, rows):
        assert sorted("".join(filter(str.isdigit, text)) for text in shown) == ["1", "10", "11"]
    assert all(len(row) < 40 for row in rows)
    assert page.locator("#graph-legend").text_content() in texts
    press(page, "nnn", 3)
    canvas.choose(page, "colour", "output size")
    canvas.until(page, lambda: "Colour: output size" in canvas.texts(page))
    picture = Image.open(io.BytesIO(canvas.export(page, "This view as PNG"))).convert("RGB")
    strip = picture.crop((0, picture.height - 80, picture.width, picture.height))
    assert canvas.colour(page, "high") in {rgb for _, rgb in strip.getcolors(1 << 20)}
