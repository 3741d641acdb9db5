"""The page beside Netron and a bare Dash app, in one browser.

python -m benchmarks.browser [opening] [scale] [stepping] [tensor] [--runs N] [--beside CHECKOUT]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Page, Response, sync_playwright

from benchmarks import browser_models, zoo
from benchmarks.browser_driving import (
    BARE_DASH,
    NETRON,
    ONNXSTEP,
    TAPPING_MS,
    frame_times,
    key_to_paint,
    launch,
    opened,
)
from benchmarks.measuring import ROOT
from benchmarks.reporting import at_most, print_table

# Milliseconds between keys, and presses. At the slower paces, Dash's callbacks run between keys.
_PACES = [(TAPPING_MS, 60), (300, 15), (700, 10)]


class Result(NamedTuple):
    measure: str
    ours: float
    peer: str
    theirs: float
    unit: str
    most: float | None = None  # the target for ours / theirs

    def cells(self) -> list[str]:
        ours, theirs = (f"{value:.3g} {self.unit}" for value in (self.ours, self.theirs))
        ratio = self.ours / self.theirs
        judged = f"{ratio:.2f}" if self.most is None else at_most(ratio, self.most)
        return [self.measure, ours, self.peer, theirs, judged]


def opening(browser: Browser, folder: Path, runs: int) -> Iterator[Result]:
    for name, title in [("piper", "Piper"), ("minilm", "MiniLM")]:
        # A copy, since Netron doesn't serve the links that a download cache is made of.
        path = shutil.copy(zoo.path(name), folder / f"{name}.onnx")
        ours, theirs = [], []
        for _ in range(runs):
            with opened(browser, ONNXSTEP, path) as tab:
                ours.append(tab)
            with opened(browser, NETRON, path) as tab:
                theirs.append(tab)
        command, page = min(t.from_command for t in ours), min(t.from_url for t in ours)
        netron = min(tab.from_url for tab in theirs)
        most = (0.25, None) if name == "piper" else (None, 1.0)
        yield Result(f"{title}, command to graph", command, "Netron's page", netron, "s", most[0])
        yield Result(f"{title}, page to graph", page, "Netron's page", netron, "s", most[1])


def scale(browser: Browser, folder: Path, runs: int) -> Iterator[Result]:
    overview, whole = {}, {}
    for size in (5_000, 50_000):
        path = browser_models.residual_chain(folder, size)
        times = []
        for _ in range(runs):
            with opened(browser, ONNXSTEP, path) as tab:
                times.append((tab.from_command, _open_all_groups(tab.page)))
                frames = {
                    motion: frame_times(tab.page, ".graph-canvas", motion)
                    for motion in ("idle", "pan", "zoom")
                }
        overview[size], whole[size] = map(min, zip(*times, strict=True))
    for measure, seconds in [("command to graph", overview), ("opening every group", whole)]:
        yield Result(
            f"50,000 nodes, {measure}", seconds[50_000], "5,000 nodes", seconds[5_000], "s", 12
        )
    for motion in ("pan", "zoom"):
        measure = f"50,000 nodes, all open, mean {motion} frame"
        ours, idle = statistics.mean(frames[motion]), statistics.mean(frames["idle"])
        yield Result(measure, ours, "An idle frame", idle, "ms", 1.1)


def stepping(browser: Browser, _: Path, runs: int) -> Iterator[Result]:
    ours, bare = [], []
    for _run in range(runs):
        with opened(browser, ONNXSTEP, zoo.path("minilm")) as tab:
            ours += key_to_paint(tab.page, presses=60)
        with opened(browser, BARE_DASH) as tab:
            bare += key_to_paint(tab.page, presses=60)
    medians = statistics.median(ours), statistics.median(bare)
    yield Result(
        "MiniLM, key to painted step", medians[0], "A bare Dash callback", medians[1], "ms", 1.5
    )


def tensor(browser: Browser, folder: Path, _: int) -> Iterator[Result]:
    with opened(browser, ONNXSTEP, browser_models.gigabyte(folder), "--memory", "4GB") as tab:
        page, answers = tab.page, list[Response]()
        page.on(
            "response",
            lambda answer: answers.append(answer) if "_dash-component" not in answer.url else None,
        )

        def megabytes_sent() -> float:
            """Wait for the page to rest, and count what it fetched, leaving out libraries' code."""
            page.wait_for_timeout(1000)
            for _answer in range(2):
                page.wait_for_event("response", lambda answer: answer.url.endswith("/sync"))
            sent = sum(int(answer.headers.get("content-length", 0)) for answer in answers)
            answers.clear()
            return sent / 1e6

        page.keyboard.press("n")
        page.wait_for_selector('#status[data-step="1"]:not([data-reason="running"])')
        sizes = [megabytes_sent()]
        for _room in ("usual", "enlarged"):
            for view in page.locator("#inspector [role=tab]").all():
                view.click()
                sizes.append(megabytes_sent())
            page.get_by_role("tab", name="Heatmap").click()
            sizes.append(megabytes_sent())
            page.keyboard.press("e")
            sizes.append(megabytes_sent())
    yield Result(f"1 GB tensor, largest of {len(sizes)} views", max(sizes), "The limit", 2, "MB", 1)


