"""Starting a comparison in the page, and finding what it shows."""

import numpy as np
import onnx
from playwright.sync_api import expect

from tests.builders import parse

X = np.arange(1, 33, dtype=np.float32).reshape(4, 8)


def chain(first=2, second=3):
    text = """g (float[4, 8] x) => (float[4, 8] y) {
        [negate] a = Neg(x)
        [first] b = Mul(a, p)
        [absolute] c = Abs(b)
        [second] d = Mul(c, q)
        [flip] y = Neg(d)
    }"""
    return parse(text, p=np.float32(first), q=np.float32(second))


def renamed(model):
    return onnx.compose.add_prefix(model, "their_", rename_inputs=False)


def chain_tensors(first=2, second=3):
    b = -X * np.float32(first)
    d = -b * np.float32(second)
    return {"a": -X, "b": b, "c": -b, "d": d, "y": -d}


def against(page, item):
    page.locator("#against-menu").click()
    page.locator(".against .menu-item", has_text=item).first.click()


def compare_with_file(page, path):
    against(page, "A second model")
    page.get_by_label("File or folder", exact=True).fill(str(path))
    submit(page)


def submit(page):
    page.locator("dialog").get_by_role("button", name="Compare").click()


def expect_verdict(page, verdict, text=""):
    expect(page.locator(f'#verdict[data-verdict="{verdict}"]')).to_contain_text(text)


def listed(page):
    return page.locator(".listing .ag-row")


def errors(page):
    return page.locator("#inspector .errors")


def exported(page, item):
    page.locator("#export-menu").click()
    with page.expect_download() as download:
        page.locator(".compare .menu-item", has_text=item).click()
    return download.value.path()
