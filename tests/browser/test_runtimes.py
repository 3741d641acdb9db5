"""Runtimes in the page: one's own, its options, a second model on it, and who ran what."""

import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.comparing import X, against, chain, expect_verdict, submit
from tests.browser.driving import choose_option
from tests.comparison.test_deployment import swapping  # noqa: F401


@pytest.mark.usefixtures("swapping")
def test_a_second_model_on_ones_own_runtime_with_options(open_page, tmp_path):
    onnx.save(chain(), tmp_path / "copy.onnx")
    page = open_page(chain(), {"x": X})
    against(page, "swapping")
    expect_verdict(page, "match", "swapping")
    against(page, "A second model")
    expect(page.get_by_label("Runtime options")).to_be_hidden()
    page.get_by_label("File or folder", exact=True).fill(str(tmp_path / "copy.onnx"))
    choose_option(page, "Run a model on", "swapping")
    page.get_by_label("Runtime options").fill("Abs")
    submit(page)
    expect(page.locator("dialog .form-error")).to_contain_text("KEY=VALUE")
    page.get_by_label("Runtime options").fill("Abs=Relu")
    submit(page)
    expect_verdict(page, "mismatch", "swapping's run of node absolute (Abs)")
    expect(page.locator("#against-menu")).to_contain_text("copy.onnx on swapping")


def test_the_graph_is_coloured_by_provider(open_page):
    page = open_page(chain(), {"x": X})
    against(page, "onnxruntime")
    expect_verdict(page, "match")
    page.locator("#graph-colour").click()
    page.get_by_text("provider", exact=True).click()
    expect(page.locator("#graph")).to_contain_text("CPUExecutionProvider")
