"""The inspector's account of a node, and what can be done to a tensor from it."""

import numpy as np
import onnx
from playwright.sync_api import expect

from onnxstep import Session
from tests.browser.driving import expect_status, expect_step, press
from tests.browser.inspecting import cells, figure, open_tensor, pane, port, show_view
from tests.builders import f32, normal, parse

CHAIN = """chain (float[2, 3] x) => (float[2, 3] y) {
    [scale] a = Mul(x, w)
    [leak] y = LeakyRelu(a)
}"""
X = f32([[1, -2, 3], [4, 5, -6]])


def chain():
    return Session(parse(CHAIN, w=f32(10)), {"x": X})


def edit(page, value="", part="", file=""):
    page.locator("#edit-value").fill(value)
    page.locator("#edit-path").fill(file)
    if part:
        page.locator("#edit-part").fill(part)
    page.get_by_role("button", name="Apply").click()


def test_the_model_card_gives_way_to_the_node_that_ran(open_page):
    model = parse(CHAIN, w=f32(10))
    trace = 'File "/src/net.py", line 12, in forward\n    return self.act(a)'
    model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    onnx.helper.set_model_props(model, {"author": "<b>me</b>"})
    page = open_page(model, {"x": X})
    expect(pane(page).locator(".model-card")).to_contain_text("<b>me</b>")
    expect(pane(page).locator(".operators")).to_have_text("Mul1LeakyRelu1")
    press(page, "nn", 2)
    expect(pane(page).locator("h2").first).to_have_text("LeakyRelu")
    expect(pane(page).locator(".port")).to_have_text(["in Xaf32 2×3", "out Yyf32 2×3"])
    expect(pane(page).locator(".attribute")).to_have_text("alpha0.01default")
    expect(pane(page).locator("[data-chip=time]")).to_contain_text("s")
    expect(pane(page).locator(".source")).to_contain_text("return self.act(a)net.py:12, in forward")
    pane(page).get_by_text("Documentation of LeakyRelu, version 16").click()
    expect(pane(page).get_by_text("Coefficient of leakage")).to_be_visible()
    expect(cells(page)).to_have_text(["10", "−0.2", "30", "40", "50", "−0.6"])
    expect(figure(page, "mean ± std")).to_have_text("21.5 ± 19.7")


def test_an_element_is_edited_from_its_cell_and_compared_with_its_pinned_past(open_page):
    session = chain()
    page = open_page(session)
    press(page, "n", 1)
    page.get_by_label("Pin, to").click()
    cells(page).nth(4).dblclick()
    expect(page.locator("#edit-part")).to_have_value("[1, 1]")
    page.locator("#edit-value").fill("x +")
    expect(page.locator("dialog .form-error")).to_have_text("The expression is unfinished.")
    edit(page, "x + 7")
    expect(page.locator("dialog")).to_have_count(0)
    expect(pane(page).locator(".reading")).to_have_text(
        "[1, 1] = This 57 · Pinned 50 · Difference 7"
    )
    page.keyboard.press("c")
    expect_status(page, "Finished")
    assert session.outputs["y"][1, 1] == 57


def test_a_weight_is_replaced_from_a_file(open_page, tmp_path):
    np.save(tmp_path / "w.npy", f32(-3))
    session = chain()
    page = open_page(session)
    press(page, "n", 1)
    port(page, "w").click()
    expect(cells(page)).to_have_text(["10"])
    pane(page).get_by_role("button", name="Edit").click()
    edit(page, file=str(tmp_path / "missing.npy"))
    expect(page.locator("dialog .form-error")).to_contain_text("missing.npy")
    edit(page, file=str(tmp_path / "w.npy"))
    expect(page.locator("dialog")).to_have_count(0)
    expect(cells(page)).to_have_text(["−3"])
    press(page, "n", 1)
    expect(figure(page, "max")).to_have_text("18")


def test_the_output_of_an_unknown_operator_is_supplied(open_page):
    text = "g (float[2] x) => (float[2] y) { [odd] a = local.Mystery(x) [negate] y = Neg(a) }"
    page = open_page(parse(text), {"x": f32([1, 2])})
    page.keyboard.press("c")
    expect(pane(page).locator(".failure")).to_contain_text("Mystery")
    expect(cells(page)).to_have_text(["1", "2"])
    page.get_by_role("button", name="Supply the output").click()
    edit(page, 't["x"] * 3')
    expect_step(page, 1)
    expect(page.locator("dialog")).to_have_count(0)
    press(page, "n", 2)
    expect(cells(page)).to_have_text(["−3", "−6"])


def test_a_nan_leads_to_its_origin_and_earlier_iterations_can_be_read(open_page):
    page = open_page("draining")
    page.keyboard.press("c")
    pane(page).get_by_text("Where did this NaN come from?").click()
    expect(pane(page).locator(".address")).to_have_text("loop[28]/body/speed")
    page.get_by_label("iteration, typed").fill("0")
    page.keyboard.press("Enter")
    expect(pane(page).locator(".address")).to_have_text("loop[0]/body/speed")
    expect(cells(page).first).to_have_text("3")  # the root of the first level, 9
    expect(figure(page, "NaN / Inf")).to_have_text("0 / 0")


def test_an_output_that_is_not_made_yet_can_be_run_to(open_page):
    page = open_page(chain())
    port(page, "y").click()
    expect(pane(page)).to_contain_text("has no value yet")
    page.get_by_role("button", name="Run through its node").click()
    expect_step(page, 2)
    expect(figure(page, "max")).to_have_text("50")


def test_a_tensor_and_its_slice_are_saved_and_copied(open_page):
    x = normal(2, 3, 4)
    x[1, 0, :2] = np.nan, -np.inf
    page = open_tensor(open_page, x, name="../a b/=x")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    show_view(page, "Values")
    page.get_by_label("axis 0", exact=True).fill("1")
    expect(cells(page).first).to_have_text("NaN")

    def choose(item):
        pane(page).get_by_text("Save", exact=True).click()
        pane(page).get_by_text(item).click()

    with page.expect_download() as saved:
        choose("Tensor as .npy")
    assert saved.value.suggested_filename == "a_b_x.npy"
    np.testing.assert_array_equal(np.load(saved.value.path()), x, strict=True)
    with page.expect_download() as saved:
        choose("Slice as CSV")
    np.testing.assert_array_equal(np.loadtxt(saved.value.path(), np.float32, delimiter=","), x[1])
    choose("Copy as NumPy code")
    expect(page.locator("#notices")).to_contain_text("Copied")
    copied = eval(page.evaluate("navigator.clipboard.readText()"), {"np": np})
    np.testing.assert_array_equal(copied, x[1], strict=True)
