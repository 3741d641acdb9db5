import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

import onnxstep
from onnxstep_app.examples import find_example
from tests.browser import canvas
from tests.browser.comparing import (
    X,
    against,
    chain,
    chain_tensors,
    compare_with_file,
    errors,
    expect_verdict,
    exported,
    listed,
    renamed,
    submit,
)
from tests.browser.driving import add_watch, choose_option, expect_status, expect_step, press
from tests.browser.dropping import drop
from tests.browser.inspecting import pane, show_view
from tests.builders import parse
from tests.comparison.sweeping import save_pair
from tests.comparison.test_inner_graphs import branching, looping
from tests.web.test_server import serving

WRONG_NORM = "/feed_forward_norm/RMSNormalization"


@pytest.fixture
def two_faults(open_page, tmp_path):
    """The first multiplication is 5% out, and the second 50%."""
    np.savez(tmp_path / "device.npz", **chain_tensors(2.1, 4.5))
    onnx.save(chain(), tmp_path / "chain.onnx")
    page = open_page(tmp_path / "chain.onnx", {"x": X})
    compare_with_file(page, tmp_path / "device.npz")
    expect_verdict(page, "mismatch", "second")
    expect_status(page, "after second")
    return page


def test_the_outputs_and_each_tensors_counterpart_are_shown(open_page, tmp_path):
    onnx.save(chain(), tmp_path / "ours.onnx")
    onnx.save(renamed(chain(second=4.5)), tmp_path / "theirs.onnx")
    page = open_page(tmp_path / "ours.onnx", {"x": X})
    compare_with_file(page, tmp_path / "theirs.onnx")
    expect_verdict(page, "mismatch", "the outputs of ours.onnx are at 6.0 dB")
    expect(page.locator(".error-details")).to_contain_text("Their tensor is their_d")
    page.locator(".switch", has_text="Outputs").click()
    expect(listed(page).get_by_role("gridcell")).to_have_text(["y", "their_y", "inherited", "6.0"])
    page.locator(".switch", has_text="Compared").click()
    expect(listed(page).first).to_contain_text("atheir_amatches")


