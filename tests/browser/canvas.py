"""Looks at the graph's canvas, and points at things on it, as a user would."""

import io
from xml.etree import ElementTree

from PIL import Image
from playwright.sync_api import expect

_BOXES = """async () => {
  const { pane } = document.getElementById("graph");
  await pane.enqueue(() => {});
  do await new Promise(requestAnimationFrame); while (pane.camera.tick());
  await new Promise(requestAnimationFrame);
  const { camera, sheet: { scene, structure } } = pane;
  const origin = pane.stage.getBoundingClientRect();
  return Object.fromEntries([...scene.byItem.values()].map((box) => {
    const [x, y] = camera.toScreen(box.x, box.y);
    const [w, h] = [box.w * camera.scale, box.h * camera.scale];
    const inView = x >= 0 && y >= 0 && x + w <= camera.width && y + h <= camera.height;
    const place = { x: origin.x + x, y: origin.y + y, w, h, inView, scale: camera.scale };
    return [structure.names[box.item], place];
  }));
}"""


def boxes(page):
    """Return where each drawn box is in the window, by name, once the view has come to rest."""
    page.wait_for_selector("#graph[data-ready=true]")
    return page.evaluate(_BOXES)


def until(page, condition):
    """Wait until `condition()` gives something true, and return that."""
    for _ in range(150):
        if result := condition():
            return result
        page.wait_for_timeout(100)
    raise AssertionError("The canvas never came to show that.")


def box(page, name):
    return until(page, lambda: boxes(page).get(name))


def point(page, name, down=13, across=None):
    """Return a spot so far below a box's top, and right of its left edge or else in its middle."""
    found = box(page, name)
    x = found["w"] / 2 if across is None else across * found["scale"]
    return found["x"] + x, found["y"] + down * found["scale"]


def click(page, name, down=13, across=None, **options):
    page.mouse.click(*point(page, name, down, across), **options)


def pixel(page, name, down=13, across=4):
    """Return the colour painted at a spot of a box, by default one clear of its text."""
    x, y = point(page, name, down, across)
    shot = page.screenshot(clip={"x": int(x), "y": int(y), "width": 1, "height": 1})
    return Image.open(io.BytesIO(shot)).convert("RGB").getpixel((0, 0))


def colour(page, name):
    """Return one of the style sheet's --graph colours."""
    text = page.evaluate(
        "(name) => getComputedStyle(document.body).getPropertyValue(name)", f"--graph-{name}"
    )
    return tuple(bytes.fromhex(text.strip().removeprefix("#")))


def choose(page, menu, entry):
    page.click(f"#graph-{menu}")
    page.locator(".graph-menu").get_by_text(entry, exact=True).click()


def export(page, entry):
    with page.expect_download() as download:
        choose(page, "export", entry)
    return download.value.path().read_bytes()


def texts(page):
    """Return every text that the canvas draws, by way of its SVG."""
    boxes(page)
    svg = ElementTree.fromstring(export(page, "Whole graph as SVG"))
    return [each.text for each in svg.iter("{http://www.w3.org/2000/svg}text")]


def address(page):
    """Return the page's URL as it is now. `page.url` can lag behind a script's change."""
    return page.evaluate("location.href")


def expect_inspected(page, text):
    expect(page.locator("#inspector")).to_contain_text(text)
