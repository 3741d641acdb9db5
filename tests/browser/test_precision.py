import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import onnxstep
from onnxstep_app.examples import find_example
from tests.browser.driving import add_watch, expect_status, expect_step, press
from tests.builders import f32, parse


def choose(page, text):
    page.locator("#precision-menu").click()
    page.locator(".precision-menu .menu-item", has_text=text).click()


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_the_first_inf_to_the_rescued_model(open_page, tmp_path):
    page = open_page("overflow")
    add_watch(page, "x.max()")
    choose(page, "fp16")
    expect(page.get_by_text("Clamped 1 constant")).to_be_visible()
    page.get_by_label("First NaN or Inf").check()
    page.keyboard.press("c")
    expect_status(page, "breakpoint after norm/Pow")
    expect(page.locator(".watch .value").first).to_have_text("inf")

    page.get_by_role("tab", name="Precision").click()
    click(page, "Try float16")
    expect(page.locator("#precision-verdict")).to_contain_text("First harmful overflow: norm/Pow")
    expect(page.locator(".overflow .count")).to_have_text(["harmful", "harmless"])
    expect(page.locator(".precision .main-svg").first).to_be_visible()
    click(page, "Go to attention/masked")
    expect_status(page, "after attention/masked")
    click(page, "Go to norm/Pow")
    expect_status(page, "after norm/Pow")

    click(page, "Find a fix")
    expect(page.locator("#fix")).to_contain_text("Keeping 2 of 20 nodes")
    click(page, "Step with it")
    expect(page.locator("#precision-menu")).to_contain_text("+2")
    expect(page.locator(".watch .value").first).to_contain_text("858")
    expect(page.locator(".graph-legend")).to_contain_text("fp32")
    click(page, "As code…")
    expect(page.locator("dialog pre")).to_contain_text('"norm/ReduceMean",')
    click(page, "Close")

    (target := tmp_path / "mixed.onnx").write_text("precious")
    click(page, "Save model…")
    page.locator("#mixed-path").fill(str(target))
    click(page, "Save")
    expect(page.locator("#question-dialog")).to_contain_text("exists")
    assert target.read_text() == "precious"
    click(page, "Replace it")
    expect(page.locator("#fix")).to_contain_text("In onnxruntime", timeout=60_000)
    example = find_example("overflow")
    exact, mixed = (onnxstep.run(m, example.inputs)["result"] for m in (example.model, target))
    np.testing.assert_allclose(mixed, exact, atol=0.05)


def test_a_model_is_saved_over_an_earlier_result_but_not_over_the_inputs(open_page, tmp_path):
    def save(name):
        page.locator("#mixed-path").fill(str(tmp_path / name))
        click(page, "Save")

    example = find_example("overflow")
    inputs = Path(shutil.copy(example.inputs, tmp_path / "inputs.npz"))
    page = open_page(onnxstep.Session(example.model, inputs))
    page.get_by_role("tab", name="Precision").click()
    for name in ("Try float16", "Find a fix", "Save model…"):
        click(page, name)
    save("inputs.npz")
    expect(page.locator("dialog .form-error")).to_contain_text("would overwrite")
    assert inputs.read_bytes() == example.inputs.read_bytes()
    save("mixed.onnx")
    expect(page.locator("#fix")).to_contain_text("In onnxruntime", timeout=60_000)
    click(page, "Save model…")
    save("mixed.onnx")
    click(page, "Replace it")
    expect(page.locator("#mixed-path")).to_be_hidden()


def test_overrides_keep_the_step_and_the_edits(open_page):
    model = parse('g (float x) => (float y) { ["<b>a"] s = Mul(x, x) [b] y = Sqrt(s) }')
    session = onnxstep.Session(model, {"x": f32(1)}, precision="fp16")
    session.edit("x", 300)
    page = open_page(session)
    add_watch(page, "x")
    press(page, "nn", step=2)
    expect(page.locator(".watch .value").first).to_have_text("inf")

    page.get_by_label("This node's precision").select_option("fp32")
    expect(page.locator("#precision-menu")).to_contain_text("+1")
    choose(page, "Overrides…")
    page.get_by_label("Name", exact=True).fill("Mull")
    page.get_by_label("Name", exact=True).press("Enter")
    expect(page.locator("dialog .form-error")).to_contain_text("no 'Mull' node")
    page.get_by_label("Name", exact=True).fill("Mul")
    page.get_by_label("Name", exact=True).press("Enter")
    expect(page.locator(".watch .value").first).to_contain_text("300")
    expect_step(page, 2)

    choose(page, "Overrides…")
    click(page, "Remove the override of Mul")
    expect(page.locator(".watch .value").first).to_have_text("inf")


def test_a_study_can_be_cancelled(open_page):
    model = parse(
        """g (float x) => (float y) <int64 n = {900000}> {
            y = Loop(n, "", x) <body = b (int64 i, bool go, float a) => (bool go, float c) {
                c = Cos(a)
            }>
        }"""
    )
    page = open_page(model)
    page.get_by_role("tab", name="Precision").click()
    click(page, "Try bfloat16")
    expect(page.locator(".precision")).to_contain_text("Running the original")
    click(page, "Cancel")
    expect(page.get_by_role("button", name="Try bfloat16")).to_be_visible()
