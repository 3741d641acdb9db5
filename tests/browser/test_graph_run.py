"""The graph as a run moves through it."""

import numpy as np
from playwright.sync_api import expect

from onnxstep_app.web.graph import overlays
from tests.browser import canvas, graph_models
from tests.browser.canvas import box, boxes, choose, click, colour, pixel, texts, until
from tests.browser.driving import expect_status, press
from tests.builders import f32, normal, parse


def is_current(page, name):
    return box(page, name)["inView"] and pixel(page, name, across=-2) == colour(page, "current")


def test_stepping_opens_groups_and_the_camera_follows(open_page):
    page = open_page(graph_models.blocks(), {"t0": normal(3, 4)})
    press(page, "n", 1)
    until(page, lambda: is_current(page, "/net/block.0/dense/MatMul"))
    assert pixel(page, "/net/block.0/dense/Relu") != colour(page, "activation")

    press(page, "n" * 42, 43)
    until(page, lambda: is_current(page, "/net/block.10/Add"))
    until(page, lambda: "3×4" in texts(page) and "N×4" in texts(page))

    page.get_by_role("button", name="Follow").click()
    held = box(page, "/net/block.10/Add")
    press(page, "nnnn", 47)
    assert box(page, "/net/block.10/Add") == held
    page.get_by_role("button", name="Follow").click()
    until(page, lambda: is_current(page, "/net/block.11/Add"))


def test_a_box_of_shape_arithmetic_names_the_current_step_and_opens_on_a_click(open_page):
    page = open_page(graph_models.reshaping())
    press(page, "nnn", 3)
    until(page, lambda: "Gather" in texts(page) and is_current(page, "sizes"))
    assert "/l0/Gather" not in boxes(page)
    click(page, "sizes")
    box(page, "/l0/Gather")
    press(page, "n", 4)
    until(page, lambda: is_current(page, "/l0/Abs"))


def test_a_branch_that_was_not_taken_says_so(open_page):
    page = open_page(graph_models.nested())
    page.keyboard.press("c")
    expect_status(page, "Finished")
    page.evaluate("location.hash = 'node=loop/body/branch/else_branch/shrink&tensor=v'")
    expect(page.locator(".graph-trail strong")).to_have_text("If else_branch, not entered")
    canvas.expect_inspected(page, "has not been entered")
    expect(page.get_by_role("button", name="Run through its node")).to_have_count(0)


def test_a_click_in_the_margin_sets_a_breakpoint(open_page):
    page = open_page(graph_models.branches())
    click(page, "join", across=-13)
    page.mouse.move(0, 0)
    until(page, lambda: pixel(page, "join", across=-13) == colour(page, "error"))
    press(page, "c", 3)
    expect_status(page, "before join")

    click(page, "left", button="right")
    page.get_by_role("menuitem", name="Run to here").click()
    expect_status(page, "before left")


def test_a_groups_menu_steps_over_it(open_page):
    page = open_page(graph_models.blocks())
    click(page, "block.1", button="right")
    page.get_by_role("menuitem", name="Run to its end").click()
    expect_status(page, "after /net/block.1/Tanh")


def test_the_canvas_shows_the_body_that_stepping_is_in(open_page):
    page = open_page(graph_models.nested())
    trail = page.locator(".graph-trail")
    press(page, "ns", 3)
    until(page, lambda: is_current(page, "keep"))
    expect(trail).to_contain_text("Loop body, iteration 0")
    press(page, "s", 4)
    until(page, lambda: is_current(page, "grow"))

    trail.get_by_text("Main graph").click()
    until(page, lambda: is_current(page, "loop"))
    press(page, "n", 5)
    until(page, lambda: is_current(page, "branch"))
    press(page, "R", 0)
    assert box(page, "call")["inView"]


def test_an_operators_definition_is_shown_before_and_during_a_run(open_page):
    page = open_page(parse("g (float[2, 3] x) => (float[2, 3] y) { [soft] y = Softmax(x) }"))
    page.mouse.dblclick(*canvas.point(page, "soft"))
    until(page, lambda: "ReduceSum" in texts(page))
    page.locator(".graph-trail").get_by_text("Main graph").click()
    box(page, "soft")
    page.keyboard.press("s")
    until(page, lambda: "2×1" in texts(page))


def test_colour_modes_show_values_and_groups_sum_them_up(open_page):
    page = open_page(graph_models.blocks(), {"t0": normal(3, 4)})
    press(page, "c", 56)
    choose(page, "colour", "output size")
    until(page, lambda: texts(page).count(f"{4 * 3 * 4 * 4} B") == 14)

    page = open_page(graph_models.branches(), {"x": f32([[-1, -2, -3, -4]])})
    press(page, "c", 4)
    choose(page, "colour", "NaN and Inf")
    until(page, lambda: pixel(page, "right") == colour(page, "nan"))
    assert pixel(page, "left") == colour(page, "finite")
    choose(page, "colour", "largest magnitude")
    expect(page.locator("#graph-legend span")).to_have_text(["0", "10"])
    assert pixel(page, "project") == colour(page, "high")


def test_another_part_can_add_badges_and_a_colour_mode(open_page, monkeypatch):
    monkeypatch.setattr(overlays, "_BADGES", [])
    monkeypatch.setitem(overlays.MODES, "harm", None)
    culprit = "/net/block.1/dense/Relu"
    overlays.badges(lambda page: [overlays.Badge(culprit, "culprit 1")])
    mode = overlays.ColourMode("harm", lambda value: f"{value} dB", "Nothing is measured.")
    overlays.colour_mode("harm", mode)(lambda page, sheet: {culprit: 3.5, "/net/block.1/Add": 1})

    page = open_page(graph_models.blocks())
    until(page, lambda: "culprit 1" in texts(page))
    choose(page, "colour", "harm")
    until(page, lambda: "3.5 dB" in texts(page))


def test_a_node_that_fails_is_marked_and_the_graph_stays_browsable(open_page):
    text = "g (float[N] x, float[M] z) => (float[N] y) { [sum] s = Add(x, z)  [act] y = Relu(s) }"
    page = open_page(parse(text), {"x": np.ones(2, np.float32), "z": np.ones(3, np.float32)})
    page.keyboard.press("c")
    until(page, lambda: "failed" in texts(page))
    assert pixel(page, "sum", across=-2) == colour(page, "error")
    click(page, "act")
    canvas.expect_inspected(page, "Relu")
    assert set(boxes(page)) == {"x", "z", "sum", "act", "y"}