def test_the_example_leads_from_the_menu_to_a_reproducer_that_runs(open_page, tmp_path):
    page = open_page()
    page.locator("#model-menu").click()
    page.get_by_role("button", name="wrongly converted").click()
    expect_verdict(page, "mismatch", WRONG_NORM)
    expect(listed(page)).to_have_count(1)
    expect(pane(page).locator(".address")).to_have_text(WRONG_NORM)
    expect(pane(page).locator("figcaption")).to_contain_text(
        ["This run", "converted.onnx", "Difference"]
    )
    page.set_viewport_size({"width": 1280, "height": 720})
    expect(pane(page).locator("figure", has_text="Difference")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#graph-colour")).to_contain_text("total error")
    page.get_by_role("button", name="Changes").click()
    expect(page.locator(".listing")).to_contain_text("LayerNormalization")

    page.get_by_role("button", name="Export reproducer").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click(timeout=60_000)
    zipfile.ZipFile(download.value.path()).extractall(tmp_path)
    folder = tmp_path / "reproducer"
    ops = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
    assert ops == ["RMSNormalization"]
    (script,) = folder.glob("*.py")
    assert "import onnxstep" not in script.read_text()
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert "/feed_forward_norm/output" in done.stdout


def test_the_command_line_opens_on_the_comparison(new_tab, tmp_path):
    example = find_example("transformer")
    shutil.copy(example.inputs, tmp_path / "only.npz")
    words = [example.model, "--samples", tmp_path, "--against", example.against, "--port", "0"]
    with serving(*words) as (_, url):
        page = new_tab(url.geturl())
        expect_verdict(page, "mismatch", "only.npz is open")
        expect(pane(page).locator(".address")).to_have_text(WRONG_NORM)
        page.close()


def test_culprits_are_ranked_with_their_three_errors(two_faults):
    page = two_faults
    # A dump can't be rerun, so the impact is that of the error as it was made: 1.05 × 0.5.
    # The others are -20·log10 of 0.5, of 1.05 × 1.5 - 1, and of 0.05.
    expect(listed(page)).to_have_text(["1second5.66.04.8", "2first26.026.026.0"])
    expect(errors(page).locator(".card span")).to_contain_text(["4.8 dB", "6.0 dB", "5.6 dB"])
    page.get_by_role("button", name="Show all metrics").click()
    # The last element is 32: 302.4 against 192, of which 201.6 is inherited.
    expect(pane(page).get_by_role("row", name="Max absolute")).to_have_text("Max absolute110101")
    expect(pane(page).get_by_role("row", name="Worst")).to_contain_text("[3, 7]")
    show_view(page, "Scatter")
    show_view(page, "Histogram")
    expect(pane(page).locator(".tensor-plot")).to_have_count(3)


def test_the_graphs_colours_follow_the_metrics_ranking(open_page, tmp_path):
    """Shifting every logit ruins the decibels, and leaves the softmax alone."""
    text = "g (float[4, 8] x) => (float[4, 8] y) { [scale] a = Mul(x, p) [shift] y = Add(a, q) }"
    onnx.save(parse(text, p=np.float32(1.2), q=np.float32(50)), tmp_path / "other.onnx")
    page = open_page(parse(text, p=np.float32(1), q=np.float32(1)), {"x": X / 8})
    against(page, "A second model")
    page.get_by_label("File or folder", exact=True).fill(str(tmp_path / "other.onnx"))
    choose_option(page, "Metric", "kl: divergence of the softmax")
    submit(page)
    expect(listed(page)).to_contain_text(["scale", "shift"])
    expect(page.locator("#graph-colour")).to_contain_text("impact")
    worst = listed(page).first.locator("[col-id=c2]").text_content()
    expect(page.locator(".graph-ramp-ends > span").last).to_have_text(f"kl {worst}")
    canvas.until(page, lambda: canvas.pixel(page, "scale") == canvas.colour(page, "high"))


def test_a_click_in_the_table_or_the_chart_runs_to_its_node(two_faults):
    page = two_faults
    press(page, "R", step=0)
    listed(page).nth(1).click()
    expect_status(page, "after first")
    expect(errors(page)).to_contain_text("culprit 2")
    mark = page.locator(".compare .textpoint", has_text="1").bounding_box()
    page.mouse.move(mark["x"] + mark["width"] / 2, mark["y"] + mark["height"] / 2)
    expect(page.locator(".compare .hovertext")).to_contain_text("second")
    page.mouse.down()
    page.mouse.up()
    expect_status(page, "after second")


def test_stepping_shows_both_sides_at_every_node(two_faults):
    page = two_faults
    press(page, "R", step=0)
    for step, status in enumerate(["matches", "culprit 2", "inherited", "culprit 1"], 1):
        press(page, "n", step=step)
        expect(errors(page).locator(".count")).to_have_text(status)
        expect(pane(page).locator("figcaption", has_text="device.npz")).to_be_visible()


def test_first_mismatch_is_a_breakpoint_that_says_when_it_is_dropped(two_faults, tmp_path):
    page = two_faults
    page.get_by_role("button", name="Back to first mismatch").click()
    expect_status(page, "breakpoint after first")
    expect(page.get_by_role("checkbox", name="First mismatch")).to_be_checked()
    press(page, "c", step=4)
    press(page, "C", step=2)

    page.locator("#model-menu").click()
    page.get_by_role("button", name="Save session").click()
    page.get_by_label("File").fill(str(tmp_path / "work.onnxstep"))
    page.get_by_label("File").press("Enter")
    expect(page.locator("#notices")).to_contain_text("without the breakpoint 'First mismatch'")
    assert onnxstep.Session.open(tmp_path / "work.onnxstep").stop.step == 2

    onnx.save(chain(2.1, 4.5), tmp_path / "chain.onnx")
    page.get_by_role("button", name="Reload").click()
    expect(page.locator("#notices")).to_contain_text("'First mismatch' no longer applies")
    expect(page.get_by_role("checkbox", name="First mismatch")).to_have_count(0)
    page.get_by_role("tab", name="Compare").click()
    page.get_by_role("button", name="Compare with device.npz again").click()
    expect_verdict(page, "match")


def test_their_value_becomes_an_edit_and_the_figures_are_marked_as_older(two_faults):
    page = two_faults
    add_watch(page, "x.min()")
    page.get_by_role("button", name="Use their value here").click()
    expect(page.locator("#edits")).to_contain_text("d = theirs")
    expect(page.locator(".compare .drift")).to_contain_text("edits")
    expect(pane(page)).to_contain_text("they are identical")
    press(page, "n", step=5)
    expect(page.locator(".watch .value").first).to_have_text("-302.4")

    against(page, "Without its edits")
    expect_verdict(page, "mismatch", "without its edits")
    expect(listed(page)).to_contain_text(["second"])
    expect(page.locator(".compare .drift")).to_have_count(0)


def test_the_report_and_the_lists_are_exported(two_faults):
    page = two_faults
    assert json.loads(exported(page, "nodes_to_exclude").read_text()) == ["second", "first"]
    assert json.loads(exported(page, "JSON").read_text())["culprits"][0]["nodes"] == ["second"]
    assert "Mismatch with 'device.npz'" in exported(page, "HTML report").read_text(encoding="utf-8")


def test_dropped_files_are_one_partial_dump_with_unchecked_tensors(open_page, tmp_path):
    for name in ("b", "y"):
        np.save(tmp_path / f"{name}.npy", chain_tensors()[name])
    page = open_page(chain(), {"x": X})
    against(page, "A second model")
    drop(page, *tmp_path.glob("*.npy"), on="dialog")
    expect(page.get_by_label("File or folder", exact=True)).not_to_have_value("")
    submit(page)
    expect_verdict(page, "match", "2 of 5")
    page.get_by_role("button", name="Unchecked 3").click()
    listed(page).nth(1).click()
    expect(errors(page)).to_contain_text("Unchecked")


def test_generated_inputs_give_way_to_those_in_a_dump(open_page, tmp_path):
    np.savez(tmp_path / "device.npz", x=X, **chain_tensors())
    page = open_page(chain())
    add_watch(page, 't["x"].sum()')
    compare_with_file(page, tmp_path / "device.npz")
    expect_verdict(page, "match", "5 of 5")
    expect(page.locator(".listing")).to_contain_text("Took 'x'")
    expect(page.locator(".watch .value")).to_have_text("528")


def test_the_page_says_when_their_random_draws_were_adopted(open_page, tmp_path):
    noisy = "g (float[4, 8] x) => (float[4, 8] y) { r = RandomUniformLike(x) y = Add(x, r) }"
    np.savez(tmp_path / "device.npz", r=X / 64, y=X + X / 64)
    page = open_page(parse(noisy), {"x": X})
    compare_with_file(page, tmp_path / "device.npz")
    expect_verdict(page, "match")
    page.get_by_role("button", name="Compared").click()
    listed(page).last.click()
    expect(errors(page)).to_contain_text("their random draws")


def test_a_runtime_a_precision_and_a_tolerance(open_page):
    page = open_page(chain(2.001), {"x": X})
    against(page, "onnxruntime")
    expect_verdict(page, "match", "onnxruntime")
    against(page, "bf16")
    expect_verdict(page, "match", "bf16")
    against(page, "Mask, tolerances")
    page.get_by_label("Relative tolerance").fill("tight")
    submit(page)
    expect(page.locator("dialog .form-error")).to_contain_text("'tight'")
    page.get_by_label("Relative tolerance").fill("1e-6")
    submit(page)
    expect_verdict(page, "mismatch", "bf16")
    against(page, "Stop comparing")
    expect(page.locator("#against-menu")).to_contain_text("nothing")
    expect(errors(page)).to_have_count(0)


def test_other_inputs_blame_the_input(open_page, tmp_path):
    np.save(tmp_path / "other.npy", X + 1)
    page = open_page(chain(), {"x": X})
    against(page, "On other inputs")
    page.get_by_label("Other inputs", exact=True).fill(str(tmp_path / "other.npy"))
    submit(page)
    expect_verdict(page, "mismatch", "input 'x'")
    expect(pane(page).locator("figcaption", has_text="other.npy")).to_be_visible()
    page.get_by_role("button", name="Continue to first mismatch").click()
    expect_status(page, "breakpoint after negate")


def test_a_bad_file_is_explained_and_nothing_is_lost(open_page, tmp_path):
    page = open_page(chain(), {"x": X})
    press(page, "n", step=1)
    compare_with_file(page, tmp_path / "junk.npz")
    expect(page.locator("dialog .form-error")).to_contain_text("does not exist")
    (tmp_path / "junk.npz").write_text("no archive")
    submit(page)
    expect(page.locator(".compare [role=alert]")).to_contain_text("junk.npz")
    expect_step(page, 1)
    against(page, "fp64")
    expect_verdict(page, "match", "fp64")
    compare_with_file(page, tmp_path / "junk.npz")
    expect(page.locator(".compare [role=alert]")).to_contain_text("junk.npz")
    expect_verdict(page, "match", "fp64")
    expect(pane(page).locator("figcaption", has_text="fp64")).to_be_visible()


def test_a_sweep_lists_its_samples_and_opens_any(open_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pair()
    (tmp_path / "in/<b>junk.npz").write_text("no archive")
    page = open_page(tmp_path / "a.onnx")
    add_watch(page, 't["x"][0, 0]')
    page.get_by_role("tab", name="Compare").click()
    page.locator(".compare").get_by_role("button", name="On many samples").click()
    page.get_by_label("Samples", exact=True).fill("in")
    page.get_by_label("File or folder", exact=True).fill("b.onnx")
    submit(page)
    expect_verdict(page, "mismatch", "in 3 of 11 samples; 1 more could not be compared. gross.npz")
    expect_status(page, "after top")
    expect(page.locator(".watch .value")).to_have_text("90")
    expect(page.locator(".frequency .ag-row")).to_have_text(["top22", "unused12"])

    page.locator(".samples .ag-row", has_text="unseen.npz").click()
    expect_status(page, "after unused")
    expect(page.locator(".watch .value")).to_have_text("-40")
    assert json.loads(exported(page, "JSON").read_text())["sample"] == "unseen.npz"
    page.locator(".samples .ag-row").first.get_by_role("gridcell").first.press("End")
    page.locator(".samples .ag-row", has_text="<b>junk.npz").click()
    expect(page.locator("#notices")).to_contain_text("<b>junk.npz")
    page.get_by_role("button", name="Culprits").click()
    expect_verdict(page, "mismatch", "unseen.npz: Mismatch with 'b.onnx'")
    expect(page.locator("#graph-colour")).to_contain_text("total error")


def test_a_long_comparison_shows_its_progress_and_can_be_cancelled(open_page):
    endless = """g (float[2] x) => (float[2] y) {
        y = Loop("", "", x) <body = b (int64 i, bool go, float[2] v) => (bool go, float[2] w) {
            w = Neg(v)
        }>
    }"""
    page = open_page(parse(endless), {"x": X[0, :2]}, max_iterations=10**12)
    against(page, "fp64")
    expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "s", step=1)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Compare with fp64 again")).to_be_visible()


def test_names_stay_text_in_the_tab_and_its_chart(open_page, tmp_path):
    name = '<b onmouseover="window.hit=1">x</b>%{y}'
    model = chain()
    model.graph.node[1].name = name
    np.savez(tmp_path / "device.npz", **chain_tensors(first=3))
    page = open_page(model, {"x": X})
    compare_with_file(page, tmp_path / "device.npz")
    expect_verdict(page, "mismatch", name)
    expect(listed(page)).to_contain_text([name])
    page.locator(".compare .textpoint").hover(force=True)
    expect(page.locator(".compare .hovertext")).to_contain_text('<b onmouseover="window.hit=1">')
    assert page.locator(".compare b").count() == 0


def test_a_branch_is_stepped_with_both_sides_like_a_flat_graph(open_page, tmp_path):
    onnx.save(branching("Sigmoid(b)", shift=np.ones(8, np.float32)), tmp_path / "other.onnx")
    page = open_page(branching(), {"x": np.ones((8, 8), np.float32), "flag": True})
    compare_with_file(page, tmp_path / "other.onnx")
    expect_verdict(page, "mismatch", "if/then_branch/")
    expect(listed(page)).to_have_count(2)
    expect_status(page, "if/then_branch/add")
    press(page, ["Shift+R"], 0)
    for node in ("add", "act"):
        page.locator(".to-mismatch").click()
        expect_status(page, f"if/then_branch/{node}")
        expect(errors(page)).to_contain_text("culprit")
    expect(pane(page).locator("figcaption")).to_contain_text(["This run", "other", "Difference"])
    expect(page.locator("#graph-colour")).to_contain_text("impact")
    page.get_by_role("button", name="Use their value here").click()
    page.get_by_role("button", name="Compare again").click()
    expect_verdict(page, "mismatch", "with 1 edit")
    expect(listed(page)).to_have_count(1)


def test_an_inconclusive_verdict_says_what_was_not_seen(open_page, tmp_path):
    onnx.save(branching("Sigmoid(b)"), tmp_path / "other.onnx")
    page = open_page(branching(), {"x": np.ones((8, 8), np.float32), "flag": False})
    compare_with_file(page, tmp_path / "other.onnx")
    expect_verdict(page, "inconclusive", "'flag' set to true")


def test_the_verdict_leads_to_a_culprit_inside_a_loop(open_page, tmp_path):
    onnx.save(looping("Sigmoid(b)"), tmp_path / "other.onnx")
    page = open_page(looping())
    compare_with_file(page, tmp_path / "other.onnx")
    page.locator("#verdict").get_by_role("link", name="loop[0]/body/act").click()
    expect(page.locator("#inspector h2").first).to_have_text("Tanh")
    expect(page.locator("#inspector .error-details")).to_contain_text("Sigmoid")
