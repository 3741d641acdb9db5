"""A request that was lost, cancelled or refused is never shown as done, and takes nothing away."""

import json
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

import onnxstep
from onnxstep_app.examples import find_example
from tests.browser.comparing import against, expect_verdict, submit
from tests.browser.driving import choose_option, expect_status, press
from tests.browser.test_files import from_menu
from tests.builders import f32, parse
from tests.comparison.sweeping import save_pair
from tests.debug.models import counting_loop, mlp
from tests.profile.models import named

CALLBACKS = "**/_dash-update-component*"


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save_as(page, path):
    from_menu(page, "Save session")
    page.get_by_label("File", exact=True).fill(str(path))
    click(page, "Save")


def lose(page, word):
    """Lose the callbacks whose request has a word in it."""

    def decide(route):
        return route.abort() if word in route.request.post_data else route.continue_()

    page.route(CALLBACKS, decide)


@pytest.fixture
def gate():
    """A model whose one node waits while the event is clear."""
    is_open = threading.Event()
    is_open.set()

    @onnxstep.op("Wait", domain="local")
    def wait(x):
        is_open.wait(60)
        return x

    yield parse("g (float[2] x) => (float[2] y) { a = local.Wait(x) y = Neg(a) }"), is_open
    is_open.set()


def test_a_lost_save_stays_open_and_can_be_sent_again(open_page, tmp_path):
    page, path = open_page(mlp()), tmp_path / "work.onnxstep"
    lose(page, "save-path")
    save_as(page, path)
    expect(page.locator("dialog .form-error")).to_contain_text("no answer")
    assert not path.exists()
    page.unroute(CALLBACKS)
    click(page, "Save")
    expect(page.locator("dialog")).to_have_count(0)
    assert path.exists()


def test_a_save_that_pause_cancels_says_so(open_page, new_tab, tmp_path):
    page = open_page(counting_loop(2**62), {"x": f32([1, 2])}, max_iterations=10**9)
    other = new_tab(page.url)
    from_menu(page, "Save session")
    page.get_by_label("File", exact=True).fill(str(tmp_path / "work.onnxstep"))
    other.keyboard.press("c")
    expect(other.get_by_label("Pause")).to_be_visible()
    with page.expect_request(lambda request: "save-path" in (request.post_data or "")):
        page.keyboard.press("Enter")
    other.get_by_label("Pause").click(delay=500)
    expect(page.locator("dialog[open] .form-error")).to_contain_text("nothing was done")
    assert not (tmp_path / "work.onnxstep").exists()


def test_a_lost_key_and_lost_rows_are_noticed(open_page):
    page = open_page(counting_loop(100))
    page.route("**/sync", lambda route: route.abort())
    with page.expect_request(lambda request: '"step"' in (request.post_data or "")):
        page.keyboard.press("n")
    page.unroute("**/sync")
    expect(page.locator("#notices")).to_contain_text("no answer")
    lose(page, "getRowsRequest")
    with page.expect_event("requestfailed", lambda request: "getRows" in request.post_data):
        page.keyboard.press("c")
    page.unroute(CALLBACKS)
    expect_status(page, "Finished")
    expect(page.locator("#drawer .ag-row").last).to_contain_text("finish")
    page.locator("#drawer .ag-row").last.get_by_role("gridcell").first.press("Home")
    expect(page.locator('#drawer .ag-row[row-index="0"] [col-id=c0]')).to_have_text("1")


def test_saving_over_another_session_asks(open_page, tmp_path):
    path = tmp_path / "work.onnxstep"
    onnxstep.Session(find_example("draining").model).save(path)
    theirs = path.read_bytes()
    page = open_page()
    save_as(page, path)
    expect(page.locator("#question-dialog")).to_contain_text("another saved session")
    page.keyboard.press("Enter")  # the safe answer has the focus
    expect(page.locator("#question-dialog")).to_have_count(0)
    assert path.read_bytes() == theirs
    click(page, "Save")
    click(page, "Replace it")
    expect(page.locator("dialog")).to_have_count(0)
    assert onnxstep.Session.open(path).model.name == "digits.onnx"
    press(page, "n", step=1)
    save_as(page, path)  # now it is this session's own file
    expect(page.locator("dialog")).to_have_count(0)
    assert onnxstep.Session.open(path).stop.step == 1


