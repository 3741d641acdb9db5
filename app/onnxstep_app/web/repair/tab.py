"""The Repair tab: metric against size, and what each point restores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import plotly.graph_objects as go
from dash import Input, callback, html

from onnxstep.debug import Session
from onnxstep.present import Section, repair as wording
from onnxstep.wording import counted, size_text
from onnxstep_app.tabs import Badge, tab
from onnxstep_app.web import charts, results
from onnxstep_app.web.commands import run_action
from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import Children, box, button, buttons, muted, shows
from onnxstep_app.web.graph import overlays
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.repair.dialogs import usual_settings
from onnxstep_app.web.repair.repairing import SEARCH, WRITE, Searched, pick, searched, written

SHOWN_DB = 20  # beyond the best finite point, where an exact one is drawn


def _badge(session: Session) -> Badge:
    tasks = (current_page().workspace.tasks.get(name) for name in (SEARCH, WRITE))
    return Badge(is_busy=any(task and task.running for task in tasks))


@tab("Repair", name="repair", order=15, badge=_badge)
def repair_tab(session: Session) -> html.Div:
    page = current_page()
    task = page.workspace.tasks.get(SEARCH)
    if task and task.running:
        return results.waiting("repair", results.task_progress(SEARCH, task))
    if found := searched(page):
        return _result(page, found, task.error if task else None)
    about = "Make a quantised or converted copy reach a target, with the least of this model."
    copy = usual_settings(page).copy
    offer = button(
        f"Repair {copy.name if copy else 'a copy'}…", "primary", **shows(dialog="repair")
    )
    return results.waiting("repair", [results.invitation(about, task), buttons([offer])])


@callback(Input({"chart": "repair"}, "clickData"), prevent_initial_call=True)
def pick_point(click: dict[str, Any] | None) -> None:
    if click:
        run_action(pick, click["points"][0]["pointIndex"])


@overlays.badges
def restored_badges(page: Page) -> Iterator[overlays.Badge]:
    found = searched(page)
    for region in found.picked.restored if found and page.view.get("tab") == "repair" else ():
        yield from (overlays.Badge(node, "restored", "note") for node in region.nodes)


def _result(page: Page, found: Searched, error: str | None) -> html.Div:
    point = found.picked
    listed = results.section("restored", Section(table=wording.restored(point)), point)
    listed = listed if point.restored else [muted("This is the copy as it is.")]
    caption = f"{point.metric.name} by size. Click to pick."
    halves = [
        box("repair-listing", listed, className="listing"),
        charts.chart("repair", _curve(found), caption),
    ]
    children = [
        _verdict(found),
        error and results.failure(SEARCH, f"The new repair failed, so this is the last. {error}"),
        box("repair-file", _file(page, found), className="fix"),
        html.Div(halves, className="split"),
    ]
    return html.Div(children, className="result repair")


def _verdict(found: Searched) -> html.Div:
    point, before = found.picked, found.repairer.curve[0]
    is_met = point.metric.is_met
    headline = f"{'Meets' if is_met else 'Misses'} the target of {point.metric.goal.target_text}."
    notes = in_page_words(" ".join(found.repairer.notes))
    change = wording.change(before, point) if point.restored else ""
    children = [
        Icon("check" if is_met else "error"),
        html.P([html.Strong(headline), f" {change} {notes}"]),
        button("Options…", "small", **shows(dialog="repair")),
    ]
    return box("repair-verdict", children, className=f"summary {'is-bad' * (not is_met)}")


def _file(page: Page, found: Searched) -> list[Children]:
    task = page.workspace.tasks.get(WRITE)
    if task and task.running:
        return results.task_progress(WRITE, task)
    file, most = written(page), found.settings.max_size
    told: Children = muted("Save it, and the file is checked by running it.")
    if task and task.error:
        told = html.P(task.error, className="error-text", role="alert")
    elif file:
        later = [each for each in file.notes if each not in found.repairer.notes]
        told = html.P(" ".join([*wording.checks(file), *later]))
    elif most is not None and found.picked.file_bytes > most:
        told = muted(f"This point is larger than the {size_text(most)} that you allowed.")
    return [told, button("Save model…", "small primary", **shows(dialog="repaired"))]


def _curve(found: Searched) -> go.Figure:
    points, goal = found.repairer.curve, found.picked.metric.goal
    values = [each.metric.number for each in points]
    if goal.metric.name == "sqnr":  # exact and ruined would flatten the rest
        finite = [x for x in (*values, goal.target) if x is not None and abs(x) < 300]
        low, high = min(finite, default=0) - SHOWN_DB, max(finite, default=0) + SHOWN_DB
        values = [x and min(max(x, low), high) for x in values]
    is_picked = [each is found.picked for each in points]
    trace = go.Scatter(
        x=[each.file_bytes for each in points],
        y=values,
        mode="lines+markers",
        line={"color": "var(--muted)", "width": 1},
        marker={
            "size": [14 if each else 9 for each in is_picked],
            "color": [
                "var(--accent)" if picked else "var(--good)" if x.metric.is_met else "var(--muted)"
                for x, picked in zip(points, is_picked, strict=True)
            ],
            "opacity": 1,
        },
        hovertext=[
            f"{x.metric.text}, {x.file_bytes:,} bytes, {counted(len(x.restored), 'region')}"
            for x in points
        ],
        hoverinfo="text",
    )
    target = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": goal.target,
        "y1": goal.target,
    }
    shapes = [target | {"line": {"color": "var(--good)", "dash": "dash", "width": 1}}]
    return charts.figure([trace], shapes=shapes, xaxis={"ticksuffix": "B", "exponentformat": "SI"})
