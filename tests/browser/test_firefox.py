"""One walk through the page in Firefox, by Marionette: Playwright needs a build of its own."""

import os
import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette

from onnxstep_app import show
from onnxstep_app.examples import find_example

PATIENCE = 60  # seconds


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Firefox was found.")
    log = str(tmp_path / "firefox.log")
    browser = Marionette(bin=program, headless=True, port=0, gecko_log=log, workspace=str(tmp_path))
    try:
        browser.start_session()
        browser.set_window_rect(width=1440, height=990)
        browser.timeout.implicit = PATIENCE
        yield browser
    finally:
        browser.cleanup()


def test_stepping_a_dialog_a_table_and_a_chart(firefox):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def click(text):
        firefox.find_element(By.XPATH, f"//*[self::button or self::label][.='{text}']").click()

    def expect(selector, text):
        read = f"return document.querySelector({selector!r})?.textContent ?? ''"
        Wait(firefox, PATIENCE).until(
            lambda _: text in firefox.execute_script(read), message=selector
        )

    example = find_example("overflow")
    with show(example.model, example.inputs, block=False, browser=False, port=0) as view:
        firefox.navigate(view.url)
        find("#graph[data-ready=true]")
        find("[aria-label='Add a watch']").click()
        find("#watch-text").send_keys("x.ndim + 40\ue007")  # and Enter
        find("[aria-label='Add a watch']")
        find("body").send_keys("nn")
        find("#status[data-step='2']")
        expect(".watch .value", "42")
        find("#inspector .tensor-pictures canvas")
        expect("#drawer .ag-row.is-selected [col-id=c0]", "2")

        click("Precision")
        click("Options…")
        find("dialog[open] #study-type").click()
        click("bfloat16")
        click("Study")
        expect("#precision-verdict", "bfloat16")
        find(".precision .main-svg")
        assert "fault" not in find("body").text
