"""Draws the sections of `onnxstep.present`, and the parts that every result's tab shares."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dash import MATCH, Input, callback, html

from onnxstep.present import Line, Section
from onnxstep_app.web.commands import clicked, run_action
from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import (
    Children,
    alert,
    aria,
    box,
    button,
    link,
    muted,
    progress,
    selects,
    shows,
)
from onnxstep_app.web.grids import grid
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.page import Page
from onnxstep_app.web.tasks import Task

MOST_LINES = 200
_ICONS = {"good": "check", "warning": "warning", "bad": "error"}


class Listing(NamedTuple):
    """One of a tab's lists, of which one shows at a time."""

    title: str
    size: int
    build: Callable[[], Children]
    is_wide: bool = False  # it takes the chart's place too


def section(name: str, described: Section, about: object, **options: Any) -> list[Children]:
    """Return a section's lines and its table. The other arguments are those of `grid`."""
    said = [line(each) for each in described.lines[:MOST_LINES]]
    return [
        findings(said, len(described.lines)) if said else None,
        grid(name, described.table, about, **options) if described.table else None,
    ]


def listing(name: str, described: Section, about: object, is_wide: bool = False) -> Listing:
    return Listing(
        described.title, described.size, lambda: section(name, described, about), is_wide
    )


def line(described: Line, node: str | None = None, tensor: str | None = None) -> Children:
    """With a node or a tensor, a click selects that."""
    text = in_page_words(" ".join([described.text, *described.details]))
    content = [Icon(_ICONS.get(described.tone, "note")), html.Span(text)]
    kind = f"finding {described.tone}"
    if node is None and tensor is None:
        return html.Div(content, className=kind)
    return html.Button(content, className=kind, **selects(node, tensor))


def findings(shown: Sequence[Children], size: int) -> html.Div:
    more = size - len(shown)
    return html.Div([*shown, more > 0 and muted(f"And {more:,} more.")], className="findings")


def chosen(page: Page, key: str, listings: Mapping[str, Listing], usual: str | None = None) -> str:
    """Return the listing that the view's `key` names, or else the usual or the first one."""
    name: str = page.view.get(key) or ""
    return name if name in listings else usual or next(iter(listings))


def switches(key: str, listings: Mapping[str, Listing], shown: str, **attributes: Any) -> html.Div:
    choices = [
        html.Button(
            [f"{each.title} ", html.Span(f"{each.size:,}")],
            className="switch",
            **aria(pressed=name == shown),
            **shows(**{key: name}),
        )
        for name, each in listings.items()
    ]
    return html.Div(choices, className="switches", **attributes)


def beside_chart(name: str, shown: Listing, chart: Callable[[], Children]) -> html.Div:
    listed = box(f"{name}-listing", shown.build(), className="listing")
    if shown.is_wide:
        return html.Div([listed], className="split wide")
    return html.Div([listed, chart()], className="split")


def waiting(kind: str, children: list[Children]) -> html.Div:
    """Return what a tab shows while it has no result: an invitation, or progress."""
    return html.Div(children, className=f"result waiting {kind}")


def invitation(about: str, task: Task[Any] | None) -> Children:
    return alert(task.error) if task and task.error else muted(about)


def task_progress(name: str, task: Task[Any]) -> list[Children]:
    """Cancel goes back to the result from before the task."""
    return [
        progress(task.fraction),
        muted(task.stage, "clipped", role="status"),
        cancel_button(name),
    ]


def cancel_button(task: str) -> html.Button:
    return button("Cancel", "small", id={"cancel-task": task})


def warning(text: str, *offers: Children, role: str = "status") -> html.Div:
    return html.Div([Icon("warning"), html.Span(text), *offers], className="drift", role=role)


def failure(name: str, text: str) -> html.Div:
    """Say, above the result from before it, that a task has failed."""
    return warning(text, link("Dismiss", id={"cancel-task": name}), role="alert")


@callback(Input({"cancel-task": MATCH}, "n_clicks"), prevent_initial_call=True)
def cancel_task(_: int) -> None:
    run_action(lambda page, name: page.workspace.cancel_task(name), clicked())
