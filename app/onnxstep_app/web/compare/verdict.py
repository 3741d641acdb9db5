"""The lines at the top of the Compare tab: what was found, and what to bear in mind."""

from onnxstep.present import last_node
from onnxstep_app.web.compare.compared import TASK, Compared
from onnxstep_app.web.compare.requests import last_request
from onnxstep_app.web.compare.sweeping import Swept
from onnxstep_app.web.elements import Child, Element, does, el, icon, selects, shows
from onnxstep_app.web.page import Page


def verdict(found: Compared) -> Element:
    """The worst culprit's name is a link, wherever the sentence has it."""
    comparison, sample = found.comparison, found.request.sample
    content: list[Child] = [comparison.summary]
    worst = comparison.culprits[:1]
    for name in (n for each in worst for n in each.nodes or [last_node(found.graph, each) or ""]):
        before, has_name, after = comparison.summary.partition(f"'{name}'")
        if has_name:
            content = [before, el("a", name, role="link", **selects(name)), after]
    text = el("p", bool(sample) and el("strong", f"{sample}: "), content, title=comparison.summary)
    return _line(comparison.verdict, text)


def sweep_verdict(page: Page, many: Swept, found: Compared | None) -> Element:
    """It keeps to one line, so that the list stays under the pointer while samples are opened."""
    task, sample = page.workspace.tasks.get(TASK), many.sample(page)
    opened: Child = "Click a sample to open it."
    if sample and task and task.running:
        opened = f"Comparing {sample}…", el("span.spinner")
    elif sample and found and found.request.sample:
        opened = f"{sample} is open: {found.comparison.verdict}."
    text = el("p.clipped", el("strong", many.sweep.summary), " ", opened)
    return _line(many.sweep.samples[0].verdict, text, f"Against {many.request.label}")


def caveat(page: Page, found: Compared | None, with_note: bool) -> Child:
    """Return the most pressing: a failure since, a change in the run since, or the first note."""
    task, request = page.workspace.tasks.get(TASK), last_request(page)
    if task and task.error and request:
        dismiss = el("button.link", "Dismiss", **does("cancel_comparing"))
        text = f"The comparison with {request.label} failed. {task.error}"
        return el(".drift", icon("warning"), el("span", text), dismiss, role="alert")
    if found and (drift := found.drift(page)):
        text = f"These figures are from before the run's {drift} changed, so its values may differ."
        again = el("button.link", "Compare again", **does("compare_again"))
        return el(".drift", icon("warning"), el("span", text), again, role="status")
    if found and with_note and found.comparison.notes:
        note = found.comparison.notes[0]
        content = icon("note"), el("span.clipped", note)
        return el("button.first-note", content, title=note, **shows(listing="notes"))
    return None


def _line(outcome: str, text: Element, title: str | None = None) -> Element:
    symbol = icon({"mismatch": "error", "match": "check"}.get(outcome, "warning"))
    return el(".verdict", symbol, text, id="verdict", data_verdict=outcome, title=title)
