"""The lines at the top of the Compare tab: what was found, and what to bear in mind."""

from dash import html

from onnxstep.comparison import addresses_of
from onnxstep.present import last_node
from onnxstep_app.web import results
from onnxstep_app.web.compare.compared import TASK, Compared
from onnxstep_app.web.compare.requests import last_request
from onnxstep_app.web.compare.sweeping import Swept, outdated
from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import Children, box, data, link, pressable, selects, shows, spinner
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.page import Page


def verdict(found: Compared) -> html.Div:
    """The worst culprit's name is a link, wherever the sentence has it."""
    comparison, sample = found.comparison, found.request.sample
    summary = in_page_words(comparison.summary)
    content: list[Children] = [summary]
    worst = comparison.culprits[:1]
    for each in worst:
        addresses = addresses_of(each) or [last_node(found.graph, each) or ""]
        for name, address in zip(each.nodes or addresses, addresses, strict=True):
            before, has_name, after = summary.partition(f"'{name}'")
            if has_name:
                content = [before, pressable(name, role="link", **selects(address)), after]
    text = html.P([bool(sample) and html.Strong(f"{sample}: "), *content])
    return _line(comparison.verdict, text)


def sweep_verdict(page: Page, many: Swept, found: Compared | None) -> html.Div:
    """What changes keeps to one line, so that the list stays under the pointer."""
    task, sample = page.workspace.tasks.get(TASK), many.sample(page)
    opened: list[Children] = ["Click a sample to open it."]
    if sample and task and task.running:
        opened = [f"Comparing {sample}…", spinner()]
    elif sample and found and found.request.sample:
        opened = [f"{sample} is open: {found.comparison.verdict}."]
    state = html.Span(opened, className="opened clipped muted")
    text = html.P([html.Strong(many.sweep.summary), " ", state])
    return _line(many.sweep.verdict, text, f"Against {many.request.label}")


def caveat(page: Page, found: Compared | None, with_note: bool) -> Children:
    """Return the most pressing: a failure since, a change in the run since, or the first note."""
    task, request = page.workspace.tasks.get(TASK), last_request(page)
    if task and task.error and request:
        return results.failure(TASK, f"The comparison with {request.label} failed. {task.error}")
    if found and (drift := found.drift(page)):
        text = f"These figures are from before the run's {drift} changed, so its values may differ."
        return results.warning(text, link("Compare again", id="compare-again"))
    if outdated(page):
        text = "The samples were compared with other settings, so their list is put away."
        return results.warning(text, link("Compare them with these", id="sweep-again"))
    if found and with_note and found.comparison.notes:
        note = in_page_words(found.comparison.notes[0])
        content = [Icon("note"), html.Span(note, className="clipped")]
        return html.Button(content, className="first-note", title=note, **shows(listing="notes"))
    return None


def _line(outcome: str, text: html.P, title: str | None = None) -> html.Div:
    symbol = Icon({"mismatch": "error", "match": "check"}.get(outcome, "warning"))
    return box("verdict", [symbol, text], className="verdict", title=title, **data(verdict=outcome))
