"""What can be taken away from a comparison: a reproducer, the report, and JSON."""

import json
import secrets
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import flask
from dash import MATCH, Input, Output, callback, html

from onnxstep.errors import Error
from onnxstep.present.comparison import culprit_name
from onnxstep.progress import Progress
from onnxstep.wording import size_text
from onnxstep_app.report.document import report
from onnxstep_app.web import parts
from onnxstep_app.web.commands import clicked, run_action, send_file
from onnxstep_app.web.compare.compared import Compared, required
from onnxstep_app.web.compare.inspecting import exports_reproducer
from onnxstep_app.web.compare.sweeping import sweep_behind
from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import (
    Children,
    alert,
    aria,
    box,
    button,
    buttons,
    data,
    menu,
    menu_item,
    spinner,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.inspector.export import file_name
from onnxstep_app.web.page import Page, current_page

TASK = "reproducer"
FILES_LISTED = 10


class Reproducer(NamedTuple):
    about: str
    outcome: str  # of running it
    folder: Path
    archive: Path


def export_menu(found: Compared) -> html.Details:
    comparison = found.comparison
    # An input that differs can't be cut out.
    rank = next((rank for rank, each in enumerate(comparison.culprits, 1) if each.nodes), 0)
    exclusions = "For onnxruntime's quantiser, worst first"
    items = [
        bool(rank)
        and menu_item("Reproducer…", "The worst culprit alone", **exports_reproducer(rank)),
        menu_item("HTML report", "One file, to send or keep", id={"export": "report"}),
        menu_item("JSON", "Every figure, for a script", id={"export": "json"}),
        bool(comparison.nodes_to_exclude)
        and menu_item("nodes_to_exclude", exclusions, id={"export": "exclusions"}),
    ]
    label = [Icon("download"), html.Span("Export")]
    return menu(label, items, id="export-menu", **aria(label="Export the comparison"))


@callback(Input({"export": MATCH}, "n_clicks"), prevent_initial_call=True)
def export(_: int) -> None:
    run_action({"report": _report, "json": _json, "exclusions": _exclusions}[clicked()])


def _report(page: Page) -> None:
    found = required(page)
    with found.lock:
        content = report(found.comparison, *sweep_behind(page, found))
    send_file(_named(page, "report", "html"), content)


def _json(page: Page) -> None:
    found = required(page)
    sweep, sample = sweep_behind(page, found)
    figures = found.comparison.to_dict() | (sweep.to_dict(sample) if sweep else {})
    text = json.dumps(figures, indent=2, allow_nan=False)
    send_file(_named(page, "comparison", "json"), text.encode())


def _exclusions(page: Page) -> None:
    text = json.dumps(required(page).comparison.nodes_to_exclude, indent=2)
    send_file("nodes_to_exclude.json", text.encode())


@parts.action("make_reproducer")
def make_reproducer(page: Page, rank: int) -> None:
    found = required(page)
    culprit = found.culprit(rank)
    folder = page.workspace.upload_folder(secrets.token_hex(8)) / "reproducer"

    def work(progress: Progress) -> Reproducer:
        with found.lock:
            outcome = found.comparison.save_reproducer(folder, culprit)
        archive = shutil.make_archive(str(folder), "zip", folder.parent, folder.name)
        return Reproducer(culprit_name(culprit), outcome, folder, Path(archive))

    page.workspace.start_task(TASK, work)


@dialog("reproducer", "Reproducer")
def reproducer_dialog(page: Page) -> html.Div:
    return box("reproducer", _working())


@callback(Output("reproducer", "children"), Input("revision", "data"))
def show_reproducer(_: Any) -> Children:
    task = current_page().workspace.tasks.get(TASK)
    if task is None or task.error:
        return alert(task.error or "" if task else "Compare again first.")
    return _working() if task.result is None else _files(task.result)


def _working() -> html.P:
    return html.P([spinner(), "Cutting it out, and running it to be sure…"], className="working")


def _files(made: Reproducer) -> html.Div:
    files = sorted(path for path in made.folder.rglob("*") if path.is_file())
    cells = [
        cell
        for path in files[:FILES_LISTED]
        for cell in (html.Code(path.relative_to(made.folder).as_posix()), html.Span(_size(path)))
    ]
    more = len(files) - FILES_LISTED
    label = [Icon("download"), f"Download, {_size(made.archive)}"]
    children = [
        html.P([html.Strong(made.about), ", alone, with its real inputs and both outputs."]),
        html.P(made.outcome.replace(str(made.folder), made.folder.name), className="outcome"),
        html.Div([*cells, more > 0 and html.Span(f"and {more:,} more")], className="files"),
        buttons(button(label, "primary", **data(download="reproducer_file"))),
    ]
    return html.Div(children, className="reproducer")


@parts.query("reproducer_file", uses_session=False)
def reproducer_file(page: Page) -> flask.Response:
    """It holds tensors, which may be gigabytes, so it is streamed and not sent as Dash's JSON."""
    task = page.workspace.tasks.get(TASK)
    if task is None or task.result is None:
        raise Error("That reproducer is gone. Export it again.")
    name = _named(page, "reproducer", "zip")
    return flask.send_file(task.result.archive, as_attachment=True, download_name=name)


def _size(path: Path) -> str:
    return size_text(path.stat().st_size)


def _named(page: Page, what: str, extension: str) -> str:
    return file_name(f"{Path(page.model.name).stem}-{what}", extension)
