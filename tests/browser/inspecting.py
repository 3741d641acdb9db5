"""Finding things in the inspector."""

from onnx import helper
from playwright.sync_api import expect

from tests.builders import value_info


def pane(page):
    return page.locator("#inspector")


def port(page, name):
    return pane(page).locator(".port").filter(has=page.get_by_text(name, exact=True)).first


def figure(page, name):
    return pane(page).locator(f'[data-figure="{name}"] span')


def cells(page):
    return pane(page).locator(".values td")


def holding(**values):
    """Return a model that only passes its inputs on."""
    nodes = [helper.make_node("Identity", [name], [f"{name}.out"]) for name in values]
    inputs = [value_info(name, value) for name, value in values.items()]
    outputs = [value_info(f"{name}.out", value) for name, value in values.items()]
    graph = helper.make_graph(nodes, "holder", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def open_tensor(open_page, x, name="x"):
    page = open_page(holding(**{name: x}), {name: x})
    port(page, name).click()
    return page


def show_view(page, title):
    tab = pane(page).get_by_role("tab", name=title)
    expect(pane(page).get_by_role("tablist")).to_be_visible()
    if tab.count():
        tab.click()
    else:
        page.get_by_label("More views").select_option(label=title)
    expect(tab).to_have_attribute("aria-selected", "true")


def type_slice(page, text):
    page.get_by_label("Slice").fill(text)
    page.keyboard.press("Enter")


def point_in_plot(page, right, down, number=0):
    """Wait for Plotly, and return the pixel at shares of a plot's width and height."""
    plot = pane(page).locator(".tensor-plot").nth(number)
    if plot.get_attribute("data-state") != "plotly":
        plot.hover()
    expect(plot).to_have_attribute("data-state", "plotly")
    plot.scroll_into_view_if_needed()
    box = plot.locator(".nsewdrag").bounding_box()
    return box["x"] + right * box["width"], box["y"] + down * box["height"]


def expect_hover(page, right, down, text, number=0):
    """A picture may be redrawn under the mouse, which hides the tooltip, so this tries again."""
    tooltip = page.locator(".inspector-tooltip")
    for attempt in range(30):
        x, y = point_in_plot(page, right, down, number)
        page.mouse.move(x, y + attempt % 2 / 4)
        page.wait_for_timeout(100)
        if tooltip.is_visible() and text in tooltip.inner_text():
            return
        page.mouse.move(0, 0)
    raise AssertionError(f"Hovering never showed {text!r}: {tooltip.all_text_contents()}")


def drag_in_plot(page, start, end):
    page.mouse.move(*point_in_plot(page, *start))
    page.mouse.down()
    page.mouse.move(*point_in_plot(page, *end), steps=4)
    page.mouse.up()
