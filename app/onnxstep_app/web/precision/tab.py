"""The Precision tab: a verdict, the lists and chart behind it, and the way to a fix."""

from typing import Any

from onnxstep.present import study as wording
from onnxstep.repairs import Rescue
from onnxstep.wording import counted, percent, shortened
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Child, Element, button, does, el, icon, selects, shows
from onnxstep_app.web.page import Page
from onnxstep_app.web.precision.chart import range_chart
from onnxstep_app.web.precision.lists import Listing, listings
from onnxstep_app.web.precision.studying import (
    SEARCH,
    STUDY,
    WRITE,
    Studied,
    rescued,
    studied,
    task_of,
    written,
)
from onnxstep_app.web.precision.switching import policy_of
from onnxstep_app.web.tasks import Task


def _title(page: Page) -> Child:
    tasks, result = [task_of(page, name) for name in (STUDY, SEARCH, WRITE)], studied(page)
    harmful = sum(not each.harmless for each in result.found.overflows) if result else 0
    is_running = any(task and task.running for task in tasks)
    return (
        "Precision",
        is_running and el("span.spinner"),
        harmful > 0 and el("span.count.bad", harmful),
    )


@parts.tab("precision", _title, order=20)
def precision_tab(page: Page) -> Element:
    task = task_of(page, STUDY)
    if result := studied(page):
        return _result(page, result)
    if task and task.running:
        return el(".precision.waiting", _progress(task, STUDY), key="progress")
    about = "Find what a 16-bit type breaks in this model, and the few nodes to keep in float32."
    return el(
        ".precision.waiting",
        el("p.error-text", task.error, role="alert")
        if task and task.error
        else el("p.muted", about),
        el(
            ".buttons",
            button("Try float16", classes="primary", **does("study_precision", to="fp16")),
            button("Try bfloat16", **does("study_precision", to="bf16")),
            button("Options…", **shows(dialog="study")),
        ),
        key="invitation",
    )


def _progress(task: Task[Any], name: str) -> Child:
    return (
        el("progress", value=task.fraction, aria_label="Progress"),
        el("p.muted.clipped", task.stage),
        button("Cancel", classes="small", **does("cancel_precision", task=name)),
    )


def _result(page: Page, result: Studied) -> Element:
    cached, rescue = page.workspace.cached, rescued(page)
    offered = cached("precision lists", (result, rescue), lambda: listings(result.found, rescue))
    chosen = name if (name := page.view.get("precision_list")) in offered else next(iter(offered))
    listed = cached("precision list", (result, rescue, chosen), offered[chosen].build)
    switches = [_switch(name, listing, name == chosen) for name, listing in offered.items()]
    return el(
        ".precision",
        _verdict(result),
        el(".fix", _fix(page, result), id="fix"),
        el(".switches", switches),
        el(
            ".split",
            el(".listing", listed, key=chosen),
            cached("precision chart", result, lambda: range_chart(result.found)),
        ),
        key="result",
    )


def _switch(name: str, listing: Listing, is_chosen: bool) -> Element:
    count = el("span", f"{listing.size:,}")
    return el("button", name, count, aria_pressed=is_chosen, **shows(precision_list=name))


def _verdict(result: Studied) -> Element:
    found = result.found
    headline, detail = wording.verdict(found)
    return el(
        ".summary",
        icon("error" if found.is_degraded else "check"),
        el("p", el("strong", headline), f" {detail} ", _lead(result)),
        button("Options…", classes="small", **shows(dialog="study")),
        id="precision-verdict",
        classes="is-bad" if found.is_degraded else "",
    )


def _lead(result: Studied) -> Child:
    """Name the node to look at first."""
    found = result.found
    if first := found.first_harmful:
        words, node = "First harmful overflow: ", first.node
    elif found.is_degraded and found.culprits:
        words, node = "Most impact: ", found.culprits[0].node
    elif (misses := found.near_misses) and misses[0].node:
        share = percent(1 / misses[0].headroom)
        words, node = f"Near miss: {share} of the limit at ", misses[0].node
    else:
        return None
    return words, el("a", shortened(node, 42), role="link", title=node, **selects(node))


def _fix(page: Page, result: Studied) -> Child:
    for name in (SEARCH, WRITE):
        if (task := task_of(page, name)) and task.running:
            return _progress(task, name)
    if rescue := rescued(page):
        return _rescue(page, result, rescue)
    text, offer = "No node needs to be kept in float32.", "Prepare the converted model"
    if result.found.is_degraded:
        text, offer = "Search for a small set of nodes to keep in float32.", "Find a fix"
    return (
        _failure(page, SEARCH) or el("p.muted", text),
        button(offer, classes="small primary", **does("search_precision")),
    )


def _rescue(page: Page, result: Studied, rescue: Rescue) -> Child:
    file, is_applied = written(page), policy_of(page) == rescue.policy
    target = result.found.min_sqnr_db
    sentences = [wording.rescue(rescue, target), *wording.caveats(rescue)]
    text = " ".join(
        [*sentences, wording.written(file, file.path.name, target)] if file else sentences
    )
    apply = does("apply_rescue") | shows(colour="precision")
    return (
        icon("check" if rescue.reached else "warning"),
        el("p", text, " ", _failure(page, WRITE), title=counted(rescue.runs, "forward run")),
        button(
            "In use" if is_applied else "Step with it",
            classes="small",
            disabled=is_applied,
            **apply,
        ),
        rescue.policy.name == "fp16"
        and button(
            "As code…", classes="small", **does("try_converter") | shows(dialog="block_list")
        ),
        button("Save model…", classes="small primary", **shows(dialog="mixed")),
    )


def _failure(page: Page, name: str) -> Element | None:
    task = task_of(page, name)
    return el("span.error-text", task.error, role="alert") if task and task.error else None
