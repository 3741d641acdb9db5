"""Starts a viewer as a user would, and times its page."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Page, Playwright

from onnxstep_app.desktop.browsers import find_browser

_PATIENCE_MS = 120_000
TAPPING_MS = 60  # between two keys, about as fast as a finger taps


class Viewer(NamedTuple):
    arguments: tuple[str, ...]  # for Python
    painted: str  # a selector that matches once the graph shows
    whole: str = ""  # and one that matches once the rest of the page does
    checkout: Path | None = None  # whose onnxstep runs, in place of the installed one


class Tab(NamedTuple):
    page: Page
    from_command: float
    from_url: float
    url_to_whole: float  # until the controls around the graph show too


ONNXSTEP = Viewer(("-m", "onnxstep_app", "--no-browser"), "#graph[data-ready=true]", "#status")
NETRON = Viewer(("-c", "import netron; netron.main()", "--host", "127.0.0.1"), "body.default .node")
BARE_DASH = Viewer(("-m", "benchmarks.browser_bare_dash"), "#status")

_PAINTED = """async (selector, patience) => {
  while (!document.querySelector(selector)) {
    if (performance.now() > patience) return false;
    await new Promise(requestAnimationFrame);
  }
  return new Promise((done) => setTimeout(() => done(true)));
}"""

_FRAMES = """async ([selector, motion]) => {
  const target = document.querySelector(selector);
  const { x, y, width, height } = target.getBoundingClientRect();
  const event = { clientX: x + width / 2, clientY: y + height / 2, cancelable: true };
  const times = [];
  let last = await new Promise(requestAnimationFrame);
  for (let frame = 0; frame < 120; frame++) {
    // The zoom goes out until the whole graph is in view, and back.
    const wheel = { pan: { deltaY: 90 }, zoom: { deltaY: frame < 60 ? 16 : -16, ctrlKey: true } };
    const turn = wheel[motion];
    if (turn) target.dispatchEvent(new WheelEvent("wheel", { ...event, ...turn }));
    const now = await new Promise(requestAnimationFrame);
    times.push(now - last);
    last = now;
  }
  return times;
}"""

# Ends after the first frame that shows the new status. On our page, that frame must also have the
# step's node in the graph's view, and its tensor in the inspector.
_WATCH_KEY = """() => {
  const status = document.getElementById("status");
  const before = status.textContent;
  const pane = document.getElementById("graph")?.pane;
  const isInspected = () =>
    status.textContent.endsWith(document.querySelector("#inspector .address")?.textContent) &&
    document.querySelector("#inspector .tensor-pictures :is(canvas, td), #inspector .tensor .note");
  const currentBox = () => {
    const { facts, scene } = pane.sheet;
    const isCurrent = facts.stop?.[1] === Number(status.dataset.step);
    return isCurrent && scene.byItem.get(scene.standIn(facts.current));
  };
  const isInView = ({ x, y, w }, view) =>
    x + w / 2 > view.x && x + w / 2 < view.x + view.w && y > view.y && y + 20 < view.y + view.h;
  async function nextFrameShowsStep() {
    await pane?.enqueue(() => {});
    await new Promise(requestAnimationFrame);
    const box = pane && isInspected() && currentBox();
    await new Promise((go) => setTimeout(go));
    return !pane || (box && isInView(box, pane.camera.view));
  }
  window.keyToPaint = new Promise((done, fail) => addEventListener("keydown", ({ timeStamp }) => {
    const observer = new MutationObserver(async () => {
      if (status.textContent === before) return;
      observer.disconnect();
      while (!(await nextFrameShowsStep())) {
        if (performance.now() - timeStamp > 30000) return fail(new Error(status.textContent));
      }
      done(performance.now() - timeStamp);
    });
    observer.observe(status, { subtree: true, childList: true, characterData: true });
  }, { once: true, capture: true }));
}"""


def launch(playwright: Playwright) -> Browser:
    """Netron's page reports to outside services, so this browser can reach only loopback."""
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    return playwright.chromium.launch(executable_path=find_browser(), args=offline)


@contextmanager
def opened(browser: Browser, viewer: Viewer, *arguments: object) -> Iterator[Tab]:
    """Run a viewer's command, and open the URL that it prints in a tab with an empty cache."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(_PATIENCE_MS)
    # Without this, Netron waits for a click on its cookie notice.
    context.add_cookies([{"name": "consent", "value": "1", "url": "http://127.0.0.1"}])
    page = context.new_page()
    command = [sys.executable, *viewer.arguments, "--port", str(_free_port()), *map(str, arguments)]
    # An installed package has its bytecode cached, and a checkout must not lose by lacking it.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    if root := viewer.checkout:
        environment["PYTHONPATH"] = f"{root / 'engine'}{os.pathsep}{root / 'app'}"
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as process:
        try:
            url = _printed_url(process)
            served = time.perf_counter()
            page.goto(url, wait_until="commit")
            _wait_until_painted(page, viewer.painted)
            painted = time.perf_counter()
            _wait_until_painted(page, viewer.whole or viewer.painted)
            yield Tab(page, painted - started, painted - served, time.perf_counter() - served)
        finally:
            context.close()
            process.terminate()


def frame_times(page: Page, selector: str, motion: str) -> list[float]:
    """Return the milliseconds of each frame of a "pan" or a "zoom", or of doing nothing."""
    times: list[float] = page.evaluate(_FRAMES, [selector, motion])
    return times


def key_to_paint(page: Page, presses: int, rest_ms: int = TAPPING_MS) -> list[float]:
    page.wait_for_selector("#status")
    page.evaluate("document.getElementById('graph')?.pane.sheet.inferring")
    times = []
    for _ in range(presses):
        page.wait_for_timeout(rest_ms)
        page.evaluate(_WATCH_KEY)
        page.keyboard.press("n")
        times.append(page.evaluate("window.keyToPaint"))
    return times


def _wait_until_painted(page: Page, selector: str) -> None:
    """Playwright's waits poll too slowly for timing, or need `eval`, which Netron lacks."""
    expression = f"({_PAINTED})({json.dumps(selector)}, {_PATIENCE_MS})"
    answer = page.context.new_cdp_session(page).send(
        "Runtime.evaluate", {"expression": expression, "awaitPromise": True}
    )
    if answer["result"].get("value") is not True:
        raise SystemExit(f"The page never painted. It says:\n{page.inner_text('body')}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _printed_url(process: "subprocess.Popen[str]") -> str:
    said = []
    for line in process.stdout or ():
        if found := re.search(r"http://\S+", line):
            return found[0]
        said.append(line)
    raise SystemExit(f"The viewer ended without printing its address:\n{''.join(said)}")
