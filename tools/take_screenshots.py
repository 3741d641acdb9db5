"""Retake the manual's pictures: `python -m tools.take_screenshots`, with the extra `real`."""

from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks import zoo
from benchmarks.browser_driving import ONNXSTEP, launch, opened
from onnxstep_app.resources import ASSETS

DOCS = Path(__file__).parent.parent / "docs"
TEXTS = ("Two runtimes disagree.", "The quantised copy is four times smaller, but is it as good?")
SETTLE_MS = 2500


def _go_to_culprit(page: Page) -> None:
    page.locator("#verdict").get_by_role("link").first.click()
    page.locator("#inspector .errors").get_by_text("culprit 1").wait_for()


def _save(page: Page, name: str) -> None:
    page.mouse.move(0, 0)
    page.wait_for_timeout(SETTLE_MS)
    page.screenshot(path=DOCS / name)


def quantised(browser: Browser) -> None:
    model, copy = (f"hf://{'/'.join(zoo.DOWNLOADS[each])}" for each in ("minilm", "minilm-int8"))
    texts = [f"--text={each}" for each in TEXTS]
    with opened(browser, ONNXSTEP, model, "--against", copy, *texts) as tab:
        _go_to_culprit(tab.page)
        _save(tab.page, "screenshot.png")


def generation(browser: Browser) -> None:
    folder = ASSETS / "examples" / "decoder"
    words = [folder / "decoder.onnx", "--with-past", folder / "decoder_with_past.onnx"]
    words += ["-i", folder / "decoder.npz"]
    with opened(browser, ONNXSTEP, *words, "--generate=16", "--against=uncached") as tab:
        _go_to_culprit(tab.page)
        tab.page.get_by_role("tab", name="Calls").click()
        _save(tab.page, "generation.png")


if __name__ == "__main__":
    with sync_playwright() as playwright:
        chromium = launch(playwright)
        quantised(chromium)
        generation(chromium)
