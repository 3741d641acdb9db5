"""The HTML report, written by the command line and opened from disk."""

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.comparing import X, chain, chain_tensors
from tests.builders import parse
from tests.cli.running import call

HOSTILE = '</title></pre><script>document.title="hit"</script><img src="x.png">'


@pytest.fixture
def report_on(capsys, tmp_path):
    def write(model, theirs, target=tmp_path / "report.html"):
        onnx.save(model, tmp_path / "model.onnx")
        np.savez(tmp_path / "inputs.npz", x=X)
        np.savez(tmp_path / "device.npz", **theirs)
        words = ["-i", tmp_path / "inputs.npz", "--against", tmp_path / "device.npz"]
        return call(capsys, "compare", tmp_path / "model.onnx", *words, "--html", target)

    return write


@pytest.fixture
def opened(browser, tmp_path):
    """The test fails if the report asks for anything but itself."""
    page, requests, url = browser.new_page(), [], (tmp_path / "report.html").as_uri()
    page.on("request", lambda request: requests.append(request.url))

    def open_report():
        page.goto(url)
        return page

    yield open_report
    page.close()
    assert [each for each in requests if not each.startswith("data:")] == [url]


def test_it_ranks_the_culprits_and_draws_both_sides(report_on, opened):
    assert report_on(chain(), chain_tensors(2.1, 4.5)).status == 1
    page = opened()
    expect(page.locator(".verdict")).to_contain_text("'second'")
    expect(page.locator(".culprits tbody tr")).to_have_text(
        ["1secondMul5.66.04.8", "2firstMul26.026.026.0"]
    )
    expect(page.locator("#culprit-1 dl")).to_contain_text("Worst element[3, 7]")
    sizes = page.locator("#culprit-1 img").evaluate_all(
        "(images) => images.map((each) => [each.naturalHeight, each.naturalWidth])"
    )
    assert sizes == [[4, 8]] * 3
    page.locator(".chart .culprit", has_text="first").click()
    assert page.url.endswith("#culprit-2")


def test_it_follows_the_system_theme(report_on, opened):
    assert report_on(chain(), chain_tensors()).status == 0
    page = opened()
    expect(page.locator(".verdict.match")).to_contain_text("5 of 5")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(24, 27, 34)")


def test_names_stay_text(report_on, opened):
    model, theirs = chain(), chain_tensors(first=3)
    first, after = model.graph.node[1:3]
    first.name = first.output[0] = after.input[0] = HOSTILE
    theirs[HOSTILE] = theirs.pop("b")
    report_on(model, theirs)
    page = opened()
    expect(page.locator("#culprit-1 h3")).to_contain_text(HOSTILE)
    assert page.locator('script, img[src="x.png"]').count() == 0


@pytest.mark.parametrize("y", [np.full_like(X, np.nan), X[:3], X * np.inf])
def test_a_ruined_tensor_is_named_as_such(report_on, opened, y):
    report_on(chain(), {**chain_tensors(), "y": y})
    page = opened()
    expect(page.locator(".culprits tbody tr", has_text="flip")).to_contain_text("ruined")
    assert "nan" not in page.locator("svg").inner_html()


def test_a_long_model_makes_a_modest_file(report_on, tmp_path):
    nodes = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(3000))
    model = parse(f"g (float[4, 8] x) => (float[4, 8] t3000) {{ t0 = Abs(x) {nodes} }}")
    report_on(model, {f"t{i}": X * np.float32(2 * (-1) ** i) for i in range(3001)})
    assert (tmp_path / "report.html").stat().st_size < 300_000


def test_a_place_that_cannot_be_written_is_an_error(report_on, tmp_path):
    (tmp_path / "taken").mkdir()
    result = report_on(chain(), chain_tensors(), tmp_path / "taken")
    assert result.status == 2
    assert "taken" in result.err
    assert not list(tmp_path.glob(".*partial"))


def test_it_never_overwrites_a_model(report_on, tmp_path):
    assert report_on(chain(), chain_tensors(), tmp_path / "model.onnx").status == 2
    assert onnx.load(tmp_path / "model.onnx") == chain()
