"""What can be taken away from a comparison: a reproducer, the report, and JSON."""

import io
import json
import secrets
import shutil
from pathlib import Path
from typing import NamedTuple

from flask import Response, send_file

from onnxstep.errors import Error
from onnxstep.present.comparison import culprit_name
from onnxstep.progress import Progress
from onnxstep.wording import size_text
from onnxstep_app.report.document import report
from onnxstep_app.web import parts
from onnxstep_app.web.compare.compared import Compared, required
from onnxstep_app.web.compare.inspecting import exports_reproducer
from onnxstep_app.web.compare.sweeping import sweep_behind
from onnxstep_app.web.elements import Element, button, el, icon, menu, menu_item
from onnxstep_app.web.inspector.export import file_name
from onnxstep_app.web.page import Page

TASK = "reproducer"
FILES_LISTED = 10


class Reproducer(NamedTuple):
    about: str
    outcome: str  # of running it
    folder: Path
    archive: Path


def export_menu(found: Compared) -> Element:
    comparison = found.comparison
    # An input that differs can't be cut out.
    rank = next((rank for rank, each in enumerate(comparison.culprits, 1) if each.nodes), 0)
    return menu(
        [icon("download"), el("span", "Export")],
        bool(rank)
        and menu_item("Reproducer…", "The worst culprit alone", **exports_reproducer(rank)),
        menu_item("HTML report", "One file, to send or keep", data_download="report_file"),
        menu_item("JSON", "As from onnxstep compare --json", data_download="comparison_file"),
        bool(comparison.nodes_to_exclude)
        and menu_item(
            "nodes_to_exclude",
            "For onnxruntime's quantiser, worst first",
            data_download="exclusions_file",
        ),
        id="export-menu",
        aria_label="Export the comparison",
    )


@parts.query("report_file", uses_session=False)
def report_file(page: Page) -> Response:
    found = required(page)
    with found.lock:
        return _download(
            report(found.comparison, *sweep_behind(page, found)), _named(page, "report", "html")
        )


@parts.query("comparison_file", uses_session=False)
def comparison_file(page: Page) -> Response:
    found = required(page)
    sweep, sample = sweep_behind(page, found)
    data = found.comparison.to_dict() | (sweep.to_dict(sample) if sweep else {})
    text = json.dumps(data, indent=2, allow_nan=False)
    return _download(text.encode(), _named(page, "comparison", "json"))


@parts.query("exclusions_file", uses_session=False)
def exclusions_file(page: Page) -> Response:
    text = json.dumps(required(page).comparison.nodes_to_exclude, indent=2)
    return _download(text.encode(), "nodes_to_exclude.json")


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


@parts.dialog("reproducer", "Reproducer")
def reproducer_dialog(page: Page) -> Element:
    task = page.workspace.tasks.get(TASK)
    if task is None or task.error:
        return el("p.error-text", task.error if task else "Compare again first.", role="alert")
    if task.result is None:
        return el("p.working", el("span.spinner"), "Cutting it out, and running it to be sure…")
    made: Reproducer = task.result
    files = sorted(path for path in made.folder.rglob("*") if path.is_file())
    rows = [
        [el("code", path.relative_to(made.folder).as_posix()), el("span", _size(path))]
        for path in files[:FILES_LISTED]
    ]
    more = len(files) - FILES_LISTED
    text = f"Download, {_size(made.archive)}"
    return el(
        ".reproducer",
        el("p", el("strong", made.about), ", alone, with its real inputs and both outputs."),
        el("p.outcome", made.outcome.replace(str(made.folder), made.folder.name)),
        el(".files", rows, more > 0 and el("span", f"and {more:,} more")),
        el(
            ".buttons",
            button(icon("download"), text, classes="primary", data_download="reproducer_file"),
        ),
    )


@parts.query("reproducer_file", uses_session=False)
def reproducer_file(page: Page) -> Response:
    task = page.workspace.tasks.get(TASK)
    if task is None or task.result is None:
        raise Error("That reproducer is gone. Export it again.")
    name = _named(page, "reproducer", "zip")
    return send_file(task.result.archive, "application/zip", as_attachment=True, download_name=name)


def _size(path: Path) -> str:
    return size_text(path.stat().st_size)


def _named(page: Page, what: str, extension: str) -> str:
    return file_name(f"{Path(page.model.name).stem}-{what}", extension)


def _download(content: bytes, name: str) -> Response:
    kind = "application/octet-stream"  # the script would parse JSON instead of saving it
    return send_file(io.BytesIO(content), kind, as_attachment=True, download_name=name)
