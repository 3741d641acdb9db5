import numpy as np
import onnx
from playwright.sync_api import expect

from tests.browser.driving import (
    add_breakpoint,
    add_watch,
    choose_option,
    expect_status,
    expect_step,
    press,
)
from tests.browser.dropping import drop
from tests.builders import parse
from tests.debug.models import X, mlp


def from_menu(page, item):
    page.locator("#model-menu").click()
    page.get_by_role("button", name=item).click()


def scaled_by(factor):
    text = "g (float[N, 4] x) => (float[N, 4] y) { [neg] a = Neg(x) [scale] y = Mul(a, factor) }"
    return parse(text, factor=np.float32(factor))


def test_open_by_path_and_a_failed_load_keeps_the_model(open_page, tmp_path):
    page = open_page()
    press(page, "n", step=1)
    (tmp_path / "empty.onnx").touch()
    onnx.save(mlp(), tmp_path / "mlp.onnx")
    from_menu(page, "Open…")
    path = page.get_by_label("Model or saved session", exact=True)
    path.fill(str(tmp_path / "empty.onnx"))
    path.press("Enter")
    expect(page.locator("dialog .form-error")).to_contain_text("empty")
    expect_step(page, 1)
    path.fill(f'"{tmp_path / "mlp.onnx"}"')
    path.press("Enter")
    expect(page.locator("#model-menu")).to_have_text("mlp.onnx")
    expect(page.locator("#notices")).to_contain_text("Generated 'x'")
    expect(page.locator("dialog")).to_have_count(0)
    press(page, "c", step=4)


def test_drop_a_model_and_then_its_inputs(open_page, tmp_path):
    onnx.save(mlp(), tmp_path / "mlp.onnx")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",")
    page = open_page()
    drop(page, tmp_path / "mlp.onnx")
    expect(page.locator("#model-menu")).to_have_text("mlp.onnx")
    add_watch(page, 't["x"].sum()')
    drop(page, tmp_path / "rows.csv")
    expect(page.locator(".watch .value")).to_have_text(f"{X.sum():g}")


def test_the_inputs_dialog_generates_takes_values_and_takes_a_file(open_page, tmp_path):
    page = open_page(mlp())
    add_watch(page, 't["x"].sum()')

    def apply(expected):
        page.get_by_role("button", name="Apply").click()
        expect(page.locator(".watch .value")).to_have_text(expected)
        expect(page.locator("dialog")).to_have_count(0)
        page.locator("#inputs").click()

    page.locator("#inputs").click()
    expect(page.locator("dialog")).to_contain_text("float32 N×4")
    choose_option(page, "Source of x", "Generate: ones")
    page.get_by_label("N", exact=True).fill("5")
    apply("20")
    page.get_by_label("Value of x", exact=True).fill("1 2 3")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("dialog .form-error")).to_contain_text("'x'")
    page.get_by_label("Value of x", exact=True).fill("[[1, 2, 3, 4]]")
    apply("10")
    np.save(tmp_path / "x.npy", X)
    page.get_by_label("Choose a file: Value of x").set_input_files(tmp_path / "x.npy")
    expect(page.get_by_label("Value of x", exact=True)).not_to_have_value("")
    apply(f"{X.sum():g}")


def test_a_re_exported_model_is_offered_and_keeps_the_work(open_page, tmp_path):
    onnx.save(scaled_by(2), tmp_path / "model.onnx")
    page = open_page(tmp_path / "model.onnx", {"x": X})
    add_breakpoint(page, "node", "scale")
    add_watch(page, "x.sum()")
    press(page, "c", step=1)
    onnx.save(scaled_by(10), tmp_path / "model.onnx")
    page.keyboard.press("n")
    expect(page.locator("#notices")).to_contain_text("changed")
    page.get_by_role("button", name="Reload").click()
    expect_step(page, 0)
    press(page, "c", step=1)
    expect_status(page, "breakpoint before scale")
    press(page, "n", step=2)
    expect(page.locator(".watch .value")).to_have_text(f"{-10 * X.sum():g}")


def test_save_the_session_and_drop_it_on_another_page(open_page, tmp_path):
    page = open_page()
    add_breakpoint(page, "op", "MaxPool")
    press(page, "c", step=5)
    from_menu(page, "Save session")
    page.get_by_label("File").fill(str(tmp_path / "work.onnxstep"))
    page.get_by_label("File").press("Enter")
    expect(page.locator("#notices")).to_contain_text("Saved")

    other = open_page("draining")
    drop(other, tmp_path / "work.onnxstep")
    expect_status(other, "breakpoint before pool1")
