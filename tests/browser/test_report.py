"""The HTML report, written by the command line and opened from disk."""

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.comparing import X, chain, chain_tensors, renamed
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


def test_the_terminal_and_the_report_name_our_side_the_outputs_and_counterparts(
    capsys, tmp_path, opened
):
    onnx.save(chain(), tmp_path / "ours.onnx")
    onnx.save(renamed(chain(second=4.5)), tmp_path / "theirs.onnx")
    np.savez(tmp_path / "x.npz", x=X)
    words = ["--against", tmp_path / "theirs.onnx", "-i", tmp_path / "x.npz", "--precision", "fp64"]
    out = call(
        capsys, "compare", tmp_path / "ours.onnx", *words, "--html", tmp_path / "report.html"
    ).out
    rows = [line.split() for line in out.splitlines()]
    assert "Outputs of ours.onnx in fp64" in out
    assert ["y", "their_y", "inherited", "6.0"] in rows
    assert ["1", "second", "Mul", "6.0", "6.0", "6.0", "their_d"] in rows
    page = opened()
    expect(page.locator("h1")).to_have_text("ours.onnx in fp64 against theirs.onnx")
    expect(page.locator(".outputs tbody td")).to_have_text(["y", "their_y", "inherited", "6.0"])
    page.get_by_text("Compared tensors").click()
    expect(page.locator("details[open] tbody tr").first).to_contain_text("atheir_amatches")


def test_an_inconclusive_report_says_which_output_was_not_compared(capsys, tmp_path, opened):
    theirs = chain()
    ours = chain()
    ours.graph.node.append(onnx.helper.make_node("Sin", ["x"], ["extra"]))
    ours.graph.output.append(onnx.helper.make_tensor_value_info("extra", 1, [4, 8]))
    onnx.save(ours, tmp_path / "ours.onnx")
    onnx.save(theirs, tmp_path / "theirs.onnx")
    words = ["--against", tmp_path / "theirs.onnx", "--html", tmp_path / "report.html"]
    result = call(capsys, "compare", tmp_path / "ours.onnx", *words)
    assert result.status == 2
    assert ["extra", "unchecked", "–"] in [line.split()[:3] for line in result.out.splitlines()]
    page = opened()
    expect(page.locator(".verdict.inconclusive")).to_have_css(
        "border-left-color", "rgb(184, 110, 0)"
    )
    expect(page.locator(".outputs tbody tr")).to_contain_text(["extraunchecked", "ymatchesexact"])
