import time

import numpy as np
import onnx
from playwright.sync_api import expect

import onnxstep
from onnxstep_app.examples import find_example
from tests.browser.driving import add_breakpoint, add_watch, expect_status, expect_step, press
from tests.builders import f32, i64, parse
from tests.debug.models import X, counting_loop


def first_convolution():
    """The example's first layer, by the definition."""
    example = find_example("digits")
    weights = {
        t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(example.model).graph.initializer
    }
    image = np.pad(np.load(example.inputs)["image"][0, 0], 1)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    sums = np.einsum("yxij,cij->cyx", windows, weights["conv1_weight"][:, 0].astype(float))
    return sums + weights["conv1_bias"][:, None, None]


def test_step_hit_a_breakpoint_and_read_a_value(open_page):
    page = open_page()
    expect(page.locator("#graph")).to_have_attribute("data-ready", "true")
    press(page, "n", step=1)
    expect_status(page, "after conv1")
    expected = first_convolution()
    expect(page.locator("#inspector")).to_contain_text(f"{expected.max():.4g}")

    add_breakpoint(page, "node", "pool1")
    add_watch(page, 't["conv1_out"][0, 2, 3, 4]')
    page.get_by_label("Continue").click()
    expect_status(page, "breakpoint before pool1")
    expect_step(page, 5)
    expect(page.locator(".watch .value")).to_have_text(f"{expected[2, 3, 4]:.5g}")
    expect(page.locator("#drawer .ag-row").last).to_contain_text("relu2Reluf32 1×12×8×8")
    expect(page.locator("#drawer .time-bars")).to_contain_text("Conv ×2")

    press(page, "c", step=12)
    expect_status(page, "Finished")
    page.get_by_label("Reverse").click()
    expect_step(page, 5)
    page.get_by_label("Restart").click()
    expect_step(page, 0)


def test_a_burst_of_keys_loses_no_step_and_a_reload_keeps_the_place(open_page):
    page = open_page("draining")
    # An iteration is 7 steps, and 6 presses of n, which goes over the If's branch.
    press(page, "s" * 9 + "p" * 2 + "n" * 36, step=7 + 6 * 7)
    where = page.locator("#status").inner_text()
    page.reload()
    expect_step(page, 49)
    expect_status(page, where)
    page.locator("#timeline").fill("8")
    expect_step(page, 8)
    expect(page.locator("#debugging")).to_contain_text("loop[1]/body")


PRESS_C_AT_FIRST_REST = """() => {
  const observer = new MutationObserver(() => {
    if (!document.querySelector("#status[data-step='1']:not([data-reason=running])")) return;
    observer.disconnect();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "c", bubbles: true }));
  });
  observer.observe(document.body, { subtree: true, attributes: true });
}"""


def test_c_continues_from_the_moment_that_the_page_shows_a_rest(open_page):
    @onnxstep.op("Slow", domain="local")
    def slow(x):
        time.sleep(0.15)  # it ends while the server is making its reply
        return x

    page = open_page(parse("g (float[2] x) => (float[2] y) { a = local.Slow(x) y = Relu(a) }"))
    page.evaluate(PRESS_C_AT_FIRST_REST)
    press(page, "n", step=2)


def test_the_key_b_toggles_a_breakpoint_on_the_current_node(open_page):
    page = open_page()
    press(page, "nnb", step=2)
    expect(page.get_by_label("relu1", exact=True)).to_be_checked()
    press(page, "Rc", step=1)
    expect_status(page, "breakpoint before relu1")
    page.get_by_label("relu1", exact=True).uncheck()
    press(page, "Rc", step=12)


def test_the_page_says_when_the_server_is_gone_and_recovers(open_page):
    page = open_page()
    page.route("**/sync", lambda route: route.abort())
    expect(page.locator("body")).to_have_attribute("data-offline", "")
    page.unroute("**/sync")
    expect(page.locator("body")).not_to_have_attribute("data-offline", "")
    press(page, "n", step=1)


def test_a_condition_that_does_not_parse_is_refused_as_it_is_typed(open_page):
    page = open_page()
    page.get_by_label("Add a breakpoint").click()
    page.get_by_label("Breakpoint", exact=True).press_sequentially('op = "Pow"')
    expect(page.locator("#debugging .form-error")).to_contain_text("==")
    expect_step(page, 0)


def test_a_long_run_shows_progress_and_can_be_paused_from_another_tab(open_page, new_tab):
    page = open_page(counting_loop(2**62), {"x": f32([1, 2])}, max_iterations=10**9)
    page.keyboard.press("c")
    expect_status(page, "Running")
    seen = page.locator("#status").get_attribute("data-step")
    expect(page.locator("#status")).not_to_have_attribute("data-step", seen)
    other = new_tab(page.url)
    other.get_by_label("Pause").click()
    expect_status(page, "Paused")
    step = int(page.locator("#status").get_attribute("data-step"))
    press(page, "s", step=step + 1)
    expect_step(other, step + 1)


def test_a_failing_node_stops_the_run_and_says_why(open_page):
    name = "<img src=x onerror=alert(1)>"
    model = parse(
        f"""g (float[N, 4] x) => (float[] y) {{
            a = Neg(x) ["{name}"] b = Reshape(a, to) y = local.Odd(b)
        }}""",
        to=i64([3, 3]),
    )
    page = open_page(model, {"x": X})
    press(page, "c", step=1)
    expect_status(page, f"'{name}' (Reshape) failed")
    expect_status(page, "'a' float32 2×4")
    page.get_by_role("tab", name="Findings").click()
    expect(page.locator(".finding")).to_contain_text(["'Odd'"])
    assert page.locator('img[src="x"]').count() == 0


def test_a_breakpoint_that_can_never_fire_says_so(open_page):
    page = open_page()
    cases = [("when", 'op == "Sofmax"', "Softmax"), ("pattern", "*/nowhere/*", "nowhere")]
    for kind, text, words in [*cases, ("when", 't["absent"].max() > 1', "absent")]:
        add_breakpoint(page, kind, text)
        expect(page.locator(".side-row .error-text").last).to_contain_text(words)
