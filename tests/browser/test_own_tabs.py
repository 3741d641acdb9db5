"""Tabs that users add in plain Dash."""

import dash
import dash_ag_grid as dag
import pytest
from dash import Input, Output, dcc, html
from playwright.sync_api import expect

import onnxstep_app
from onnxstep_app.tabs import TABS
from tests.browser.driving import press
from tests.debug.models import X, counting_loop, mlp
from tests.web.test_server import serving

PLUGIN = """
import dash, onnxstep_app
from dash import html

@onnxstep_app.tab("Mine")
def mine(session):
    return html.Div([html.Button(f"At {session.stop.step}", id="ask"), html.P(id="answer")])

@dash.callback(dash.Output("answer", "children"), dash.Input("ask", "n_clicks"))
def answer(clicks):
    return f"{clicks or 0} clicks"
"""


@pytest.fixture(autouse=True)
def _without_own_tabs_afterwards():
    yield
    for name in [name for name, tab in TABS.items() if tab.order >= 100]:
        del TABS[name]


def show(*subject):
    return onnxstep_app.show(*subject, block=False, browser=False, port=0)


def test_a_plugin_adds_a_tab_with_a_callback(new_tab, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    with serving("--plugin", tmp_path / "mine.py", "--port", "0") as (_, url):
        page = new_tab(url.geturl())
        page.get_by_role("tab", name="Mine").click()
        page.get_by_role("button", name="At 0").click()
        expect(page.locator("#answer")).to_have_text("1 clicks")
        press(page, "nn", step=2)
        expect(page.locator("#ask")).to_have_text("At 2")
        page.close()


def test_two_pages_in_one_process_each_have_every_callback(new_tab, servers):
    @onnxstep_app.tab("Compare")  # a title that one of ours has too
    def own(session):
        rows = [{"input": name} for name in session.inputs]
        table = dag.AgGrid(id="own-table", rowData=rows, columnDefs=[{"field": "input"}])
        return [dcc.Input(id="word"), html.P(id="echo"), table]

    for prefix in ("Old", "Said"):  # as when a notebook's cell is run again
        echo = dash.callback(Output("echo", "children"), Input("word", "value"))
        echo(lambda word, prefix=prefix: f"{prefix} {word}")

    first = new_tab(servers.enter_context(show(mlp(), {"x": X})).url)
    second = new_tab(servers.enter_context(show(counting_loop())).url)
    for page in (second, first):
        page.get_by_role("tab", name="Compare").last.click()
        page.locator("#word").fill("hello")
        expect(page.locator("#echo")).to_have_text("Said hello")
        expect(page.locator("#own-table .ag-row")).to_have_text(["x"])
        page.locator("#word").press("Escape")
        press(page, "s", step=1)
    # A tab that comes out the same keeps what was typed in it.
    first.get_by_role("button", name="Inputs", exact=True).click()
    expect(first.get_by_role("dialog")).to_contain_text("float32 N×4")
    expect(first.locator("#word")).to_have_value("hello")


def test_a_failing_tab_or_callback_gets_a_sentence(open_page):
    @onnxstep_app.tab("Fragile")
    def fragile(session):
        if session.stop.step == 1:
            return 1 / 0
        if session.stop.step == 2:
            return html.Div({"a": 1})
        return html.Button("Break", id="break")

    @dash.callback(Input("break", "n_clicks"), prevent_initial_call=True)
    def fail(_):
        raise KeyError("missing")

    page = open_page(mlp(), {"x": X})
    page.get_by_role("tab", name="Fragile").click()
    page.get_by_role("button", name="Break", exact=True).click()
    expect(page.locator("#notices")).to_contain_text("A callback failed at test_own_tabs.py, line")
    press(page, "n", step=1)
    expect(page.locator("#tab-body")).to_contain_text("'Fragile' failed at test_own_tabs.py, line")
    expect(page.locator("#tab-body")).to_contain_text("ZeroDivisionError")
    expect(page.locator("body")).not_to_contain_text("Traceback")
    press(page, "n", step=2)
    expect(page.locator("#tab-body")).to_contain_text("gave a dict")
    press(page, "n", step=3)
    expect(page.locator("#break")).to_be_visible()


def test_a_callback_reads_and_sets_the_selection(open_page):
    onnxstep_app.tab("Links")(lambda session: [html.Button("Go", id="go"), html.P(id="where")])

    @dash.callback(
        Output("graph", "selection", allow_duplicate=True),
        Input("go", "n_clicks"),
        prevent_initial_call=True,
    )
    def go(clicks):
        return {"node": "third"} if clicks else dash.no_update

    @dash.callback(Output("where", "children"), Input("graph", "selection"))
    def where(selection):
        return f"On {selection['node']}"

    page = open_page(mlp(), {"x": X})
    page.get_by_role("tab", name="Links").click()
    for step in (1, 2):
        page.get_by_role("button", name="Go", exact=True).click()
        expect(page.locator("#inspector .address")).to_have_text("third")
        expect(page.locator("#where")).to_have_text("On third")
        press(page, "n", step=step)
        expect(page.locator("#where")).to_have_text("On None")
