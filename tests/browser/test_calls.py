"""Generation and streams in the page."""

import numpy as np
import soundfile
from playwright.sync_api import expect

from onnxstep_app.examples import find_example
from tests.browser.comparing import compare_with_file, expect_verdict
from tests.browser.driving import add_breakpoint, add_watch, choose_option, expect_status
from tests.programs.decoders import saved
from tests.programs.streams import SIGNAL, detector


def cell(page, number):
    return page.locator(f'.call-cell[data-call="{number}"]')


def expect_call(page, number):
    expect(page.locator("#call")).to_have_text(f"Call {number}")
    expect(page.locator('#status:not([data-reason="running"])')).to_be_visible()


def set_up(page, **fields):
    for label, value in fields.items():
        page.get_by_role("dialog").get_by_label(label, exact=True).first.fill(str(value))
    page.get_by_role("button", name="Apply and restart").click()


def open_calls_dialog(page):
    page.get_by_role("tab", name="Calls").click()
    page.get_by_role("button", name="Set up many calls…").click()


def test_from_a_prompt_to_the_node_that_loses_its_place(open_page):
    example = find_example("decoder")
    page = open_page(example.model)
    open_calls_dialog(page)
    set_up(page, **{"Prompt": "Row, row, row", "With past": example.calls["with_past"]})
    expect(page.locator(".calls .prompt")).to_have_text(" Row, row, row")
    for key in "]]][":
        page.keyboard.press(key)
    expect_call(page, 1)
    expect(page.locator(".call-cell:not(.is-ahead)")).to_have_text([" your", " boat,", " gently"])

    page.locator("#against-menu").click()
    page.get_by_role("menuitemradio", name="Without its cache").click()
    expect_verdict(page, "mismatch", 'they part at token 10, " merrily," against " life"')
    expect(cell(page, 10)).to_have_text(" merrily, life")
    page.locator("#verdict").get_by_role("link").click()
    expect_status(page, "after call[9]//places/Clip")
    expect(page.locator("#inspector .errors")).to_contain_text("culprit 1")

    cell(page, 10).click()
    expect(page.locator(".drift-figures")).to_contain_text('They choose " life", KL')
    page.get_by_role("tab", name="Calls").click()
    heatmap = page.locator(".calls-split .hm")
    expect(heatmap).to_be_visible()
    box = heatmap.bounding_box()
    page.mouse.click(box["x"] + box["width"] * 3.5 / 32, box["y"] + box["height"] / 2)
    expect_call(page, 3)


def test_a_token_is_broken_on_forced_and_watched(open_page):
    page = open_page("decoder")
    add_breakpoint(page, "token", '" down"')
    page.keyboard.press("c")
    expect_status(page, "breakpoint after call[2]//head/MatMul")
    rival = page.locator('.candidate[aria-pressed="false"]').first
    text = rival.locator("span").text_content()
    rival.click()
    expect(cell(page, 2)).to_have_text(text)
    expect(page.locator("#edits")).to_contain_text("#token")
    page.get_by_role("button", name="Force another…").click()
    page.get_by_label("Token", exact=True).fill("nonsense")
    page.get_by_role("button", name="Force", exact=True).click()
    expect(page.locator("dialog .form-error")).to_contain_text("not one token")
    page.get_by_label("Token", exact=True).fill("dream.")
    page.get_by_role("button", name="Force", exact=True).click()
    expect(cell(page, 2)).to_have_text(" dream.")

    add_watch(page, 't["position_ids"].max()')
    page.get_by_role("tab", name="Calls").click()
    plot = page.locator(".calls-split .js-plotly-plot")
    expect(plot.locator(".point").first).to_be_visible()
    assert plot.evaluate("plot => Array.from(plot._fullData[0].y)")[:3] == [3, 4, 5]


def test_a_sound_is_streamed_and_the_chunk_that_flips_is_marked(open_page, tmp_path):
    ours, theirs = saved(tmp_path, a=detector(), b=detector(gain=0.85))
    soundfile.write(tmp_path / "a.wav", SIGNAL[0], 8000, "FLOAT")
    page = open_page(ours)
    open_calls_dialog(page)
    choose_option(page, "Run", "Stream an input in chunks")
    set_up(page, **{"Chunk": 5, "Sound or other inputs": tmp_path / "a.wav"})
    expect(page.locator("dialog .form-error")).to_contain_text("'x' takes 4")
    set_up(page, Chunk=4)
    expect(page.locator(".chunks .call-cell")).to_have_count(13)
    cell(page, 2).click()
    expect_status(page, "after call[2]/decide")
    levels = np.abs(SIGNAL[0, :8]).reshape(2, 4).mean(1)
    speech = 1 / (1 + np.exp(2.5 - levels @ [0.64, 0.8]))
    expect(page.locator(".call-facts")).to_contain_text(f"speech = {speech:.3g}")
    compare_with_file(page, theirs)
    expect_verdict(page, "mismatch", "the decision flips at chunk")
    flip = page.locator(".chunks .parts").first.get_attribute("data-call")
    expect(page.locator("#verdict")).to_contain_text(f"chunk {flip},")