def beside(browser: Browser, checkout: Path, runs: int) -> Iterator[Result]:
    """This checkout and another take turns, so that a slow spell falls on both alike."""
    viewers = ONNXSTEP._replace(checkout=ROOT.resolve()), ONNXSTEP._replace(checkout=checkout)
    figures: dict[tuple[str, str, float | None], tuple[list[float], list[float]]] = {}

    def note(side: int, measure: str, unit: str, most: float | None, *values: float) -> None:
        figures.setdefault((measure, unit, most), ([], []))[side].extend(values)

    for run in range(runs):
        for side in (0, 1) if run % 2 else (1, 0):
            for name, title in [("piper", "Piper"), ("minilm", "MiniLM")]:
                with opened(browser, viewers[side], zoo.path(name)) as tab:
                    note(side, f"{title}, command to graph", "s", 1.25, tab.from_command)
                    note(side, f"{title}, page to graph", "s", 1.25, tab.from_url)
                    note(side, f"{title}, page to all controls", "s", None, tab.url_to_whole)
                    for rest, presses in _PACES if name == "minilm" else ():
                        measure = f"MiniLM, key to painted step, {rest} ms between keys"
                        note(side, measure, "ms", 1.15, *key_to_paint(tab.page, presses, rest))
    for (measure, unit, most), sides in figures.items():
        ours, theirs = map(statistics.median, sides)
        yield Result(measure, ours, checkout.name, theirs, unit, most)


def _open_all_groups(page: Page) -> float:
    page.evaluate("document.getElementById('graph').pane.sheet.inferring")
    page.click("#graph-view")
    start = time.perf_counter()
    page.get_by_text("Open all groups").click()
    page.evaluate(
        """async () => {
          await document.getElementById("graph").pane.enqueue(() => {});
          await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        }"""
    )
    return time.perf_counter() - start


PARTS: dict[str, Callable[[Browser, Path, int], Iterator[Result]]] = {
    part.__name__: part for part in (opening, scale, stepping, tensor)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="times to repeat each measure")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="of another version")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = launch(playwright)
        if arguments.beside:
            _print(
                "beside another version",
                beside(browser, arguments.beside.resolve(), arguments.runs),
            )
        for name in arguments.parts or (() if arguments.beside else PARTS):
            _print(name, PARTS[name](browser, Path(folder), arguments.runs))


def _print(title: str, results: Iterator[Result]) -> None:
    header = ["Measure", "onnxstep", "Peer", "Its figure", "Ratio"]
    print_table(f"The page: {title}", header, [result.cells() for result in results])


if __name__ == "__main__":
    main()