def test_a_failed_study_keeps_the_one_before_and_its_fix(open_page, tmp_path):
    (tmp_path / "junk.npz").write_text("no archive")
    page = open_page("overflow")
    page.get_by_role("tab", name="Precision").click()
    click(page, "Try float16")
    click(page, "Find a fix")
    expect(page.locator("#fix")).to_contain_text("Keeping 2")
    click(page, "Options…")
    choose_option(page, "Type", "bfloat16")
    page.get_by_label("More inputs", exact=True).fill(str(tmp_path))
    click(page, "Study")
    expect(page.locator(".precision [role=alert]")).to_contain_text("junk.npz")
    expect(page.locator("#precision-verdict")).to_contain_text("by float16")
    expect(page.locator("#fix")).to_contain_text("Keeping 2")


def test_a_cancelled_profile_keeps_the_one_before(open_page, gate):
    model, is_open = gate
    page = open_page(model)
    page.get_by_role("tab", name="Profile").click()
    click(page, "Profile in NumPy")
    click(page, "Again…")
    is_open.clear()
    page.get_by_label("Timed runs").fill("2")
    click(page, "Start")
    click(page, "Cancel")
    expect(page.locator(".profile-summary")).to_contain_text("5 runs")


def test_the_profile_of_another_model_replaces_nothing(open_page, tmp_path):
    kernel = {"cat": "Node", "name": "conv_kernel_time", "ts": 0, "dur": 7}
    (tmp_path / "other.json").write_text(json.dumps([kernel | {"args": {"op_name": "Conv"}}]))
    page = open_page(named("relu"))
    page.get_by_role("tab", name="Profile").click()
    click(page, "Profile in NumPy")
    click(page, "Again…")
    page.get_by_label("Timed runs").fill("2")
    choose_option(page, "onnxruntime's times", "From a profile file")
    page.get_by_label("Profile file", exact=True).fill(str(tmp_path / "other.json"))
    click(page, "Start")
    expect(page.locator(".profile [role=alert]").first).to_contain_text("is not a profile of")
    expect(page.locator(".profile-summary")).to_contain_text("5 runs")


def test_samples_show_only_under_the_settings_that_judged_them(open_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pair()
    page = open_page(tmp_path / "a.onnx")
    against(page, "On many samples")
    page.get_by_label("Samples", exact=True).fill("in")
    page.get_by_label("File or folder", exact=True).fill("b.onnx")
    submit(page)
    expect_verdict(page, "mismatch", "gross.npz is open")
    samples = page.locator(".switch", has_text="Samples")

    against(page, "Mask, tolerances")
    choose_option(page, "Padding mask", "None")
    submit(page)
    expect(page.locator(".compare .drift")).to_contain_text("other settings")
    expect(samples).to_have_count(0)

    against(page, "fp64")
    expect_verdict(page, "match", "fp64")
    expect(samples).to_have_count(0)
    click(page, "Compare them with these")
    expect_verdict(page, "match", "is open")
    page.locator(".samples .ag-row:not(.is-selected)").first.click()
    expect(page.locator(".samples .ag-row").nth(1)).to_contain_class("is-selected")
    expect(page.locator("#against-menu")).to_contain_text("fp64")
    against(page, "Mask, tolerances")
    expect(page.get_by_role("group", name="Padding mask")).to_have_text("None")


def test_advice_names_a_control_that_then_helps(open_page):
    page = open_page(counting_loop(20), {"x": np.float32([1, 2])}, max_iterations=10)
    page.keyboard.press("c")
    for place in ("#status", "#inspector .failure"):
        expect(page.locator(place)).to_contain_text("raise the Iteration limit, under Inputs")
    click(page, "Inputs")
    page.get_by_label("Iteration limit").fill("20")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("c")
    expect_status(page, "Finished")
