"""`show` from a script, and how results print."""

import os
import signal
import subprocess
import sys
import threading
from html.parser import HTMLParser
from urllib.request import urlopen

import numpy as np
import pytest

import onnxstep
import onnxstep_app
from onnxstep_app.examples import find_example
from tests.debug.models import X, counting_loop, mlp

HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def show(*subject):
    return onnxstep_app.show(*subject, block=False, browser=False, port=0)


def status_of(url):
    with urlopen(url, timeout=30) as response:
        return response.status


def script(text):
    model = find_example("digits").model
    return [sys.executable, "-c", f"from onnxstep_app import show\nmodel = {str(model)!r}\n{text}"]


def test_two_pages_in_one_process_close_apart(capsys):
    with show(mlp(), {"x": X}) as first:
        with show(counting_loop()) as second:
            assert capsys.readouterr().out.split() == [first.url, second.url]
            assert status_of(second.url) == 200
        assert status_of(first.url) == 200
        assert first.session.step().node.name == "first"


def test_a_session_has_one_page_and_outlives_it():
    session = onnxstep.Session(mlp(), {"x": X})
    with show(session) as view:
        assert show(session) is view
        session.step()
        with pytest.raises(onnxstep.Error, match="nothing"):
            session.edit("nothing", 1)
    assert session.step().node.name == "second"


def test_threads_take_turns_on_a_shown_session():
    session = onnxstep.Session(counting_loop(100), memory=1000)
    expected = onnxstep.run(counting_loop(100))["sums"]

    def walk():
        for _ in range(40):
            session.step_into()
            session.tensor("zero")

    with show(session):
        threads = [threading.Thread(target=walk) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert session.stop.step == 160
        session.resume()
        np.testing.assert_array_equal(session.outputs["sums"], expected)


@posix_only
def test_ctrl_c_pauses_a_shown_session():
    session = onnxstep.Session(counting_loop(10**9), max_iterations=10**9)
    interrupts = [signal.SIGINT]
    session.add_breakpoint(when=lambda _: interrupts and os.kill(os.getpid(), interrupts.pop()))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with show(session), pytest.raises(KeyboardInterrupt):
        session.resume()
    signal.signal(signal.SIGINT, previous)
    assert session.stop.reason == "paused"
    assert session.stop.step + 1 == session.step_into().step


def test_bad_arguments_are_refused():
    with pytest.raises(onnxstep.Error, match="its own inputs"):
        show(onnxstep.Session(mlp()), {"x": X})
    with pytest.raises(onnxstep.Error, match="not int"):
        show(3)


def test_an_unattended_script_ends():
    command = script("show(model, browser=False, port=0)")
    assert subprocess.check_output(command, text=True, timeout=120).startswith("http://127.0.0.1:")


@posix_only
def test_on_a_terminal_a_script_waits_for_ctrl_c_and_goes_on():
    text = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    text += "show(model, browser=False, port=0)\nraise SystemExit(7)"
    ours, theirs = os.openpty()
    options = {"stdout": theirs, "stderr": theirs, "env": {**os.environ, "TERM": "xterm"}}
    with subprocess.Popen(script(text), **options) as process, os.fdopen(ours) as screen:
        os.close(theirs)
        try:
            url = screen.readline().strip()
            assert any("Ctrl-C" in line for line in screen)
            assert status_of(url) == 200
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 7
        finally:
            process.kill()


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_results_print_their_gist_and_names_stay_text():
    model, other = mlp(), mlp()
    model.graph.name = model.graph.node[0].name = HOSTILE
    other.graph.initializer[0].raw_data = np.ones((4, 3), np.float32).tobytes()
    gists = [
        (onnxstep.load(model), "float32 N×4"),
        (onnxstep.Session(model).step(), "product = MatMul(x, w)"),
        (onnxstep.compare(model, other), "mismatch"),
    ]
    for result, gist in gists:
        markup = Markup(result._repr_html_())
        assert "img" not in markup.tags
        for text in (str(result), markup.text):
            assert gist in text
            assert "<img src=x onerror=alert(1)>\\x1b[2J" in text
        assert "\x1b" not in repr(result)
