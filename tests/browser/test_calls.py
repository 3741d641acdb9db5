"""Generation and streams in the page."""

import re

import numpy as np
import soundfile
from playwright.sync_api import expect

from onnxstep_app.examples import find_example
from tests.browser.comparing import compare_with_file, expect_verdict
from tests.browser.driving import add_breakpoint, add_watch, choose_option, expect_status
from tests.browser.dropping import answer, drop, expect_notice
from tests.builders import run_onnxruntime
from tests.programs.decoders import decoder, encoder, greedy, plain, saved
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
    expect(page.locator(".graph-ramp-ends > span").last).to_contain_text("dB, call 9")
    expect(page.locator("#inspector .errors")).to_contain_text("Call 3 was compared by its outputs")
    page.locator("#inspector").get_by_role("button", name="call 9").click()
    expect_call(page, 9)
    expect(page.locator("#inspector .errors")).to_contain_text("inherited")
    add_watch(page, "x.max()")
    page.get_by_role("button", name="Watches", exact=True).click()
    expect(page.locator(".calls-split .point")).to_have_count(32)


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


def expect_tokens(page, tokens):
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator(".call-cell")).to_have_count(len(tokens))
    page.keyboard.press("c")
    expect(page.locator(".call-cell:not(.is-ahead)")).to_have_text([f" w{x}" for x in tokens])


def test_the_files_of_a_generation_are_dropped_together_and_renewed_apart(open_page, tmp_path):
    parts = {"first": decoder(reads=False, cross=True), "later": decoder(cross=True)}
    saved(tmp_path, {"decoder_start_token_id": 5}, **parts, reader=encoder())
    (heard,) = run_onnxruntime(encoder(), {"input_ids": np.int64([[3, 14]])})
    tokens, _ = greedy(plain(cross=True), [[5]], 4, encoder_hidden_states=heard)
    page = open_page()
    drop(page, *tmp_path.iterdir())
    expect_notice(page, "later.onnx is for the later tokens. reader.onnx is for encoding.")
    expect(page.locator("#notices")).not_to_contain_text("Left out")
    set_up(page, **{"Prompt": "w3 w14", "New tokens": 4})
    expect_tokens(page, tokens)

    add_watch(page, "x.ndim")
    for name in ("later", "first"):
        drop(page, tmp_path / f"{name}.onnx", *tmp_path.glob("*.json"))
        expect_status(page, "At the start")
        expect_tokens(page, tokens)
        expect(page.locator(".watch")).to_contain_text("x.ndim")


def test_a_later_decoder_and_a_tokenizer_join_the_open_model(open_page, tmp_path):
    first, later = saved(tmp_path, first=decoder(reads=False), later=decoder())
    (tmp_path / "apart").mkdir()
    words = (tmp_path / "tokenizer.json").rename(tmp_path / "apart" / "words.json")
    tokens, _ = greedy(plain(), [[3, 14]], 4)
    page = open_page(first)
    drop(page, later)
    answer(page, "later.onnx goes with first.onnx", "Generate text with them together")
    field = page.get_by_label("With past", exact=True)
    expect(field).to_have_value(re.compile("later.onnx$"))
    field.fill("")
    drop(page, later, words, on="dialog header")
    expect(field).to_have_value(re.compile("later.onnx$"))
    set_up(page, **{"Prompt": "w3 w14", "New tokens": 4})
    expect_tokens(page, tokens)


def test_the_example_opens_from_the_menu_with_its_calls(open_page):
    page = open_page()
    page.locator("#model-menu").click()
    page.get_by_role("button", name="A decoder that loses its place").click()
    expect(page.locator(".call-cell")).to_have_count(16)
    page.set_viewport_size({"width": 1000, "height": 700})
    page.keyboard.press("]")
    expect(cell(page, 0)).to_have_text(" boat,")
    assert page.locator(".calls").bounding_box()["y"] < page.locator("#graph").bounding_box()["y"]
