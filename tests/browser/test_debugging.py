from playwright.sync_api import expect

from tests.browser.driving import add_watch, expect_status, press
from tests.builders import f32, parse


def edit(page, value, index=None):
    page.locator("#inspector").get_by_role("button", name="Edit").click()
    page.locator("#edit-value").fill(value)
    if index:
        page.locator("#edit-part").fill(index)
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("dialog")).to_have_count(0)


def test_find_a_nan_step_back_to_its_cause_edit_it_and_finish(open_page):
    page = open_page("draining")
    add_watch(page, "x.min()")
    page.get_by_label("First NaN or Inf").check()
    page.keyboard.press("c")
    expect_status(page, "breakpoint after loop[28]/body/speed")
    expect(page.locator(".watch .value")).to_have_text("nan")
    expect(page.locator("#debugging")).to_contain_text("loop[28]/body")

    press(page, "pppp", step=27 * 7 + 3)
    expect_status(page, "after loop[27]/body/drain")
    expect(page.locator(".watch .value")).to_contain_text("-0.00")
    edit(page, "1", "[4]")
    expect(page.locator("#edits")).to_contain_text("lower[4] = 1")

    page.keyboard.press("c")
    expect_status(page, "Finished")
    expect(page.locator("#edits")).to_contain_text("final_levelsNaN or Inf: 1 → 0")

    page.get_by_label("Undo").click()
    expect_status(page, "after loop[27]/body/drain")
    page.keyboard.press("c")
    expect_status(page, "breakpoint after loop[28]/body/speed")


def test_step_into_an_operators_definition_and_out_again(open_page):
    page = open_page()
    page.locator("#timeline").fill("11")
    press(page, "s", step=11)
    expect_status(page, "after softmax/Softmax/ReduceMax")
    expect(page.locator("#inspector")).to_contain_text("ReduceMax")
    press(page, "r", step=12)
    expect(page.locator("#status")).to_have_text("Stopped after softmax")


def test_supply_the_output_of_an_unknown_operator(open_page):
    model = parse("g (float[2] x) => (float[2] y) { [odd] a = local.Odd(x) y = Neg(a) }")
    page = open_page(model, {"x": f32([1, 2])})
    add_watch(page, 't["y"]')
    page.keyboard.press("c")
    expect_status(page, "unknown")
    page.locator("#inspector").get_by_role("button", name="Supply").click()
    page.locator("#edit-value").fill('t["x"] * 3')
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("dialog")).to_have_count(0)
    press(page, "c", step=2)
    expect(page.locator(".watch .value").first).to_have_text("[-3, -6]")
