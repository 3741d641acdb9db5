"""--window, with stand-ins for the browser and for pywebview that fetch the page and close."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.cli.running import COMMAND, call, spawn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses DISPLAY and a #! line")

BROWSER = """
import sys, urllib.request
url = next(word for word in sys.argv if word.startswith("--app=")).removeprefix("--app=")
open("seen", "w").write(f"{urllib.request.urlopen(url).status} {' '.join(sys.argv[1:])}")
"""
WEBVIEW = """
import urllib.request
class Screen: width, height = 1366, 768
settings, urls, screens = {}, [], [Screen]
def create_window(title, url, width, height, **options):
    assert width < Screen.width and height < Screen.height
    urls.append(url)
def start(**options): open("seen", "w").write(f"{urllib.request.urlopen(urls[0]).status} webview")
"""
NO_TOOLKIT = "raise SystemExit('There is no toolkit.')"


def desktop(folder, browser=BROWSER, webview=NO_TOOLKIT):
    (folder / "webview.py").write_text(webview)
    (folder / "browser").write_text(f"#!{sys.executable}\n{browser}")
    (folder / "browser").chmod(0o700)
    program = str(folder / "browser")
    return {"DISPLAY": "none", "ONNXSTEP_BROWSER": program, "PYTHONPATH": str(folder)}


def open_window(folder, **programs):
    return spawn("--window", "--port", "0", environment=desktop(folder, **programs), cwd=folder)


def test_pywebview_comes_first_and_closing_it_ends_the_process(tmp_path):
    assert open_window(tmp_path, webview=WEBVIEW).status == 0
    assert (tmp_path / "seen").read_text() == "200 webview"


def test_the_browser_takes_over_if_pywebview_fails(tmp_path):
    result = open_window(tmp_path)
    status, *flags = (tmp_path / "seen").read_text().split()
    assert (result.status, status) == (0, "200")
    assert "There is no toolkit" in result.err
    assert ("--no-sandbox" in flags) == (os.geteuid() == 0)


def test_a_browser_that_fails_is_quoted(tmp_path):
    result = open_window(tmp_path, browser="raise SystemExit('Missing X server')")
    assert result.status == 2
    assert "failed: Missing X server" in result.err


def test_ctrl_c_closes_the_window(tmp_path):
    os.mkfifo(tmp_path / "pid")
    lasting = "import os, time\nwith open('pid', 'w') as f: print(os.getpid(), file=f)\n"
    environment = os.environ | desktop(tmp_path, lasting + "time.sleep(120)")
    command = [*COMMAND, "--window", "--port", "0"]
    with subprocess.Popen(command, env=environment, cwd=tmp_path) as process:
        window = psutil.Process(int((tmp_path / "pid").read_text()))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not window.is_running()


def test_without_a_screen_it_says_so(capsys, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    result = call(capsys, "--window")
    assert (result.status, result.out) == (2, "")
    assert "needs a screen" in result.err
