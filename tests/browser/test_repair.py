"""From a failed gate to a saved file."""

import numpy as np
import onnx
from playwright.sync_api import expect

import onnxstep
from onnxstep_app.examples import find_example
from tests.browser.driving import choose_option
from tests.builders import normal
from tests.comparison.alignment.quantising import converted
from tests.repair.repairing import sqnr
from tests.repair.test_cures import X, layers


def save_as(page, path):
    page.get_by_role("button", name="Save model…").click()
    page.get_by_label("File", exact=True).fill(str(path))
    page.get_by_label("File", exact=True).press("Enter")


def test_the_detector_that_fails_its_gate_is_repaired_and_saved(open_page, tmp_path):
    page, example = open_page(), find_example("detector")
    page.locator("#model-menu").click()
    page.get_by_text(example.title).click()
    expect(page.locator("#verdict")).to_contain_text("F1 is 0, which misses the target of 0.95")
    page.get_by_role("button", name="Worst cases").click()
    expect(page.locator("#worst-listing")).to_contain_text("4 missed")
    page.wait_for_function("document.querySelector('.scene img').naturalWidth === 640")

    page.get_by_role("tab", name="Repair").click()
    page.get_by_role("button", name="Repair detector_int8.onnx…").click()
    expect(page.get_by_label("Target")).to_have_value("0.95")
    page.locator("#repair-submit").click()
    expect(page.locator("#repair-verdict")).to_contain_text("Meets the target")
    expect(page.locator("#repair-listing .ag-row")).to_contain_text("Concat")
    save_as(page, example.against)
    expect(page.locator("dialog .form-error")).to_contain_text("would overwrite")
    page.get_by_label("File", exact=True).fill(str(tmp_path / "repaired.onnx"))
    page.get_by_label("File", exact=True).press("Enter")
    expect(page.locator("#repair-file")).to_contain_text("In onnxruntime: detections F1 1")
    gate = {"metric": "detections", "target": 0.95}
    onnxstep.testing.assert_close(example.model, tmp_path / "repaired.onnx", example.inputs, **gate)


def test_a_click_on_the_curve_picks_what_is_saved(open_page, tmp_path):
    model, samples = layers(), tmp_path / "in"
    converted(model, X, "4bit", tmp_path)
    samples.mkdir()
    for seed in range(3):
        np.savez(samples / f"{seed}.npz", x=normal(32, 128, seed=seed))
    page = open_page(model, X)
    page.get_by_role("tab", name="Repair").click()
    page.get_by_role("button", name="Repair a copy…").click()
    page.get_by_label("Damaged copy", exact=True).fill(str(tmp_path / "copy.onnx"))
    page.get_by_label("Samples", exact=True).fill(str(samples))
    choose_option(page, "Metric", "cosine: of each row")
    page.locator("#repair-submit").click()
    expect(page.locator("dialog .form-error")).to_contain_text("needs a target")
    page.get_by_label("Target").fill("0.9995")
    page.locator("#repair-submit").click()
    expect(page.locator("#repair-verdict")).to_contain_text("With 3 regions restored")

    page.locator(".result.repair .point").nth(1).click(force=True)
    expect(page.locator("#repair-verdict")).to_contain_text("Misses the target")
    expect(page.locator("#repair-listing .ag-row")).to_have_count(1)
    save_as(page, tmp_path / "one.onnx")
    expect(page.locator("#repair-file")).to_contain_text("On 1 sample held out")
    copy, one = (onnx.load(tmp_path / name) for name in ("copy.onnx", "one.onnx"))
    assert 1 < sqnr(model, one, X) - sqnr(model, copy, X) < 3
