"""The Findings tab, and the comparisons that its checks lead to."""

from playwright.sync_api import expect

from tests.browser.comparing import against, expect_verdict
from tests.builders import f32, i64, normal
from tests.checks.models import attention, rows_model

BODY = """[mix] m = ReduceMean(h, first)  c = Sub(h, m)
    [drop] unused = Dropout(c, ratio, on)
    s = Size(x)  is_empty = Equal(s, zero)
    [choose] y = If(is_empty) <
        then_branch = a () => (float[?, 3, 4] a) { a = Neg(c) },
        else_branch = b () => (float[?, 3, 4] b) { b = Identity(c) }>"""


def test_the_tab_runs_the_checks_and_a_click_shows_more(open_page):
    weights = {"first": i64([0]), "zero": i64(0), "ratio": f32(0.5), "on": True}
    model = rows_model(BODY, output="float[batch, 3, 4] y", **weights)
    page = open_page(model, {"x": normal(1, 3, 4)})
    page.get_by_role("tab", name="Findings").click()
    expect(page.locator(".finding")).to_contain_text(["'drop' (Dropout) is in training mode"])

    page.get_by_role("button", name="Run the checks").click()
    expect(page.locator("#tab-body")).to_contain_text("fails training_mode and batch")
    expect(page.locator(".finding", has_text="in training mode")).to_have_count(1)
    expect(page.locator("#tab-body")).to_contain_text("never reach 'choose/then_branch'")
    batch = page.locator(".check", has_text="mixes rows")
    batch.locator(".finding").click()
    expect(page.locator("#inspector")).to_contain_text("ReduceMean")

    batch.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_role("button", name="Start over").click()
    expect_verdict(page, "mismatch", "'mix'")


def test_the_menu_compares_without_the_padding(open_page):
    page = open_page(attention("mean"))
    against(page, "Without the padding")
    expect_verdict(page, "mismatch", "node pool (ReduceMean)")
