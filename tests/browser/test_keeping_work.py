"""New inputs, samples and exports keep what still applies, and ask about the rest."""

import numpy as np
import onnx
from PIL import Image
from playwright.sync_api import expect

from onnxstep import Session
from onnxstep.execution import Override, Policy
from tests.browser.driving import choose_option, expect_status, press
from tests.browser.dropping import answer, drop, expect_notice
from tests.browser.inspecting import figure
from tests.browser.test_files import from_menu
from tests.builders import f32, parse


def watched(page):
    return page.locator(".watch .value").first


def apply_inputs(page):
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("dialog[open]")).to_have_count(0)


def test_edits_follow_new_inputs_and_a_reload(open_page, tmp_path):
    text = "g (float[N] x{}) => (float[N] y) {{ a = Neg(x) y = Neg(a) }}"
    onnx.save(parse(text.format("")), path := tmp_path / "net.onnx")
    session = Session(path, {"x": f32([1, 2, 3])})
    session.add_watch('t["y"].sum()')
    session.edit("a", "x * 2")
    session.edit("y", 100, "[2]")
    page = open_page(session)
    page.locator("#inputs").click()
    page.get_by_label("Value of x", exact=True).fill("[4, 5, 6]")
    apply_inputs(page)
    press(page, "c", 2)
    expect(watched(page)).to_have_text("118")

    np.save(tmp_path / "short.npy", f32([7, 8]))
    drop(page, tmp_path / "short.npy")
    answer(page, "The edit 'y[2] = 100' no longer applies", agree=False)
    expect(watched(page)).to_have_text("118")
    drop(page, tmp_path / "short.npy")
    answer(page, "no longer applies")
    press(page, "c", 2)
    expect(watched(page)).to_have_text("30")

    onnx.save(parse(text.format(", float[N] more")), path)
    page.get_by_role("button", name="Reload").click()
    expect_notice(page, "Generated 'more'")
    press(page, "c", 2)
    expect(watched(page)).to_have_text("30")


def test_the_inputs_dialog_reopens_on_what_is_in_force(open_page, tmp_path):
    text = "g (float[1, 3, H, W] image, float[N] bias, float gain) => (y) { y = Mul(image, gain) }"
    Image.new("RGB", (4, 4), (255, 0, 0)).save(tmp_path / "red.png")
    np.savez(tmp_path / "all.npz", image=np.ones((1, 3, 2, 2), "f"), bias=f32([1, 1]))
    inputs = {"image": tmp_path / "red.png", "gain": f32(3)}
    session = Session(parse(text, gain=f32(1)), inputs, fill=True)
    session.add_watch('t["image"][0, 2].sum() * t["gain"] + t["bias"].sum()')
    page = open_page(session)
    page.locator("#inputs").click()
    page.get_by_label("Value of bias", exact=True).fill("100")
    apply_inputs(page)
    expect(watched(page)).to_have_text("1600")

    page.locator("#inputs").click()
    expect(page.get_by_label("Value of bias", exact=True)).to_have_value("100")
    choose_option(page, "Colour order", "BGR")
    page.get_by_label("H", exact=True).fill("2")
    page.get_by_label("N", exact=True).fill("2")
    apply_inputs(page)
    expect(watched(page)).to_have_text("212")

    page.locator("#inputs").click()
    expect(page.get_by_role("group", name="Colour order")).to_contain_text("BGR")
    drop(page, tmp_path / "all.npz", on="dialog header")
    expect(page.get_by_label("Or all from one file", exact=True)).not_to_have_value("")
    page.get_by_label("Value of bias", exact=True).fill("[5, 6]")
    apply_inputs(page)
    expect(watched(page)).to_have_text("23")


def test_go_there_opens_the_sample_and_keeps_overrides_and_edits(open_page, tmp_path):
    text = "g (float[2] x) => (float[2] y) { [grow] a = Mul(x, x) [root] y = Sqrt(a) }"
    for name, size in [("calm", 2), ("wild", 900)]:
        np.save(tmp_path / f"{name}.npy", f32([1, size]))
    policy = Policy("bf16", (Override("node", "root", "fp32"),))
    session = Session(parse(text), {"x": f32([1, 2])}, precision=policy)
    session.edit("y", "x + 1")
    page = open_page(session)
    page.get_by_role("tab", name="Precision").click()
    page.get_by_role("button", name="Options").click()
    drop(page, *tmp_path.iterdir(), on="dialog header")
    expect(page.locator("#study-samples")).not_to_have_value("")
    choose_option(page, "Type", "float16")
    page.locator("#study-submit").click()
    page.get_by_label("Go to grow").click()
    expect_notice(page, "the sample 'wild.npy'")
    expect_status(page, "after grow")
    expect(figure(page, "NaN / Inf")).to_have_text("0 / 1")
    expect(page.locator("#precision-menu")).to_contain_text("fp16+1")
    expect(page.locator("#edits")).to_contain_text("y = x + 1")
    expect(page.get_by_label("Go to grow")).to_be_visible()

    page.locator("#against-menu").click()
    page.get_by_role("button", name="On many samples").click()
    page.get_by_label("Samples", exact=True).fill(str(tmp_path))
    choose_option(page, "Against", "This model in fp64")
    page.locator("#compare-submit").click()
    page.get_by_role("tab", name="Compare").click()
    page.locator("#tab-body").get_by_text("calm.npy").first.click()
    press(page, [], 0)
    press(page, "c", 2)
    expect(figure(page, "max")).to_have_text("3")


def test_an_override_is_work_that_another_model_asks_about(open_page):
    page = open_page("overflow", precision="fp16")
    press(page, "n", 1)
    page.get_by_label("This node's precision").select_option("fp32")
    expect(page.locator("#precision-menu")).to_contain_text("fp16+1")
    from_menu(page, "Digit classifier")
    answer(page, "overrides on overflow.onnx are not saved", agree=False)
    expect(page.locator("#precision-menu")).to_contain_text("fp16+1")
