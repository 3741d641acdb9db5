"""A drop does what its content says."""

import numpy as np
import onnx
from playwright.sync_api import expect

from onnxstep import Session
from tests.browser.driving import add_watch, expect_status, press
from tests.browser.dropping import answer, drag_in, drop, expect_notice
from tests.builders import f32, parse

X = f32([[1, 2, 3, 4]])
SCALED = "g (float[N, 4] x) => (float[N, 4] y) { [neg] a = Neg(x) [scale] y = Mul(a, w) }"


def saved(path, factor, is_external=False):
    path.parent.mkdir(exist_ok=True)
    apart = {"save_as_external_data": True, "location": f"{path.name}.data", "size_threshold": 0}
    onnx.save(parse(SCALED, w=f32([factor] * 4)), path, **apart if is_external else {})
    return path


def expect_sum(page, total):
    press(page, "c", 2)
    expect(page.locator(".watch .value")).to_have_text(str(total))


def test_a_model_its_weights_and_its_inputs_find_each_other(open_page, tmp_path):
    model, weights = saved(tmp_path / "net.onnx", 2, True), tmp_path / "net.onnx.data"
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "wide.npy", np.ones((1, 5), np.float32))
    page = open_page()
    drop(page, model, tmp_path / "wide.npy")
    answer(page, "1×5", agree=False)
    expect(page.locator("#model-menu")).to_have_text("digits.onnx")
    drop(page, model, tmp_path / "x.npy")
    expect_notice(page, "Drop 'net.onnx.data' too")
    add_watch(page, 't["y"].sum()')
    drop(page, weights)
    expect_notice(page, "has its weights from")
    expect_sum(page, -20)

    again = saved(tmp_path / "again" / "net.onnx", 3, True)
    drop(page, again, again.with_name(weights.name))
    expect_notice(page, "as a new export")
    expect_sum(page, -30)

    onnx.save(parse("h (float[2] p) => (q) { q = Abs(p) }"), tmp_path / "other.onnx")
    drop(page, tmp_path / "other.onnx")
    answer(page, "are not saved")
    expect(page.locator("#model-menu")).to_have_text("other.onnx")
    drop(page, weights)
    expect_notice(page, "Drop their model too")
    drop(page, model)
    expect_notice(page, "Generated 'x'")
    press(page, "c", 2)
    expect_status(page, "Finished")


def test_activations_a_second_model_and_samples_are_compared(open_page, tmp_path):
    np.savez(tmp_path / "device.npz", x=2 * X, a=-2 * X, y=-5 * X)
    (folder := tmp_path / "samples").mkdir()
    for number in range(3):
        np.save(folder / f"take{number}.npy", X + number)
    page = open_page(saved(tmp_path / "net.onnx", 2), {"x": X})
    drop(page, tmp_path / "device.npz")
    answer(page, "made from other inputs", "Run on its inputs")
    expect(page.locator("#tab-body")).to_contain_text("scale")
    expect(page.locator("#against-menu")).to_contain_text("device.npz")

    drop(page, second := saved(tmp_path / "converted.onnx", 2))
    answer(page, "another version of net.onnx", "Compare net.onnx with it")
    expect(page.locator("#against-menu")).to_contain_text("converted.onnx")
    expect(page.locator("#tab-body")).to_contain_text("Match")
    drag_in(page, folder)
    expect_notice(page, "Took 3 samples")
    expect(page.locator("#tab-body")).to_contain_text("take")

    page.locator("#against-menu").click()
    page.get_by_role("button", name="On many samples").click()
    other = page.get_by_label("File or folder", exact=True)
    path = other.input_value()
    page.get_by_label("Samples", exact=True).fill("")
    drop(page, folder / "take0.npy", folder / "take1.npy", on="dialog header")
    expect(page.get_by_label("Samples", exact=True)).not_to_have_value("")
    assert other.input_value() == path
    drop(page, second, on="dialog .path-field >> nth=0")
    expect(other).not_to_have_value(path)
    page.keyboard.press("Enter")
    expect(page.locator("#tab-body")).to_contain_text("2 samples")


def test_a_session_is_reopened_with_a_model_that_is_dropped_moved_or_new(open_page, tmp_path):
    session = Session(model := saved(tmp_path / "net.onnx", 2), {"x": X})
    session.add_watch('t["y"].sum()')
    session.edit("a", "x * 10")
    session.edit("w", 1, "[3]")
    session.step()
    session.save(work := tmp_path / "work.onnxstep")
    moved = model.rename(tmp_path / "moved.onnx")
    page = open_page()
    drop(page, work)
    expect(page.locator("dialog")).to_contain_text("net.onnx is not where it was")
    drop(page, moved, on="dialog header")
    expect(page.get_by_label("Model", exact=True)).not_to_have_value("")
    page.keyboard.press("Enter")
    expect_status(page, "after neg")
    expect_sum(page, -160)

    onnx.save(parse(SCALED, w=f32([3])), model)
    drop(page, work)
    expect_status(page, "after neg")  # on the open model, which is the very one
    drop(page, work, model)
    expect_notice(page, "The edit 'w[3] = 1' no longer applies")
    expect_sum(page, -300)
